# The EGA paper's level 1: 10 pretrained on 1-Billion-Word, 10 random.
method: ega
founders:
  - {path: models/lm1b, count: 10}
data:
  limit: {train: 3072}
