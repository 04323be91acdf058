# The EGA paper's level 5: 8 pretrained on WikiText, 7 pretrained on 1-Billion-Word, 5 random.
method: ega
founders:
  - {path: models/wikitext, count: 8}
  - {path: models/lm1b, count: 7}
data:
  limit: {train: 3072}
