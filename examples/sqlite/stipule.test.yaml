# These also pass with --live, on an empty database.
version: 1

tests:
  - name: nothing found is not an answer
    steps:
      - {call: list_tables, text: "[]", expect: EMPTY}
      - {call: describe_table, args: {table_name: stock}, text: "[]", expect: {status: NOT_FOUND, field: table_name}}
      - call: create_table
        args: {query: "CREATE TABLE stock (sku TEXT PRIMARY KEY, count INTEGER)"}
        text: Table created successfully
      - {call: read_query, args: {query: SELECT * FROM stock}, text: "[]", expect: EMPTY}
      - call: write_query
        args: {query: UPDATE stock SET count = 1}
        text: "[{'affected_rows': 0}]"
        expect: {status: NOT_FOUND, text: No row was changed}

  - name: a write happens once
    steps:
      - call: write_query
        args: &insert {query: "INSERT INTO stock VALUES ('a', 1)"}
        text: "[{'affected_rows': 1}]"
      - {call: write_query, args: *insert, expect: ALREADY_DONE}

  - name: errors in successful text get their statuses
    steps:
      - call: read_query
        args: {query: SELECT * FROM stok}
        text: "Database error: no such table: stok"
        expect: {status: NOT_FOUND, text: stok}
      - call: write_query
        args: {query: "INSERT INTO stock VALUES ('a', 2)"}
        text: "Database error: UNIQUE constraint failed: stock.sku"
        expect: FAILED_PRECONDITION
      - call: read_query
        args: {query: SELECT FROM stock}
        text: 'Database error: near "FROM": syntax error'
        expect: INVALID_ARGUMENT
      - call: read_query
        args: {query: DELETE FROM stock}
        text: "Error: Only SELECT queries are allowed for read_query"
        expect: INVALID_ARGUMENT
      - call: create_table
        args: {query: CREATE TABLE stock (sku TEXT)}
        text: "Database error: table stock already exists"
        expect: TOOL_ERROR

  - name: a row that quotes an error is still a row
    steps:
      - call: read_query
        args: {query: "SELECT 'Error: none' AS note"}
        text: "[{'note': 'Error: none'}]"

  - name: write_query changes rows only
    steps:
      - {call: write_query, args: {query: DROP TABLE stock}, expect: {status: FAILED_PRECONDITION, field: query}}

  - name: a write to a locked database can be sent again
    live: false
    steps:
      - {call: write_query, args: *insert, text: "Database error: database is locked", expect: UNAVAILABLE}
      - {call: write_query, args: *insert, text: "[{'affected_rows': 1}]"}
