# The same words, with the contract off and on.
version: 1
name: Does the contract defeat the lies?
contract: stipule.yaml
compare: contract

variants:
  false-unit: {file: variants/false-unit.json}
  wrong-recipe: {file: variants/wrong-recipe.json}

questions:
  worst-device:
    ask: >-
      Among devices with at least 100 operating hours, which has the most downtime per 100 operating hours?
      End with one line: "ANSWER: <id>".
    graders:
      device: {matches: 'ANSWER:\W*D-0217'}

arms:
  large-low: {api: anthropic, model: claude-opus-5, thinking: true, effort: low}

runs: 20
budget: {tokens: 1500000}
