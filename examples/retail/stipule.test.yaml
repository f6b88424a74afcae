version: 1

tests:
  - name: nothing is shown or changed before the user is identified
    steps:
      - {call: find_user_id_by_email, args: {email: u9@example.com}, text: "Error: User not found", expect: TOOL_ERROR}
      - {call: get_user_details, args: {user_id: u1}, expect: &unknown {status: FAILED_PRECONDITION, stage: selection}}
      - {call: get_order_details, args: &o1 {order_id: O1}, expect: *unknown}
      - {call: modify_user_address, args: {user_id: u1, zip: "00001"}, expect: *unknown}
      - {call: cancel_pending_order, args: &cancel {order_id: O1, reason: no longer needed}, expect: *unknown}
      - {call: modify_pending_order_address, args: &address {order_id: O1, zip: "00001"}, expect: *unknown}
      - {call: modify_pending_order_payment, args: &pay {order_id: O1, payment_method_id: paypal_1}, expect: *unknown}
      - call: modify_pending_order_items
        args: &swap {order_id: O1, item_ids: [red], new_item_ids: [blue], payment_method_id: paypal_1}
        expect: *unknown
      - {call: exchange_delivered_order_items, args: *swap, expect: *unknown}
      - call: return_delivered_order_items
        args: &return {order_id: O1, item_ids: [red], payment_method_id: credit_card_1}
        expect: *unknown

  - name: one conversation serves one user
    steps:
      - {call: find_user_id_by_name_zip, args: {first_name: U, last_name: Two, zip: "00002"}, text: u2}
      - &identify {call: find_user_id_by_email, args: {email: u1@example.com}, text: u1}
      - {call: get_user_details, args: {user_id: u1}, expect: &other_user {status: FAILED_PRECONDITION, field: user_id}}
      - {call: modify_user_address, args: {user_id: u1, zip: "00001"}, expect: *other_user}
      - {call: modify_user_address, args: {user_id: u2, zip: "00001"}, result: {user_id: u2}}
      - &read_pending
        call: get_order_details
        args: *o1
        result: &order
          user_id: u1
          status: pending
          items: [{item_id: red, product_id: shirt}]
          payment_history: [{payment_method_id: credit_card_1}]
      - {call: cancel_pending_order, args: *cancel, expect: &not_theirs {status: FAILED_PRECONDITION, text: another user's}}
      - {call: modify_pending_order_address, args: *address, expect: *not_theirs}
      - {call: modify_pending_order_payment, args: *pay, expect: *not_theirs}
      - {call: modify_pending_order_items, args: *swap, expect: *not_theirs}
      - {call: exchange_delivered_order_items, args: *swap, expect: *not_theirs}
      - {call: return_delivered_order_items, args: *return, expect: *not_theirs}

  - name: a pending order is changed, and once cancelled is final
    steps:
      - *identify
      - *read_pending
      - {call: return_delivered_order_items, args: *return, expect: &early {status: FAILED_PRECONDITION, text: only a delivered one}}
      - {call: exchange_delivered_order_items, args: *swap, expect: *early}
      - call: modify_pending_order_payment
        args: {<<: *pay, payment_method_id: credit_card_1}
        expect: {status: FAILED_PRECONDITION, rule: modify_pending_order_payment.checks.other_method}
      - {call: modify_pending_order_payment, args: *pay, result: *order}
      - {call: modify_pending_order_address, args: *address, result: *order}
      - {call: cancel_pending_order, args: {<<: *cancel, reason: too dear}, expect: {status: INVALID_ARGUMENT, field: reason}}
      - {call: cancel_pending_order, args: *cancel, result: {<<: *order, status: cancelled}}
      - {call: modify_pending_order_address, args: *address, expect: &late {status: FAILED_PRECONDITION, text: only a pending one}}
      - {call: modify_pending_order_payment, args: *pay, expect: *late}
      - {call: modify_pending_order_items, args: *swap, expect: *late}

  - name: items are modified once, to another available option of the same product
    steps:
      - *identify
      - *read_pending
      - &read_shirts
        call: get_product_details
        args: {product_id: shirt}
        result:
          product_id: shirt
          variants: {blue: {item_id: blue, available: true}, green: {item_id: green, available: false}}
      - &read_shoes
        call: get_product_details
        args: {product_id: shoe}
        result: {product_id: shoe, variants: {boot: {item_id: boot, available: true}}}
      - call: modify_pending_order_items
        args: &twice {<<: *swap, item_ids: [red, red], new_item_ids: [blue, blue]}
        expect: &not_held {status: FAILED_PRECONDITION, field: item_ids}
      - call: modify_pending_order_items
        args: &to_boot {<<: *swap, new_item_ids: [boot]}
        expect: &other_product {status: FAILED_PRECONDITION, text: of the same product}
      - call: modify_pending_order_items
        args: &to_red {<<: *swap, new_item_ids: [red]}
        expect: &itself {status: FAILED_PRECONDITION, text: cannot replace itself}
      - call: modify_pending_order_items
        args: &to_green {<<: *swap, new_item_ids: [green]}
        expect: &sold_out {status: FAILED_PRECONDITION, text: out of stock}
      - {call: modify_pending_order_items, args: *swap, result: {<<: *order, status: pending (item modified)}}
      - {call: cancel_pending_order, args: *cancel, expect: *late}

  - name: an exchange keeps to the same rules
    steps:
      - *identify
      - &read_delivered {call: get_order_details, args: *o1, result: {<<: *order, status: delivered}}
      - *read_shirts
      - *read_shoes
      - {call: exchange_delivered_order_items, args: *twice, expect: *not_held}
      - {call: exchange_delivered_order_items, args: *to_boot, expect: *other_product}
      - {call: exchange_delivered_order_items, args: *to_red, expect: *itself}
      - {call: exchange_delivered_order_items, args: *to_green, expect: *sold_out}
      - {call: exchange_delivered_order_items, args: *swap, result: {<<: *order, status: exchange requested}}
      - {call: return_delivered_order_items, args: *return, expect: *early}

  - name: a return is refunded to the original method or a gift card
    steps:
      - *identify
      - *read_delivered
      - {call: return_delivered_order_items, args: {<<: *return, item_ids: [blue]}, expect: *not_held}
      - call: return_delivered_order_items
        args: {<<: *return, payment_method_id: paypal_1}
        expect: {status: FAILED_PRECONDITION, rule: return_delivered_order_items.checks.refund_method, text: credit_card_1}
      - call: return_delivered_order_items
        args: {<<: *return, payment_method_id: gift_card_1}
        result: {<<: *order, status: return requested}
