version: 1
servers:
  store: {definitions: tools.json}
tools:
  get: {effect: read, establishes: {doc: {key: args.id}}}
  send:
    effect: write
    result:
      errors: [{when: 'text == "busy"', status: UNAVAILABLE}]
  put: {effect: write, changes: {doc: args.id}}
  merge:
    effect: write
    key: args.ids
    window: 2h
    checks:
      - {that: caller.id != "banned", else: Not you.}
    result:
      ensures: text != "odd"
    reconcile: {call: search, args: {query: 'string(args.ids[0])'}, done: result.found, settle_after: 1m}
  pay:
    effect: irreversible
    approve: args.amount > 50
    requires:
      doc: {key: args.id, when: has(args.id)}
    result:
      errors:
        - {when: 'text == "declined"', status: FAILED_PRECONDITION}
    establishes:
      payment: {value: args.amount}
    checks:
      - that: sum(facts.payment.map(key, facts.payment[key])) + args.amount <= 200
        else: That would pass the budget of 200.
  search: {effect: read}
