version: 2
summary: Pretrain Llama 3.1 70B, and time its steps and checkpoints.
template: torchrun
task: resumable
timed: true
recipe: llama70b.yaml.j2
makes: checkpoints
needs:
  shards:
    {job: 01_data/shards, sharing: [text, encoding, tokenizer, vocab_size], when: real_data, unless: data_folder}
arguments: [log_folder]
folders: [data_folder, checkpoint_folder, log_folder, restore_from]
parameters:
  real_data: false # false trains on random tokens, which cost the same
  save: false
  restore_from: "" # a checkpoint, or a folder of them
  data_folder: "" # your own shards, in place of lesson 01's
  checkpoint_folder: "" # gets a folder for each run; empty is the site's storage for checkpoints
  log_folder: "" # gets a copy of the logs, which are written on the site's storage for runs
  dtype: bf16
sizes:
  tiny: {model: llama-1m, ranks: 2, tp: 2, context: 64, batch: 4, steps: 4, save_every: 2, lr: 0.001}
  standard:
    {model: llama-300m, gpus: 4, tp: 2, context: 2048, batch: 4, steps: 10, save_every: 5, lr: 0.0001, cpus: 4, memory_gib: 16}
  full:
    {model: llama-3.1-70b, gpus: 128, tp: 4, context: 8192, batch: 512, steps: 20, save_every: 10, lr: 0.0001, cpus: 8, memory_gib: 100, minutes: 120}
