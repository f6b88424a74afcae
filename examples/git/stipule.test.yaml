version: 1

tests:
  - name: a commit waits for the staged diff, and uses it up
    steps:
      - &add {call: git_add, args: {repo_path: /repo, files: [a.txt]}, text: Files staged successfully}
      - &refused
        call: git_commit
        args: {repo_path: /repo, message: Change a}
        expect: {status: FAILED_PRECONDITION, call_first: [git_diff_staged]}
      - &diff {call: git_diff_staged, args: {repo_path: /repo/}, text: "Staged changes:\n+a"}
      - &commit {call: git_commit, args: {repo_path: /repo, message: Change a}, text: Changes committed}
      - {<<: *refused, args: {repo_path: /repo, message: Change b}}

  - name: the next commit may have the same message
    steps: [*add, *diff, *commit, *add, *diff, *commit]

  - name: staging, resetting and switching branch make the diff stale
    steps:
      - *diff
      - *add
      - *refused
      - *diff
      - {call: git_reset, args: {repo_path: /repo}, text: All staged changes reset}
      - *refused
      - *diff
      - {call: git_checkout, args: {repo_path: /repo, branch_name: topic}, text: Switched}
      - *refused

  - name: so does staging in another task
    steps:
      - *diff
      - {<<: *add, task: other}
      - *refused

  - name: an empty diff, or another repository's, unlocks nothing
    steps:
      - {<<: *diff, text: "Staged changes:\n", expect: EMPTY}
      - {<<: *diff, args: {repo_path: /other}}
      - *refused
