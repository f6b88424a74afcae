version: 1
servers:
  store: {definitions: tools.json}
tools:
  get: {effect: read, establishes: {order: {key: args.id}}}
  clock: {effect: read}
  search: {effect: read, args: {query: {bind: caller.id}}}
  merge:
    effect: write
    key: args.ids
    reconcile: {call: search, args: {}, done: result.found, settle_after: 1s}
  wipe:
    effect: write
    result: {ensures: result.clean}
    establishes: {wiped: {key: '"all"'}}
  send:
    effect: write
    requires: {wiped: any}
    args: {body: {bind: call.key}}
    key: '"one"'
    reconcile: resend
  put:
    effect: write
    read_when: args.dry
    establishes: {saved: {key: args.id}}
  save: {calls: put}
  preview: {calls: put, args: {dry: {bind: "true"}}}
  save_later:
    calls: put
    args:
      minutes: {schema: {type: integer}}
      value: {bind: 'now + duration(string(args.minutes) + "m")'}
  pay:
    effect: irreversible
    requires: {order: args.id}
    args:
      amount: {bind: 'now < timestamp(order.until) ? order.total : 0'}
outcomes:
  saving: {tools: [save, preview], done: size(facts.saved) > 0}
