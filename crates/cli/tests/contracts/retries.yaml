version: 1
servers:
  store: {definitions: tools.json}
tools:
  get: {effect: read, establishes: {doc: {key: args.id, ttl: 10m}}}
  search:
    effect: read
    result: {empty: size(result.hits) == 0}
    establishes: {doc: {each: result.hits, key: item.id}}
  pay:
    effect: write
    requires: {doc: args.id}
    checks: [{that: args.amount <= doc.left, else: Too much.}]
    changes: {doc: args.id}
    reconcile: resend
    args: {account: {bind: call.key}}
  put:
    effect: write
    requires: {doc: any}
    args: {id: {bind: doc.id}}
  send:
    effect: write
    reconcile: {call: search, args: {query: args.to}, done: size(result.hits) > 0, settle_after: 1s}
  merge:
    effect: write
    repeat: allow
    result: {partial: has(result.more)}
    establishes: {merged: {value: 1}}
    checks: [{that: size(facts.merged) < 1, else: Only one.}]
