version: 1
name: test
servers:
  shop: {command: [python3, server.py]}
tools:
  get: {effect: read, establishes: {order: {key: args.id}}}
  send: {effect: write}
  ship: {effect: write, key: args.id}
  refund:
    effect: write
    requires: {order: args.id}
    changes: {order: args.id}
    approve: has(args.big)
  pay: {effect: write, reconcile: resend, args: {token: {bind: call.key}}}
  spend:
    effect: write
    establishes: {spent: {value: 1}}
    checks: [{that: size(facts.spent) < 1, else: Over budget.}]
