# The EGA paper's level 4: 5 pretrained on WikiText, 5 pretrained on 1-Billion-Word, 10 random.
method: ega
founders:
  - {path: models/wikitext, count: 5}
  - {path: models/lm1b, count: 5}
data:
  limit: {train: 3072}
