version: 1
mode: observe
servers:
  store: {definitions: tools.json}
tools:
  get: {effect: read, establishes: {doc: {key: args.id}}}
  put:
    effect: write
    requires: {doc: args.id}
    args: {id: {from: doc}}
    checks:
      - {that: doc.open, else: Closed.}
  pay:
    effect: write
    requires: {doc: args.id}
    args: {amount: {bind: doc.total}}
  send: {effect: irreversible}
  wipe: {effect: write, allow: false}
