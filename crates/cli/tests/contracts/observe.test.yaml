version: 1
tests:
  - name: the schema, provenance, evidence and checks only journal
    steps:
      - {call: put, args: {id: 1, stray: true}, expect: {sent: {id: 1, stray: true}}}
      - {call: get, args: {id: 1}, result: {open: false}}
      - {call: put, args: {id: 1}, expect: {rule: "put.checks[0]"}}

  - name: allow, bind, approval and claims are never relaxed
    steps:
      - {call: wipe, expect: PERMISSION_DENIED}
      - {call: pay, args: {id: 1}, expect: FAILED_PRECONDITION}
      - {call: get, args: {id: 1}, result: {total: 5}}
      - {call: pay, args: {id: 1, amount: 9}, expect: INVALID_ARGUMENT}
      - {call: pay, args: {id: 1}, expect: {sent: {id: 1, amount: 5}}}
      - {call: pay, args: {id: 1}, expect: ALREADY_DONE}
      - {call: send, expect: APPROVAL_REQUIRED}
