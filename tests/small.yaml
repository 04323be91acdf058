# A small InstOptima search on the tickets, which many tests begin with.
method: instoptima
population: 6
generations: 3
objectives: [accuracy, length, perplexity]

data:
  path: recipe:tickets               # shipped with evoray; model-written and model-labelled
instructions:
  - "Read this support ticket and send it to the right team: account, billing, shipping or technical."

model:
  name: google/flan-t5-small
examples: 1
