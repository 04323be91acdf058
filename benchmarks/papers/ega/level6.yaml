# The EGA paper's level 6: 10 pretrained on WikiText, 10 pretrained on 1-Billion-Word.
method: ega
founders:
  - {path: models/wikitext, count: 10}
  - {path: models/lm1b, count: 10}
data:
  limit: {train: 3072}
