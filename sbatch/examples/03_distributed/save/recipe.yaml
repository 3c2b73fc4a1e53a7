recipe: TrainFinetuneRecipeForNextTokenPrediction
seed: 1

model:
  _target_: nemo_automodel.NeMoAutoModelForCausalLM.from_pretrained # random, but made only once
  pretrained_model_name_or_path: "/scratch/workshop/checkpoints/03_distributed/weights/llama-300m"
  torch_dtype: float32

step_scheduler:
  global_batch_size: 16
  local_batch_size: 4
  max_steps: 9
  num_epochs: 9 # never the limit
  ckpt_every_steps: 3
  save_checkpoint_every_epoch: false
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.0001
  fused: true
loss_fn:
  _target_: nemo_automodel.components.loss.masked_ce.MaskedCrossEntropy

dataset:
  _target_: workshop.tasks.windows.Windows
  folder: "/scratch/workshop/data/01_data/shards"
  split: train
  length: 512
  tokenizer: null # the text is tokenized already
dataloader:
  _target_: torchdata.stateful_dataloader.StatefulDataLoader
  collate_fn: nemo_automodel.components.datasets.utils.default_collater
  drop_last: true

dist_env:
  backend: "nccl"
  timeout_minutes: 10
distributed:
  strategy: fsdp2
  mp_policy: &precision
    param_dtype: "float32"
    reduce_dtype: float32
validation_dataset:
  _target_: workshop.tasks.windows.Windows
  folder: "/scratch/workshop/data/01_data/shards"
  split: held_out
  length: 512
  limit: 16
  tokenizer: null
validation_dataloader:
  _target_: torchdata.stateful_dataloader.StatefulDataLoader
  collate_fn: nemo_automodel.components.datasets.utils.default_collater
  shuffle: false

deterministic: true # only kernels that give the same bits each time, so that two runs can be compared
checkpoint:
  enabled: true
  model_save_format: safetensors # save_consolidated works with no other format
  save_consolidated: final # one file in Hugging Face format, from the last checkpoint only
  max_recent_checkpoints: 1 # each has 12 bytes a parameter, so older ones are deleted
variants:
  control: # what a save would hold if it took the state one step too early
    step_scheduler.max_steps: 8
    step_scheduler.val_every_steps: 8
    step_scheduler.ckpt_every_steps: 8
    checkpoint.checkpoint_dir: "/scratch/workshop/checkpoints/03_distributed/save.checkpoints/control"
  blocking:
    step_scheduler.max_steps: 9
    step_scheduler.val_every_steps: 9
    step_scheduler.ckpt_every_steps: 3
    checkpoint.checkpoint_dir: "/scratch/workshop/checkpoints/03_distributed/save.checkpoints/blocking"
  asynchronous:
    checkpoint.is_async: true
    checkpoint.checkpoint_dir: "/scratch/workshop/checkpoints/03_distributed/save.checkpoints/asynchronous"
