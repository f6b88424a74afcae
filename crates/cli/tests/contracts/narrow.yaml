version: 1
servers:
  store:
    definitions: tools.json
    defaults:
      expose: false
      checks:
        - {that: '!has(args.id) || args.id != 13', else: Not that one.}
tools:
  search:
    effect: read
    expose: true
    was: [{name: find, until: 2027-06-30}, {name: lookup}]
    args:
      query: {was: {name: q, until: 2027-06-30}}
      limit: {schema: {maximum: 5, default: 5}}
    result:
      errors:
        - {when: 'is_error && text.contains("slow down")', status: RATE_LIMITED, retry_after: 30}
      ensures: size(result.hits) <= args.limit
      returns: {count: size(result.hits), mean: 'sum(result.hits) / size(result.hits)'}
    attempts: 2
  get: {effect: read, expose: true, rate: 2/min, establishes: {order: {key: args.id}}}
  pay:
    effect: write
    expose: true
    allow: '"payments" in caller.scopes'
    args:
      account: {bind: caller.id}
    checks:
      - {that: args.amount <= 100, else: At most 100.}
  pay_order:
    calls: pay
    requires: {order: args.id}
    args:
      share: {schema: {type: number, default: 1}}
      amount: {bind: order.total * args.share}
