version: 1
servers:
  store: {definitions: tools.json}
define:
  spent: sum(facts.payment.map(key, facts.payment[key]))
tools:
  search:
    effect: read
    establishes:
      hold: {each: result.holds, key: item}
      payment: {each: result.payments, key: item.id, value: item.amount}
  clock: {effect: read, establishes: {open: {value: result.open}}}
  get: {effect: read, result: {partial: has(result.more)}, establishes: {doc: {key: args.id}}}
  put: {effect: write, establishes: {doc: {key: args.id}, verified: {key: args.id}}}
  send:
    effect: write
    repeat: allow
    checks:
      - {that: '!(args.to in facts.hold)', else: It is on hold.}
      - {that: '!has(args.body) || args.body in facts.verified', else: Verify it first.}
  wipe:
    effect: write
    checks: [{that: 'facts.open.exists(key, facts.open[key])', else: It is closed.}]
  merge:
    effect: write
    repeat: allow
    requires: {doc: args.ids}
    checks: [{that: size(doc) < 2, else: One at a time.}]
    args: {items: {from: doc}}
  pay:
    effect: write
    repeat: allow
    establishes: {payment: {key: args.id, value: args.amount}}
    checks: [{that: spent + args.amount <= 100, else: Over budget.}]
  pay_once:
    calls: pay
    repeat: once
    reconcile: resend
    args: {account: {bind: call.key}}
  charge:
    calls: put
    establishes: {charged: {value: result.amount}}
    checks: [{that: 'sum(facts.charged.map(key, facts.charged[key])) < 100', else: Over budget.}]
