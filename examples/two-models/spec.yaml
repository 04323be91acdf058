# Which model, with which prompt, for how much? Run it from this folder.
method: prompt
population: 6
generations: 3

data:
  path: ../data/comments.csv
  limit: {validation: 64}
instructions: ["What is this hotel comment about: cleanliness, food, noise, price or staff? Reply with one word."]
examples: 5
scoring: generate                    # the models write their answers, as they would in an application

model:                               # what both models share
  max_tokens: 8
models:                              # the first is today's, and so the start's. The prices are invented
  - {name: HuggingFaceTB/SmolLM2-360M-Instruct, price: {input: 0.02, output: 0.08}}
  - {name: HuggingFaceTB/SmolLM2-1.7B-Instruct, price: {input: 0.10, output: 0.40}}
