# Evolves a prompt for the metric in routing.py. Run it from this folder.
method: prompt
population: 8
generations: 4
objectives: ["routing:routed", cost]  # the first metric decides the recommendation

data:
  path: ../data/comments.csv
instructions:
  - "Name the topic of the comment in one word: cleanliness, food, noise, price or staff."

model:
  name: my-model
  base_url: http://127.0.0.1:8000/v1
budget:
  calls: 5000
