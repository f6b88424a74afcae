# The retail policy of Sierra's tau2-bench, as a contract for its tools.
# Gift card balances, and items whose product was never read, are left to the backend, which checks them.
version: 1
name: retail

servers:
  retail:
    command: [retail-server] # yours: stipule run -- COMMAND
    defaults:
      result:
        errors:
          - {when: 'text.startsWith("Error:")', status: TOOL_ERROR}

tools:
  find_user_id_by_email: &identify
    effect: read
    establishes:
      # One user to a conversation: only the first to be found counts.
      identity: {key: text, value: text, when: size(facts.identity) == 0}

  find_user_id_by_name_zip: *identify

  get_user_details:
    effect: read
    requires: {identity: any}
    checks:
      - &same_user
        name: same_user
        that: args.user_id == identity
        field: user_id
        else: This conversation is with {identity}. Decline requests about anyone else.

  get_order_details:
    effect: read
    requires: {identity: any}
    establishes: &order
      order: {key: args.order_id}

  get_product_details:
    effect: read
    establishes:
      variant:
        each: result.variants
        key: item.item_id
        value: '{"product_id": result.product_id, "available": item.available}'

  modify_user_address:
    effect: write
    repeat: safe
    requires: {identity: any}
    checks: [*same_user]

  cancel_pending_order:
    effect: irreversible
    approve: false
    args:
      reason: {schema: {enum: [no longer needed, ordered by mistake]}}
    requires: &read_order {identity: any, order: args.order_id}
    checks:
      - &own_order
        name: own_order
        that: order.user_id == identity
        field: order_id
        else: This order is another user's. Decline the request.
      - &pending
        name: pending
        that: order.status == "pending"
        else: The order is "{order.status}", and only a pending one can be changed or cancelled. Tell the user.
    changes: &changed {order: args.order_id}
    establishes: *order

  modify_pending_order_address:
    effect: write
    requires: *read_order
    checks:
      - *own_order
      # Looser than the policy: as in the backend, the address can still change after the items have.
      - name: pending
        that: order.status.startsWith("pending")
        else: The order is "{order.status}", and only a pending one can be redirected. Tell the user.
    changes: *changed
    establishes: *order

  modify_pending_order_payment:
    effect: write
    requires: *read_order
    checks:
      - *own_order
      - *pending
      - name: other_method
        that: args.payment_method_id != order.payment_history[0].payment_method_id
        field: payment_method_id
        else: The order was paid with that method. Ask the user for a different one.
    changes: *changed
    establishes: *order

  modify_pending_order_items:
    effect: irreversible
    approve: false
    requires: *read_order
    checks:
      - *own_order
      - *pending
      - &in_order
        name: in_order
        that: >-
          args.item_ids.all(id,
            size(args.item_ids.filter(other, other == id)) <= size(order.items.filter(held, held.item_id == id)))
        field: item_ids
        else: "Choose from the order's items: {order.items.map(held, held.item_id)}."
      - &same_product
        name: same_product
        that: >-
          size(args.new_item_ids) == size(args.item_ids) && args.new_item_ids.all(i, id,
            !(id in facts.variant) || order.items.all(held,
              held.item_id != args.item_ids[i] || held.product_id == facts.variant[id].product_id))
        field: new_item_ids
        else: Give one new item for each old one, in the same order and of the same product.
      - &other_option
        name: other_option
        that: args.item_ids.all(i, id, args.new_item_ids[?i].orValue("") != id)
        field: new_item_ids
        else: An item cannot replace itself. Leave it out, or ask the user for a different option.
      - &available
        name: available
        that: args.new_item_ids.all(id, !(id in facts.variant) || facts.variant[id].available)
        field: new_item_ids
        else: A new item is out of stock. Ask the user to choose an available one.
    changes: *changed
    establishes: *order

  exchange_delivered_order_items:
    effect: irreversible
    approve: false
    requires: *read_order
    checks:
      - *own_order
      - &delivered
        name: delivered
        that: order.status == "delivered"
        else: The order is "{order.status}", and only a delivered one can be returned or exchanged. Tell the user.
      - *in_order
      - *same_product
      - *other_option
      - *available
    changes: *changed
    establishes: *order

  return_delivered_order_items:
    effect: irreversible
    approve: false
    requires: *read_order
    checks:
      - *own_order
      - *delivered
      - *in_order
      - name: refund_method
        that: >-
          args.payment_method_id == order.payment_history[0].payment_method_id
          || args.payment_method_id.startsWith("gift_card")
        field: payment_method_id
        else: >-
          A refund goes to the original method, {order.payment_history[0].payment_method_id},
          or to one of the user's gift cards. Ask the user which.
    changes: *changed
    establishes: *order
