# The nodes' verdicts:
#   "/scratch/workshop/checkpoints/23_acceptance/gate"
#   "/scratch/workshop/checkpoints/23_acceptance/gate"
recipe: TrainFinetuneRecipeForNextTokenPrediction
seed: 1

base_model: # where the model came from. An adapter and the model card name it
  name: "Qwen/Qwen2.5-7B-Instruct"
model:
  _target_: nemo_automodel.NeMoAutoModelForCausalLM.from_pretrained
  pretrained_model_name_or_path: "/scratch/workshop/data/downloads/Qwen-Qwen2.5-7B-Instruct-998eec09dc"
  torch_dtype: bfloat16 # these weights are frozen, so nothing is rounded away
  attn_implementation: sdpa
  force_hf: true # transformers' own classes, which will load the export
sdpa_method: [flash_attention, efficient_attention, math] # not cuDNN's, which makes a slow plan for each new length
peft:
  _target_: nemo_automodel.components._peft.lora.PeftConfig
  target_modules: ["*_proj"] # attention's matrices and the MLP's
  dim: 16 # the rank
  alpha: 32 # the update is multiplied by alpha / dim
  lora_dtype: float32
  use_memory_efficient_lora: false # plain layers, which the compiler can fuse

dataset: &conversations
  _target_: workshop.tasks.train.chat_dataset.ChatDataset # applies the chat template and the loss mask
  file: "/scratch/workshop/data/24_capstone/rows/train.jsonl"
  model: "/scratch/workshop/data/downloads/Qwen-Qwen2.5-7B-Instruct-998eec09dc"
  length: 2048 # a longer row is an error
validation_dataset:
  <<: *conversations
  file: "/scratch/workshop/data/24_capstone/rows/held_out.jsonl"
  limit: 512
packing: true # a micro-batch is one long row, in which examples cannot see each other
judge:
  _target_: workshop.tasks.train.replies.Replies # marks the export's replies to the held-out rows

optimizer:
  _target_: torch.optim.AdamW
  lr: 0.0001
  weight_decay: 0.0
  fused: true
lr_scheduler:
  lr_decay_style: cosine # after warming up for a tenth of the steps

step_scheduler:
  global_batch_size: 32 # examples in one optimizer step
  local_batch_size: 8 # the most that one rank holds at once: a micro-batch
  num_epochs: null # passes over the data
  max_steps: 625 # whichever limit comes first ends the run
schedule:
  micro_tokens: 4096 # the most tokens in a micro-batch, which decides the memory
  min_steps: 50 # if the epochs would give fewer, the batch shrinks
  validations: 5 # besides the one before the first step
  save_minutes: 30.0 # it also saves at its best held-out loss, and when told to stop
  compile_above_seconds: 120 # a run with less time left would lose more to compiling than it wins

clip_grad_norm:
  max_norm: 1.0
loss_fn:
  _target_: workshop.tasks.train.fused_loss.FusedCrossEntropy
  dtype: "bfloat16"

dist_env:
  backend: "nccl"
  timeout_minutes: 30 # how long a rank waits for one that is loading, compiling or saving
distributed:
  strategy: fsdp2
  defer_fsdp_grad_sync: false # or each rank would hold whole gradients between micro-batches
  enable_compile: true # FSDP2 ignores Automodel's top-level `compile:`
  mp_policy: # the precision of the arithmetic, and not of the stored weights
    param_dtype: "bfloat16"
    reduce_dtype: float32

checkpoint:
  enabled: true
  checkpoint_dir: "/scratch/workshop/checkpoints/24_capstone/finetune.checkpoints"
  model_save_format: safetensors
  max_recent_checkpoints: 1 # and the best one

# TensorBoard's files are always written. For another tracker, install its extra and uncomment:
# wandb: {project: my-project, mode: offline}
# mlflow: {experiment_name: my-project, tracking_uri: "sqlite:///mlflow.db"}
