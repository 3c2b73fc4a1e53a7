version: 2
summary: Save a sharded model, blocking and asynchronously, and export it for transformers.
template: torchrun
task: consolidate
recipe: save.yaml.j2
makes: checkpoints
needs:
  weights: {job: 03_distributed/weights}
  shards: {job: 01_data/shards, sharing: [text, encoding, tokenizer, vocab_size]}
parameters: {dtype: fp32, steps: 9, save_every: 3, batch: 16, micro_batch: 4}
sizes:
  tiny: {model: llama-1m, context: 32, lr: 0.001, ranks: 2}
  standard: &gpu {model: llama-300m, context: 512, lr: 0.0001, gpus: 2, cpus: 4, memory_gib: 32}
  full: *gpu
small_gpu: {model: llama-14m}
