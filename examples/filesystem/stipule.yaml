# Read a file before changing it, and change only what is on a list. For server-filesystem:
#
#     WORKSPACE=/path/to/project stipule run -c stipule.yaml
version: 1

servers:
  files:
    command: [mcp-server-filesystem, "${WORKSPACE}"]
    # A tool that a later release adds could write past these rules.
    defaults: {expose: false}

tools:
  # Relative paths start at the server's first folder. Only the server knows it, as a client's roots replace it.
  list_allowed_directories:
    effect: read
    expose: true
    establishes:
      workspace:
        key: '"first"'
        when: size(text.trim().split("\n")) > 1
        # The allow-list: files and folders under the root.
        value: '{"root": text.split("\n")[1], "writable": ["src", "tests", "docs", "README.md"]}'

  read_text_file:
    effect: read
    expose: true
    requires: {workspace: any}
    checks:
      - &no_home
        name: no_home
        that: '!args.path.startsWith("~")'
        field: path
        else: Write the path without ~, in full or relative to {workspace.root}.
    result:
      errors:
        - when: is_error && text.startsWith("ENOENT")
          status: NOT_FOUND
          field: path
          else: There is no such file. If it is meant to be new, write_file can now create it.
      partial: has(args.head) || has(args.tail)
    establishes:
      # That a file is absent is evidence too: it is what lets write_file create one.
      file: {key: &path 'path(workspace.root, args.path)', value: "true", status: [OK, NOT_FOUND]}

  read_multiple_files:
    effect: read
    expose: true
    requires: {workspace: any}
    checks:
      - <<: *no_home
        that: args.paths.all(p, !p.startsWith("~"))
        field: paths
    result:
      # A file that cannot be read is a line in a successful result.
      partial: 'args.paths.exists(p, text.contains(p + ": Error - "))'
    establishes:
      file:
        each: 'args.paths.filter(p, !text.contains(p + ": Error - ") || text.contains(p + ": Error - ENOENT"))'
        key: path(workspace.root, item)
        value: "true"

  write_file:
    effect: write
    expose: true
    repeat: safe
    description: >-
      Create a file, or replace all of its content. Read the path first, even for a new file:
      the read shows that nothing will be lost.
    requires: &read_first {workspace: any, file: *path}
    checks: &writable
      - *no_home
      - &listed
        name: listed
        that: >-
          workspace.writable.exists(entry,
            (path(workspace.root, args.path) + "/").startsWith(path(workspace.root, entry) + "/"))
        field: path
        else: Only {workspace.writable.join(", ")} under {workspace.root} may be changed. Use one of those, or ask the user.
    changes: {file: *path}
    establishes:
      file: {key: *path, value: "true"}

  edit_file:
    effect: write
    expose: true
    requires: *read_first
    checks: *writable
    changes:
      file: {key: *path, when: '!args.?dryRun.orValue(false)'}
    establishes:
      file: {key: *path, value: "true"}

  create_directory:
    effect: write
    expose: true
    repeat: safe
    requires: {workspace: any}
    checks: *writable

  move_file:
    effect: write
    expose: true
    requires:
      workspace: any
      # Older releases overwrite the destination.
      file: path(workspace.root, args.destination)
    checks:
      - <<: *no_home
        that: '[args.source, args.destination].all(p, !p.startsWith("~"))'
        field: null
      - <<: *listed
        that: >-
          [args.source, args.destination].all(p, workspace.writable.exists(entry,
            (path(workspace.root, p) + "/").startsWith(path(workspace.root, entry) + "/")))
        field: null
    # The source may be a folder, and which files it holds is not known.
    changes: {file: all}

  read_media_file: &plain_read {effect: read, expose: true}
  list_directory: *plain_read
  list_directory_with_sizes: *plain_read
  directory_tree: *plain_read
  search_files: *plain_read
  get_file_info: *plain_read
