# Evolves the descriptions in tools.json. Run it from this folder.
method: prompt
population: 6
generations: 4

data:
  path: chats.jsonl
tools: tools.json

model:                               # this model also writes the new descriptions
  name: my-model
  base_url: http://127.0.0.1:8000/v1
budget:
  calls: 5000
