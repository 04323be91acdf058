# Evolves solve.py against checks.py. Run it from this folder.
method: text
start: solve.py
evaluate: checks:score
goal: Make count_pairs as fast as possible on long lists, in plain Python.
objectives: [correct, seconds]       # speed only decides among equally correct versions
constraints: {correct: {min: 1}}
timeout: 10
population: 4
generations: 2

operator:
  name: my-model
  base_url: http://127.0.0.1:8000/v1
