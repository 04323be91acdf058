# Improves system.md by a rubric. Run it from this folder.
method: prompt
population: 4
generations: 3

data:
  path: ../data/comments.csv
  inputs: [comment]
  target: none
  limit: {validation: 30, test: 50}
messages: [{role: system, file: system.md}]
rubrics:
  helpful: The reply names what the guest spoke of, and says what the hotel will do next.

model:                               # this model also writes the new prompts, and judges
  name: my-model
  base_url: http://127.0.0.1:8000/v1
budget:
  calls: 5000
