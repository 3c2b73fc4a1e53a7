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
# # 23 · Accept a node
#
# **Question.** A node is new, or back from repair. May it go into production, and how do you know
# that the test which said so really ran?
#
# **Objectives.** After this lesson you can
#
# - run all checks on a node as one job, and read the verdict,
# - catch the faults that show only under load: heat, wrong results and an unused fabric,
# - tell a check that failed from one that could not be made,
# - choose a limit from the noise of a measurement,
# - write a script that leaves a verdict however it ends.
#
# **Time.** Allow 45 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
node = None  # such as "gpu017"; None lets Slurm choose

# %%
import json

from IPython.display import display

import workshop
from workshop import check, health, plots, widgets

# %%
lab = workshop.open(size)
gate = lab.job("23_acceptance/gate", nodelist=node)
lab.costs("23")

# %% [markdown]
# ## Many checks, one answer
#
# Lessons 18 to 22 each measured one thing. An acceptance test, or **gate**, runs them all on one node,
# and holds each to a fixed limit. It needs no fleet and no past, so it works on the first node that
# you unpack.
#
# | Check | Passes if | Lesson |
# |---|---|---|
# | snapshot | every GPU and port is there, with no uncorrected error and no serious Xid | 18 |
# | affinity | every GPU has a fabric adapter near it | 18 |
# | MFU | every GPU reaches `min_mfu` on the tuned recipe, and keeps up with its neighbours | 19 |
# | arithmetic | all GPUs get the same results from the same inputs | below |
# | burn-in | under load, no GPU overheats, is throttled or raises an Xid | below |
# | all-reduce | the sums are right, and as fast as the node's links should carry them | 20 |
# | fabric | the same through the node's own adapters, and not over TCP | 20, and below |
# | storage | with the storage to itself, the node saves and loads at `min_storage_gb_per_s` | 21 |
# | recovery | a killed training makes a new step within `max_recovery_seconds` | 22 |
# | snapshot after | the snapshot still passes after all that work | 18 |
# | counter delta | the fabric carried traffic, and no error counter rose | 18 |
#
# ![Seven measurements run one after another, and each leaves evidence. A judge reads the evidence at the start, after each measurement and at the end. It writes verdict.json, which decides the history's entry and the exit status.](figures/gate.svg)
#
# Suppose that a gate only searched its logs for errors. A test that crashed before it printed anything
# would then pass, and a broken node would go into production. So ours **fails closed**: every check
# starts as FAIL, and only evidence can make it anything better.
#
# | A check that | is | and the verdict is at best |
# |---|---|---|
# | met its limit | PASS | PASS |
# | found something doubtful, or has no limit for this hardware | WARN | WARN |
# | has nothing to measure on this node | NOT MEASURED | WARN |
# | missed its limit, crashed, hung or was never reached | FAIL | FAIL |
#
# ### Faults that show only under load
#
# **Heat.** A GPU with a blocked fan is cool at rest, and cools again in seconds when work stops. So the
# gate does a **burn-in**: all GPUs multiply large matrices at once, while another process asks NVML
# every second for their temperature, their throttling and any Xid.
#
# **Wrong results.** A damaged chip can compute at full speed, and now and then get a number wrong. ECC
# guards memory and not arithmetic, so no error is raised. This is **silent data corruption**, and in
# training it shows, if at all, as a spike in the loss that no rerun repeats. But like GPUs that run the
# same kernels on the same inputs must agree to the last bit. So the burn-in compares each product with
# the first, and each GPU then trains the same small network:
#
# ```python
# seeded = torch.Generator().manual_seed(0)   # on the CPU, so that all get the same numbers
# a, b = torch.randn(2, 8192, 8192, generator=seeded).to("cuda", torch.bfloat16)
# first = a @ b
# wrong = sum(not torch.equal(a @ b, first) for _ in range(1000))
# ```
#
# That finds a GPU which disagrees with itself. One that is always wrong in the same way is outvoted by
# its neighbours, which compare hashes of their products and of their trained weights.
#
# **The fabric.** An all-reduce within a node stays on NVLink, and tests no adapter. With
# `NCCL_P2P_DISABLE=1` and `NCCL_SHM_DISABLE=1`, NCCL has no way left within the node, and sends out
# through one GPU's adapter and in through the next one's. This **loopback** needs no second node.
#
# ### Where to put a limit
#
# Readings scatter. A limit close under the healthy figure refuses good nodes, and one far under it
# lets faults through. Move the limit below until both errors are rare. Then raise the noise.

# %%
widgets.gate_limit()

# %% [markdown]
# These are the limits in force here. They come from `health` in the site file, and where that is
# silent from the defaults for the hardware. Those for a CPU catch only what is plainly broken. On GPUs,
# the floors for all-reduce are not in this list, as they follow from each node's own links.

# %%
limits = lab.limits.model_dump(exclude_none=True)
plots.table({name: value for name, value in limits.items() if name.startswith(("min_", "max_"))})

# %% [markdown]
# ## Predict
#
# What is the verdict on a healthy node with no GPU and no fabric? And how many minutes does the gate
# keep your node out of service?

# %%
predicted_minutes = ...  # your estimate

# %% [markdown]
# ## Read the script
#
# Three things make it hard to fool. `judge begin` writes a FAIL before any work is done. `measure`
# gives each task its own time limit and notes its exit status, so one crash does not hide the other
# checks. And `trap ... EXIT` has the shell run a command however the script ends, so the evidence is
# judged once more even if Slurm ends the job.
#
# Beside the script are the limits that the judge reads, and the recipes of lessons 19 and 22.

# %%
gate.show()

# %% [markdown]
# ## Submit and watch
#
# A verdict of FAIL fails the job, so on a bad node this cell stops, and names the checks.

# %%
run = lab.run(gate)

# %% [markdown]
# ## Compare

# %%
found = lab.judge(run)
print("The verdict on", run.result["node"], "is", run.result["verdict"])
plots.checks(found)

# %% [markdown]
# Only PASS says that the node meets all of the site's limits. WARN says that nothing failed, but that
# some check above was doubtful or could not be made. That is the best that a node without GPUs can
# get. One without a fabric can pass only if the site file says `fabric: false`. The plot shows how much room each reading has to its limit.

# %%
plots.margins(found, lab.limits, run=run)

# %%
minutes = run.result["seconds"] / 60
plots.predicted_and_measured(predicted_minutes, minutes, label="minutes for the gate", run=run)

# %% [markdown]
# ### On a real GPU
#
# This is a gate's verdict on a machine with one H200 and no fabric. Some of its checks have
# nothing to measure there. They do not count as passed, so the best that it can get is WARN.

# %%
for item in lab.references(gate):
    print("The verdict on", item.hardware, "is", item.result["verdict"])
    display(plots.checks(health.Check(**fields) for fields in item.result["checks"]))

# %% [markdown]
# ### Can it fail?
#
# Judging is apart from measuring, so the same evidence can be held to other limits. Suppose that the
# vendor had promised saves and recoveries twice as fast as this node's.

# %%
by_name = {item.name: item for item in found}
write_gb_per_s = by_name["storage"].readings["write_gb_per_s:checkpoints"]
recovery_seconds = by_name["recovery"].readings["recovery_seconds"]

strict = lab.judge(
    run, min_storage_gb_per_s=2 * write_gb_per_s, max_recovery_seconds=recovery_seconds / 2
)
failed = [item for item in strict if item.status == "FAIL"]
plots.checks(failed)

# %%
check.equal([item.name for item in failed], ["storage", "recovery"], "just those two checks fail")
check.equal(health.verdict(strict), "FAIL", "by the stricter limits, the node is refused")

# %% [markdown]
# ### Faults that a quick test misses
#
# We cannot damage your node, so **the evidence in this section is made up**. It is that of a healthy
# node with eight H100s and InfiniBand, in which we plant one fault at a time. The judge is the real one.

# %%
hot, wrong, remapping, on_tcp = (health.example_gate() for _ in range(4))
hot["mfu"]["under_load"]["example"]["gpus"][3]["temperature_c"] = 95
wrong["mfu"]["devices"][3]["answers"]["training"] = "another hash"
remapping["after"]["gpus"][3]["remap_pending"] = True
on_tcp["fabric"]["transport"].update(name="Socket (TCP)", tcp=True)
on_tcp["fabric"]["within"][0]["bus_gb_per_s"] = 1.1

caught = []
for evidence in (hot, wrong, remapping, on_tcp):
    caught += [item for item in health.judge_example(evidence) if item.status != "PASS"]
plots.checks(caught)

# %%
control = health.judge_example(health.example_gate())
check.equal(health.verdict(control), "PASS", "with no fault planted, the node passes")
check.equal(
    [item.name for item in caught],
    ["burn-in", "arithmetic", "snapshot after", "fabric"],
    "each fault fails one check, and none shows in the first snapshot or in the MFU",
)

# %% [markdown]
# ### Kill it
#
# Now a second gate on the same node. We cancel it in the middle of its second measurement, as a time
# limit or an impatient colleague might, and then read the file that it left. Its `label` makes it a
# new run, and `record=False` keeps this drill out of the node's history.

# %%
drill = gate.replace(nodelist=lab.nodes_of(run), label="drill", record=False)
killed = lab.cancel_once(drill, "evidence/mfu.log")
left = json.loads((killed.folder / "verdict.json").read_text())
plots.checks(lab.judge(killed))

# %%
statuses = {item["name"]: item["status"] for item in left["checks"]}
check.equal(left["verdict"], "FAIL", "the killed gate left a verdict of FAIL")
check.equal(statuses["recovery"], "FAIL", "recovery, which it never reached, counts as failed")
check.equal(statuses["snapshot"], by_name["snapshot"].status, "the finished snapshot still counts")

passed_when_killed = list(statuses.values()).count("PASS")
passed_when_whole = [item.status for item in found].count("PASS")
check.less(passed_when_killed, passed_when_whole, "fewer checks passed than in the whole gate")

# %% [markdown]
# ## Exercises
#
# **1. Write the repair ticket.** A made-up node has failed its gate, with the findings below. One fault
# explains them all. Should the technician look at the `"cable"`, the `"adapter"`, the `"cooling"` or the
# `"PCIe slot"`?
#
# | Check | Status | Finding |
# |---|---|---|
# | snapshot | FAIL | GPU5 uses 4 of its 16 PCIe lanes |
# | MFU | PASS | all GPUs are within 2% of each other |
# | burn-in | PASS | at most 71 °C |
# | all-reduce | PASS | 466 GB/s |
# | fabric | FAIL | 12 GB/s, over InfiniBand with GPUDirect RDMA |
# | counter delta | PASS | no error counter rose |

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answers are checked against. Run this cell, and leave it folded.
true_place = "PCIe slot"
true_verdict = health.verdict(lab.judge(run, fabric=True, fabric_ports=64))

# %% tags=["exercise", "remove-output"]
place = ...
check.answer(place, true_place)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
# GPU5 reaches its adapter over PCIe, and a ring is as slow as its slowest link. NVLink and the
# matmuls do not use PCIe, so they pass. A bad cable would have raised the error counters.
place = "PCIe slot"
check.solution(place, true_place)

# %% [markdown]
# **2. Lose the fabric.** A node whose adapters have all vanished looks just like one that never had
# any. Only the site file can tell them apart. Judge your run as if the site demanded 64 active fabric
# ports. What is the verdict?

# %% tags=["exercise", "remove-output"]
demanding = {"fabric": True, "fabric_ports": 64}
verdict = ...
check.answer(verdict, true_verdict)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
verdict = health.verdict(lab.judge(run, **demanding))
check.solution(verdict, true_verdict)

# %% [markdown]
# An administrator needs no notebook. This runs a new gate each time, and exits with 0 only for PASS:
#
# ```bash
# workshop cluster accept gpu017 --strict
# ```
#
# ## Pitfalls
#
# - **A drained node takes no jobs**, not even the gate. Put it in a reservation of your own, resume it,
#   and name the reservation in the site file.
# - **No trap survives SIGKILL or a power cut.** That is why a FAIL is written before any work.
# - **A second attempt can pass on the first one's files.** Our script forbids requeueing, and moves
#   older evidence aside.
# - **The loopback tests a node's adapters and cables, and not the network beyond.** Follow the gate with
#   lesson 20's pairs.
# - **A minute of burn-in finds only frequent errors.** For a GPU that you suspect, raise `burn_seconds`,
#   and `check_seconds` and `minutes` with it.
# - **A default limit is a floor, not your hardware's best.** Measure a few good nodes, then raise it.
#
# ## Key points
#
# - A gate holds one node to fixed limits, and keeps the evidence.
# - Judge a GPU while it works and afterwards, and by its results as well as its speed.
# - Start from FAIL. What crashed, hung or was skipped never passes.
# - A check that could not be made is reported as that, and keeps the verdict at WARN.
# - A limit belongs several standard deviations under the healthy figure.
#
# ## Sources
#
# - [sbatch](https://slurm.schedmd.com/sbatch.html), for `--nodelist`, `--no-requeue`, and the signals
#   at a time limit.
# - [What the gate catches](../book/faults) lists its faults, their sources, and what it does not check.
