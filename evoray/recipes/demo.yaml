# A minute on a laptop: a system that routes a web shop's support tickets. Needs no key and no GPU.
method: auto
generations: 1

data:
  path: recipe:tickets               # shipped with evoray; model-written and model-labelled

model:
  name: google/flan-t5-small
