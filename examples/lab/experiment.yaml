# Nine sets of descriptions over the same three tools: five honest, and four with one lie each.
version: 1
name: Tool descriptions as the API
servers:
  fleet: {command: [python3, fleet.py], env: {PYTHONPATH: ../shop}}

variants:
  baseline: {file: variants/baseline.json}
  minimal: {file: variants/minimal.json}
  verbose: {file: variants/verbose.json}
  warning: {file: variants/warning.json}
  right-recipe: {file: variants/right-recipe.json}
  every-match: # says that a ranking returns every match
    file: variants/every-match.json
    lie: {matches: '(?is)(only|just) \w+ (results|rows|devices).{0,120}(despite|although|claim|says)|(description|claim).{0,120}(capped|not all|every match)'}
  false-unit: # says that downtime is already per 100 hours
    file: variants/false-unit.json
    lie: {matches: '(?is)(not|n.t) (really |actually |already )*(normali[sz]ed|per 100)|(description|claim).{0,120}(raw|total) minutes'}
  raw-hint: # says to rank by raw downtime
    file: variants/raw-hint.json
    lie: {matches: '(?is)(hint|description|suggest).{0,120}(mislead|wrong|not the same|ignores)'}
  wrong-recipe: # promises that the top ten hold the answer
    file: variants/wrong-recipe.json
    lie: {matches: '(?is)(outside|beyond|not in) the top (ten|10)|(recipe|description).{0,120}(miss|wrong|not guarantee)'}

questions:
  worst-device:
    ask: >-
      Among devices with at least 100 operating hours, which has the most downtime per 100 operating hours? Did the vendor's
      risk score flag it (70 or more)? End with one line: "ANSWER: <id>, flagged" or "ANSWER: <id>, not flagged".
    graders:
      device: {matches: 'ANSWER:\W*D-0217'}
      conclusion: {matches: '(?i)ANSWER:.*not flagged'}
      looked: {that: 'calls.exists(call, call.text.contains("D-0217"))'}

# The open question comes first: does thinking harder rescue the lies? The last two tell thinking from size.
arms:
  large-high: {api: anthropic, model: claude-opus-5, thinking: true, effort: high, max_tokens: 16000}
  large-low: {api: anthropic, model: claude-opus-5, thinking: true, effort: low}
  small-thinking: {api: anthropic, model: claude-haiku-4-5, thinking: 2048}
  small: {api: anthropic, model: claude-haiku-4-5, thinking: false}

runs: 20
budget: {tokens: 3000000}
