version: 1
tests:
  - name: defaults make an allow-list, and their checks add up
    steps:
      - offer: [search, get]
      - {call: send, expect: NOT_FOUND}
      - {call: get, args: {id: 13}, expect: {status: FAILED_PRECONDITION, rule: "store.defaults.checks[0]"}}

  - name: a narrow tool is held to the wide one's whole contract
    caller: {id: a, scopes: [payments]}
    steps:
      - {call: pay_order, args: {id: 1}, expect: FAILED_PRECONDITION}
      - {call: get, args: {id: 1}, result: {total: 150.10}}
      - {call: pay_order, args: {id: 1}, caller: {id: a}, expect: {status: PERMISSION_DENIED, stage: selection}}
      - {call: pay_order, args: {id: 1}, expect: {status: FAILED_PRECONDITION, text: At most 100.}}
      - {call: pay_order, args: {id: 1, amount: 1}, expect: {status: INVALID_ARGUMENT, field: amount}}
      - {call: pay_order, args: {id: 1, account: b}, expect: {status: INVALID_ARGUMENT, field: account}}
      - {call: pay_order, args: {id: 1, share: 0.3}, expect: {sent: {id: 1, amount: 45.03, account: a}}}

  - name: neither tool repeats what the other has done
    caller: {id: a, scopes: [payments]}
    steps:
      - {call: get, args: {id: 1}, result: {total: 50}}
      - {call: pay, args: {amount: 50.0, id: 1}}
      - {call: pay_order, args: {id: 1}, expect: ALREADY_DONE}
      - {call: pay_order, args: {id: 1}, repeat: true}
      - {call: pay, args: {id: 1, amount: 50}, expect: ALREADY_DONE}

  - name: a patch narrows the schema, and its default is sent
    steps:
      - {call: search, args: {limit: 6}, expect: {status: INVALID_ARGUMENT, text: at most 5}}
      - {call: search, result: {hits: [1, 2]}, expect: {sent: {limit: 5}, result: {count: 2, mean: 1.5}}}
      - {call: search, args: {limit: 1}, result: {hits: [1, 2]}, expect: {status: INTERNAL, rule: search.result.ensures}}

  - name: one failing call is tried only so often, until the user speaks
    steps:
      - &fails {call: search, error: slow down, expect: {status: RATE_LIMITED, text: Retry in 30 s}}
      - *fails
      - {call: search, expect: {status: FAILED_PRECONDITION, text: ask the user}}
      - {call: search, args: {query: other}, result: {hits: [1]}}
      - say: Try once more.
      - *fails

  - name: a rate is per caller
    steps:
      - &get {call: get, args: {id: 1}, result: {}}
      - wait: 40s
      - *get
      - {call: get, args: {id: 1}, task: other, expect: {status: RATE_LIMITED, text: Retry in 20 s}}
      - {call: get, args: {id: 1}, caller: {id: other}, result: {}}
      - wait: 20s
      - *get
      - {call: get, args: {id: 1}, expect: RATE_LIMITED}

  - name: old names work through their last day
    now: 2027-06-30T23:59:00Z
    steps:
      - {call: find, args: {q: a}, result: {hits: [1]}, expect: {sent: {query: a, limit: 5}}}
      - {call: search, args: {q: a, query: a}, result: {hits: [1]}}
      - {call: search, args: {q: a, query: b}, expect: {status: INVALID_ARGUMENT, field: q}}
      - {call: lookup, expect: {status: NOT_FOUND, text: Call search instead}}
      - wait: 1m
      - {call: find, expect: NOT_FOUND}
      - {call: search, args: {q: a}, expect: {status: INVALID_ARGUMENT, text: renamed to `query`}}
