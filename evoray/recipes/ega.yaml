# EGA (Sanchez Carmona et al., 2024) with the paper's settings: evolves every weight of a small encoder.
method: ega
population: 20
generations: 100
objectives: [accuracy]               # on the train split

data:
  # path: reviews.csv                # a file, a folder of train/validation/test files, or a hub id
  limit: {train: 3072}

model:                               # without a name, the paper's encoder of 9.4M parameters
  max_length: 128
# founders:                          # made by `evoray pretrain`; random encoders fill the population
#   - {path: runs/wiki, count: 5}
#   - {path: runs/lm1b, count: 5}

racing: true                         # drop a child that is unlikely to survive; the paper scores every row
beta: 0.5                            # the paper gives none
mutation:
  probability: 0.2
  reach: embeddings                  # or all; the paper does not say
  share: 4.0e-3                      # of those weights get a draw from [-1, 1]; the paper gives none
