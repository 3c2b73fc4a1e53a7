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
# # 25 · Debug a job
#
# **Question.** A job on many GPUs stops making progress, or its loss turns to NaN, or it runs out of
# memory after an hour. No debugger is attached, and the error comes from the wrong place. How do you
# find the rank, the layer and the line?
#
# **Objectives.** After this lesson you can
#
# - find the rank that a hung job waits for, from stacks and the flight recorder,
# - find the layer that makes the first NaN, with hooks, starting from the last good checkpoint,
# - find the line that leaks memory, from snapshots,
# - check that such a tool stays silent on a sound run.
#
# **Time.** Allow 60 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's

# %%
import itertools
import math

import workshop
from workshop import check, plots, widgets

lab = workshop.open(size)
train = lab.job("25_debugging/train")
lab.costs("25")

# %% [markdown]
# ## The error is seldom where the fault is
#
# Ranks are tied together by **collectives**, such as the all-reduce that averages their gradients
# (lesson 03). A collective ends only when every rank has called it, and its result depends on all of
# them. So one rank's trouble soon becomes everyone's.
#
# | You see | Where it is reported | Where the fault is | The tool |
# |---|---|---|---|
# | a hang | on the ranks that wait | on the rank that they wait for | stacks, the flight recorder |
# | a NaN | in the loss, on every rank | in one layer, often on one rank | hooks |
# | out of memory | at whatever line asks next | at a line that keeps tensors | memory snapshots |
#
# ### A hang
#
# ![Three ranks finish collective 40. Ranks 0 and 2 compute, and then wait in collective 41 until the timeout, when they complain. Rank 1 is stuck elsewhere, its last collective is number 40, and it says nothing.](figures/hang.svg)
#
# After ten minutes PyTorch gives up, and the ranks that waited report a timeout. They are the healthy
# ones. To find the other, ask every rank two questions.
#
# - **Where are you?** A **stack** lists the calls that have not returned yet, as a traceback does. Another
#   thread can read it from `sys._current_frames()`, even while the main thread is stuck.
# - **What was your last collective?** PyTorch's **flight recorder** notes the last 2,000 on each rank,
#   numbered within their process group. If two ranks wait in number 41, and a third has got no further
#   than 40, that is the one.
#
# Every training in this course, and in a project from `workshop new`, has a **watchdog**: a thread that
# asks both questions when nothing has moved for too long, saves the answers, and ends the job.
#
# ### A NaN
#
# A float has a largest value: about $3.4 \times 10^{38}$ in fp32 and bf16, and 65,504 in fp16. A larger
# result becomes `inf`. As $e^{89}$ is already too large, that takes no huge input. Then `inf - inf`,
# `inf / inf` and `0 * inf` are **NaN**, "not a number", and so is any arithmetic with a NaN. One such
# value spreads through its sequence, into the loss, back into every gradient, and by the all-reduce to
# every rank. One update later, every weight is NaN.
#
# So look for the *first* one. A **forward hook** is a function that PyTorch calls with a module's output,
# each time that the module has run. An inner module ends before the one around it, so the first hook to
# see a bad number belongs to the innermost module that made it.
#
# ### A leak
#
# PyTorch frees a tensor when nothing refers to it any more. A list that gains a tensor in every step
# keeps them all. A **memory snapshot** lists each block of memory with the stack that allocated it. Take
# one at the same point of each step, and add up the blocks by line. In a sound run, those sums settle
# once the optimizer has made its state. The line whose sum goes on growing made the tensors that leak.
#
# ## Build it: a NaN finder and a leak finder
#
# `module.register_forward_hook(f)` has PyTorch call `f(module, inputs, output)`. A module does not know
# its own name, so `partial` puts that in front. A snapshot is a plain dict: its `segments` are the large
# pieces that PyTorch took from the GPU, and each is cut into `blocks`, some of which are free again.
#
# Fill each `...`, and run the cell. A job tests it on a small model with faults in known places.

# %% magic_args="25_debugging/build_tools" language="build"
# from collections import Counter
# from functools import partial
# from pathlib import Path
# from typing import Any
#
# import torch
# from torch import nn
#
#
# def check_output(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
#     """A forward hook. Some modules return a tuple, in which not everything is a tensor."""
#     for value in output if isinstance(output, tuple) else (output,):
#         # Your code: if value is a tensor with a NaN or an infinity in it, raise a
#         # FloatingPointError with the message f"{name} gave a number that is not finite".
#         ...
#
#
# def stop_at_first_nan(model: nn.Module) -> None:
#     # Your code: give each of model.named_modules() the forward hook partial(check_output, name).
#     ...
#
#
# def held_by_line(snapshot: dict[str, Any]) -> dict[str, int]:
#     """The bytes of live tensors, by the line that made them: {"model.py:12": 4096}."""
#     held: Counter[str] = Counter()
#     for block in (block for segment in snapshot["segments"] for block in segment["blocks"]):
#         # The frames come innermost first. PyTorch's own would say nothing about your program.
#         frames = [frame for frame in block["frames"] if "/torch/" not in frame["filename"]]
#         if not frames:
#             continue
#         line = f"{Path(frames[0]['filename']).name}:{frames[0]['line']}"
#         # Your code: if the block's "state" is "active_allocated", add its "requested_size" to
#         # that line's count.
#         ...
#     return dict(held)

# %% [markdown]
# The jobs below use the solution. To have them use yours, save it as a file, and give its path to
# `train.replace(code=...)`. On a GPU, two calls get you a snapshot in any program:
#
# ```python
# torch.cuda.memory._record_memory_history(stacks="python")  # once, before training
# held = held_by_line(torch.cuda.memory._snapshot())  # after a step
# ```
#
# PyTorch keeps no such record for a CPU. There, the job notes what each operation returns, in the same form.
#
# ## Predict
#
# A small leak passes every short test, and ends the long run. See how long a job lasts if it keeps one
# layer's output from each step.

# %%
widgets.leak_forecast()

# %% [markdown]
# Our leak will keep one such output: a number of 4 bytes for each of the model's 128 channels, at each
# token of a rank's micro-batch. How many KiB will a rank lose in each step?

# %%
asked = train.parameters
print(f"A micro-batch has {asked['micro_batch']} sequences of {asked['context']} tokens.")
predicted_kib = ...  # your estimate

# %% [markdown]
# ## Read the script
#
# This is an ordinary Automodel training, with FSDP2 on three ranks. It reads random tokens, as what it
# learns does not matter here. Somebody has made three small additions to it: a queue that feeds each
# step, an activation function written by hand, and some statistics for a later plot. `--fault` makes one
# of them go wrong. They are in `planted.py`, which you should not open yet.
#
# The watchdog usually waits for nine tenths of the recipe's `dist_env.timeout_minutes`. `--patience`
# cuts that to seconds.

# %%
train.show()

# %% [markdown]
# ## Submit and watch
#
# The control comes first. A tool that raises an alarm on a sound run is of no use, so this run has no
# fault, and all the tools switched on. To tempt the watchdog, one of its ranks is slow in every step.

# %%
sound = lab.run(train.replace(hooks=True, snapshots=True))
check.less(
    asked["patience"], sound.result["seconds"], "a slow run outlives the watchdog's patience"
)
check.equal(len(sound.result["losses"]), asked["steps"], "the hooks let every sound step through")

# %% [markdown]
# Now the hang. The curve will stop, while Slurm still says `RUNNING`. That is the moment to type
# `workshop stacks 25` in a terminal, which shows where a live job's ranks are and leaves it running. For
# more time to look, add `patience=300`.

# %%
hung = lab.run(train.replace(fault="hang"), expect="hang")

# %% [markdown]
# ## Compare
#
# ### Which rank?
#
# Before the job ended, each rank wrote a file in the run's folder, under `stacks/`. Start with the
# flight recorder's part. A step begins by adding up the ranks' counts of tokens, so the ranks that went on
# wait in that all-reduce.

# %%
ranks = hung.stacks().ranks
plots.texts(
    rank=[rank.rank for rank in ranks],
    last_collective=[rank.collective for rank in ranks],
    state=["ended" if rank.waited is None else f"waited {rank.waited:.0f} s" for rank in ranks],
)

# %% [markdown]
# One rank is a number behind, and waits for nobody. Read its stack from the bottom, up past Python's own
# files, to the first line that somebody here wrote.

# %%
[late] = [rank for rank in ranks if rank.waited is None]
print(*late.stack.splitlines()[-8:], sep="\n")

# %% [markdown]
# It waits for a queue that nothing will fill. In real jobs this is a data loader whose worker has died, a
# read from a file system that no longer answers, or a rank that had fewer batches than the others.
# `workshop explain LOG` has done the same steps for you:

# %%
print(hung.explain().meaning)
check.equal(late.rank, asked["culprit"], "the rank that never arrived is the planted one")
check.equal("feed.get()" in late.stack, True, "its stack shows the planted line")
check.equal(f"rank {late.rank} never arrived" in hung.explain().meaning, True, "explain names it")

# %% [markdown]
# ### Which layer?
#
# The next job stops by itself. Every training here checks the loss and the gradient's norm in each step,
# *before* it saves. Otherwise it would burn its allocation on NaNs, and replace its good checkpoints
# with bad ones.

# %%
broken = lab.run(train.replace(fault="nan"), expect="not_finite")
[checkpoint] = (broken.folder / "checkpoints").glob("*_step_*")
saved_at = int(checkpoint.name.rpartition("_")[2]) + 1  # Automodel counts steps from 0
plots.way_to_nan(broken, saved_at=saved_at, control=sound)

# %% [markdown]
# The curves are the first clue. If the loss and the norm climb for some steps beforehand, training has
# **diverged**: lower the learning rate, or warm up for longer. Here they give no warning, which points to
# one batch meeting one fragile operation.
#
# So replay it. Start from the last good checkpoint, which also holds the place in the data, with the hooks
# on. They are off by default because each makes the CPU wait for the GPU.

# %%
replay = lab.run(train.replace(fault="nan", hooks=True, restore_from=checkpoint), expect="unknown")
print(said := replay.explain().meaning)

# %%
before = broken.metrics.set_index("step")["loss"]
again = replay.metrics.set_index("step")["loss"]
gap = check.gap(list(again), list(before[again.index]))
check.less(gap, 1e-4, "the last checkpoint is good: the replay repeats the losses after it")
check.equal(
    f"layers.{asked['layer']}.mlp.act_fn " in said, True, "the hooks name the planted layer"
)
planted_at = f"on rank {asked['culprit']} at step {asked['at_step']}"
check.equal(planted_at in said, True, "they name its rank and step")

# %% [markdown]
# That module is the activation function that was written by hand, as $x\, e^x / (1 + e^x)$. One activation
# of 100 turned the fraction into `inf / inf`. You will mend it in the exercises.
#
# ### Which line?
#
# The last job ends well, as a leaking job does while it is short. After each step it called
# `held_by_line` on a snapshot. Each curve is one line of code.

# %%
leaky = lab.run(train.replace(fault="leak", snapshots=True))
plots.memory_by_line(sound_run=sound, leaky_run=leaky)

# %% [markdown]
# Now have the computer read that plot. It needs a threshold, because a logger may rightly keep a few bytes
# from each step: Automodel holds on to each gradient norm until it writes a hundred of them to its log.


# %%
def growing(held: list[dict[str, int]]) -> dict[str, float]:
    """The lines that gain over 1 KiB in every step after the second, with their KiB a step."""
    settled, found = held[1:], {}
    for line in settled[-1]:
        sizes = [step.get(line, 0) for step in settled]
        if all(later - earlier > 1024 for earlier, later in itertools.pairwise(sizes)):
            found[line] = (sizes[-1] - sizes[0]) / (len(sizes) - 1) / 1024
    return found


[(place, kib)] = growing(leaky.result["held"]).items()
file, number = place.split(":")
source = next(leaky.folder.rglob(file)).read_text().splitlines()
print(place, *source[int(number) - 2 : int(number) + 1], sep="\n")
plots.predicted_and_measured(predicted_kib, kib, label="leak (KiB a step)", run=leaky)

# %% [markdown]
# A snapshot names the line that *made* the tensor. The line that *keeps* it is usually close by, and here
# it is the next. The mend is to keep the number that you want, with `.item()`, and not the tensor.

# %%
output_kib = asked["micro_batch"] * asked["context"] * leaky.result["width"] * 4 / 1024
check.equal("output.detach().abs()" in source[int(number) - 1], True, "the planted line is named")
check.close(kib, output_kib, "it leaks one layer's output in each step", within=0.01)
check.equal(len(growing(sound.result["held"])), 0, "no line grows in the sound run")

# %% [markdown]
# The run's folder also has `snapshot.pickle`. If it came from a GPU, drop it on
# [pytorch.org/memory_viz](https://pytorch.org/memory_viz) to see every block against time.
#
# The same function reads CUDA's own snapshots. Here it is on a record of this job from a GPU, where the context is longer.

# %%
for item in lab.references(train):
    [(gpu_place, gpu_kib)] = growing(item.result["held"]).items()
    print(f"{item.title}: {gpu_place} leaks {gpu_kib:.0f} KiB a step.")
    gpu_tokens = item.parameters["micro_batch"] * item.parameters["context"]
    gpu_output_kib = gpu_tokens * item.result["width"] * 4 / 1024
    check.close(gpu_kib, gpu_output_kib, "on the GPU too, that is one layer's output", within=0.01)

# %% [markdown]
# ## Exercises
#
# **1. Mend the activation.** Write $x \cdot \text{sigmoid}(x)$ so that `math.exp` never gets a large
# positive number, at either end. The sigmoid is $e^x / (1 + e^x)$, and also $1 / (1 + e^{-x})$.


# %% tags=["exercise", "remove-output"]
def silu(x: float) -> float:
    return ...


silu_cases = [
    check.case("an ordinary value", 1.0, gives=0.7311),
    check.case("a negative one", -1.0, gives=-0.2689),
    check.case("a large outlier", 1000.0, gives=1000.0),
    check.case("a large negative outlier", -1000.0, gives=0.0),
]
check.answer(silu, silu_cases, tolerance=0.001)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def silu(x: float) -> float:
    small = math.exp(-abs(x))  # at most 1
    return x / (1 + small) if x >= 0 else x * small / (1 + small)


check.solution(silu, silu_cases, tolerance=0.001)

# %% [markdown]
# **2. Read the recorders yourself.** Not every hang has a rank that is behind. Here is each rank's list of
# the collectives that it has started, in one group. Return the ranks at fault: at the first place where
# the lists differ, those that do not do what most do. A rank whose list has ended there is among them.


# %% tags=["exercise", "remove-output"]
def at_fault(recorded: list[list[str]]) -> list[int]:
    return ...


step = ["all_gather", "reduce_scatter"]
at_fault_cases = [
    check.case("a rank is behind", [step, step, step[:1]], gives=[2]),
    check.case("only rank 0 saves", [[*step, "gather"], step * 2, step * 2], gives=[0]),
    check.case("one skipped a batch", [step * 2, ["all_gather"] * 2, step * 2], gives=[1]),
    check.case("all agree, so suspect the network", [step, step, step], gives=[]),
]
check.answer(at_fault, at_fault_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def at_fault(recorded: list[list[str]]) -> list[int]:
    for calls in itertools.zip_longest(*recorded):
        usual = max(calls, key=calls.count)
        if odd := [rank for rank, call in enumerate(calls) if call != usual]:
            return odd
    return []


check.solution(at_fault, at_fault_cases)

# %% [markdown]
# To go further, have a neighbour choose `culprit` and `layer` for you, as in
# `train.replace(fault="nan", culprit=2, layer=0)`, and find them without looking.
#
# ## Pitfalls
#
# - **A collective inside `if rank == 0:` hangs.** Saving or validating a sharded model calls collectives,
#   so every rank must do it.
# - **A hung GPU looks busy.** NCCL waits in a kernel, so `nvidia-smi` shows 100%. Its power draw is low.
# - **On a GPU, Python runs ahead of the work.** A waiting rank's stack may show a later `.item()`, and not
#   the collective. Trust the flight recorder. For the same reason a CUDA error names the wrong line, until
#   you set `CUDA_LAUNCH_BLOCKING=1`.
# - **A longer timeout mends no hang.** It only makes each cost more.
# - **A NaN can be born in the backward pass**, as the slope of `sqrt` at 0 is infinite. The loss is then
#   finite, the gradient's norm is not, and forward hooks see nothing. Replay it under
#   `torch.autograd.detect_anomaly()`.
# - **`total += loss` keeps each step's graph alive.** Add `loss.item()`.
# - **`nvidia-smi` shows what PyTorch has reserved**, freed blocks included. For a leak, watch
#   `torch.cuda.memory_allocated()`.
#
# ## Key points
#
# - In a hang, look for the rank that is not waiting, and read its stack.
# - Stop at the first number that is not finite, and replay from the last good checkpoint with hooks.
# - Compare snapshots from the same point of different steps, line by line.
# - Try each tool on a sound run before you believe it.
#
# ## Sources
#
# - PyTorch's [flight recorder](https://docs.pytorch.org/tutorials/unstable/flight_recorder_tutorial.html) and
#   [memory snapshots](https://docs.pytorch.org/docs/stable/torch_cuda_memory.html).
# - Stas Bekman's [Machine Learning Engineering](https://github.com/stas00/ml-engineering), on debugging.
# - For a program with no watchdog: Python's [faulthandler](https://docs.python.org/3/library/faulthandler.html),
#   or [py-spy](https://github.com/benfred/py-spy), where you have the right to attach to a process.
