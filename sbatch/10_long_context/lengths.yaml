version: 2
summary: Measure memory and time as the sequence grows, with and without checkpointing.
template: torchrun
task: measure
timed: true
recipe: lengths.yaml.j2
parameters: {batch: 1, micro_batch: 1, profile: true} # a CPU has no other count of its tensors
# On GPUs, few blocks and long sequences let the GPU set the pace: Python can need 6 ms a block to launch its kernels.
sizes:
  tiny: {model: qwen3-1m, dtype: fp32, lengths: [256, 512, 1024, 2048], steps: 4, cpus: 2, memory_gib: 4}
  standard: &gpu
    {model: llama-300m, dtype: bf16, lengths: [8192, 16384, 32768, 65536], steps: 6, profile: false, gpus: 1, cpus: 8, memory_gib: 32}
  full: *gpu
small_gpu: {model: qwen3-1m, lengths: [16384, 32768, 65536, 131072]}
