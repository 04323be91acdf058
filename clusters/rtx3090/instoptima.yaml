# InstOptima at the paper's size on one 24 GB GPU, with a 4-bit Llama in vLLM as the operator. It needs data.path.
method: instoptima
population: 100
generations: 10
objectives: [performance, length, perplexity]
precision: bf16
ray: {gpu_memory: 23}                # what a 3090 has free beside a desktop; only for a dry run elsewhere

data:
  limit: {train: 1000, validation: 1000, test: 1000}
model: {name: google/flan-t5-small}
finetune: every
examples: 2

operator:
  name: hugging-quants/Meta-Llama-3.1-8B-Instruct-AWQ-INT4
  serve: vllm
  concurrency: 16
  server: {memory: 8.5, context: 4096}    # 5.4 GiB of weights, and room for some 15,000 tokens in flight
