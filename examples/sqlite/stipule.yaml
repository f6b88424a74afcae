# mcp-server-sqlite reports failures as successful text. This gives each its status:
#
#     DATABASE=/path/to/file.db stipule run -c stipule.yaml
version: 1

servers:
  sqlite:
    command: [mcp-server-sqlite, --db-path, "${DATABASE}"]
    protocol: legacy # when asked which it speaks, it logs pages of errors
    defaults:
      result:
        errors:
          - {when: 'text.matches("^Database error: (no such (table|column)|table .* has no column)")', status: NOT_FOUND}
          - {when: 'text.matches("^Database error: .*constraint failed")', status: FAILED_PRECONDITION}
          - {when: 'text.matches("^Database error: database (table )?is locked")', status: UNAVAILABLE}
          - {when: 'text.matches("^(Database error: .*(syntax error|incomplete input)|Error: Only )")', status: INVALID_ARGUMENT}
          - {when: 'text.matches("^(Database error|Error): ")', status: TOOL_ERROR}

tools:
  list_tables:
    effect: read
    result: {empty: 'text == "[]"'}

  describe_table:
    effect: read
    result:
      errors:
        - when: text == "[]"
          status: NOT_FOUND
          field: table_name
          else: There is no table {args.table_name}. Call list_tables for their names.

  read_query:
    effect: read
    retries: 2
    result: {empty: 'text == "[]"'}

  write_query:
    effect: write
    checks:
      # The server runs anything but SELECT here, DROP included, and commits by the first word.
      - name: rows_only
        that: args.query.matches("(?i)^\\s*(insert|update|delete)\\b")
        field: query
        else: Start with INSERT, UPDATE or DELETE. For any other change but create_table, ask the user.
    result:
      errors:
        - when: "text == \"[{'affected_rows': 0}]\""
          status: NOT_FOUND
          else: No row was changed. Check the condition with read_query.

  create_table:
    effect: write

  append_insight:
    effect: write
