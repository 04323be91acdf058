# EGA with the paper's settings on one 24 GB GPU. It needs data.path.
method: ega
population: 20
generations: 100
precision: bf16
ray: {gpu_memory: 23}                # what a 3090 has free beside a desktop; only for a dry run elsewhere

data:
  limit: {train: 3072}
model: {max_length: 128}
