version: 1
tests:
  - name: selection and dispatch are told apart
    steps:
      - offer: [search, get, merge, pay, send, clock]
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, stage: selection, call_first: [get], field: id}}
      - &read_one {call: get, args: {id: 1}, result: {locked: false, size: 1}}
      - offer: [search, get, put, merge, pay, send, clock]
      - {call: put, args: {id: 2}, expect: {status: FAILED_PRECONDITION, stage: dispatch}}
      - {call: put, args: {id: "1"}}

  - name: keys compare as exact text
    steps:
      - {call: get, args: '{"id": 123456789012345678901234567890}', result: {locked: false}}
      - {call: put, args: '{"id": 123456789012345678901234567891}', expect: FAILED_PRECONDITION}
      - {call: put, args: {id: "123456789012345678901234567890"}}

  - name: a failed read unlocks nothing, and ends what an earlier one showed
    steps:
      - *read_one
      - {call: get, args: {id: 1, brief: true}, error: down, expect: TOOL_ERROR}
      - {call: put, args: {id: 1, dry: true}}
      - {call: get, args: {id: 1}, error: down, expect: {status: TOOL_ERROR, text: down}}
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, text: did not bear it out}}
      - *read_one
      - {call: get, args: {id: 1}, lost: true, expect: UNAVAILABLE}
      - {call: put, args: {id: 1}, expect: FAILED_PRECONDITION}

  - name: absence is evidence where the contract says so, but no source of an id
    steps:
      - {call: get, args: {id: 9}, text: gone, expect: {status: NOT_FOUND, stage: result, field: id}}
      - {call: merge, args: {items: [{id: 9}]}, expect: {status: FAILED_PRECONDITION, field: /items/0/id}}
      - {call: put, args: {id: 9}}

  - name: a partial, empty or malformed result shows only what it holds
    steps:
      - {call: search, args: {query: a}, text: not json, expect: {status: INTERNAL, stage: result}}
      - {call: search, args: {query: a}, result: {hits: []}, expect: {status: EMPTY, text: Broaden}}
      - {call: search, args: {query: a, limit: 2}, result: {hits: [{id: 1}, {id: 2, deleted: true}]}, expect: PARTIAL}
      - {call: wipe, expect: {status: FAILED_PRECONDITION, call_first: [search]}}
      - {call: merge, args: {items: [{id: 1}]}}
      - {call: merge, args: {items: [{id: 1}, {id: 2}]}, expect: {status: FAILED_PRECONDITION, field: /items/1/id}}

  - name: a fact ends with its time, its task, or any task's write
    steps:
      - *read_one
      - wait: 11m
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, text: too long ago}}
      - {call: merge, args: {items: [{id: 1}]}}
      - *read_one
      - {call: put, args: {id: 1}, task: other, expect: FAILED_PRECONDITION}
      - {call: put, args: {id: 1}, caller: {id: other}, expect: FAILED_PRECONDITION}
      - {call: search, args: {query: a}, task: other, result: {hits: [{id: 5}]}}
      - {call: wipe, task: other}
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, text: has changed}}
      - wait: 25h
      - {call: merge, args: {items: [{id: 1}]}, expect: FAILED_PRECONDITION}

  - name: a write's own fact is live, and a write that failed with a named error changes nothing
    steps:
      - *read_one
      - {call: put, args: {id: 1, value: a}, error: full, expect: TOOL_ERROR}
      - {call: put, args: {id: 1, value: keep}}
      - {call: put, args: {id: 1, value: b}}
      - {call: put, args: {id: 1, value: c}, expect: FAILED_PRECONDITION}

  - name: a dry run is a read
    steps:
      - *read_one
      - &dry {call: put, args: {id: 1, dry: true}}
      - *dry
      - {call: put, args: {id: 1}}

  - name: checks see the evidence, and one that cannot be evaluated refuses
    steps:
      - {call: get, args: {id: 1}, result: {locked: true, size: 10}}
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, field: id, text: Document 1 is locked.}}
      - {call: get, args: {id: 2}, result: {size: 1}}
      - {call: put, args: {id: 2}, expect: {status: INTERNAL, stage: dispatch}}
      - {call: merge, args: {ids: [2]}}
      - {call: merge, args: {ids: [2, 1]}, expect: {status: FAILED_PRECONDITION, text: Too large}}
      - {call: merge, args: {ids: [2, 3]}, expect: {status: FAILED_PRECONDITION, stage: dispatch, call_first: [get]}}

  - name: a value comes from the user or from a result that did not echo it
    steps:
      - {call: send, args: {to: a@example.com}, expect: {status: FAILED_PRECONDITION, text: Ask the user}}
      - say: Please mail "A@example.com".
      - {call: send, args: {to: a@example.com}}
      - {call: search, args: {query: X-1}, result: {hits: [{id: 1, note: "X-1 is like Y-2."}]}}
      - {call: send, args: {body: X-1}, expect: FAILED_PRECONDITION}
      - {call: send, args: {body: y-2}}
      - {call: clock, error: Z-3, expect: TOOL_ERROR}
      - {call: send, args: {body: Z-3}, expect: FAILED_PRECONDITION}

  - name: a value may not add a sign or a path to what was seen
    steps:
      - say: Delete notes and pay 500.
      - {call: send, args: {to: ../../notes/..}, expect: FAILED_PRECONDITION}
      - {call: send, args: {to: "-500"}, expect: FAILED_PRECONDITION}
      - {call: send, args: {to: "500"}}
      - {call: search, args: {query: a}, result: {hits: [{id: 1, balance: -20, file: report}]}}
      - {call: send, args: {body: "20"}, expect: FAILED_PRECONDITION}
      - {call: send, args: {body: /report}, expect: FAILED_PRECONDITION}
      - {call: send, args: {body: "-20"}}

  - name: outcomes come in order and stay done
    outcomes: [find, look]
    steps:
      - offer: [search]
      - {call: get, args: {id: 1}, expect: {status: FAILED_PRECONDITION, stage: selection}}
      - {call: search, args: {query: a}, result: {hits: [{id: 1}]}}
      - offer: [get]
      - *read_one
      - {call: get, args: {id: 2}, result: {locked: false}}
      - {call: put, args: {id: 1}, expect: {status: FAILED_PRECONDITION, text: may only read}}
      - wait: 11m
      - offer: [search, get, clock]

  - name: read_only is built in
    outcomes: [read_only]
    steps:
      - {call: clock}
      - {call: pay, expect: {status: FAILED_PRECONDITION, stage: selection}}
