# A support agent's tools, on the two small servers in this folder.
version: 1
name: support

servers:
  shop:
    command: [python3, shop.py]
  calendar:
    command: [python3, calendar_server.py]

tools:
  find_accounts:
    effect: read
    result:
      empty: size(result.accounts) == 0
      partial: result.has_more
    establishes:
      account: {each: result.accounts, key: item.id}

  get_account:
    effect: read
    args:
      account_id:
        from: [account, user] # never a guess
        was: {name: customer_id, until: 2027-06-30} # both names work until then

  get_order:
    effect: read
    result:
      errors:
        - {when: 'text.startsWith("Error: no order")', status: NOT_FOUND, field: order_id}
    establishes:
      order: {key: args.order_id, ttl: 10m}

  refund:
    effect: irreversible
    args:
      amount: {schema: {exclusiveMinimum: 0}} # or a negative refund would refill the budget
    requires: {order: args.order_id}
    checks:
      - name: within_total
        that: args.amount <= order.total - order.refunded
        field: amount
        else: "Only {order.total - order.refunded} of this order is left to refund."
      - name: budget
        that: sum(facts.payout.map(id, facts.payout[id])) + args.amount <= 300
        field: amount
        else: Refunds in one conversation stop at 300 in all. Hand the case to a person.
    changes: {order: args.order_id}
    establishes:
      payout: {value: args.amount}
    approve: args.amount > 100

  get_event:
    effect: read
    establishes:
      event: {key: args.event_id}

  create_reminder:
    effect: write
    expose: false
    establishes:
      reminder: {key: result.id}

  remind_before_event: # a narrow tool made from a wide one
    calls: create_reminder
    description: Set a reminder some minutes before a calendar event.
    requires: {event: args.event_id}
    args:
      event_id: {schema: {type: string}}
      minutes: {schema: {type: integer, minimum: 0}}
      due: {bind: 'timestamp(event.start) - duration(string(args.minutes) + "m")'}

routes:
  remind:
    forms: ["remind me {lead:duration} before {event:text} to {what:text}"]
    call: remind_before_event
    args: {event_id: event, minutes: lead.getSeconds() / 60, text: what}

outcomes:
  set_reminder: {tools: [get_event, remind_before_event], done: size(facts.reminder) > 0}
