# Evolves a classification head on a frozen sentence encoder, for the metric in costs.py. Run it from this folder.
method: weights
population: 12
generations: 20
objectives: ["costs:saving"]

data:
  path: ../data/comments.csv

model:
  name: sentence-transformers/all-MiniLM-L6-v2
evolve: head
