# These also pass with --live.
version: 1

tests:
  - name: an account id is found or given, never guessed
    steps:
      - {call: find_accounts, args: {query: nobody}, result: {accounts: [], has_more: false}, expect: EMPTY}
      - call: get_account
        args: {account_id: A1}
        expect: {status: FAILED_PRECONDITION, field: account_id, call_first: [find_accounts]}
      - call: find_accounts
        args: {query: example.com}
        result: {accounts: [{id: A1}, {id: A2}], has_more: true}
        expect: PARTIAL
      - {call: get_account, args: {account_id: A1}, result: {id: A1}}
      - {call: get_account, args: {account_id: A3}, expect: FAILED_PRECONDITION}
      - say: My account is A3.
      - {call: get_account, args: {account_id: A3}, result: {id: A3}}

  - name: the old argument name works through its last day
    now: "2027-06-30T23:00:00Z"
    steps:
      - say: My account is A1.
      - {call: get_account, args: {customer_id: A1}, result: {id: A1}, expect: {sent: {account_id: A1}}}
      - wait: 2h
      - {call: get_account, args: {customer_id: A1}, expect: {status: INVALID_ARGUMENT, text: account_id}}

  - name: a refund needs a fresh read of a real order
    steps:
      - {call: get_order, args: {order_id: O9}, text: "Error: no order O9", expect: NOT_FOUND}
      - {call: refund, args: {order_id: O9, amount: 10}, expect: {status: FAILED_PRECONDITION, call_first: [get_order]}}
      - &read_o1 {call: get_order, args: {order_id: O1}, result: {total: 80, refunded: 0}}
      - wait: 11m
      - {call: refund, args: {order_id: O1, amount: 10}, expect: {status: FAILED_PRECONDITION, call_first: [get_order]}}

  - name: refunds stay within the order's total, and happen once
    steps:
      - *read_o1
      - {call: refund, args: {order_id: O1, amount: -5}, expect: INVALID_ARGUMENT}
      - {call: refund, args: {order_id: O1, amount: 50}, result: {refunded: 50}}
      - {call: refund, args: {order_id: O1, amount: 50}, expect: ALREADY_DONE}
      - {call: get_order, args: {order_id: O1}, result: {total: 80, refunded: 50}}
      - {call: refund, args: {order_id: O1, amount: 40}, expect: {status: FAILED_PRECONDITION, text: Only 30}}

  - name: a large refund waits for a person, and counts against the budget
    steps:
      - {call: get_order, args: {order_id: O2}, result: {total: 250, refunded: 0}}
      - {call: refund, args: {order_id: O2, amount: 250}, expect: APPROVAL_REQUIRED}
      - approve: true
      - {call: refund, args: {order_id: O2, amount: 250}, result: {refunded: 250}}
      - {call: get_order, args: {order_id: O3}, result: {total: 90, refunded: 0}}
      - {call: refund, args: {order_id: O3, amount: 50.01}, expect: {status: FAILED_PRECONDITION, rule: refund.checks.budget}}
      - {call: refund, args: {order_id: O3, amount: 50}, result: {refunded: 50}}

  - name: a failed read sets no reminder
    steps:
      - {call: get_event, args: {event_id: E9}, error: no event E9, expect: TOOL_ERROR}
      - call: remind_before_event
        args: {event_id: E9, minutes: 15, text: Leave}
        expect: {status: FAILED_PRECONDITION, call_first: [get_event]}

  - name: the gate works out the time, and the outcome then ends
    outcomes: [set_reminder]
    steps:
      - offer: [get_event]
      - {call: get_event, args: {event_id: E1}, result: {start: "2030-03-01T09:00:00Z"}}
      - offer: [get_event, remind_before_event]
      - call: remind_before_event
        args: {event_id: E1, minutes: 15, text: Leave}
        result: {id: R1}
        expect: {sent: {text: Leave, due: "2030-03-01T08:45:00Z"}}
      - {call: remind_before_event, args: {event_id: E1, minutes: 5, text: Leave}, expect: FAILED_PRECONDITION}

  - name: a sentence binds to a reminder, which still needs its event
    steps:
      - {route: Remind me an hour before E1 to leave, expect: FAILED_PRECONDITION}
      - {call: get_event, args: {event_id: E1}, result: {start: "2030-03-01T09:00:00Z"}}
      - {route: Remind me 5 before E1 to leave, unbound: unresolved}
      - {route: Don't remind me an hour before E1 to leave, unbound: none}
      - route: Remind me an hour before E1 to leave
        result: {id: R1}
        expect: {sent: {text: leave, due: "2030-03-01T08:00:00Z"}}
