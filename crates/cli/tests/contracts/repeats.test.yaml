version: 1
tests:
  - name: the same arguments are the same call for an hour, in one caller's task
    steps:
      - {call: send, args: {to: a, body: 1.0}, text: sent one}
      - {call: send, args: {body: 1, to: a}, expect: {status: ALREADY_DONE, text: sent one}}
      - {call: send, args: {to: a, body: 1}, task: other}
      - {call: send, args: {to: a, body: 1}, caller: {id: other}}
      - wait: 61m
      - {call: send, args: {to: a, body: 1}}

  - name: repeat_of is spent by its use
    steps:
      - {call: send, args: {repeat_of: guessed}, expect: {status: INVALID_ARGUMENT, field: repeat_of}}
      - {call: send}
      - {call: send, args: {repeat_of: guessed}, expect: ALREADY_DONE}
      - {call: send, repeat: true, error: busy, expect: UNAVAILABLE}
      - {call: send, repeat: true, expect: {sent: {}}}
      - {call: send, repeat: true, expect: ALREADY_DONE}

  - name: a later write to the same resource clears the match
    steps:
      - &first {call: put, args: {id: 1, value: a}}
      - {call: put, args: {id: 2, value: b}}
      - {call: put, args: {id: 1, value: b}, task: other}
      - {call: put, args: {id: 1, value: a, dry: false}, expect: ALREADY_DONE}
      - {call: put, args: {id: 1, value: b}}
      - *first

  - name: a program's key gives the first result again
    steps:
      - {call: send, key: k, text: first}
      - {call: send, key: k, task: other, text: second, expect: {text: first, sent: null}}
      - {call: send, key: k, args: {to: b}, expect: INVALID_ARGUMENT}
      - {call: send, key: other, text: third, expect: {text: third}}
      - {call: send, key: k, caller: {id: other}, text: fourth, expect: {text: fourth}}

  - name: a contract's key holds across callers, who learn no more than that
    steps:
      - {call: merge, args: {ids: [1, 2]}, text: a secret}
      - {call: merge, args: {ids: [1, 2], items: []}, task: other, expect: {status: ALREADY_DONE, text: a secret}}
      - {call: merge, args: {ids: [1, 2]}, key: k, expect: ALREADY_DONE}
      - {call: merge, args: {ids: [1, 2], repeat_of: any}, expect: INVALID_ARGUMENT}
      - {call: merge, args: {ids: [1, 2]}, caller: {id: other}, expect: {status: ALREADY_DONE, text: only once}}
      - {call: merge, args: {ids: [1, 2]}, caller: {id: banned}, expect: FAILED_PRECONDITION}
      - wait: 2h
      - {call: merge, args: {ids: [1, 2]}}

  - name: a breach stays done
    steps:
      - {call: merge, args: {ids: [1]}, text: odd, expect: INTERNAL}
      - {call: merge, args: {ids: [1]}, expect: ALREADY_DONE}

  - name: an unknown write holds its call, in any task, and its resources
    steps:
      - {call: get, args: {id: 1}}
      - {call: put, args: {id: 1}, lost: true, expect: {status: OUTCOME_UNKNOWN, stage: result}}
      - wait: 48h
      - {call: put, args: {id: 1}, task: other, expect: {status: OUTCOME_UNKNOWN, stage: dispatch}}
      - {call: put, args: {id: 1, value: b}, caller: {id: other}, expect: OUTCOME_UNKNOWN}
      - {call: get, args: {id: 1}}
      - {call: pay, args: {id: 1, amount: 1}, expect: OUTCOME_UNKNOWN}
      - {call: put, args: {id: 2}}
      - resolve: done
      - {call: pay, args: {id: 1, amount: 1}, expect: FAILED_PRECONDITION}
      - {call: put, args: {id: 1}, expect: ALREADY_DONE}

  - name: a read that finds nothing is believed only after settle_after
    steps:
      - {call: merge, args: {ids: [1]}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: merge, args: {ids: [1]}, reconcile: {found: false}, expect: OUTCOME_UNKNOWN}
      - wait: 1m
      - {call: merge, args: {ids: [1]}, reconcile: {}, expect: OUTCOME_UNKNOWN}
      - {call: merge, args: {ids: [1]}, reconcile: {found: false}, lost: true, expect: {status: OUTCOME_UNKNOWN, stage: result}}
      - {call: merge, args: {ids: [1]}, reconcile: {found: true}, expect: ALREADY_DONE}

  - name: an irreversible tool's error frees it only if a rule names it, and a budget counts what is resolved
    steps:
      - &declined {call: pay, args: {amount: 50}, error: declined, expect: {status: FAILED_PRECONDITION, stage: result}}
      - *declined
      - {call: pay, args: {amount: 50}, error: timed out, expect: {status: OUTCOME_UNKNOWN, text: timed out}}
      - {call: pay, args: {amount: 1}, expect: OUTCOME_UNKNOWN}
      - resolve: done
      - {call: pay, args: {amount: 150.01}, expect: {status: FAILED_PRECONDITION, text: budget}}

  - name: an approval binds its call, serves once and expires
    steps:
      - &proposed {call: pay, args: {amount: 60}, expect: APPROVAL_REQUIRED}
      - approve: true
      - wait: 15m
      - *proposed
      - approve: true
      - {call: pay, args: {amount: 61}, expect: APPROVAL_REQUIRED}
      - {call: pay, args: {amount: 60}, task: other, expect: APPROVAL_REQUIRED}
      - {call: pay, args: {amount: 60}, caller: {id: other}, expect: APPROVAL_REQUIRED}
      - {call: pay, args: {amount: 60}}
      - {call: pay, args: {amount: 60}, expect: ALREADY_DONE}
      - {call: pay, args: {amount: 60}, repeat: true, expect: APPROVAL_REQUIRED}
      - approve: false
      - {call: pay, args: {amount: 60}, repeat: true, expect: PERMISSION_DENIED}

  - name: every check runs again at commit
    steps:
      - {call: pay, args: {amount: 180}, expect: APPROVAL_REQUIRED}
      - approve: true
      - {call: pay, args: {amount: 30}}
      - {call: pay, args: {amount: 180}, expect: {status: FAILED_PRECONDITION, text: budget}}

  - name: an unnamed error blocks only the same call, in any task of its caller, and only for the window
    steps:
      - {call: put, args: {id: 1}, error: oops, expect: TOOL_ERROR}
      - {call: put, args: {id: 1}, task: other, expect: {status: OUTCOME_UNKNOWN, text: may have acted}}
      - {call: put, args: {id: 1, value: b}}
      - {call: put, args: {id: 1}, caller: {id: other}}
      - {call: put, args: {id: 1}, expect: OUTCOME_UNKNOWN}
      - wait: 61m
      - {call: put, args: {id: 1}, error: oops, expect: TOOL_ERROR}
      - {call: put, args: {id: 1}, expect: OUTCOME_UNKNOWN}
      - resolve: not-done
      - {call: put, args: {id: 1}, error: oops, expect: TOOL_ERROR}
      - {call: put, args: {id: 1}, expect: OUTCOME_UNKNOWN}
      - {call: put, args: {id: 1}, repeat: true}
      - {call: put, args: {id: 1}, task: other}

  - name: taking back a failed repeat leaves the call that it repeated done
    steps:
      - {call: send, lost: true, expect: OUTCOME_UNKNOWN}
      - resolve: done
      - {call: send, repeat: true, error: oops, expect: TOOL_ERROR}
      - {call: send, expect: OUTCOME_UNKNOWN}
      - resolve: not-done
      - {call: send, expect: ALREADY_DONE}

  - name: a repeat is told of a later write whose outcome is unknown
    steps:
      - {call: send, args: {body: first}}
      - {call: send, args: {body: second}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: send, args: {body: first}, expect: {status: ALREADY_DONE, text: may have undone}}

  - name: a call is found among those of many tasks
    steps:
      - {call: send, task: t0}
      - {call: send, task: t1}
      - {call: send, task: t2}
      - {call: send, task: t3}
      - {call: send, task: t4}
      - {call: send, task: t5}
      - {call: send, task: t6}
      - {call: send, task: t7}
      - {call: send, task: t8}
      - {call: send, task: t9}
      - {call: send, task: t0, expect: ALREADY_DONE}
      - {call: send, task: t9, expect: ALREADY_DONE}

  - name: a write that was unknown is done in every task
    steps:
      - {call: send, args: {to: a}, lost: true, expect: OUTCOME_UNKNOWN}
      - {call: send, args: {to: a}, task: other, expect: OUTCOME_UNKNOWN}
      - resolve: done
      - {call: send, args: {to: a}, task: other, expect: ALREADY_DONE}
      - {call: send, args: {to: a}, task: third, expect: ALREADY_DONE}
      - {call: send, args: {to: a}, task: third, repeat: true}
