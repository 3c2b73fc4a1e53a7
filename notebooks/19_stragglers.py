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
# # 19 · Find the straggler
#
# **Question.** A job on many GPUs is slower than it was last week, and every GPU shows the same step
# time. Which one is to blame?
#
# **Objectives.** After this lesson you can
#
# - work out what one slow GPU costs a whole job,
# - measure every GPU by itself, with a matmul and with real training,
# - write a search for stragglers that noise and outliers do not fool,
# - measure how much speed each rank loses when several train together.
#
# **Time.** Allow 50 minutes. The table below gives the most that each job can take of the cluster,
# for one node.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
nodelist = None  # such as "gpu[01-04]"; None lets Slurm choose

# %%
import numpy as np
import pandas as pd

import workshop
from workshop import check, health, plots, widgets

lab = workshop.open(size)
most_nodes = {"tiny": 3, "standard": 1, "full": 8}[lab.size]
nodes = lab.fleet_size(most_nodes)
job = lab.job("19_stragglers/measure", nodes=nodes, nodelist=nodelist, drill=True)
lab.costs("19")

# %% [markdown]
# ## The slowest sets the pace
#
# In each step of training, all ranks add up their gradients. None can go on until the last has
# arrived, so a step takes as long as its slowest rank:
#
# $$t_\text{step} = \max_i t_i + t_\text{communication}$$
#
# A GPU that is slower than its peers is a **straggler**. It may be hot, held to a lower power limit,
# or fed by a busy CPU. It raises no error, and the job's own log cannot name it: the others spend the
# difference waiting inside the collective, where they look busy.
#
# ![Four GPUs that train together all end each step at the same moment, because three wait for the slow one. When each trains alone, the slow one finishes fewer steps.](figures/straggler.svg)
#
# Raise the number of GPUs below. The mean hides the fault better and better, and the bill grows.

# %%
widgets.straggler_cost()

# %% [markdown]
# ### Two measurements, each GPU alone
#
# So we take the collective away, and give every GPU the same work to do by itself: a large matmul,
# and some steps of real training. Lesson 06's **MFU** says what share of the GPU's peak the training
# uses. Together, the two figures say where to look.
#
# | Matmul rate | MFU in real training | Look at |
# |---|---|---|
# | low | low | the chip: its clock, power and heat, in lesson 18's snapshot |
# | normal | low | what feeds the chip: its memory, the CPU, other processes |
#
# ### Slow beside what?
#
# A data sheet does not know your room's cooling or your driver. The other GPUs, which we call the
# **fleet**, share both, so we compare each GPU with them. Say that five GPUs do 100, 100, 100, 90 and
# 10 steps a minute, and that we allow 5%.
#
# - Their **mean** is 80. The nearly dead GPU has dragged it down so far that 90 looks good.
# - Their **median**, the middle value, is 100. Both slow GPUs are more than 5% under it.
#
# A median does not care how bad the worst are, as long as they are fewer than half. Such a statistic
# is called **robust**. The same goes for one GPU's own steps. The first few include compiling, and are
# left out as **warm-up**. Any later one may be held up by a garbage collection or a log file, so we
# take the median of those too.
#
# ## Build it: a search for stragglers
#
# Fill each `...`, with the help of `statistics.median`. A job gives your code some made-up timings
# and fleets, and compares the devices that you name with those that the course's suite names.

# %% magic_args="19_stragglers/build_outliers" language="build"
# import statistics
#
#
# def speed(step_seconds: list[float], warmup: int) -> float:
#     """One device's steps per second, from the time of each step that it took alone.
#
#     The first `warmup` steps compile, and a later one may have been held up by something else.
#     """
#     # Your code: leave out the warm-up, take the typical time of the rest, and return the speed.
#     ...
#
#
# def stragglers(speeds: dict[str, float], tolerance: float) -> list[str]:
#     """The devices whose speed is more than `tolerance`, such as 0.05, under the fleet's."""
#     if len(speeds) < 3:
#         raise ValueError("Of fewer than three devices, none can be called the odd one out.")
#     # Your code: find the fleet's typical speed, and return the names of those too far under it.
#     ...

# %% [markdown]
# To get such step times from a training of your own, read the clock at the end of each step, and
# first let the GPU finish what is queued on it:
#
# ```python
# torch.cuda.synchronize()
# step_ends.append(time.perf_counter())
# ```
#
# Run one copy on each GPU, with no process group. The job below does that, and `health.outliers` then
# applies your rule to both the matmul and the training. Your code is saved as
# `builds/19_stragglers/slow_devices.py` in the workdir.
#
# ## Predict
#
# How far under the median is the slowest of a few healthy devices? And when ranks train together,
# each with as much work as it had alone, what share of its speed does each keep? Estimate that for
# two nodes or, if your site has only one, for several ranks within it.

# %%
predicted_percent_under = ...  # your estimates
predicted_efficiency = ...  # from 0 to 1

# %% [markdown]
# ## Read the script
#
# It takes whole nodes, and starts one rank for each GPU. But the recipe is lesson 06's tuned
# one for a single GPU: each rank trains by itself, with a world size of 1. GPUs are all timed at
# once, since they share a node's power and cooling in real training too. CPU ranks take turns.
# Each also has its results compared with the others', which lesson 23 explains.

# %%
job.show()

# %% [markdown]
# A check that has never been seen to fail proves little. So `--drill` measures everything a second
# time, and really slows one node: another process stops it for 19 ms in every 20, or on a CPU for 59 in
# every 60. If the job has only one node, that is done to its last device.
#
# ## Submit and watch

# %%
run = lab.run(job)

# %% [markdown]
# ## Compare
#
# ### The fleet as it is

# %%
found = lab.judge(run)
plots.fleet(found, lab.limits, run=run)

# %%
plots.checks(found, device=job.device)

# %% [markdown]
# On GPUs, a device fails at 5% under the median. Timings on shared CPU cores vary far more than that,
# so there the band is much wider, and only a gross fault falls outside it. The site file's
# `health.compute_tolerance` sets it. A CPU has no peak in a data sheet, so its MFU is a share of the
# best matmul that any rank measured.

# %%
devices = [device for item in found for device in item.evidence["devices"]]
mfu = np.array([device["mfu"] for device in devices])
under = 100 * (1 - mfu.min() / np.median(mfu))
label = "the slowest device's MFU, in percent under the median"
plots.predicted_and_measured(predicted_percent_under, under, label=label, run=run)

# %% [markdown]
# ### The same fleet, with a straggler
#
# The judge is not told which node was slowed. With fewer than three devices it has no median to go by,
# and answers NOT MEASURED.
#
# On a GPU, expect the second row of our table: slow training, and a normal matmul. The drill stops the
# process and not the chip, which goes on with the matmuls that are already queued on it.

# %%
drilled = health.outliers(run.result["drill"], lab.limits)
plots.fleet(drilled, lab.limits, run=run)

# %%
plots.checks(drilled)

# %%
drill = pd.DataFrame(run.result["drill"])
slowed = drill[drill["slowed"]]
left_alone = drill[~drill["slowed"]]

usual_tflops = np.median([device["training_tflops"] for device in devices])
slowed_tflops = slowed["training_tflops"].max()
if check.speed_is_real(run):
    claim = "the drill more than halved the speed of training"
    check.less(slowed_tflops, usual_tflops / 2, claim)

    others = left_alone["training_tflops"], left_alone["matmul_tflops"]
    if len(drill) >= 3 and health.are_even(*others, within=lab.limits.compute_tolerance):
        failed = {item.node for item in drilled if item.status == "FAIL"}
        check.equal(failed, set(slowed["node"]), "the slowed node fails, and no other does")

# %% [markdown]
# ### From one GPU to two nodes
#
# Healthy GPUs can still be badly connected. So more jobs now train one model together, with FSDP2: on
# one GPU, on $N$ in one node, and on $N$ in each of two nodes, as far as your site has them. Each rank
# has the same work every time, which is called **weak scaling**. Whatever speed a rank loses has then
# gone into communication and waiting.
#
# $$\text{efficiency} = \frac{\text{tokens per second on } n \text{ ranks}}{n \times \text{tokens per second on one}}$$

# %%
alone = lab.job("19_stragglers/scale")
unit = "gpus" if alone.parameters["gpus"] else "ranks"
n = job.parameters[unit] // job.parameters["nodes"] if lab.size == "full" else 2

layouts = {  # nodes × ranks in each
    "1 × 1": alone,
    f"1 × {n}": alone.replace(**{unit: n}),
    f"2 × {n}": alone.replace(nodes=2, **{unit: 2 * n}),
}
runs = {name: lab.run(layout) for name, layout in layouts.items() if lab.supports(layout)}
plots.efficiency(runs, predicted=predicted_efficiency)

# %% [markdown]
# There is a bar for each layout that your site could run, and a note above the plot for any other.
# On GPUs, adding ranks within a node costs time on the link between its GPUs, and adding a node costs
# time on the network. Lesson 20 measures those two by themselves. CPU ranks also compete for cores
# with each other and with other work, so bars from CPUs say nothing about either link.
#
# ## Exercises
#
# **1. Diagnose a node.** Two of these made-up GPUs train slowly, for different reasons. One is too
# hot. The other has a sound chip, and shares its CPU cores with somebody's runaway process. Which one
# is that?
#
# | | GPU0 | GPU1 | GPU2 | GPU3 | GPU4 | GPU5 |
# |---|---|---|---|---|---|---|
# | matmul, TFLOP/s | 690 | 684 | 571 | 693 | 688 | 679 |
# | MFU in training | 0.52 | 0.51 | 0.43 | 0.52 | 0.41 | 0.51 |

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answers are checked against. Run this cell, and leave it folded.
starved_gpu = "GPU4"
late_rank = "rank 2"

# %% tags=["exercise", "remove-output"]
starved = ...  # such as "GPU0"
check.answer(starved, starved_gpu)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
starved = "GPU4"  # its matmul is normal, so it waits for work. GPU2 is slow at both: that is heat
check.solution(starved, starved_gpu)

# %% [markdown]
# **2. Read a profile.** You cannot stop a running job to time each GPU alone, but you have a profile
# of one step from each rank. In this made-up one, a colleague blames rank 1 for its slow all-reduce.
# Which rank is the straggler?
#
# | | rank 0 | rank 1 | rank 2 | rank 3 |
# |---|---|---|---|---|
# | the whole step, ms | 512 | 512 | 512 | 512 |
# | inside the all-reduce, ms | 118 | 131 | 24 | 121 |

# %% tags=["exercise", "remove-output"]
rank = ...  # such as "rank 0"
check.answer(rank, late_rank)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
# Time inside a collective is mostly waiting, and the last to arrive waits for nobody. So the
# exchange itself takes about 24 ms, and rank 1 is the fastest of the four.
rank = "rank 2"
check.solution(rank, late_rank)

# %% [markdown]
# Without a notebook, `workshop cluster stragglers 'gpu[01-16]'` measures those nodes afresh, and adds
# the readings to lesson 22's history.
#
# ## Pitfalls
#
# - **If most of the fleet is slow, the median is slow**, and every node passes. Lesson 22 compares
#   with the past, and lesson 23 with a fixed limit.
# - **A short test misses a hot GPU.** It takes a while under load before heat lowers the clock. Raise
#   `timed_steps` for a node that you suspect.
# - **Compare like with like.** In a fleet of two kinds of card, the slower kind is all stragglers.
# - **In a job that trains together, all ranks log the same step time.** Your search finds nothing in
#   those logs. Time each GPU alone.
# - **A node's mean hides its one bad GPU.** A node counts as its slowest.
#
# ## Key points
#
# - One slow GPU slows every GPU in the job by as much.
# - To find it, run each alone, on the same work.
# - Hold each to the median, by a margin wider than the noise.
# - Before you trust a check that passes, see it fail on a fault that you planted.
#
# ## Sources
#
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel): `components/distributed/init_utils.py`,
#   for how a rank trains by itself.
