version: 1
tests:
  - name: a resend that fails says nothing about the first attempt
    steps:
      - {call: wipe, result: {clean: true}}
      - {call: send, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: send, error: busy, expect: {status: OUTCOME_UNKNOWN, text: busy}}
      - {call: send}

  - name: a resend spends the program's key that it came with
    steps:
      - {call: wipe, result: {clean: true}}
      - {call: send, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: send, key: k, text: first}
      - {call: send, key: k, text: second, expect: {text: first, sent: null}}

  - name: a write that breaks its postcondition proves nothing
    steps:
      - {call: wipe, result: {clean: false}, expect: INTERNAL}
      - {call: send, expect: FAILED_PRECONDITION}

  - name: a read that depends on its caller cannot settle another's write
    steps:
      - {call: search, expect: {sent: {query: local}}}
      - {call: merge, args: {ids: [1]}, lost: true, expect: OUTCOME_UNKNOWN}
      - wait: 1m
      - {call: merge, args: {ids: [1]}, caller: {id: other}, reconcile: {found: false}, expect: OUTCOME_UNKNOWN}
      - {call: merge, args: {ids: [1]}, reconcile: {found: true}, expect: ALREADY_DONE}

  - name: an argument bound from the time is told apart by its other inputs
    steps:
      - {call: save_later, args: {id: 1, minutes: 5}}
      - wait: 1m
      - {call: save_later, args: {id: 1, minutes: 5}, expect: ALREADY_DONE}
      - {call: save_later, args: {id: 1, minutes: 600}}

  - name: an approval holds as time passes, and not when the evidence changes
    steps:
      - {call: pay, args: {id: 1}, expect: FAILED_PRECONDITION}
      - &small {call: get, args: {id: 1}, result: {total: 10, until: "2999-01-01T00:00:00Z"}}
      - {call: pay, args: {id: 1}, expect: APPROVAL_REQUIRED}
      - approve: true
      - {call: get, args: {id: 1}, result: {total: 9000, until: "2999-01-01T00:00:00Z"}}
      - {call: pay, args: {id: 1}, expect: APPROVAL_REQUIRED}
      - wait: 1m
      - *small
      - {call: pay, args: {id: 1}, expect: {sent: {id: 1, amount: 10}}}

  - name: a dry run through a derived tool is a read, and a task in use keeps its place
    outcomes: [saving]
    steps:
      - {call: save, args: {id: 1, dry: true}}
      - {call: preview, args: {id: 1}}
      - {call: preview, args: {id: 1}}
      - {call: save, args: {id: 1}}
      - wait: 13h
      - {call: clock}
      - wait: 13h
      - {call: save, args: {id: 2}, expect: FAILED_PRECONDITION}
