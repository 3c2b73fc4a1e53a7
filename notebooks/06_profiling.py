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
# # 06 · Profile and tune
#
# **Question.** How much of your GPU does training really use, where does the rest go, and how do
# you get it back without changing what the model learns?
#
# **Objectives.** After this lesson you can
#
# - work out MFU, and tell from a roofline what limits an operation,
# - record a trace with `torch.profiler`, and read it,
# - find and mend a data loader that keeps the GPU waiting,
# - tune a recipe one change at a time, and show that it still learns the same,
# - search settings with a sweep, and capture chosen steps with Nsight Systems.
#
# **Time.** Allow 105 minutes. The table below gives the most that each job can take of the cluster.
# The sweep runs `point` six times.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
text = None  # these three as in lesson 01, for the runs on real text
tokenizer = None
vocab_size = None
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
from IPython.display import display

import workshop
from workshop import check, plots, widgets

lab = workshop.open(size)
lab.costs("06")

# %% [markdown]
# ## Two ceilings
#
# Tokens per second cannot say whether a run is fast: that depends on the model and on the device.
# **Model FLOPs utilisation** (MFU) removes both. A FLOP is one multiplication or addition. MFU is
# the arithmetic that the model needs each second, as a share of what the device could do:
#
# $$\text{MFU} = \frac{\text{tokens per second} \times \text{FLOPs per token}}{\text{peak FLOP/s}}$$
#
# Training costs about six FLOPs for each token and each weight in a matrix multiply, or **matmul**:
# two in the forward pass, and four in the backward pass. Say that a model with a billion weights
# trains on 50,000 tokens a second. That is $3 \times 10^{14}$ FLOP/s, or 300 TFLOP/s. On a device
# whose peak is 1,000 TFLOP/s, its MFU is 30%. Our jobs also count attention's products of tokens
# with earlier tokens. They take the peak from the data sheet of the GPU that they get, for the
# precision in use. On a CPU they measure it.
#
# Why is MFU not 100%? Because there is a second ceiling. Numbers have to travel from memory to the
# arithmetic units and back, and only so many bytes can do so each second: the memory's
# **bandwidth**. Which ceiling an operation meets depends on its **arithmetic intensity**, the FLOPs
# that it does for each byte that it moves.
#
# $$\text{FLOP/s} \leq \min(\text{peak},\ \text{bandwidth} \times \text{intensity})$$
#
# Adding two bf16 tensors reads 4 bytes and writes 2 for every FLOP, so its intensity is 1/6. It is
# **memory-bound**: faster arithmetic would not help it. A matmul reads each weight once and uses it
# for every token, so its intensity grows with the number of tokens, until it is **compute-bound**.
#
# Drawn against intensity, the limit looks like a roof, and is called the **roofline**. The first job
# measures the two ceilings. Then it multiplies a weight matrix by more and more tokens. Each dot is
# one such matmul, from a single token on the left to the most on the right.

# %%
roofline = lab.job("06_profiling/roofline")
roof = lab.run(roofline)
plots.roofline(roof, references=lab.references(roofline))

# %%
rates = roof.metrics["tflops"]
one_token, most_tokens = rates.iloc[0], rates.iloc[-1]
check.less(4 * one_token, most_tokens, "many tokens run at over four times the FLOP/s of one")

peak_tflops = roof.result["peak_tflops"]
plots.table(
    {
        "memory bandwidth (GB/s)": roof.result["gb_per_s"],
        "a large matmul (TFLOP/s)": roof.result["matmul_tflops"],
        "peak (TFLOP/s)": peak_tflops,
        "the peak is from": roof.result["peak_from"],
    }
)

# %% [markdown]
# In the reference, the dots climb the slope of the memory's limit, and then lie under the flat peak. On a
# CPU they may fall well short of the slope: the roof is a limit, and no promise.
#
# Other programs on the same cores spoil a timing. So this lesson's jobs also note how long they waited
# for a free core, and whether equal pieces of work took equal times. If they were disturbed, the page
# says so, here and in the titles of the plots.

# %%
plots.disturbance(roof)

# %% [markdown]
# Training multiplies thousands of tokens at once, so its matmuls sit under the flat part of the
# roof. But between them come norms, nonlinearities, the loss and the optimizer, which are all
# memory-bound. They hardly count in the FLOPs, and they take much of the time. Each runs as one or
# more **kernels**. A kernel is a program on the GPU that reads its input from memory, and writes
# its result back.
#
# ![Three separate kernels each read from memory and write back to it. One fused kernel does the same three steps with one read and one write.](figures/fusion.svg)
#
# The cure is **kernel fusion**: neighbouring kernels are joined into one, so that the values in
# between never go to memory. Nearly all of the tuning below is that one idea.
#
# ## What a trace shows
#
# Before you tune anything, find out where the time goes. A stopwatch around a line will mislead
# you, because Python does not wait for the GPU. `y = x @ w` only **launches** a kernel: it puts the
# kernel in a queue, called a **stream**, and returns within microseconds. The GPU works through
# the stream in order. Python stops to wait, or **synchronises**, only when it needs a value, as in
# `loss.item()`. So the stopwatch blames that line for all the work that was queued before it.
#
# A **profiler** records when each operation really began and ended, on the CPU and on the GPU. Its
# record is a **trace**, which is drawn as a timeline with a **lane** for each CPU thread and each
# stream. Look at the GPU's lane first, and ask where it is empty. There are three usual answers.
#
# ![Three sketches of a trace, each with a CPU lane above a GPU lane, and a line from each launch to its kernel. GPU-bound: the launches come early, the kernels follow each other without a gap, and the CPU waits in loss.item. Launch-bound: each short kernel starts straight after its launch, and a gap follows it. Starved: the GPU is idle for a long stretch, while the CPU is loading the next batch.](figures/trace.svg)
#
# | The GPU's lane | The step is | What helps |
# |---|---|---|
# | is full, and each kernel starts long after its launch | **GPU-bound**, which is what you want | faster kernels: fusion, or fewer bits |
# | has a **launch gap** after every kernel | **launch-bound**: Python takes longer to launch a kernel than the GPU to run it | larger batches, `torch.compile`, fewer calls of `.item()` |
# | has one long gap in each step, while the CPU is in the loader | **starved** of data | loading in other processes |
#
# ## Build it: record a trace
#
# `torch.profiler.profile` records what happens inside its `with` block. A trace grows by megabytes
# with every step, and the first steps of a run are not typical, as they compile and allocate. So
# you record only a few steps, which you choose with `schedule`:
#
# | Argument | Means |
# |---|---|
# | `wait=n` | For the first `n` steps the profiler is off. |
# | `warmup=n` | For the next `n` it runs but keeps nothing, as its own start slows a step. |
# | `active=n` | The next `n` are recorded. Then the function `on_trace_ready` is called. |
# | `repeat=n` | It goes through these three stages `n` times. The default, 0, means for ever. |
#
# The profiler cannot see where your steps end, so call its method `step()` at the end of each. It
# knows PyTorch's operations by name, such as `aten::linear`. To find your way among thousands of
# those, put labels of your own around them, with `with record_function("name"):`.
#
# Fill each `...`, and run the cell. A job calls your function, and examines the trace.

# %% magic_args="06_profiling/build_trace" language="build"
# from collections.abc import Iterator
#
# import torch
# from torch import Tensor, nn
# from torch.profiler import ProfilerActivity, profile, record_function, schedule
#
#
# def capture(
#     model: nn.Module,
#     optimizer: torch.optim.Optimizer,
#     batches: Iterator[tuple[Tensor, Tensor]],
#     trace_file: str,
# ) -> None:
#     """Train for 10 steps, and save a trace of three of them."""
#     activities = [ProfilerActivity.CPU]
#     if torch.cuda.is_available():
#         activities.append(ProfilerActivity.CUDA)  # adds the GPU's lanes
#
#     def save(finished: profile) -> None:
#         finished.export_chrome_trace(trace_file)
#
#     # Your code: set `plan` to a schedule that skips 2 steps, warms up for 1, records 3, and stops.
#     ...
#
#     with profile(activities=activities, schedule=plan, on_trace_ready=save) as profiler:
#         for _ in range(10):
#             with record_function("data"):
#                 inputs, targets = next(batches)
#             with record_function("forward"):
#                 loss = nn.functional.cross_entropy(model(inputs), targets)
#             # Your code: the rest of the step, under the labels "backward" and "optimizer".
#             ...
#
#             # Your code: tell the profiler that a step has ended.
#             ...

# %% [markdown]
# When the job has run your code, its findings give the path of your trace. Download that file and open it in
# [Perfetto](https://ui.perfetto.dev), where W and S zoom, and A and D move. Each `ProfilerStep` has
# your four labels beneath it, and beneath each bar are the operations that it called. The same
# lines work around any training loop. With several ranks, put the rank in the file's name.
#
# ## Build it: feed a starved step
#
# A plain `DataLoader` reads a batch only when the loop asks for it, and does so in the training
# process. If loading takes 300 ms and computing 100 ms, a step takes 400 ms, and the GPU is idle for
# three quarters of it. No faster kernel can mend that.
#
# With `num_workers=n`, the loader starts `n` **worker** processes. Each prepares whole batches ahead
# of time, which is called **prefetching**, and the loop gets them in the usual order. One worker is
# not enough here: it still delivers only every 300 ms. Three deliver a batch every 100 ms between
# them, and so just keep up. Workers are ended after each epoch and started again, which is another
# pause, unless you pass `persistent_workers=True`.
#
# The two times come from a trace. Its file is JSON, with a list of events. A label looks like this,
# where `ts` is its start and `dur` its duration, both in microseconds:
#
# ```json
# {"cat": "user_annotation", "name": "data", "ts": 5200100.0, "dur": 300000.0}
# ```
#
# The job for this cell profiles a loop whose data set is slow on purpose, and has your code read
# that trace. Then it profiles the loop again, with your loader.

# %% magic_args="06_profiling/build_loader" language="build"
# import json
# import math
# from pathlib import Path
# from typing import Any
#
# import torch
# from torch.utils.data import DataLoader, Dataset
#
#
# def mean_ms(trace_file: str, label: str) -> float:
#     """How long the parts of a trace with this label took on average, in milliseconds."""
#     events = json.loads(Path(trace_file).read_text())["traceEvents"]
#     labelled = [event for event in events if event.get("cat") == "user_annotation"]
#     # Your code: return the mean "dur" of those whose "name" is `label`. Mind its unit.
#     ...
#
#
# def workers_needed(load_ms: float, compute_ms: float) -> int:
#     """One worker loads a batch in `load_ms`, and training wants one every `compute_ms`."""
#     # Your code: return the fewest workers that keep up. math.ceil rounds up.
#     ...
#
#
# def make_loader(dataset: Dataset[Any], batch_size: int, workers: int) -> DataLoader[Any]:
#     """The loader that starves the step is `DataLoader(dataset, batch_size, pin_memory=pinned)`."""
#     pinned = torch.cuda.is_available()  # lets a copy to the GPU overlap with other work
#     # Your code: return one that loads in `workers` processes, and keeps them between epochs.
#     ...

# %% [markdown]
# Open `trace-starved.json` and `trace-mended.json` in Perfetto, and compare their `data` bars. In
# your own job, remember that a worker which decodes or tokenises needs a core: ask Slurm for it with
# `--cpus-per-task`. In an Automodel recipe, the same arguments go in the section `dataloader`.
# Better still, do the slow work once and beforehand, as lesson 01 did with its shards.
#
# ## Predict
#
# From here on we tune a real model, in Automodel. It is **Qwen3**, a newer design than lesson 02's GPT. Its MLP has three matrices,
# so a block has seven linear layers. It marks a position by rotating its query and key (**rotary
# positions**), and not by a table of embeddings.
#
# What MFU do you expect from its **stock**
# settings, the ones that you get if you change nothing? The sliders turn an MFU into a speed.

# %%
climb = lab.job("06_profiling/climb")
widgets.training_speed(climb, peak_tflops)

# %%
predicted_mfu_percent = ...  # your estimate, from 0 to 100

# %% [markdown]
# ## Read the recipe
#
# The top of this recipe is stock Automodel. Below it are `variants`, each the one before with one
# change. The job trains them in turn, on one device, in Automodel's ordinary loop.

# %%
climb.diff(roofline)

# %% [markdown]
# | Technique | Its variant in the recipe | Why it should help |
# |---|---|---|
# | fused Adam | `fused Adam` | The stock optimizer passes over all its state once for each term of its formula. The fused one passes over it once. |
# | fused cross-entropy | `head with loss` | The model's **head** (no relation of attention's heads) is the last layer, which makes the logits: one number for each token and each entry of the vocabulary. They are by far the largest tensor. `HeadLoss` computes the head, the loss and its gradient together, for a chunk of tokens at a time, so only one chunk's logits are ever in memory. |
# | larger micro-batch | `larger micro-batch` | A step adds up the gradients of several **micro-batches**, each with a forward and a backward pass. Fewer and larger ones do the same work with fewer launches and additions, but need more memory. |
# | `torch.compile` | `compiled blocks` | The compiler fuses the small operations in each transformer block. That costs some time at the start. |
# | fused gradient clipping | `clip with Adam` | Clipping scales all gradients down if their norm is too large. Automodel rewrites every gradient to do so, and synchronises. `ClippedAdam` applies the same factor while the update reads the gradient. It is for one GPU. |
# | overlapped optimizer step | `update in the pause` | Between two steps the GPU is idle, while Python logs the loss and fetches a batch. Here the optimizer's kernels go on a second stream. Reading the loss then need not wait for them, and they run during that gap. |
# | Triton kernels | `Triton kernels` | Fused kernels written by hand, in the language **Triton**, take the compiler's place. Each reads a tensor once and writes its result once. The price is that they know only Qwen3's block. |
# | FP8 | `FP8 blocks`, `FP8 head` | The matmuls themselves run in 8 bits. This does change the numbers: see lesson 09. |
# | our yardstick | `plain PyTorch` | A bare, compiled loop with no Automodel, clipping or logging. It runs with FP8 blocks and without. |
#
# The model, the global batch and the optimizer's precision never change. Compiling, streams, Triton
# and FP8 need a GPU, and are left out without one. One fusion is in stock already:
# `scaled_dot_product_attention` picks a kernel in the manner of **FlashAttention**, which never
# writes the matrix of every token's score for every other token to memory.
#
# ## Submit and watch
#
# The first steps of each variant are not timed, because they compile and fill caches. Its last step
# runs under `torch.profiler`, as in your own capture, and records memory too.

# %%
run = lab.run(climb)
variants = run.result["variants"]
plots.disturbance(roof, run)

# %% [markdown]
# ## Compare

# %%
stock_mfu_percent = 100 * variants["stock"]["mfu"]
plots.predicted_and_measured(
    predicted_mfu_percent, stock_mfu_percent, label="stock MFU (%)", run=run
)

# %% [markdown]
# ### Read the trace
#
# Where did the rest go? This is the trace of one step with stock settings, from the job that you
# have just run, and below it one from a GPU.

# %%
references = lab.references(climb)
traced = [item for item in [run, *references] if "timeline" in item.result["variants"]["stock"]]
for item in traced:
    display(plots.trace(item, "stock"))

# %% [markdown]
# Read it in this order.
#
# 1. **Find the phases**, in the top lane. The step begins by fetching its data, which is a sliver
#    here, as the tokens are random numbers. In a starved step it would be a wide bar. Then comes a
#    forward and a backward pass for each micro-batch. Gradient clipping and the optimizer come
#    once, at the end. A phase that is too narrow for its name is left blank.
# 2. **Look for white in the lane that does the work.** On a GPU that is the stream, and white is a
#    GPU with nothing to do. Without a GPU there is only the CPU's lane, where white is time spent
#    outside PyTorch's operations, such as in Python.
# 3. **Look at the colours.** Only blue and green, the matmuls and attention, count towards MFU.
#    All the rest is what fusion can shorten. Find the loss, where a forward pass turns into a
#    backward pass, and the optimizer at the far right. The blue bars on both sides of the loss
#    are the head, which at size `tiny` is larger than all the blocks together.
# 4. **Zoom in.** The upper panel gives each thin slice of time the colour of what fills most of it,
#    which hides short operations. The close-up has them all, from the first block's attention to
#    the second's. The blue bars are the linear layers: attention's output, the MLP's three, and the
#    next block's query, key and value. The many small bars between them are the norms, the
#    nonlinearity and the rotary positions. On a GPU each of those is a trip through memory.
# 5. **On a GPU, follow the thin lines** from each launch down to its kernel. Lines that lean further
#    and further mean that the CPU is running ahead. Upright lines, with white between the kernels,
#    are launch gaps. Grey in the CPU's lane is a synchronisation. The phases are the CPU's, so the
#    GPU reaches each one later. In the close-up, the CPU's lane ends with the block.
#
# Try that on the H200's close-up. The step has only just begun, so the CPU has no lead yet: the lines on the left are
# nearly upright, and the GPU waits in white, before attention and again in the norm that follows it. Then the MLP's long
# matmuls keep the GPU busy, the CPU gets ahead, and the lines lean. From there on each kernel is already waiting when its
# turn comes. In the upper panel the GPU's lane is full, but more orange than blue: this step is GPU-bound, and fusion will help.
#
# Now the same step after tuning. It has one micro-batch, and so one forward and one backward pass.
# The fused cross-entropy works out the head's gradients along with the loss, so that work has
# moved into the forward pass. Clipping has moved into the optimizer.
#
# On the GPU, the lane is now nearly all matmuls, and the update runs on a stream of its own. The CPU's lane looks
# empty, because Python launches the Triton kernels, and they are none of PyTorch's operations. The CPU gets to the end of
# the step long before the GPU does, and then waits, in grey, for it to catch up.

# %%
for item in traced:
    tried = item.result["variants"]
    tuned_variant = "Triton kernels" if "Triton kernels" in tried else "clip with Adam"
    if tuned_variant in tried:  # several ranks on a CPU have neither
        display(plots.trace(item, tuned_variant))

# %%
passes = {}
for name in ("stock", "larger micro-batch"):
    phases = [phase for start, end, phase in variants[name]["timeline"]["phases"]]
    passes[name] = phases.count("backward")
check.less(passes["larger micro-batch"], passes["stock"], "the trace has fewer backward passes")

# %% [markdown]
# The whole traces are in `run.folder`, one for each variant, and Perfetto opens them.
#
# ### What each change brought
#
# Each bar is the speed of a variant's median step, and includes all the changes above it. Where a
# run kept every step's time, a black line goes from the slowest step to the fastest. If two such
# lines overlap, this run has not shown that the variants differ.

# %%
for item in [run, *references]:
    display(plots.speeds(item))

# %% [markdown]
# Not every good idea pays, which is why each is measured alone. In the references, find the one
# change that brings most of the gain in bf16, and one that brings next to none.
#
# Compare the two cards too. An H200 does arithmetic as fast as an H100, and its memory is faster. So stock, with its many
# trips through memory, is faster there, and the tuned step hardly is. A speed-up holds for the card on which it was measured.
#
# These changes are made for a GPU, whose arithmetic is far faster than its memory. On a CPU a
# variant may well be slower than stock, so we claim a gain on GPUs only.

# %%
for item in lab.gpu_runs(run):
    speed = {name: found["tokens_per_s"] for name, found in item.result["variants"].items()}
    *_, last_in_bf16 = [name for name in speed if "FP8" not in name and "plain" not in name]
    if check.speed_is_real(item):
        check.less(speed["stock"], speed[last_in_bf16], f"tuning is faster on {item.hardware}")

# %% [markdown]
# ### Where the time goes
#
# Adding up a trace's bars by colour shows what each change really did. *Idle* is the time by which
# an ordinary step is longer than that sum. The sums are from the one profiled step, which on a CPU
# the profiler itself slows down. So take speeds from the plot above, and shares from this one.

# %%
for item in [run, *references[:1]]:
    display(plots.step_time(item))

# %% [markdown]
# In the reference, follow the matmuls down the bars. They were compute-bound all along, so fusion
# cannot help them, and any gain has to come out of the rest. Once matmuls are most of the bar, only
# a faster kind of matmul can help, which is why FP8 comes last. This is **Amdahl's law**: if a part
# takes a tenth of the step, no tuning of that part can save more than a tenth.
#
# On that H100 the matmuls even grow as the rest shrinks. The likely cause is its power limit: a card
# that never rests lowers its clock. So part of each gain is taken back.
#
# ### Where the memory goes
#
# With `profile_memory=True`, a trace also has every allocation and release. Their running sum is
# the memory that tensors take.

# %%
for item in [run, *references[:1]]:
    display(plots.step_memory(item, "fused Adam", "head with loss", "larger micro-batch"))

# %% [markdown]
# The floor is the weights and Adam's state. Each hill is one micro-batch: the forward pass piles up
# **activations**, the values that the backward pass will need, and the backward pass frees them.
# The spike on top is the logits and their gradient. In a small model the hills are low, and that
# spike is most of the memory. It is the peak that must fit, not the average. Fused cross-entropy lowers
# only the spikes, so elsewhere its line covers that of fused Adam. The larger micro-batch makes one higher
# hill of two.

# %%
peak_before = max(variants["fused Adam"]["memory_gib"])
peak_after = max(variants["head with loss"]["memory_gib"])
check.less(peak_after, peak_before, "fused cross-entropy lowers the tensors' peak, in GiB")

# %% [markdown]
# ## Does it still learn the same?
#
# A faster run that learns something else is a bug, and random tokens would never show it. So we
# train twice on real text, stock and tuned, from the same weights and in the same order. Fused
# kernels round differently, so the two losses need not be equal, and we need a margin. We allow 2%
# of the distance by which stock's loss fell: if it fell from 10 to 5, the tuned run must end
# between 4.9 and 5.1. A run's end is its mean loss over the last quarter of the steps.
#
# Is that test strict enough to catch anything? A third run, the **negative control**, has a quarter of the
# learning rate. It really does learn something else, so it must fail the test.

# %%
corpus = {"text": text, "encoding": encoding, "tokenizer": tokenizer, "vocab_size": vocab_size}
track = lab.job("06_profiling/track", **corpus)
tracked = lab.run(track)
plots.losses(tracked, references=lab.references(track))

# %%
for item in [tracked, *lab.references(track)]:
    final = {name: found["final_loss"] for name, found in item.result["variants"].items()}
    fall = item.result["variants"]["stock"]["first_loss"] - final["stock"]
    margin = 0.02 * fall
    for name in ("tuned", "tuned, FP8"):
        if name in final:  # FP8 needs a recent GPU
            claim = f"'{name}' ends where stock does on {item.hardware}"
            check.close(final[name], final["stock"], claim, within=margin)
    control_gap = abs(final["control"] - final["stock"])
    check.less(margin, control_gap, "the control ends outside that margin")

# %% [markdown]
# ### When to keep fp32 master weights
#
# On a GPU these runs hold the weights and Adam's state in bf16, as stock Automodel does. bf16 has
# few digits: the next number after 1 is about 1.008. Add an update of 0.001 to a weight of 1, and
# the sum is rounded back to 1. Early in training, with a high learning rate, few updates are that
# small. In a long run whose rate decays, or in full fine-tuning at a low rate, most are, and those
# weights silently stop learning.
#
# For such runs use **mixed precision**, as lesson 02 does: keep **master weights** in fp32 for the
# optimizer to update, and only multiply in bf16. Weights, gradients and Adam's state then take 16
# bytes for each parameter instead of 8, and the optimizer moves twice the bytes. On a GPU, the job
# above also measures that price.

# %%
for item in lab.gpu_runs(tracked):
    display(plots.speeds(item))

# %% [markdown]
# ## Automodel's own benchmark
#
# NVIDIA's published figures come from another recipe, with a simpler loop that times itself. Use it
# when you compare with theirs. On an 80 GB card this job has the shape of their Qwen2.5-7B LoRA
# entry, with our tuned settings. **LoRA** freezes the model, and trains only a thin pair of matrices
# beside each layer.

# %%
benchmark = lab.job("06_profiling/benchmark")
runs = [lab.run(benchmark), *lab.references(benchmark)]
plots.texts(
    measured_on=[item.hardware for item in runs],
    model=[item.parameters["model"] for item in runs],
    tokens_per_second=[item.result["tokens_per_s"] for item in runs],
    MFU_percent=[item.result["summary"]["avg_mfu_percent"] for item in runs],
)

# %% [markdown]
# ## Let a sweep choose
#
# The best micro-batch depends on the device, so search for it. A **bulk file** lists the settings,
# and a list under `params` is tried value by value. We try three micro-batches, twice each. To see
# what happens when one is too large, we cap the memory, as if the device were smaller. On a CPU the cap
# is on what training adds to the process, so the peak in the table below can be higher than it.
#
# | In the file | Says |
# |---|---|
# | the top key | the work and the model. Each combination runs as the job `point`: one short timed run |
# | `dtypes`, `scales` | the precisions, and the numbers of GPUs, to try |
# | `tasks` | a list of groups of points. These are not Slurm's tasks |
# | `overrides`, `params` | parameters of `point` that a group sets |

# %%
point = lab.job("06_profiling/point").parameters
choices = [point["batch"] // 8, point["batch"] // 4, point["batch"]]
cap_gib = {"qwen3-5m": 0.5, "qwen3-0.6b": 16, "qwen3-1.7b": 30}[point["model"]]

# %%
bulk = f"""pretrain_{point["model"].replace("-", "_")}:
  dtypes: {point["dtype"]}
  scales: 1
  repeats: 2
  tasks:
    - overrides:
        params:
          micro_batch: {choices}
          memory_cap_gib: {cap_gib}"""
print(bulk)

# %% [markdown]
# The six runs go in as one **job array**, a single submission that Slurm runs many times, here two
# at a time. In a terminal, give the file's path to
# `workshop sweep`. Run it again after an interruption, and only what is missing is run.

# %%
grid = lab.workdir / "grid.yaml"
grid.write_text(bulk)
board = lab.sweep(grid, at_once=2)
plots.ranking(board)

# %%
plots.leaderboard(board)

# %% [markdown]
# Running out of memory is a result: it tells you where the limit is, and is not tried again. Slurm
# calls the array `FAILED` because of those runs, but a sweep has failed only if nothing fits. Where
# two bars differ by less than their spread, you have not found a winner, so take the one that needs
# less memory.

# %%
outcome = {}
for row in board.rows:
    settings = dict(setting.split("=") for setting in row["settings"].split())
    outcome[int(settings["micro_batch"])] = row["outcome"]
check.equal(outcome[min(choices)], "2 ok", "the smallest micro-batch fits")
check.equal(outcome[max(choices)], "2 out of memory", "the largest does not")

# %% [markdown]
# ## A closer look with Nsight Systems
#
# `torch.profiler` sees one process. NVIDIA's `nsys` also sees the driver and the traffic between
# GPUs. A whole run would make a file of gigabytes, so torchrun starts each rank under `nsys`, which
# records nothing until a chosen rank marks the start of a chosen step. For this book, the capture
# [has not been run](../book/hardware.md) on a GPU.

# %%
capture = lab.job("06_profiling/capture", capture_steps=[7, 8], capture_ranks=[0])
capture.diff(lab.job("06_profiling/point"))

# %%
if lab.supports(capture):
    files = sorted(lab.run(capture).folder.glob("capture-*"))
    chosen = capture.parameters["capture_ranks"]
    check.equal(len(files), len(chosen), "each chosen rank left a file")
    print(*files, sep="\n")

# %% [markdown]
# ## Exercises
#
# **1. Diagnose three traces.** Each of these made-up steps takes 200 ms. Is it `"GPU-bound"`,
# `"launch-bound"` or `"starved"`? Think what you would try first for each.
#
# | Step | Kernels | Their total time | The GPU's longest gap | Longest bar in the CPU's lane |
# |---|---|---|---|---|
# | A | 9,000 | 70 ms | 0.3 ms | `aten::linear`, 0.1 ms |
# | B | 900 | 194 ms | 2 ms | `aten::item`, 170 ms |
# | C | 900 | 70 ms | 125 ms | `enumerate(DataLoader)`, 124 ms |

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answer is checked against. Run this cell, and leave it folded.
causes = {"A": "launch-bound", "B": "GPU-bound", "C": "starved"}
hints = {
    "A": "The GPU is idle for 130 ms. Is that in one gap, or in many?",
    "B": "For how much of the step is the GPU busy? And what does .item() wait for?",
    "C": "What is the CPU doing during the long gap?",
}

# %% tags=["exercise", "remove-output"]
diagnoses = {"A": ..., "B": ..., "C": ...}
check.answer(diagnoses, causes, hints=hints)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
diagnoses = {
    "A": "launch-bound",  # The GPU is mostly idle, but in thousands of tiny gaps. Compile the model.
    "B": "GPU-bound",  # .item() only looks slow: it waits for a busy GPU. Find the longest kernels.
    "C": "starved",  # There is one long gap, while the CPU is in the loader. Give it workers.
}
check.solution(diagnoses, causes, hints=hints)

# %% [markdown]
# **2. Find the gaps yourself.** In a trace from a GPU, the events whose `"cat"` is `"kernel"` are the GPU's
# lanes. Return each stretch between them in which no kernel runs. Kernels on different streams can
# overlap, and a trace does not list them in order. With this function, you can fill in the table above
# for a trace of your own.


# %% tags=["exercise", "remove-output"]
def idle_gaps(kernels: list[tuple[int, int]]) -> list[int]:
    """The length of each gap, in order of time. A kernel is its event's `(ts, dur)`."""
    return ...


idle_gaps_cases = [
    check.case("one stream", [(0, 10), (15, 10), (45, 5)], gives=[5, 20]),
    check.case("back to back", [(0, 10), (10, 10)], gives=[]),
    check.case("out of order", [(30, 5), (0, 10)], gives=[20]),
    check.case("a long kernel on a second stream", [(0, 50), (5, 5), (20, 5), (60, 5)], gives=[10]),
]
check.answer(idle_gaps, idle_gaps_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def idle_gaps(kernels: list[tuple[int, int]]) -> list[int]:
    gaps = []
    busy_until = min(start for start, _ in kernels)
    for start, duration in sorted(kernels):
        if start > busy_until:
            gaps.append(start - busy_until)
        busy_until = max(busy_until, start + duration)  # an earlier kernel may end later
    return gaps


check.solution(idle_gaps, idle_gaps_cases)

# %% [markdown]
# ## Take it home
#
# `run.folder` has each variant's whole recipe. Most of its changes are plain Automodel settings.
# Three are this course's own code, which the job carries in `workshop/tasks/` beside its script:
# `HeadLoss`, `ClippedAdam` and the Triton kernels, `fused_blocks`. Those kernels work only for Qwen3,
# and not together with LoRA or activation checkpointing (lesson 10). Otherwise use `torch.compile`: in the
# reference it comes close to them.
#
# ## Pitfalls
#
# - **Data sheets lead with the peak for sparse matrices**, which is twice what you can get. And no
#   card holds even the dense peak for long, as it lowers its clock to stay within its power limit.
# - **On a CPU, Automodel's logged `mfu` is against a peak that the CPU does not have.**
# - **The `automodel` command runs the ordinary loop even if `recipe:` names the benchmark.** And in
#   the benchmark's summary, `tflops_per_gpu` is per step, not per second.
# - **Timing a GPU without `torch.cuda.synchronize()` times only the launches.** Call it before you
#   read the clock, at the start and at the end.
# - **Each new tensor shape is compiled anew.** Keep the length fixed, and drop a short last batch.
# - **The compiler's `coordinate_descent_tuning`**, a search for faster kernels, **can take longer than your job.** With FP8 it
#   spends minutes on a single block.
# - **Fewer matmuls need not be faster.** Under the compiler, joining the query, key and value
#   matrices makes a step slower, as putting their gradients together is extra work. The Triton
#   kernels join them too, but write each gradient straight into its place.
# - **CUDA graphs help only where the GPU waits for Python.** They replay many kernels with one
#   launch, which [gains nothing](../book/hardware.md) when each kernel is as long as these.
# - **Compare on one card, in one job.** Two cards of one model can differ by more than your change.
#
# ## Key points
#
# - MFU makes speeds comparable. The roofline says whether arithmetic or memory is the limit.
# - A GPU runs behind Python, so read a trace, and ask where the GPU's lane is empty.
# - Profile first, change one thing, and measure again.
# - Fusion shortens the work between the matmuls, and leaves the matmuls as they are.
# - A speed-up counts only once the loss curve has been checked against a control.
#
# ## Sources
#
# - [How To Scale Your Model](https://jax-ml.github.io/scaling-book/transformers/), for counting
#   FLOPs.
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel): the benchmark recipe is
#   `recipes/llm/benchmark.py`, and its FLOP counts are in `components/utils/flops_utils.py`.
# - [torch.profiler](https://docs.pytorch.org/docs/stable/profiler.html), whose schedule is in
#   `torch/profiler/profiler.py`.
# - `nsys profile --help`, for the capture options.
