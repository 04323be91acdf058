# The EGA paper's level 3: 3 pretrained on WikiText, 2 pretrained on 1-Billion-Word, 15 random.
method: ega
founders:
  - {path: models/wikitext, count: 3}
  - {path: models/lm1b, count: 2}
data:
  limit: {train: 3072}
