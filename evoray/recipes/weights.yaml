# Our best search for weights: tunes an encoder for any metric, or merges fine-tuned checkpoints.
method: weights
population: 20
generations: 100
objectives: [accuracy]               # or f1, precision, recall, loss, module:function

data:
  # path: reviews.csv                # a file, a folder of train/validation/test files, or a hub id
  # sets: {films: films.csv, shops: shops.csv}    # in place of path: one objective each
  limit: {}

model:
  # name: sentence-transformers/all-MiniLM-L6-v2
  max_length: 256
# founders: [models/films, models/shops]          # in place of model.name
# evolve: head                       # or all, or globs; by default head for one model and all for several
# fitness_rows: 512                  # by default the whole train split

beta: [0.0, 1.5]                     # 0 is the parents' mean, and 1 the first parent
beta_per: [layer, weight]
mutation: {probability: 0.5, scale: [0.01, 0.3]}
adam_steps: 0                        # gradient steps for each child
