version: 2
summary: Fine-tune with LoRA, on two nodes that have passed the gate.
like: 04_finetune/lora
recipe: finetune.yaml.j2
needs:
  first_gate: {job: 23_acceptance/gate, sharing: [label], giving: {nodelist: first_node}}
  second_gate: {job: 23_acceptance/gate, sharing: [label], giving: {nodelist: second_node}}
  model: {job: 24_capstone/base, unless: model}
  conversations: {job: 24_capstone/rows, sharing: [mmlu, train, encoding, subjects, train_rows, test_limit]}
parameters:
  first_node: "" # empty is this machine, or any node
  second_node: ""
  nodelist: "" # those two
sizes: # on GPUs, `steps` times `batch` is one pass over the rows
  tiny: {model: "", minutes: 20, ranks: 2, cpus: 1, context: 4096, micro_tokens: 16384, steps: 60, lr: 0.01, scored: 8}
  standard: {model: Qwen/Qwen2.5-1.5B-Instruct, gpus: 4, batch: 32, micro_batch: 8, micro_tokens: 4096, steps: 100, lr: 0.0001, scored: 128, minutes: 40} # most of it for ranks that share a card
  full: {model: Qwen/Qwen2.5-7B-Instruct, gpus: 4, batch: 32, micro_batch: 8, micro_tokens: 4096, steps: 625, lr: 0.0001, scored: 512, memory_gib: 64}
small_gpu: {model: Qwen/Qwen2.5-1.5B-Instruct, micro_tokens: 2048, memory_gib: 16}
