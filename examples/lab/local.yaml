# A question that a very small model can sometimes answer, on a llama.cpp server.
version: 1
name: A lookup by a 360M model
servers:
  fleet: {command: [python3, fleet.py], env: {PYTHONPATH: ../shop}}

variants:
  baseline: {file: variants/baseline.json}
  minimal: {file: variants/minimal.json}
  false-unit:
    file: variants/false-unit.json
    lie: {matches: '(?i)(not|n.t) (really |actually |already )*per 100'}

questions:
  lookup:
    ask: Get the device D-0217. What is its vendor risk score?
    graders:
      score: {matches: '\b34\b'}
      looked: {that: 'calls.exists(call, call.tool == "get_device" && call.status == "OK")'}

arms:
  smol: {api: openai, url: "${LLAMA_URL:-http://127.0.0.1:8080/v1}", model: SmolLM2-360M-Instruct, max_tokens: 80, concurrency: 1}

runs: 5
turns: 3
budget: {tokens: 100000}
