version: 1
servers:
  store: {definitions: tools.json}
tools:
  search:
    effect: read
    result:
      empty: size(result.hits) == 0
      partial: size(result.hits) == args.limit
    establishes:
      hit: {each: result.hits, key: item.id, when: '!has(item.deleted)'}
      whole: {key: args.query}
  get:
    effect: read
    result:
      errors:
        - {when: 'text == "gone"', status: NOT_FOUND, field: id}
    establishes:
      doc: {key: args.id, ttl: 10m, status: [OK, NOT_FOUND], when: '!has(args.brief)'}
  put:
    effect: write
    read_when: args.dry
    requires: {doc: args.id}
    checks:
      - {that: 'doc == null || !doc.locked', else: 'Document {args.id} is locked.', field: id}
    result:
      errors: [{when: 'text == "full"', status: TOOL_ERROR}]
    changes: {doc: args.id}
    establishes:
      doc: {key: args.id, value: '{"locked": false}', when: has(args.value) && args.value == "keep"}
  wipe:
    effect: write
    repeat: allow
    requires: {whole: any}
    changes: {doc: all}
  merge:
    effect: write
    repeat: safe
    args:
      items[].id: {from: [hit, doc]}
    requires:
      doc: {key: args.ids, when: has(args.ids)}
    checks:
      - {that: 'doc == null || doc.all(one, one.size < 10)', else: Too large.}
  send:
    effect: write
    repeat: allow
    args:
      to: {from: user}
      body: {from: results}
outcomes:
  find: {tools: [search], done: size(facts.hit) > 0}
  look: {tools: [get, put], done: size(facts.doc) > 1}
