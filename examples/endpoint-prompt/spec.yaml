# Improves prompt.md for a model behind an OpenAI-compatible server. Run it from this folder.
method: prompt
population: 8
generations: 4

data:
  path: ../data/comments.csv
instructions: [prompt.md]
# Our own code reads the reply, so the search must not reword the sentence that sets its format.
frozen: ["Reply with one word: cleanliness, food, noise, price or staff."]
tolerance: 0.02                      # give up two points of accuracy, at most, for a cheaper prompt

model:                               # this model also writes the new prompts
  name: my-model
  base_url: http://127.0.0.1:8000/v1
budget:
  calls: 5000                        # a hard cap, which includes the final test
