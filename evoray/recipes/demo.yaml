# A few minutes on a laptop: a prompt that routes a web shop's support tickets. Needs no key and no GPU.
method: prompt
population: 8
generations: 5

data:
  path: recipe:tickets               # shipped with evoray; model-written and model-labelled

model:
  name: google/flan-t5-small
examples: 1
