version: 2
summary: Measure memory and time as the sequence grows, with and without checkpointing.
template: torchrun
task: measure
timed: true
recipe: lengths.yaml.j2
parameters: {batch: 1, micro_batch: 1, profile: true} # a CPU has no other count of its tensors
sizes:
  tiny: {model: qwen3-1m, dtype: fp32, lengths: [256, 512, 1024, 2048], steps: 4, cpus: 2, memory_gib: 4}
  standard: &gpu
    {model: qwen3-0.6b, dtype: bf16, lengths: [2048, 4096, 8192, 16384], steps: 6, profile: false, gpus: 1, cpus: 8, memory_gib: 32}
  full: *gpu
# Few blocks and long sequences, so that the GPU sets the pace: Python can need 6 ms a block to launch its kernels.
small_gpu: {model: qwen3-1m, lengths: [16384, 32768, 65536, 131072]}
