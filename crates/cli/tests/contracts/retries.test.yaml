version: 1
tests:
  - name: a write is not sent again against what has been read since
    steps:
      - &plenty {call: get, args: {id: 1}, result: {id: 1, left: 100}}
      - &lost {call: pay, args: {id: 1, amount: 80}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: get, args: {id: 1}, result: {id: 1, left: 10}}
      - &held {call: pay, args: {id: 1, amount: 80}, expect: {status: OUTCOME_UNKNOWN, sent: null}}
      - *plenty
      - {call: pay, args: {id: 1, amount: 80}}

  - name: a write is not sent again on evidence that has expired, or after a day
    steps:
      - *plenty
      - *lost
      - wait: 11m
      - {<<: *held, task: other}
      - wait: 24h
      - *plenty
      - *held

  - name: an empty answer shows that a write did not happen, and no read can vouch for a repeat
    steps:
      - {call: send, args: {to: a}, lost: true, expect: OUTCOME_UNKNOWN}
      - wait: 1m
      - {call: send, args: {to: a}, reconcile: {hits: []}}
      - {call: send, args: {to: a}, expect: ALREADY_DONE}
      - {call: send, args: {to: a}, repeat: true, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: send, args: {to: a}, reconcile: {hits: [{id: 1}]}, expect: OUTCOME_UNKNOWN}

  - name: a write that is bound to the latest record is not called done for another
    steps:
      - {call: search, result: {hits: []}, expect: EMPTY}
      - {call: put, args: {value: x}, expect: FAILED_PRECONDITION}
      - *plenty
      - {call: put, args: {value: x}}
      - {call: put, args: {value: x}, expect: ALREADY_DONE}
      - {call: get, args: {id: 2}, result: {id: 2}}
      - {call: put, args: {value: x}, expect: {status: OUTCOME_UNKNOWN, text: another record}}
      - {call: put, args: {value: x}, repeat: true, expect: {sent: {id: 2, value: x}}}
      - wait: 11m
      - {call: put, args: {value: x}, expect: ALREADY_DONE}

  - name: a list that drops a record ends it, though it was read in between
    steps:
      - {call: search, result: {hits: [{id: 1, left: 100}]}}
      - *plenty
      - {call: search, args: {limit: 10}, result: {hits: [{id: 2}]}}
      - {call: pay, args: {id: 1, amount: 90}, expect: FAILED_PRECONDITION}
      - *plenty
      - {call: pay, args: {id: 1, amount: 101}, expect: {status: FAILED_PRECONDITION, text: Too much}}

  - name: a write whose result is partial counts in a budget
    steps:
      - {call: merge, result: {more: true}, expect: PARTIAL}
      - {call: merge, expect: FAILED_PRECONDITION}
      - {call: merge, task: other, result: {}}
