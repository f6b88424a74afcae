version: 1
tests:
  - name: a write that failed unlocks nothing, and takes no key's source away
    steps:
      - {call: get, args: {id: A}, result: {}}
      - {call: put, args: {id: A}, error: wrong PIN, expect: TOOL_ERROR}
      - {call: send, args: {to: a, body: A}, expect: {status: FAILED_PRECONDITION, text: in doubt}}
      - {call: merge, args: {ids: [], items: [A]}}
      - {call: merge, args: {ids: [], items: [B]}, expect: FAILED_PRECONDITION}
      - {call: put, args: {id: A, value: right}}
      - {call: send, args: {to: a, body: A}}

  - name: a read that failed lifts no block, and one that was answered does
    steps:
      - {call: search, result: {holds: [a], payments: []}}
      - {call: search, error: down, expect: TOOL_ERROR}
      - {call: send, args: {to: a}, expect: {status: FAILED_PRECONDITION, text: on hold}}
      - {call: search, result: {holds: [], payments: []}}
      - {call: send, args: {to: a}}

  - name: a list's silence does not end what another call has shown since
    steps:
      - {call: search, args: {query: one}, result: {holds: [a], payments: []}}
      - {call: search, args: {query: two}, result: {holds: [a], payments: []}}
      - {call: search, args: {query: one}, result: {holds: [], payments: []}}
      - {call: send, args: {to: a}, expect: FAILED_PRECONDITION}

  - name: a read with no key replaces the one before
    steps:
      - &open {call: clock, result: {open: true}}
      - {call: clock, result: {open: false}}
      - {call: wipe, expect: FAILED_PRECONDITION}
      - *open
      - {call: clock, error: down, expect: TOOL_ERROR}
      - {call: wipe, expect: FAILED_PRECONDITION}
      - *open
      - {call: wipe}

  - name: a partial read of a key ends the value that a whole one gave
    steps:
      - {call: get, args: {id: 1}, result: {}}
      - {call: merge, args: {ids: [1, 1]}, expect: {status: FAILED_PRECONDITION, text: One at}}
      - {call: get, args: {id: 1}, result: {more: true}, expect: PARTIAL}
      - {call: merge, args: {ids: [1]}, expect: FAILED_PRECONDITION}

  - name: a budget counts a write that is lost or failed, whatever had its key before
    steps:
      - {call: pay, args: {id: A, amount: 1}}
      - {call: pay, args: {id: A, amount: 50}, error: oops, expect: TOOL_ERROR}
      - {call: pay, args: {id: B, amount: 49}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: pay, args: {id: C, amount: 1}, expect: {status: FAILED_PRECONDITION, text: Over budget}}

  - name: no read empties a budget
    steps:
      - {call: pay, args: {id: A, amount: 100}}
      - {call: search, result: {holds: [], payments: [{id: A, amount: 100}]}}
      - {call: search, result: {holds: [], payments: []}}
      - {call: pay, args: {id: B, amount: 1}, expect: FAILED_PRECONDITION}

  - name: a write that another task sends again counts in its own task's budget
    steps:
      - {call: pay_once, args: {id: A, amount: 100}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: pay_once, args: {id: A, amount: 100}, task: other}
      - {call: pay, args: {id: B, amount: 1}, expect: FAILED_PRECONDITION}

  - name: a sum that lacks a failed write's result waits for a person, or for the window
    steps:
      - {call: charge, args: {id: A}, error: oops, expect: TOOL_ERROR}
      - {call: charge, args: {id: B}, expect: {status: OUTCOME_UNKNOWN, text: stipule resolve}}
      - resolve: not-done
      - {call: charge, args: {id: B}, error: oops, expect: TOOL_ERROR}
      - wait: 61m
      - {call: charge, args: {id: C}, result: {amount: 100}}
      - {call: charge, args: {id: D}, expect: FAILED_PRECONDITION}
