# InstOptima (Yang and Li, 2023) with the paper's settings. It needs data.path, and at this size a GPU.
method: instoptima
population: 100
generations: 10
objectives: [performance, length, perplexity]

data:
  # path: reviews.csv                # a file, a folder of train/validation/test files, or a hub id
  limit: {train: 1000, validation: 1000, test: 1000}

# instructions: ["Is this review positive or negative?"]    # otherwise one is written from the columns and labels

model:
  name: google/flan-t5-small         # with base_url and finetune: none, an endpoint's model
finetune: every                      # a fine-tuned copy for each instruction; finalists and none cost far less
training: {epochs: 3, learning_rate: 5.0e-5, batch_size: 16, weight_decay: 0.01}

operator:                            # by default the task's endpoint, or else an embedded model
  # name: gpt-4.1-mini
  # base_url: https://api.openai.com/v1
  temperature: 1.0
examples: 2                          # the maximum for an instruction
guidance: true                       # false is the paper's InstOptima-N
replacement: 0.1                     # the share of the front that new instructions replace; the paper gives none
baselines: []                        # the paper compares with [RanInstruct, NoInstruct]
