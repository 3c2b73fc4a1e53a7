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
# # 14 · Climb to 70 billion
#
# **Question.** You have a model and a cluster. Which layout do you take, on how many GPUs, and will
# twice as many be twice as fast?
#
# **Objectives.** After this lesson you can
#
# - add one kind of parallelism at a time, as memory or the network demands it,
# - estimate a GPU's memory by hand, and choose a layout for a model and a cluster,
# - say what expert parallelism splits and sends,
# - measure strong and weak scaling,
# - read a recipe for pretraining on 128 GPUs, and the figures that it reports.
#
# **Time.** Allow 90 minutes. The table below gives the most that each job can take of the cluster.
# `scale` runs three times, and `llama70b` twice.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
most_gpus = 4  # a rung that needs more is only planned; the other jobs take up to 4

# %%
import workshop
from workshop import check, plots, widgets

lab = workshop.open(size)
lab.costs("14")

# %% [markdown]
# ## A ladder
#
# Every kind of parallelism costs traffic and trouble, so add one only when you must. Lesson 03 explains
# FSDP2, HSDP, TP and PP, and lesson 10 activation checkpointing, SP and CP. EP is new, and comes below. The
# **state** is the weights, their gradients and Adam's averages. Each **rung** of our ladder is one job, with a
# larger model than the last and one new idea.
#
# ![A decision tree. If the state does not fit, use FSDP2. If the activations do not, use checkpointing or CP. For large experts use EP. If gathered blocks or the batch grow too large, use TP. If the network cannot keep up, use PP or HSDP.](figures/decisions.svg)
#
# | Rung | At size `full` | What no longer works | The new idea |
# |---|---|---|---|
# | 1 | GPT-2 124M | | one GPU |
# | 2 | Qwen3-1.7B | One GPU is slow, and a copy on each is wasteful. | FSDP2 |
# | 3 | Qwen2.5-7B | The activations crowd out the weights. | checkpointing |
# | 4 | Qwen2.5-32B | Every rank needs a sequence of its own, so more ranks force a larger batch. Each still gathers whole blocks. | TP with SP |
# | 5 | Qwen3-30B-A3B | FSDP2 would gather all 128 experts, for tokens that use 8. | EP |
# | 6 | Llama 3.3 70B | The weights would cross the network in every pass. | PP across nodes |
# | 7 | GPT-OSS-120B | EP over all 64 GPUs would send every token to every node. | EP, with each rank's experts sharded |
#
# ### EP: send the tokens to the experts
#
# Two rungs have a **mixture of experts** (MoE). In place of one MLP, such a block has many small ones, the
# **experts**. A **router**, which is a small linear layer, picks a few of them for each token. All the
# experts must be held in memory, but only the chosen ones cost arithmetic.
#
# FSDP2 would bring all the experts' weights to the tokens. **Expert parallelism** (EP) does the opposite: it
# leaves each expert on one rank, and brings the tokens to it. The collective for that is an **all-to-all**, in
# which each rank sends a different piece to each of the others. One all-to-all **dispatches** the tokens, and a
# second brings the results back, to be **combined**.
#
# ![Three ranks have three tokens each, coloured by the expert that the router chose. An all-to-all takes each token to its expert's rank, so that the experts get three, four and two tokens. A second all-to-all returns each result to the place that its token came from.](figures/all_to_all.svg)
#
# EP needs no ranks of its own. The ranks that hold different experts are the same ones that take different
# data in the rest of the model. So ep, the size of an EP group, must divide dp × cp. With dp 16 and ep 8 there
# are two such groups, and FSDP2 shards each expert over the two ranks that have it.
#
# The picture shows what a library such as DeepEP does. This course does not install DeepEP, so Automodel
# uses its plain **dispatcher**. There every rank all-gathers the tokens of its whole EP group, and runs its
# experts on those that chose them. An all-reduce in fp32 then adds up the results. So a rank's traffic grows
# with ep, however few experts a token uses.
#
# Take ep 8, with 4 experts for each token, and call one token's vector in bf16 a row. For each token of its
# own, a rank sends about this many rows:
#
# | | To dispatch | To combine |
# |---|---|---|
# | all-to-all | at most 4, one for each expert | at most 4 |
# | plain dispatcher | 7, one for each other rank | 28: an all-reduce is two trips of 7, and fp32 is twice as wide |
#
# The planner counts the plain one. Keep its EP group inside a node if you can, or install DeepEP. Rung 7's
# group of 16 spans two nodes of 8 GPUs, and pays for it with traffic.
#
# ## Build it: choose a layout
#
# For a model without experts, most runs need only FSDP2, TP with SP, and checkpointing. You can choose among
# those with three steps of arithmetic.
#
# **What is possible?** TP makes groups of tp GPUs, so tp must divide the GPUs. It deals out whole attention
# heads. In most recent models several query heads share one **key-value head**, which is called grouped-query
# attention. There are often only 8 of those, and tp must divide them too. That leaves dp = GPUs / tp groups, and each needs the same
# whole number of sequences from the global batch. So 128 GPUs cannot train on a batch of 32 with FSDP2 alone.
#
# **What fits?** Two parts of a GPU's memory matter most.
#
# - The state is 16 bytes a parameter. TP cuts it into tp parts, and FSDP2 cuts each of those into dp. So it is
#   spread over all the GPUs, whatever tp is.
# - The activations are some numbers for each token in each block, at 2 bytes each in bf16. With one sequence at
#   a time, more GPUs do not shrink them. TP with SP divides them by tp, and checkpointing keeps fewer numbers.
#
# **What is fastest?** Checkpointing adds a third to the arithmetic. Where a node's GPUs are joined by
# **NVLink**, NVIDIA's fast direct link, the planner estimates that a small tp adds only a few percent. So take the least tp that fits, and checkpoint only if none does. The ladder took
# checkpointing first because it is the simpler change, and between GPUs without NVLink it is the cheaper too.
#
# Fill each `...`, and run the cell. A job tries your code on six pairs of a model and a cluster, and holds it to
# the planner. Both are estimates: this job trains nothing.

# %% magic_args="14_scaling/build_layout" language="build"
# from dataclasses import dataclass
#
#
# @dataclass
# class Training:
#     """A model, from its config.json, the run that you want, and the cluster that you have."""
#
#     parameters: int
#     blocks: int
#     width: int
#     mlp_width: int
#     kv_heads: int
#     kv_width: int  # of the keys, and of the values
#     vocab_size: int
#     length: int
#     global_batch: int
#     gpus: int
#     gpu_gib: float
#
#
# def is_possible(t: Training, tp: int) -> bool:
#     # Your code: return whether TP can share out the GPUs and the key-value heads evenly, and the
#     # data-parallel ranks that are left can share out the global batch evenly.
#     ...
#
#
# def state_bytes(t: Training) -> float:
#     # Your code: return one GPU's bytes of fp32 weights, gradients and Adam's state.
#     ...
#
#
# def activation_bytes(t: Training, tp: int, checkpointing: bool) -> float:
#     """What one GPU keeps of one sequence, in bf16. TP with SP splits all of it."""
#     numbers = 4 * t.width  # for each token and block: the inputs of two norms, attention and MLP
#     if not checkpointing:
#         numbers += 2 * t.width + 2 * t.kv_width + 4 * t.mlp_width  # and what happens inside them
#     # Your code: from `numbers`, return the bytes for all tokens and blocks, on one GPU.
#     ...
#
#
# def peak_gib(t: Training, tp: int, checkpointing: bool) -> float:
#     """A rough sum: in a real step, not all of these are there at the same moment."""
#     logits = 12 * t.length * t.vocab_size  # three fp32 tensors, which TP does not split here
#     gathered = (4 * t.parameters / t.blocks + 8 * t.vocab_size * t.width) / tp  # FSDP2's buffers
#     return (state_bytes(t) + activation_bytes(t, tp, checkpointing) + logits + gathered) / 2**30
#
#
# def choose(t: Training) -> tuple[int, bool] | None:
#     """The cheapest `(tp, checkpointing)` that works on nodes of 8 GPUs, or None if none does."""
#     # Your code: try tp 1, 2, 4 and 8 without checkpointing, and then with it. Return the first
#     # that is possible, and whose peak is at most 90% of the GPU's memory.
#     ...

# %% [markdown]
# This file needs only Python. For your own model, fill in a `Training` from its `config.json`: the blocks are
# `num_hidden_layers`, the widths `hidden_size` and `intermediate_size`, and `kv_width` is `num_key_value_heads`
# times the width of a head. Your choice goes into a recipe's `distributed` section, as `tp_size`,
# `sequence_parallel` and `activation_checkpointing`.
#
# `workshop plan llama-3.1-70b --gpu h100 --gpus 64` makes the same search over PP, CP and EP too, and ranks the
# layouts that fit by an estimate of their speed.
#
# ## Predict
#
# Find a layout for 70 billion parameters. What is the fewest GPUs that you can make it fit on?

# %%
widgets.planner("llama-3.3-70b", gpus=32, context=4096)

# %% [markdown]
# At size `full`, each rung's GPUs are doubled until the planner says that it fits your site's
# cards. A site with no GPUs plans for H100s. These are estimates: above rung 1, only the small models
# [have run on a GPU](../book/hardware.md) for this book.

# %%
names = [
    "14_scaling/1_one_gpu", "14_scaling/2_fsdp", "14_scaling/3_checkpointing",
    "14_scaling/4_tensor", "14_scaling/5_experts", "14_scaling/6_pipeline",
    "14_scaling/7_sharded_experts",
]  # fmt: skip
full = workshop.open("full")
full.plans(*(full.job(name) for name in names))

# %% [markdown]
# ## Read the recipe
#
# Below size `full`, each rung takes its idea to a small model of the same family, in fp32, so that
# it can be held against one rank. Here is the step from rung 3 to rung 4.

# %%
rungs = {name.partition("/")[2]: lab.job(name) for name in names}
rungs["4_tensor"].diff(rungs["3_checkpointing"])

# %% [markdown]
# ## Submit and watch

# %%
allowed = {name: job for name, job in rungs.items() if job.parameters["gpus"] <= most_gpus}
print("Not submitted:", ", ".join(name for name in rungs if name not in allowed) or "none")
runs = lab.run(**allowed)

# %% [markdown]
# ## Compare
#
# ### Each rung against one rank
#
# This is lesson 03's test: each layout must give the losses that its model has on one rank. The published
# models do not fit on one rank, so even at size `full` we test the small ones. At the other sizes these are
# the runs that you have just made, and nothing is run twice.

# %%
small = workshop.open("standard") if lab.size == "full" else lab
tried = dict(runs) if small is lab else {}
not_yet_run = {name: small.job(job.name) for name, job in rungs.items() if name not in tried}
tried |= small.run(weights=small.job("14_scaling/weights"), **not_yet_run)
control = small.run(small.job("14_scaling/control"))
alone = {model: variant["losses"] for model, variant in control.result["variants"].items()}

# %%
gaps = {}
for name in rungs:
    for model, variant in tried[name].result["variants"].items():
        gaps[f"{name} ({model})"] = check.gap(variant["losses"], alone[model])
check.less(max(gaps.values()), 1e-4, "every rung's small model has its losses on one rank")

gaps["control"] = check.gap(alone["control"], alone["gpt-oss-1m"])
check.less(1e-4, gaps["control"], "a learning rate that is 5% higher fails this test")
plots.parity(gaps, within=1e-4, run=control)

# %% [markdown]
# Here is what the submitted rungs measured. Their models differ, so the speeds do not rank the layouts.

# %%
measured = []  # each run has one variant: its model
for run in runs.values():
    measured += run.result["variants"].values()

plots.texts(
    rung=list(runs),
    measured_on=[run.hardware for run in runs.values()],
    tokens_per_second=[round(variant["tokens_per_s"]) for variant in measured],
    MiB_held_by_rank_0=[round(1024 * variant["held_gib"], 1) for variant in measured],
)

# %% [markdown]
# ### Strong and weak scaling
#
# Will four ranks be four times as fast as one? There are two ways to ask. In **strong** scaling the global
# batch stays as it is, so each rank has a quarter of the arithmetic, and still has to exchange all the
# gradients. In **weak** scaling each rank keeps as much work as the one had, so the global batch grows fourfold.
#
# **Efficiency** is the speed-up divided by the ranks: three times as fast on four ranks is 0.75. What do you
# expect? On a CPU the four may share two cores.

# %%
predicted_efficiency = ...  # your estimate, between 0 and 1

# %%
scale = lab.job("14_scaling/scale")
count = "gpus" if scale.parameters["gpus"] else "ranks"
scaled = {n: lab.run(scale.replace(**{count: n})) for n in (1, 2, 4)}
plots.scaling(scaled, predicted_efficiency=predicted_efficiency)

# %% [markdown]
# On a CPU these timings are disturbed by whatever else uses the cores, and show no more than the method. A
# small model can even get slower there: the ranks add traffic, and no arithmetic units.
#
# Weak scaling flatters a cluster, and it is another experiment, since a larger batch learns differently. Strong
# scaling is the same run, sooner. The losses show that. In bf16 we allow for its rounding.

# %%
one = scaled[1].result["variants"]
four = scaled[4].result["variants"]
strong_gap = check.gap(four["strong"]["losses"], one["strong"]["losses"])
weak_gap = check.gap(four["weak"]["losses"], one["weak"]["losses"])

rounding = 1e-4 if scale.parameters["dtype"] == "fp32" else 0.02
check.less(strong_gap, rounding, "under strong scaling, four ranks have the losses of one")
check.less(strong_gap, weak_gap, "under weak scaling, their losses are further from one rank's")

# %% [markdown]
# ## Pretraining Llama 3.1 70B
#
# This is the recipe at size `full`: 128 GPUs, bf16 arithmetic, length 8192 and a global batch of
# 512. Each TP group lies within one node, and FSDP2 shards across the groups. It has been rendered and planned, and
# [not run](../book/hardware.md).
# On a site with no GPUs, the script below asks for one node of CPU ranks instead, while the plan under it is
# still for H100s. `sbatch/examples/14_scaling/llama70b` has the script for those.

# %%
large = full.job("14_scaling/llama70b")
large.show()
full.plans(large)

# %% [markdown]
# As it stands, it trains on random tokens and saves nothing, so it measures only the GPUs and the
# network. Each of these parameters then adds one load on the storage, so that you can tell which is slow.
#
# | Parameter | Adds | Where | To use another folder |
# |---|---|---|---|
# | `real_data` | reading shards | the site's `storage.data` | `data_folder` |
# | `save` | writing checkpoints | `storage.checkpoints` | `checkpoint_folder` |
# | `restore_from` | reading one back | the folder that you name | |
# | | logs | `storage.runs` | `log_folder` gets a copy at the end |
#
# The three folders may be in a **bucket**: a cloud's object store, which can be mounted to look like a folder.
# A bucket cannot append to a file cheaply, so logs are written elsewhere and copied there at the end. Some
# cannot rename a folder, which Automodel does as it starts a save, so the job tries that before it trains.
#
# We run it twice at a size that we can afford: on real data with saves, and then from the first of
# those checkpoints without. On a CPU, read nothing into the MFU. Its peak is a measured bf16 matmul, which is
# very fast on some CPUs and very slow on others, so the figure can be anywhere from near 0 to near 100%.

# %%
writing = small.job("14_scaling/llama70b", real_data=True, save=True)
wrote = small.run(writing).result
read = small.run(writing.replace(save=False, restore_from=wrote["checkpoints"][0])).result
plots.table(
    {
        "seconds a step": wrote["step_seconds"],
        "MFU (%)": 100 * wrote["mfu"],
        "the peak is from": wrote["peak_from"],
        "seconds a save": wrote["save_seconds"],
        "seconds to restore": read["restore_seconds"],
    }
)

# %%
after_the_save = wrote["losses"][writing.parameters["save_every"] :]
from_the_start = wrote["losses"][: len(read["losses"])]
check.less(check.gap(read["losses"], after_the_save), 0.01, "the restored run goes on as the first")
check.less(0.01, check.gap(read["losses"], from_the_start), "it did not begin afresh")
check.less(0, len(wrote["checkpoints"]), "with `save` on, the first run wrote checkpoints")
check.equal(len(read["checkpoints"]), 0, "with it off, the second wrote none")

# %% [markdown]
# ## The same run on Kubernetes
#
# Many cloud clusters have **Kubernetes** in place of Slurm. Your training code does not change: torchrun still
# starts once on each node, and needs to know its node's number and the first node's address. What changes is who
# tells it, and you describe the job in YAML instead of a script.
#
# | What a run needs | Slurm | Kubernetes |
# |---|---|---|
# | the code and packages | a shared file system | a container **image**, which each node downloads |
# | one torchrun on each node | `srun` | an **Indexed Job**, which makes numbered **pods**. A pod is a running copy of the image |
# | the node's number | `$SLURM_NODEID` | `$JOB_COMPLETION_INDEX` |
# | the first node's address | its host name | pod 0's name, which a **headless Service** puts in DNS |
# | all nodes at once, or none | always | a queue such as **Kueue** |
# | a restart of all ranks | `--requeue` | a **JobSet**, which wraps the Job |
# | data and checkpoints | the shared file system | a **volume claim**, which is a request for such a file system, or a mounted bucket |
#
# Three of these differences can cost you a run.
#
# **Pods start one by one.** Say that two jobs each want 16 nodes, and 20 are free. Each may get 10, hold those GPUs,
# and wait for ranks that cannot start. Kueue holds a job back until there is room for all of it, which is called
# **gang scheduling**.
#
# **Pods fail one by one.** A Job replaces only the pod that failed. But the new ranks cannot join a process group
# that has already formed, so the others wait in a collective until they fail too. A JobSet ends them all at once and
# starts them again, and they go on from the newest checkpoint, as in lesson 08.
#
# **A bucket is not a file system.** It has no locks, and most kinds have no real folders, so they rename one
# a file at a time or not at all. So "write a folder, then rename it" may leave half a checkpoint under the final
# name. Write it in place instead, with a marker file that says it is incomplete, and delete the marker last.
#
# `workshop new ... --kubernetes` gives a project a Dockerfile for the image, and a **Helm chart**: templates of this
# YAML, which the command `helm` fills from one file of values. [A project on Kubernetes](../book/kubernetes.md) has the
# commands, each `#SBATCH` option's twin, and this model on 16 nodes. No job of this lesson uses Kubernetes. In a notebook,
# this writes lesson 04's project with its chart, in `my-chart/chart`, and needs no cluster:
#
# ```python
# model = "HuggingFaceTB/SmolLM2-135M"
# lab.new("my-chart", kind="lora", model=model, data="statements", kubernetes=True)
# ```

# %% [markdown]
# ## Exercises
#
# **1. Diagnose four layouts.** A model has 8 key-value heads and 64 experts. It is to train on 32 GPUs, with
# a global batch of 64. Each of these layouts breaks one rule. Work out its dp first, and then say whether
# the trouble is with the `"heads"`, the `"experts"`, the `"batch"` or the `"pipeline"`.
#
# | Layout | tp | pp | ep | `local_batch_size` | `pp_microbatch_size` |
# |---|---|---|---|---|---|
# | A | 1 | 1 | 8 | 4 | |
# | B | 16 | 1 | 1 | 2 | |
# | C | 2 | 4 | 1 | 2 | 1 |
# | D | 4 | 2 | 8 | 4 | 1 |

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answer is checked against. Run this cell, and leave it folded.
broken_rules = {"A": "batch", "B": "heads", "C": "pipeline", "D": "experts"}
hints = {
    "A": "How many samples do all data-parallel ranks take at once?",
    "B": "What does TP deal out to its ranks?",
    "C": "Count the micro-batches, and the stages.",
    "D": "EP uses the data-parallel ranks. How many are there?",
}

# %% tags=["exercise", "remove-output"]
trouble = {"A": ..., "B": ..., "C": ..., "D": ...}
check.answer(trouble, broken_rules, hints=hints)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
trouble = {
    "A": "batch",  # dp is 32, and 32 ranks of 4 samples are more than the global batch.
    "B": "heads",  # 8 heads cannot be dealt out to 16 ranks.
    "C": "pipeline",  # 2 micro-batches cannot fill 4 stages.
    "D": "experts",  # dp is 4, which ep 8 does not divide.
}
check.solution(trouble, broken_rules, hints=hints)

# %% [markdown]
# **2. Prepare an all-to-all.** Before it dispatches, a rank must sort its tokens by where they go. The
# experts are dealt out in order: of 8 experts on 4 ranks, rank 0 has experts 0 and 1. Return, for each
# rank, the numbers of the tokens to send there. A token that chose two experts on one rank is sent once.


# %% tags=["exercise", "remove-output"]
def to_send(chosen: list[list[int]], experts: int, ep: int) -> list[list[int]]:
    """`chosen[t]` has the experts that the router picked for token `t`."""
    return ...


to_send_cases = [
    check.case("one expert on each rank", [[0], [1], [1]], 3, 3, gives=[[0], [1, 2], []]),
    check.case("two on each rank", [[0, 7], [2, 6]], 8, 4, gives=[[0], [1], [], [0, 1]]),
    check.case("both on one rank", [[4, 5], [5, 1]], 8, 4, gives=[[1], [], [0, 1], []]),
]
check.answer(to_send, to_send_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def to_send(chosen: list[list[int]], experts: int, ep: int) -> list[list[int]]:
    experts_on_a_rank = experts // ep
    outgoing = [[] for _ in range(ep)]
    for token, its_experts in enumerate(chosen):
        for rank in {expert // experts_on_a_rank for expert in its_experts}:
            outgoing[rank].append(token)
    return outgoing


check.solution(to_send, to_send_cases)

# %% [markdown]
# **3. Estimate a run.** How many days do 128 GPUs, each with a peak of 989 TFLOP/s, need to train 70 billion
# parameters on 100 billion tokens, at an MFU of 40%?

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answer is checked against. Run this cell, and leave it folded.
planned_days = 100e9 / (128 * 989e12 * 0.4 / (6 * 70e9) * 86400)

# %% tags=["exercise", "remove-output"]
days = ...
check.answer(days, planned_days, tolerance=0.1)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
flops = 6 * 70e9 * 100e9  # six for each parameter and token, as in lesson 02
days = flops / (128 * 989e12 * 0.4) / 86400
check.solution(days, planned_days, tolerance=0.1)

# %% [markdown]
# ## Pitfalls
#
# - **With several micro-batches in a step, FSDP2 keeps whole gradients** until the last, unless you
#   set `defer_fsdp_grad_sync: false`. For a large model that undoes the sharding.
# - **In a pipeline, FSDP2 keeps a stage's weights gathered** for all its micro-batches. More data-parallel
#   ranks do not shrink that memory; more stages do.
# - **A pipeline needs at least as many micro-batches as stages**, and several times that to be busy.
# - **SP does not work inside a pipeline** in Automodel 0.7.0, so rung 6 has TP alone.
# - **An MoE's loss for balancing its experts depends on the layout**, as it is worked out for each
#   micro-batch. Our small models have it off so that they compare. Keep it on to train.
# - **An MoE's speed depends on its router.** A popular expert keeps all other ranks waiting, so
#   random weights and tokens are no guide.
# - **On a GPU, GPT-OSS compiles for minutes before its first step.** Automodel builds several
#   kernels for its attention and times each, which the log shows as `AUTOTUNE`.
# - **Compare speed for each GPU.** Two GPUs beating one is no result.
#
# ## Key points
#
# - Add one idea at a time, and test it on a small model of the same family.
# - Plan before you queue: `workshop plan MODEL --gpu h100 --gpus N`.
# - Strong scaling runs out when ranks have too little to do. Weak scaling changes the run.
# - Time the GPUs, the data and the checkpoints apart.
#
# ## Sources
#
# - [How To Scale Your Model](https://jax-ml.github.io/scaling-book/transformers/), for counting
#   FLOPs.
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel): experts are in `components/moe/`, and
#   what FSDP2 keeps gathered is in `components/distributed/parallelizer.py`.
