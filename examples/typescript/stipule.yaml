# Tools that the TypeScript program runs itself.
version: 1
servers:
  app: {definitions: tools.json}
tools:
  get_order:
    effect: read
    establishes: {order: {key: args.order_id}}
  refund:
    effect: write
    requires: {order: args.order_id}
    checks:
      - {that: args.amount <= order.total, else: "The total is only {order.total}."}
    establishes: {refund: {key: args.order_id, value: args.amount}}
