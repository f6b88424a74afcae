version: 1

tests:
  - name: the root comes first
    steps:
      - call: read_text_file
        args: {path: src/a.txt}
        expect: &rootless {status: FAILED_PRECONDITION, call_first: [list_allowed_directories]}
      - {call: read_multiple_files, args: {paths: [src/a.txt]}, expect: *rootless}
      - {call: write_file, args: &write {path: src/a.txt, content: new}, expect: *rootless}
      - {call: edit_file, args: &edit {path: src/a.txt, edits: [{oldText: old, newText: new}]}, expect: *rootless}
      - {call: create_directory, args: {path: src/b}, expect: *rootless}
      - {call: move_file, args: &move {source: src/a.txt, destination: src/b.txt}, expect: *rootless}

  - name: a file is read before it is changed, however its path is spelled
    steps:
      - &root {call: list_allowed_directories, text: "Allowed directories:\n/project"}
      - {call: edit_file, args: *edit, expect: &unread {status: FAILED_PRECONDITION, text: /project/src/}}
      - {call: write_file, args: *write, expect: *unread}
      - &read {call: read_text_file, args: {path: /project/docs/../src/./a.txt}, text: old}
      - {call: edit_file, args: *edit, text: "-old\n+new"}
      - {call: write_file, args: *write, text: Successfully wrote}

  - name: part of a file is not the file
    steps:
      - *root
      - {call: read_text_file, args: {path: src/a.txt, head: 1}, text: old, expect: PARTIAL}
      - {call: read_text_file, args: {path: src/a.txt, tail: 1}, text: old, expect: PARTIAL}
      - {call: write_file, args: *write, expect: *unread}

  - name: a look at part of a file does not undo a whole read
    steps:
      - *root
      - *read
      - {call: read_text_file, args: {path: src/a.txt, head: 1}, text: old, expect: PARTIAL}
      - {call: edit_file, args: *edit, text: "-old\n+new"}

  - name: a file that is absent may be created, and one that is unreadable may not be replaced
    steps:
      - *root
      - {call: read_text_file, args: {path: src/a.txt}, error: "EACCES: permission denied", expect: TOOL_ERROR}
      - {call: write_file, args: *write, expect: *unread}
      - {call: read_text_file, args: {path: src/a.txt}, error: "ENOENT: no such file", expect: NOT_FOUND}
      - {call: write_file, args: *write, text: Successfully wrote}

  - name: a read of many files counts for those that it showed
    steps:
      - *root
      - call: read_multiple_files
        args: {paths: [src/a.txt, src/b.txt]}
        text: "src/a.txt:\nold\n\n---\nsrc/b.txt: Error - EACCES: permission denied"
        expect: PARTIAL
      - {call: write_file, args: *write, text: Successfully wrote}
      - {call: write_file, args: {path: src/b.txt, content: new}, expect: *unread}

  - name: another task's edit makes a read stale, and its dry run does not
    steps:
      - *root
      - *read
      - {<<: *root, task: other}
      - {<<: *read, task: other}
      - &dry_run {call: edit_file, args: {<<: *edit, dryRun: true}, text: "-old\n+new", task: other}
      - *dry_run
      - {call: write_file, args: *write, text: Successfully wrote}
      - {<<: *read, task: other}
      - {call: edit_file, args: *edit, text: "-old\n+new", task: other}
      - {call: write_file, args: *write, expect: {status: FAILED_PRECONDITION, text: out of date}}

  - name: a move needs a look at its destination, and makes every read stale
    steps:
      - *root
      - {call: move_file, args: *move, expect: *unread}
      - {call: read_text_file, args: {path: src/b.txt}, error: "ENOENT: no such file", expect: NOT_FOUND}
      - {call: move_file, args: *move, text: Successfully moved}
      - {call: write_file, args: {path: src/b.txt, content: new}, expect: *unread}

  - name: only listed paths change
    steps:
      - *root
      - *read
      - {call: read_text_file, args: {path: .env}, text: old}
      - call: write_file
        args: {path: src/../.env, content: new}
        expect: &unlisted {status: FAILED_PRECONDITION, text: "Only src, tests, docs, README.md under /project"}
      - {call: edit_file, args: {<<: *edit, path: .env}, expect: *unlisted}
      - {call: create_directory, args: {path: src-old}, expect: *unlisted}
      - {call: move_file, args: {source: .env, destination: src/a.txt}, expect: *unlisted}
      - {call: move_file, args: {source: src/a.txt, destination: .env}, expect: *unlisted}
      - {call: create_directory, args: {path: src/new}, text: Successfully created}

  - name: a path from the home folder is refused, since only the server can expand it
    steps:
      - *root
      - *read
      - {call: read_text_file, args: {path: ~/../src/a.txt}, expect: &home {status: FAILED_PRECONDITION, text: without ~}}
      - {call: read_multiple_files, args: {paths: [~/../src/a.txt]}, expect: *home}
      - {call: write_file, args: {<<: *write, path: ~/../src/a.txt}, expect: FAILED_PRECONDITION}
      - {call: edit_file, args: {<<: *edit, path: ~/../src/a.txt}, expect: FAILED_PRECONDITION}
      - {call: create_directory, args: {path: ~/../src/new}, expect: FAILED_PRECONDITION}
      - {call: move_file, args: {source: ~/../src/b.txt, destination: src/a.txt}, expect: FAILED_PRECONDITION}

  - name: nothing that changes a file is on offer before a read
    steps:
      - *root
      - offer:
          - list_allowed_directories
          - read_text_file
          - read_multiple_files
          - create_directory
          - read_media_file
          - list_directory
          - list_directory_with_sizes
          - directory_tree
          - search_files
          - get_file_info
