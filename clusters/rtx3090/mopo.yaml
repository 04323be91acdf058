# MOPO on one 24 GB GPU. One vLLM server with a 4-bit Mistral writes the texts and is the operator.
method: mopo
population: 10
generations: 10
offspring: 100
precision: bf16
ray: {gpu_memory: 23}                # what a 3090 has free beside a desktop; only for a dry run elsewhere

model:
  name: RedHatAI/Mistral-7B-Instruct-v0.3-GPTQ-4bit
  serve: vllm
  concurrency: 64
  server: {memory: 12, context: 2048}

conditions: [anger, disgust, fear, joy, sadness]
placeholder: <emotion>
instructions:
  - Write a sentence that shows <emotion>.
  - "Continue this sentence: I was full of <emotion> when"
  - Give an example of someone who feels <emotion>.
  - Write a short message from a person who is overcome by <emotion>.
  - Describe an event that causes <emotion>.
  - Write a news headline that would stir <emotion> in its readers.
  - Write a social media post that conveys <emotion>.
  - What might a person say in a moment of <emotion>?
  - Tell a personal memory of <emotion> in one sentence.
  - Express <emotion> in a few words.

# Each is a text classifier, or a labelled data set from which one is trained. These three are small and model-written.
classifiers:
  reports: {data: recipe:feelings/reports}
  posts: {data: recipe:feelings/posts}
  headlines: {data: recipe:feelings/headlines}
