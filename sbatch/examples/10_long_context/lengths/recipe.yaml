recipe: "TrainFinetuneRecipeForNextTokenPrediction"
seed: 1

model:
  _target_: nemo_automodel.NeMoAutoModelForCausalLM.from_config # random weights
  torch_dtype: "bfloat16" # of the weights, and so of Adam's state
  config:
    _target_: "transformers.LlamaConfig"
    architectures: ["LlamaForCausalLM"]
    num_hidden_layers: 16
    hidden_size: 1024
    intermediate_size: 3072
    num_attention_heads: 16
    num_key_value_heads: 16
    head_dim: 64
    rope_parameters: {"rope_type": "llama3", "rope_theta": 500000.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    max_position_embeddings: 131072
    vocab_size: 50304
    tie_word_embeddings: false
    use_cache: false

step_scheduler:
  global_batch_size: 1
  local_batch_size: 1
  max_steps: 6
  num_epochs: 6 # never the limit
optimizer:
  _target_: torch.optim.Adam
  lr: 0.0001
loss_fn:
  _target_: nemo_automodel.components.loss.masked_ce.MaskedCrossEntropy
  fp32_upcast: false

dataset: # random tokens, which cost as much as real ones
  _target_: nemo_automodel.components.datasets.llm.mock_iterable_dataset.MockIterableDataset
  vocab_size: 50304
  seq_len: 8192
  batch_size: 1
dataloader:
  _target_: torch.utils.data.DataLoader
  batch_size: null # the data set makes the batches

dist_env:
  backend: "nccl"
  timeout_minutes: 10 # how long a rank waits for one that is still loading or compiling
distributed:
  strategy: fsdp2
  enable_compile: false
  mp_policy:
    param_dtype: "bfloat16"
    reduce_dtype: float32
checkpoint:
  enabled: false
  checkpoint_dir: automodel # its own metrics still go here

measure: {warmup_steps: 1, profile: false}
variants: # each is the one before it, with these changes
  "8192":
    dataset.seq_len: 8192
  "16384":
    dataset.seq_len: 16384
  "32768":
    dataset.seq_len: 32768
  "65536":
    dataset.seq_len: 65536
  "8192, checkpointing":
    dataset.seq_len: 8192
    distributed.activation_checkpointing: true
  "16384, checkpointing":
    dataset.seq_len: 16384
  "32768, checkpointing":
    dataset.seq_len: 32768
  "65536, checkpointing":
    dataset.seq_len: 65536
