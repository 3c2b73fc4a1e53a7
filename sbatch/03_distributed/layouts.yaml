version: 2
summary: Train the same model on four ranks, in one layout after another.
template: torchrun
task: measure
recipe: layouts.yaml.j2
needs:
  weights: {job: 03_distributed/weights}
  shards: {job: 01_data/shards, sharing: [text, encoding, tokenizer, vocab_size]}
parameters: {dtype: fp32, steps: 6, batch: 16, micro_batch: 4}
sizes:
  tiny: {model: llama-1m, context: 32, lr: 0.001, ranks: 4}
  standard: &gpu {model: llama-300m, context: 512, lr: 0.0001, gpus: 4, cpus: 4, memory_gib: 16}
  full: *gpu
small_gpu: {model: llama-14m} # four whole copies of it also fit on one card
