# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: build
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 10 · Long sequences
#
# **Question.** The model fits, but one long document does not. What grows with the length, and how
# do you get it to fit without changing what is learnt?
#
# **Objectives.** After this lesson you can
#
# - say how memory and time grow with the length,
# - write activation checkpointing, which trades time for memory,
# - split one sequence over ranks with SP or CP,
# - judge how far to trust the planner.
#
# **Time.** Allow 60 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
text = None  # these three as in lesson 01
tokenizer = None
vocab_size = None
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
from IPython.display import display

import workshop
from workshop import check, plots, widgets

lab = workshop.open(size)
corpus = {"text": text, "encoding": encoding, "tokenizer": tokenizer, "vocab_size": vocab_size}
lab.costs("10")

# %% [markdown]
# ## What grows
#
# **Memory grows in proportion to the length $n$.** Every token leaves activations in every block, and
# a row of logits at the end. Attention's $n \times n$ scores would be far worse. But **FlashAttention**,
# the kind of kernel behind PyTorch's `scaled_dot_product_attention`, works through them in tiles and never
# stores them.
#
# **Time grows faster**, because those scores still have to be computed. Say that the model has $W$
# weights in matmuls, and $L$ blocks whose queries are $d$ numbers wide. In the forward pass, each weight
# costs a token 2 FLOPs: a multiplication and an addition. A token also looks back over $n/2$ others on
# average, and in each block each of them costs $2d$ FLOPs to score and $2d$ to add its value in. The
# backward pass costs twice the forward one. So training on one token takes
#
# $$3\,(2W + 2Ldn) = 6W + 6Ldn \ \text{ FLOPs}$$
#
# The first term is the same at any length. The second is attention's, and in a long enough sequence it
# is most of the work.
#
# FSDP2 does not shrink activations. It splits the batch, and one sequence is the least that a rank can
# get. Three other things can be done:
#
# ![Three blocks. With checkpointing a rank keeps a thin slice of each part. With SP it keeps half the tokens in the norms and half the features in attention and the MLP. With CP it keeps half the tokens everywhere.](figures/context.svg)
#
# ### Activation checkpointing: compute it again
#
# Autograd keeps what each operation will need for its gradient, from the forward pass until the backward
# pass gets there. **Activation checkpointing**, also called gradient checkpointing or recomputation, keeps
# only a block's input. When the backward pass reaches the block, it runs it again, uses the activations,
# and frees them. So only one block's are in memory at a time.
#
# The price is a second forward pass. If forward costs 1 and backward 2, a step goes from 3 to 4: a third
# more. None of this has to do with the checkpoints that lesson 08 saves to disk.
#
# ### SP: split the tokens where TP cannot
#
# Lesson 03's tensor parallelism (TP) splits attention and the MLP, but each rank still runs the norms
# between them on every token. A norm treats each token alone, so **sequence parallelism** (SP) gives each
# rank only its share of the tokens there. TP's all-reduce is taken apart into its two halves: a
# reduce-scatter before the norm, and an all-gather after it. So no more is sent than before.
#
# ### CP: split the tokens everywhere
#
# **Context parallelism** (CP) gives each rank a part of the sequence throughout the model. Only attention
# needs the other tokens. So in each block the ranks all-gather their keys and values, and each attends to
# all of them with its own queries.
#
# Late tokens have more to look back at. If one rank had the first half and the other the second, the
# second would do three times the work. So two ranks cut the sequence into four chunks, and each takes an
# early and a late one.
#
# ![A sequence in four chunks. Rank 0 has the queries, keys and values of chunks 1 and 4, and rank 1 those of chunks 2 and 3. After an all-gather both have all keys and values, and only their own queries. In the triangle of causal attention, the rows of chunks 1 and 4 have the same area as those of 2 and 3.](figures/cp.svg)
#
# Another way, **ring attention**, passes keys and values from neighbour to neighbour, so that no rank holds
# them all. Automodel's CP here does not use it.
#
# ## Build it: activation checkpointing
#
# A `torch.autograd.Function` lets you write an operation's backward pass yourself. `forward` runs with
# autograd off, and leaves notes in `ctx`. `backward` gets the gradient of the output, and returns one for
# each argument of `forward`, with `None` for any that is no tensor. You call it with `.apply(...)`.
#
# | Call | Does |
# |---|---|
# | `ctx.save_for_backward(x)` | keeps a tensor, which `backward` finds in `ctx.saved_tensors` |
# | `with torch.enable_grad():` | switches autograd on. It is off inside `backward` too |
# | `output.backward(gradient)` | runs a backward pass from a tensor that is not the loss, given the loss's gradient for it. That fills `.grad` of the weights and inputs that it came from |
# | `torch.set_rng_state(state)` | puts the random generator back to an earlier state |
#
# The last is for dropout. If the second run dropped other values than the first, you would get the
# gradients of a forward pass that never happened, and no error.
#
# Fill each `...`, and run the cell. A job compares your gradients with those of the plain blocks, and
# counts the bytes that autograd keeps.

# %% magic_args="10_long_context/build_recompute" language="build"
# from typing import Any
#
# import torch
# from torch import Tensor, nn
#
#
# class Recompute(torch.autograd.Function):
#     """Runs a block without keeping its activations, and again when its gradients are needed."""
#
#     @staticmethod
#     def forward(ctx: Any, block: nn.Module, x: Tensor) -> Any:
#         # Autograd is off in here, so the block's operations keep nothing.
#         ctx.block = block
#         ctx.random_state = torch.get_rng_state()  # on a GPU: torch.cuda.get_rng_state()
#         # Your code: keep `x` for the backward pass, and return the block's output.
#         ...
#
#     @staticmethod
#     def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
#         """From the gradient of the output to one for each argument of `forward`."""
#         (kept,) = ctx.saved_tensors
#         x = kept.detach().requires_grad_()  # the start of a new graph, of this block alone
#         with torch.random.fork_rng():  # afterwards the generators are as they were before
#             # Your code: set `output` by running the block on `x` again, with the same random
#             # numbers as the first time, and with autograd on.
#             ...
#         # Your code: send `gradient` back through the new graph, which also gives the block's
#         # weights their gradients. Return None for `block`, and the gradient of `x`.
#         ...
#
#
# def run_blocks(blocks: nn.ModuleList, x: Tensor) -> Tensor:
#     for block in blocks:
#         x = Recompute.apply(block, x)
#     return x

# %% [markdown]
# In your own model, one line does this, and also takes care of the GPU's generator, of autocast, and of
# blocks with several arguments:
#
# ```python
# x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)
# ```
#
# What you wrote is its older form, `use_reentrant=True`. That has a trap: if `x` needs no gradient, as
# after a frozen embedding, `backward` is never called, and the block's weights get none. A model from
# `transformers` has `model.gradient_checkpointing_enable()`. Automodel's `activation_checkpointing: true`
# wraps a block's two norms, its attention and its MLP one by one, as the first picture shows.
#
# ## Predict
#
# Raise the context until this model no longer fits. Then win the memory back in each of these ways.
# The planner switches SP on with TP. It is the lower bar, the peak, that must stay left of the dashed line.

# %%
widgets.planner("llama-3.1-8b", gpus=8, context=8192)

# %% [markdown]
# What share of the peak is left with checkpointing, at the longest length that we will try? The
# weights and the logits do not shrink.

# %%
predicted_share = ...  # your estimate, between 0 and 1

# %% [markdown]
# ## Read the recipe
#
# The first job tries four lengths on one device. The other two train on real text: a control on one
# rank, and then each sequence split over two. CP gets sequences of twice the length.

# %%
lengths = lab.job("10_long_context/lengths")
control = lab.job("10_long_context/control", **corpus)
split = lab.job("10_long_context/split", **corpus)
split.diff(control)

# %% [markdown]
# ## Submit and watch

# %%
runs = lab.run(lengths=lengths, control=control, split=split)

# %% [markdown]
# ## Compare
#
# ### Memory and time

# %%
for item in [runs["lengths"], *lab.references(lengths)]:
    display(plots.lengths(item))

# %% [markdown]
# The left plots show memory. Each length is twice the one before, so on a straight line each rise is twice
# the one before. If attention's scores were stored, it would tend to four times.
#
# The right plots show the time for one token. Read them from the reference, which ran on a GPU: on a CPU,
# another job on the same cores can make even checkpointing look faster. The straight rise towards the longest
# sequences is attention's term, $6Ldn$. At the far left a token costs more too, because part of a step does not depend on the length:
# the optimizer, and Python's time to start each kernel.

# %%
measured = runs["lengths"].result["variants"]
tried = lengths.parameters["lengths"]
without = [measured[f"{length}"]["tensors_gib"] for length in tried]
checkpointed = [measured[f"{length}, checkpointing"]["tensors_gib"] for length in tried]

last_rise = without[-1] - without[-2]
rise_before = without[-2] - without[-3]
check.close(last_rise / rise_before, 2, "memory's last rise is twice the one before", within=0.2)
check.less(checkpointed[-1], without[-1], "checkpointing lowers the peak at the longest length")

left = checkpointed[-1] / without[-1]
plots.predicted_and_measured(predicted_share, left, label="share of the peak", run=runs["lengths"])

# %% [markdown]
# The claims about time are checked on GPUs only.

# %%
for item in lab.gpu_runs(runs["lengths"]):
    speed = {name: variant["tokens_per_s"] for name, variant in item.result["variants"].items()}
    shorter, longest = item.parameters["lengths"][-2:]
    if check.speed_is_real(item):
        claim = f"on {item.hardware}, a token takes longer at length {longest} than at {shorter}"
        check.less(speed[f"{longest}"], speed[f"{shorter}"], claim)
        claim = f"checkpointing costs time at length {longest}"
        check.less(speed[f"{longest}, checkpointing"], speed[f"{longest}"], claim)

# %% [markdown]
# In the reference, checkpointing costs more than the third that its arithmetic would. Short sequences pay
# for more Python. For long ones there is another likely cause: with checkpointing, Automodel turns off
# the attention kernel of NVIDIA's library cuDNN, which an H100 or H200 would otherwise use.
#
# ### The same losses?
#
# This is lesson 03's test. Each variant is held against one rank at its own length. The control,
# which must fail it, has a learning rate that is 5% higher.

# %%
found = runs["control"].result["variants"] | runs["split"].result["variants"]
held_to = {
    "checkpointing": "one rank",
    "TP": "one rank",
    "TP and SP": "one rank",
    "CP, twice as long": "one rank, twice as long",
}
gaps = {}
for name, single in held_to.items():
    gaps[name] = check.gap(found[name]["losses"], found[single]["losses"])
gaps["control"] = check.gap(found["control"]["losses"], found["one rank"]["losses"])
plots.parity(gaps, within=1e-4, run=runs["split"])

# %%
for name in held_to:
    check.less(gaps[name], 1e-4, f"{name} has the losses of one rank")
check.less(1e-4, gaps["control"], "a learning rate that is 5% higher fails this test")

# %% [markdown]
# ### What splitting saves
#
# Compare TP's rows with "one rank", and CP's with "one rank, twice as long".

# %%
plots.table(
    {name: round(1024 * variant["tensors_gib"], 1) for name, variant in found.items()},
    columns=("variant", "peak of tensors on rank 0 (MiB)"),
)

# %%
peak = {name: variant["tensors_gib"] for name, variant in found.items()}
check.less(peak["TP"], peak["one rank"], "TP lowers a rank's peak")
check.less(peak["TP and SP"], peak["TP"], "SP lowers it further")
share = peak["CP, twice as long"] / peak["one rank, twice as long"]
check.less(share, 0.75, "at the same length, CP saves over a quarter of a rank's peak")

# %% [markdown]
# Two ranks of CP each keep half of the tokens' activations, and FSDP2 shards the weights over them
# too. They do not quite halve the peak, as each also holds gathered keys, values and weights. So with
# twice the ranks you can take about twice the length.

# %% [markdown]
# ## Can you trust the planner?
#
# `workshop plan` counts the tensors that each part of a block keeps, and looks at every job before
# it is queued. The next job tests it on other models, batches and lengths, and with LoRA. On a CPU
# the measurement is the profiler's sum of live tensors, and on a GPU the allocator's peak. Each row
# changes the one above it, and its percentage is the planner's error.

# %%
memory = lab.job("10_long_context/memory")
tested = [lab.run(memory), *lab.references(memory)]
for item in tested:
    display(plots.planned_memory(item))

# %%
for item in tested:
    errors = []
    for variant in item.result["variants"].values():
        errors.append(abs(lab.planned_gib(variant) / variant["tensors_gib"] - 1))
    check.less(max(errors), 0.1, f"each of these estimates is within a tenth on {item.hardware}")

# %% [markdown]
# That is for one device. For several, its figures are estimates that no GPU has confirmed.
#
# ## Exercises
#
# **1. Deal out a sequence.** Write CP's split for any number of ranks. Cut the sequence into twice as many
# chunks as there are ranks. Rank 0 takes the first and the last, rank 1 the second and the last but one,
# and so on. Afterwards, add up each rank's positions, which is how many earlier tokens it looks at. Are
# the sums equal?


# %% tags=["exercise", "remove-output"]
def positions_of(rank: int, cp: int, length: int) -> list[int]:
    """The positions of this rank's tokens, in order. `length` is a multiple of 2 * cp."""
    return ...


positions_of_cases = [
    check.case("rank 0 of 2", 0, 2, 8, gives=[0, 1, 6, 7]),
    check.case("rank 1 of 2", 1, 2, 8, gives=[2, 3, 4, 5]),
    check.case("rank 1 of 4", 1, 4, 24, gives=[3, 4, 5, 18, 19, 20]),
]
check.answer(positions_of, positions_of_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def positions_of(rank: int, cp: int, length: int) -> list[int]:
    size = length // (2 * cp)
    positions = []
    for chunk in (rank, 2 * cp - 1 - rank):
        positions += range(chunk * size, (chunk + 1) * size)
    return positions


check.solution(positions_of, positions_of_cases)

# %% [markdown]
# **2. Predict a long run from two short ones.** Short runs are cheap, and one that runs out of memory tells
# you little. From the peaks at two lengths, work out the peak at a third. Part of a peak does not grow
# with the length. The last case holds you to the longest length of your own run.


# %% tags=["exercise", "remove-output"]
def peak_at(length: int, first: tuple[int, float], second: tuple[int, float]) -> float:
    """`first` and `second` are measurements, each a length and its peak in GiB."""
    return ...


measurements = list(zip(tried, without, strict=True))
peak_at_cases = [
    check.case("mostly weights", 8000, (1000, 21.0), (2000, 22.0), gives=28.0),
    check.case("mostly activations", 10_000, (1000, 5.0), (4000, 17.0), gives=41.0),
    check.case("your run", tried[-1], measurements[0], measurements[1], gives=without[-1]),
]
check.answer(peak_at, peak_at_cases, tolerance=0.1)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def peak_at(length: int, first: tuple[int, float], second: tuple[int, float]) -> float:
    (short, short_gib), (longer, longer_gib) = first, second
    gib_per_token = (longer_gib - short_gib) / (longer - short)
    return short_gib + (length - short) * gib_per_token


check.solution(peak_at, peak_at_cases, tolerance=0.1)

# %% [markdown]
# ## Pitfalls
#
# - **The logits are easily forgotten.** With checkpointing they are often the largest tensors left.
#   A fused cross-entropy, as in lesson 06, makes them a slice at a time.
# - **To choose attention's kernel, put `sdpa_method` at the top of the recipe.** Under `model`, this
#   recipe overrides it without a word.
# - **CP drops the attention mask**, and assumes that each token sees all before it. Pad on the right.
#   Automodel itself pads each sequence to a multiple of twice the CP size.
# - **CP's ranks share their samples, as TP's do.** On the same GPUs, doubling cp halves dp. For the same
#   global batch, each rank then accumulates gradients over twice as many micro-batches.
# - **Fitting is not learning.** A model trained at one length needs its position encoding stretched,
#   and further training, to make use of a longer one.
#
# ## Key points
#
# - With length, memory grows in proportion, and the time for each token rises.
# - Try checkpointing first: it needs no second GPU.
# - If you use TP, use SP too. For longer sequences still, add CP.
# - None of the three changes the loss, and you can test that.
#
# ## Sources
#
# - [PyTorch](https://github.com/pytorch/pytorch): CP's attention is in
#   `torch/distributed/tensor/experimental/_context_parallel/_attention.py`.
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel):
#   `components/distributed/activation_checkpointing.py`.
