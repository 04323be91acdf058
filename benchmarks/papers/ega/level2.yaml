# The EGA paper's level 2: 10 pretrained on WikiText, 10 random.
method: ega
founders:
  - {path: models/wikitext, count: 10}
data:
  limit: {train: 3072}
