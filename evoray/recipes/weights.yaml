# Our best search for weights: tunes an encoder or a language model for any metric, or merges fine-tuned checkpoints.
method: weights
# strategy: adam                     # adam, es, merge or ga; by default the one that suits the model and the founders
# objectives: [accuracy]             # or f1, precision, recall, drift, module:function

data:
  # path: reviews.csv                # a file, a folder of train/validation/test files, or a hub id
  # sets: {films: films.csv, shops: shops.csv}    # in place of path: one objective each
  limit: {}

# model:
#   name: sentence-transformers/all-MiniLM-L6-v2  # or a language model, such as google/flan-t5-small
# founders: [models/films, models/shops]          # to merge, with their base as model.name
# evolve: head                       # for an encoder: head, all, or globs
# instructions: [prompt.txt]         # for a language model: its prompt
