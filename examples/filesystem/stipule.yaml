# Read a file before changing it, and change only what is on a list. For server-filesystem:
#
#     WORKSPACE=/path/to/project stipule run -c stipule.yaml
version: 1

servers:
  files:
    command: [mcp-server-filesystem, "${WORKSPACE}"]
    # A tool that a later release adds could write past these rules.
    defaults: {expose: false}

define:
  # The allow-list: files and folders under the root.
  writable: '["src", "tests", "docs", "README.md"]'
  # Only the server knows where ~ leads. Such a path is never read, so it is never written.
  target: 'args.path.startsWith("~") ? args.path : path(root, args.path)'
  # Whether the path `p` is on the list.
  is_listed: '!p.startsWith("~") && writable.exists(entry, (path(root, p) + "/").startsWith(path(root, entry) + "/"))'

tools:
  # Relative paths start at the server's first folder. Only the server knows it, as a client's roots replace it.
  list_allowed_directories:
    effect: read
    expose: true
    establishes:
      root:
        key: '"first"'
        when: size(text.trim().split("\n")) > 1
        value: text.split("\n")[1]

  read_text_file:
    effect: read
    expose: true
    requires: {root: any}
    checks:
      - &no_home
        name: no_home
        that: '!args.path.startsWith("~")'
        field: path
        else: Write the path without ~, in full or relative to {root}.
    result:
      errors:
        - when: is_error && text.startsWith("ENOENT")
          status: NOT_FOUND
          field: path
          else: There is no such file. If it is meant to be new, write_file can now create it.
      partial: has(args.head) || has(args.tail)
    establishes:
      # That a file is absent is evidence too: it is what lets write_file create one.
      file: {key: target, value: "true", status: [OK, NOT_FOUND]}

  read_multiple_files:
    effect: read
    expose: true
    requires: {root: any}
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
        key: path(root, item)
        value: "true"

  write_file:
    effect: write
    expose: true
    repeat: safe
    description: >-
      Create a file, or replace all of its content. Read the path first, even for a new file:
      the read shows that nothing will be lost.
    requires:
      root: any
      file: {key: target, else: "Read the path even if the file is new, to show that nothing will be lost."}
    checks: &may_change
      - &listed
        name: listed
        that: '[args.path].all(p, is_listed)'
        field: path
        else: Only {writable.join(", ")} under {root} may be changed. Use one of those, or ask the user.
    changes: {file: target}
    establishes:
      file: {key: target, value: "true"}

  edit_file:
    effect: write
    expose: true
    read_when: args.?dryRun.orValue(false)
    requires: {root: any, file: target}
    checks: *may_change
    changes: {file: target}
    establishes:
      file: {key: target, value: "true"}

  create_directory:
    effect: write
    expose: true
    repeat: safe
    requires: {root: any}
    checks: *may_change

  move_file:
    effect: write
    expose: true
    requires:
      root: any
      # Older releases overwrite the destination.
      file:
        key: 'args.destination.startsWith("~") ? args.destination : path(root, args.destination)'
        else: Read the destination, to show that nothing will be lost.
    checks:
      - <<: *listed
        that: '[args.source, args.destination].all(p, is_listed)'
        field: null
    # The source may be a folder, and which files it holds is not known.
    changes: {file: all}

  read_media_file: &plain_read {effect: read, expose: true}
  list_directory: *plain_read
  list_directory_with_sizes: *plain_read
  directory_tree: *plain_read
  search_files: *plain_read
  get_file_info: *plain_read
