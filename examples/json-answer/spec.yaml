# Improves a system prompt whose answer is JSON. Run it from this folder.
method: prompt
population: 4
generations: 3

data:
  path: ../data/actions.csv
  target: [topic, action]              # answered as one JSON object
messages:
  - {role: system, file: system.md}
  - {role: user, file: user.txt}
advice: Our code parses the reply with json.loads.
examples: 4

model:                               # this model also writes the new prompts
  name: my-model
  base_url: http://127.0.0.1:8000/v1
  price: {input: 0.10, output: 0.40} # dollars for a million tokens
budget:
  usd: 0.25
