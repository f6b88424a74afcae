# No commit before the staged diff was seen. For mcp-server-git:
#
#     REPOSITORY=/path/to/repository stipule run -c stipule.yaml
version: 1

servers:
  git:
    command: [mcp-server-git, --repository, "${REPOSITORY}"]

tools:
  git_diff_staged:
    effect: read
    result:
      empty: text.trim() == "Staged changes:"
    establishes:
      staged_diff: {key: 'path("", args.repo_path)', value: "true"}

  git_commit:
    effect: write
    requires: {staged_diff: 'path("", args.repo_path)'}
    # A repository has many spellings, so any change to an index makes every diff stale.
    changes: {staged_diff: all}

  git_add: &moves_the_index
    effect: write
    repeat: safe
    changes: {staged_diff: all}

  git_reset: *moves_the_index
  git_checkout: *moves_the_index
