version: 1

tests:
  - name: a refund needs an order that covers it
    steps:
      - {call: refund, args: {order_id: O1, amount: 5}, expect: {status: FAILED_PRECONDITION, call_first: [get_order]}}
      - {call: get_order, args: {order_id: O1}, result: {total: 80}}
      - {call: refund, args: {order_id: O1, amount: 81}, expect: {status: FAILED_PRECONDITION}}
      - {call: refund, args: {order_id: O1, amount: 5}, text: Refunded.}
