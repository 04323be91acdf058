# The tutorial's search. Run it from this folder. It needs no key and no GPU.
method: prompt
population: 8
generations: 4

data:
  path: ../data/comments.csv
instructions:
  - "Tag this hotel guest's comment for our weekly report."

model:
  name: google/flan-t5-small
