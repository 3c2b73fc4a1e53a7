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
# # 28 · Speedrun
#
# **Question.** Lesson 02's recipe is close to the one that trained GPT-3. How much sooner can
# today's methods reach the same held-out loss, and which of them does the work?
#
# **Objectives.** After this lesson you can
#
# - write Muon's update, and say which weights it is for,
# - choose a batch size and a warm-up-stable-decay schedule,
# - compare two recipes fairly: both tuned, on fresh seeds, with an interval,
# - use what wins in a project of your own.
#
# **Time.** Allow 60 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
seeds = None  # runs of each recipe in the race; an interval needs two or more
tokens = None  # that the baseline trains on; the text must have so many
entry_tokens = None  # that the new recipe gets
pilot_tokens = None  # of each run that tunes
text = None  # these three as in lesson 01
tokenizer = None
vocab_size = None
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
import statistics

from IPython.display import display

import workshop
from workshop import check, plots, stats, widgets

lab = workshop.open(size)
vocabulary = {"tokenizer": tokenizer, "vocab_size": vocab_size}
corpus = {"text": text, "encoding": encoding, **vocabulary}
tune = lab.job("28_speedrun/tune", tokens=pilot_tokens, **corpus)
lab.costs("28")

# %%
if seeds is not None:
    check.less(1, seeds, "there are enough seeds for an interval")

# %% [markdown]
# ## The rules of the race
#
# Lesson 06 raised the tokens per second. That is half of what you pay for:
#
# $$\text{seconds to a loss} = \frac{\text{tokens needed to reach that loss}}{\text{tokens per second}}$$
#
# This lesson works on the top of the fraction. A **speedrun** fixes the text, the hardware and a
# **target** held-out loss, and asks for the shortest training that reaches it. Our **baseline** is
# lesson 02's recipe: GPT-2's block, AdamW and a cosine schedule. The loss at which it ends is the
# target. A recipe that races against it is an **entry**.
#
# Almost any idea beats a baseline that nobody tuned. So there are three rules:
#
# 1. **Change one thing at a time**, or you will not know which change helped.
# 2. **Tune the learning rate on both sides.** A change often moves the best rate.
# 3. **Race on fresh seeds.** The best of many trials was partly lucky, and luck does not repeat.
#
# The text is the Python source of the packages that are installed here, unless you give your own.
# At `full` it is FineWeb. Code is full of copies, and a model that had trained on a copy of the
# held-out text would win by memory. So the job drops each function or class that it has met before,
# and holds out whole packages. No run reads a token twice.

# %%
if not tune.parameters["text"]:
    source = lab.run(lab.job("28_speedrun/packages", **vocabulary)).result
    print(f"{source['train_tokens']:,} tokens from {len(source['train_packages'])} packages.")
    print("Held out:", ", ".join(source["held_out_packages"]))

# %% [markdown]
# ## Four changes
#
# ### The batch size
#
# With a fixed number of tokens, half the batch gives twice the steps, each with a noisier gradient.
# 40 million tokens are 2,441 steps of 16 windows of 1,024 tokens, and only 152 steps of 256 windows.
# Up to the **critical batch size**, a gradient of twice the tokens is almost twice as useful, so a
# larger batch costs few extra tokens and keeps the GPUs busier. Above it, the extra tokens only
# confirm what the step already knew. The critical size grows as the loss falls, so a short run
# wants a much smaller batch than a long one. We tune the batch first, and give the baseline that gain.
#
# ### Muon
#
# AdamW scales each number of a gradient by itself, and does not know that the numbers form a matrix.
# Any matrix can be written as $U S V^T$, its singular value decomposition. The columns of $V$ are
# directions of the layer's input, those of $U$ are directions of its output, and the diagonal $S$
# holds the **singular values**: how strongly each pair is linked. In a transformer's gradient, a few
# singular values are far larger than the rest. A step along it teaches those few directions, and the
# others hardly move.
#
# **Muon** steps along $U V^T$: the same directions, with every singular value set to 1. This is called
# **orthogonalising** the update.
#
# ![The gradient of a block's matrix goes through momentum, where a few singular values dominate, and then through Newton-Schulz, which makes them about equal. The gradients of embeddings and norms go through AdamW.](figures/muon.svg)
#
# The decomposition is slow on a GPU, so Muon uses the **Newton-Schulz iteration**, which needs only
# matmuls. Divide the matrix $X$ by its norm, the root of the sum of its squares, so that no singular
# value is above 1. Then repeat five times:
#
# $$G = X X^T \qquad X \leftarrow a X + (b\,G + c\,G G)\,X$$
#
# A round leaves $U$ and $V$ alone, and turns each singular value $s$ into $a s + b s^3 + c s^5$, with
# $a = 3.4445$, $b = -4.7750$ and $c = 2.0315$. A small value grows about 3.4 times in each round:
# 0.01 becomes 0.034, 0.12, 0.40, 1.09 and 0.70. Large ones stay between about 0.7 and 1.2, which is near
# enough to 1. Move the slider from 0 upward.

# %%
widgets.newton_schulz()

# %% [markdown]
# Muon is for the matrices inside the blocks. An embedding is a table whose rows are looked up one by
# one, and a norm's weights are a vector, so those keep AdamW, as does the output layer.
#
# For a matrix of $m \times n$ with $m \le n$, the five rounds cost $5\,(4 m^2 n + 2 m^3)$ FLOPs. That
# is 1.5 TFLOP for all of GPT-2 124M's, whatever the batch. A step of 16 windows costs 14 TFLOP, so
# Muon adds a tenth there, and less with a larger batch. It keeps one running average for each
# weight, where AdamW keeps two.
#
# ### Warm-up, stable, decay
#
# A high learning rate makes fast progress, but leaves the weights jittering around a good place.
# Lowering it lets them settle. A cosine starts to fall at once. **Warm-up-stable-decay**, or WSD,
# stays at the top for most of the run, and then falls in a straight line to 0.
#
# ![Both schedules rise for a tenth of the steps. The cosine then falls slowly to a tenth of its height. WSD stays level until three fifths of the steps, and then falls in a straight line to zero.](figures/wsd.svg)
#
# Its final loss is usually close to a tuned cosine's. Its real merit is that the stable part does not
# depend on the run's length, so one long run can be branched into several endings.
#
# ### A modern block
#
# The last change swaps GPT-2's block for Qwen3's, with about as many weights. You wrote most of its
# parts in lesson 11.
#
# | GPT-2 | Modern | Why |
# |---|---|---|
# | a learnt table of positions | RoPE | attention sees distances from the first step |
# | LayerNorm, and biases | RMSNorm, and none | less work for the same loss |
# | an MLP with GELU | SwiGLU | a gate gives a lower loss for as many weights |
# | queries and keys as they come | QK-norm: each is normalised | attention's scores stay bounded at a high learning rate |
#
# ## Build it: Muon's update
#
# Write the iteration, and then the step around it. With the momentum $\mu$, the learning rate $\eta$
# and the weight decay $\lambda$, a step takes the gradient $g$ of a matrix $W$ of $m \times n$:
#
# $$\text{average} \leftarrow \mu \cdot \text{average} + (1 - \mu)\, g \qquad
#   \text{ahead} = \mu \cdot \text{average} + (1 - \mu)\, g$$
#
# $$W \leftarrow (1 - \eta \lambda)\, W - \eta \cdot 0.2 \sqrt{\max(m, n)} \cdot \text{orthogonalise}(\text{ahead})$$
#
# `ahead` mixes the gradient in a second time, which is Nesterov's momentum. The numbers in an
# orthogonal matrix have a typical size of $1 / \sqrt{\max(m, n)}$, so the factor brings them to 0.2,
# about the size of AdamW's. One learning rate then serves both optimizers.
#
# `x.copy_(y)`, `x.mul_(y)` and `x.sub_(y)` change `x` in place. Fill each `...`, and run the cell. A
# job tests it against `torch.optim.Muon`.

# %% magic_args="28_speedrun/build_muon" language="build"
# from torch import Tensor
#
# A, B, C = 3.4445, -4.7750, 2.0315
#
#
# def orthogonalise(matrix: Tensor) -> Tensor:
#     """The same singular vectors, with singular values near 1."""
#     is_tall = matrix.shape[0] > matrix.shape[1]
#     x: Tensor = matrix.T if is_tall else matrix  # so that x @ x.T is the smaller square
#     # Your code: divide x by its norm, plus 1e-7 in case that is 0.
#     ...
#     for _ in range(5):
#         # Your code: one round of Newton-Schulz, which gives the next x.
#         ...
#     return x.T if is_tall else x
#
#
# def muon_step(
#     weight: Tensor,
#     gradient: Tensor,
#     average: Tensor,
#     lr: float,
#     momentum: float,
#     weight_decay: float,
# ) -> None:
#     """Changes `weight` and `average` in place. `average` is all zeros before the first step."""
#     # Your code: update the running average, and set `ahead` to its mixture with the gradient.
#     ...
#     update = orthogonalise(ahead)
#     # Your code: decay the weight, and subtract the update at its scale.
#     ...

# %% [markdown]
# In a loop of your own, give the blocks' matrices to
# `torch.optim.Muon(matrices, lr, adjust_lr_fn="match_rms_adamw")` and the other weights to AdamW, and
# step both. Our recipes use `MuonWithAdamW`, which takes that same step, and does all matrices of one
# shape together. Under FSDP a rank holds only some rows of each matrix, so the ranks first swap parts,
# until each has its share of the matrices whole.
#
# ## Predict
#
# A recipe that needs fewer tokens can still lose, if its steps are slower. And on a GPU both sides first
# spend some time compiling, which counts for much in a run of minutes and for nothing in a run of days.

# %%
widgets.time_to_target()

# %% [markdown]
# Which change will lower the loss most? And what share of the baseline's tokens will all of them
# together need to reach its loss?

# %%
predicted_share = ...  # as a fraction: 0.8 would be 80%

# %% [markdown]
# ## Read the recipe
#
# The top is lesson 02's recipe, from the same template. Look at `variants`, at the end: each is a
# change to the one before. For each, the job doubles or halves the learning rate until the best rate
# has a worse one on both sides. For the first, it does so at each of the script's `--batches`, and
# the others keep the best batch.
#
# At `tiny` these **pilot runs** are as long as the baseline. On GPUs they are shorter, to save time.
# Short runs favour small batches, so for a result that you will publish, set `pilot_tokens` to the
# baseline's tokens.

# %%
tune.show()

# %% [markdown]
# ## Submit and watch
#
# First the tuning, which is some twenty pilot runs in one job. It leaves each variant's whole recipe, at
# its best rate, in the run's folder.

# %%
tuning = lab.run(tune)
best = {name: variant["best"] for name, variant in tuning.result["variants"].items()}
plots.tuning_curves(tuning)

# %% [markdown]
# Each curve has its lowest point inside its range, so no pilot run is held back by its rate. Compare
# recipes at those points, and not at one rate for all. If the smallest batch won, a still smaller one
# might need fewer tokens yet, but every step has a fixed cost in time.
#
# The best rate for a short run need not be the best for a long one, which warms up over more steps.
# A baseline that kept its pilots' rate could set a target that is too easy, as a record further down
# shows. So we tune the baseline once more, on all of its tokens. (At `tiny` that repeats the pilots.) The
# entry keeps its pilots' rate. If that is off, we only understate its gain.

# %%
old, *_, new = best.values()
retune = lab.job(
    "28_speedrun/retune",
    tokens=tokens,
    lr=old["lr"],
    batch=old["batch"],
    batches=[old["batch"]],
    **corpus,
)
retuned = lab.run(retune).result["variants"]["lesson 02"]


def loss_by_rate(trials: list[dict[str, float]]) -> dict[str, float]:
    return {f"{trial['lr']:g}": trial["held_out_loss"] for trial in trials}


plots.table(loss_by_rate(retuned["trials"]), columns=("the baseline's rate", "held-out loss"))

# %% [markdown]
# Now the race. Each side takes its own best rate, and seeds that the tuning never used. The entry has
# all the changes, and a shorter schedule: it must end, decay included, on fewer tokens.

# %%
shared = {"seeds": seeds, **corpus}
baseline = lab.job(
    "28_speedrun/baseline", tokens=tokens, lr=retuned["best"]["lr"], batch=old["batch"], **shared
)
entry = lab.job(
    "28_speedrun/entry", tokens=entry_tokens, lr=new["lr"], batch=new["batch"], **shared
)
entry.diff(baseline)

# %%
baseline_run = lab.run(baseline)

# %%
entry_run = lab.run(entry)

# %% [markdown]
# ## Compare
#
# ### The race
#
# The target is the mean of the baseline's final losses. On a CPU that others use too, the seconds
# vary from run to run, so our checks there are on tokens and loss.

# %%
plots.race_curves(baseline_run, entry_run)

# %% [markdown]
# Two runs with one seed draw their windows in the same order, so we take the difference seed by seed.
# This interval covers the choice of seed. If all of it lies to the right of 0, the entry has reached the
# target with room to spare.


# %%
def of_seeds(run: workshop.Run, name: str) -> list[float]:
    return [trial[name] for trial in run.result["trials"]]


def compare(baseline_run: workshop.Run, entry_run: workshop.Run) -> stats.Interval:
    """Check the race, and return the entry's lead in held-out loss."""
    lead = stats.paired(
        of_seeds(baseline_run, "held_out_loss"), of_seeds(entry_run, "held_out_loss")
    )
    theirs, ours = baseline_run.result["trials"][0], entry_run.result["trials"][0]
    check.equal(
        entry_run.result["held_out"], baseline_run.result["held_out"], "both are scored on one text"
    )
    check.less(
        ours["parameters"], 1.02 * theirs["parameters"], "the entry has at most 2% more weights"
    )
    share = ours["tokens"] / theirs["tokens"]
    check.less(share, 1, "the entry trains on fewer tokens")
    check.less(0, lead.low, f"on {share:.0%} of the tokens, it ends below the tuned baseline")
    return lead


leads = {"baseline minus entry": compare(baseline_run, entry_run)}
plots.intervals(
    leads, label="final held-out loss (nats per token)", run=entry_run, marks={"a tie": 0}
)

# %% [markdown]
# The entry may have crossed the target well before its end. This is the first validation at which its
# mean was below the target. A schedule made for that length would do better still, as its decay
# would be over.

# %%
target = statistics.mean(of_seeds(baseline_run, "held_out_loss"))
curve = entry_run.metrics.groupby("tokens")["held_out_loss"].mean()
needed = curve[curve <= target].index.min() / of_seeds(baseline_run, "tokens")[0]
plots.predicted_and_measured(
    predicted_share, needed, label="share of the baseline's tokens", run=entry_run
)

# %% [markdown]
# ### Which change did the work?
#
# The pilot runs all had the same tokens. Here is how far each change lowered the tuned loss. They had
# one seed, so hold each gain against the range of the baseline's seeds, which differ by luck alone.

# %%
names, losses = list(best), [trial["held_out_loss"] for trial in best.values()]
gains = {names[n]: losses[n - 1] - losses[n] for n in range(1, len(names))}
finals = of_seeds(baseline_run, "held_out_loss")
luck = max(finals) - min(finals)
check.less(luck, gains["Muon"], "Muon gains more than the seeds differ by")
plots.table(gains | {"range of the baseline's seeds": luck}, columns=("change", "nats per token"))

# %% [markdown]
# At `tiny`, the effects of the batch, WSD and the modern block are too small to judge by one seed, and we claim
# nothing for them. Nor does Muon's gain here tell you its gain at scale. These runs are so short that
# they measure how soon a model gets past guessing common tokens. In modded-nanogpt's records, on billions of tokens,
# Muon needs 1.5 to 1.7 times fewer than Adam. The order matters too: two changes that mend one weakness
# do not add up, and the first gets the credit.
#
# ### On a GPU
#
# At `standard` the baseline is GPT-2 124M, once through 40 million tokens on one GPU. The goal is its
# loss in under half of its training time. The seconds count every step, and no validation. What the
# first two steps took beyond a usual step is counted apart, as compiling. Only the first seed pays
# that in full.
#
# The cells below draw the course's records, and your own race if it had a GPU. First come the pilot runs.

# %%
for item in lab.references(tune):
    display(plots.tuning_curves(item))

# %% [markdown]
# In the record's right panel, Muon and the modern block each move the whole curve down, and WSD does about as
# well as the cosine. See also how much higher Muon's best rate is than AdamW's.
#
# Here is the baseline again, on all of its tokens. Its best rate is now twice that of its pilot runs.

# %%
for item in lab.references(retune):
    losses_then = loss_by_rate(item.result["variants"]["lesson 02"]["trials"])
    display(plots.table(losses_then, columns=("the baseline's rate", "held-out loss on a GPU")))

# %% [markdown]
# Next is the race. On the left, see how few tokens the entry needs. On the right its lead is a little
# smaller, as each of its steps takes longer, with Muon's iteration in it. Do not expect such a lead in a run of
# billions of tokens: by then the baseline has had time to learn what the entry learns early.

# %%
for theirs, ours in zip(lab.gpu_runs(baseline_run), lab.gpu_runs(entry_run), strict=True):
    if ours is not entry_run:
        display(plots.race_curves(theirs, ours))
        compare(theirs, ours)
    seconds = {}
    for name, item in (("baseline", theirs), ("entry", ours)):
        seconds[f"{name}, training"] = statistics.mean(of_seeds(item, "seconds"))
        seconds[f"{name}, compiling"] = of_seeds(item, "compile_seconds")[0]
    display(plots.table(seconds, columns=(ours.hardware, "seconds")))
    if check.speed_is_real(ours):
        share = seconds["entry, training"] / seconds["baseline, training"]
        check.less(share, 1, f"the entry trains for less time on {ours.hardware}")
        if ours.parameters["gpus"] == 1:
            check.less(share, 0.5, "it takes under half of the baseline's time")

# %% [markdown]
# ### Race the room
#
# Can you do better? Try `lab.run(entry.replace(tokens=..., batch=..., lr=...))`, another `decay_share`,
# or another `lr_mult` in the recipe. To test a change by itself, undo it: `optimizer="adamw"`,
# `lr_schedule="cosine"` or `architecture="gpt2"`, and tune `lr` again.
#
# In a class, `workshop room --enter` puts your finished runs on the instructor's leaderboard: your
# login, and each run's hardware, tokens, seconds and loss. Nothing goes there until you run that, and
# `workshop room --withdraw` takes it back.
#
# ### Take it home
#
# A project that pretrains has Muon and WSD by default, with checkpoints, exact resuming and several GPUs.
# Its block is that of the model that you name:
#
# ```bash
# workshop new my-model --kind pretrain --model Qwen/Qwen3-0.6B --data my-text.txt
# ```
#
# For the baseline's recipe, add `-p optimizer=adamw -p lr_schedule=cosine`.
#
# ## Exercises
#
# **1. Write the schedule.** Return WSD's learning rate at `step`, as a share of its highest. It rises
# from 0 at step 0 to 1 at step `warm_up`, and falls to 0 over the last `decay` steps.


# %% tags=["exercise", "remove-output"]
def wsd(step: int, steps: int, warm_up: int, decay: int) -> float:
    return ...


wsd_cases = [
    check.case("warming up", 25, 1000, 100, 400, gives=0.25),
    check.case("stable", 500, 1000, 100, 400, gives=1.0),
    check.case("decaying", 900, 1000, 100, 400, gives=0.25),
    check.case("the same step of a longer run", 900, 2000, 100, 400, gives=1.0),
    check.case("the end", 1000, 1000, 100, 400, gives=0.0),
]
check.answer(wsd, wsd_cases, tolerance=0.001)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def wsd(step: int, steps: int, warm_up: int, decay: int) -> float:
    return min(step / warm_up, 1.0, (steps - step) / decay)


check.solution(wsd, wsd_cases, tolerance=0.001)

# %% [markdown]
# **2. Share out the weights.** You are adding Muon to a loop of your own. From each weight's name and
# shape, as `model.named_parameters()` gives them, return the names that Muon should get, in order.


# %% tags=["exercise", "remove-output"]
def for_muon(shapes: dict[str, tuple[int, ...]]) -> list[str]:
    return ...


gpt2 = {"wte.weight": (512, 64), "wpe.weight": (64, 64), "h.0.mlp.c_fc.weight": (64, 256)}
qwen3 = {"layers.11.self_attn.q_proj.weight": (64, 64), "lm_head.weight": (512, 64)}
vectors = {
    "h.0.ln_1.weight": (64,),
    "h.0.mlp.c_fc.bias": (256,),
    "h.1.attn.c_proj.weight": (64, 64),
}
for_muon_cases = [
    check.case("two embeddings", gpt2, gives=["h.0.mlp.c_fc.weight"]),
    check.case("an output layer", qwen3, gives=["layers.11.self_attn.q_proj.weight"]),
    check.case("a norm and a bias", vectors, gives=["h.1.attn.c_proj.weight"]),
]
check.answer(for_muon, for_muon_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def for_muon(shapes: dict[str, tuple[int, ...]]) -> list[str]:
    in_blocks = [name for name in shapes if any(part.isdigit() for part in name.split("."))]
    return [name for name in in_blocks if len(shapes[name]) == 2]


check.solution(for_muon, for_muon_cases)

# %% [markdown]
# **3. Review a claim.** A colleague says that a new optimizer beats AdamW, and shows you these made-up
# held-out losses. Which side is not yet tuned, and which learning rate would you try for it next?
#
# | learning rate | 0.0005 | 0.001 | 0.002 |
# |---|---|---|---|
# | AdamW | 3.61 | 3.48 | 3.39 |
# | new | 3.42 | 3.35 | 3.38 |

# %% tags=["exercise", "remove-output"]
review = {"not tuned": ..., "next rate": ...}  # "AdamW" or "new", and a number
review_hints = {
    "not tuned": "A side is tuned once its best rate has a worse one on both sides.",
    "next rate": "Go on doubling or halving, in the direction in which the loss falls.",
}
check.answer(review, {"not tuned": "AdamW", "next rate": 0.004}, hints=review_hints)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
review = {
    "not tuned": "AdamW",
    "next rate": 0.004,
}  # Its loss still falls at the edge of the table.
check.solution(review, {"not tuned": "AdamW", "next rate": 0.004}, hints=review_hints)

# %% [markdown]
# ## Pitfalls
#
# - **Muon's learning rate has two conventions.** Many scripts leave out the factor
#   $0.2\sqrt{\max(m, n)}$, as `torch.optim.Muon` does by default, and use rates near 0.02. A rate copied
#   from one to the other is several times off.
# - **An embedding is a matrix too.** Choosing Muon's weights by `ndim == 2` alone gives it the wrong ones.
# - **Do not judge WSD in mid-run.** Its loss looks worse than a cosine's until the decay. Compare runs
#   whose schedules have ended.
# - **Muon adds traffic between ranks.** Each step swaps every matrix's update there and back. With a small
#   batch for each GPU, measure the step as in lesson 06.
# - **Losses compare only under one tokenizer and one held-out text.**
# - **Many entries wear out a held-out set.** You chose them by it. For a claim that matters, keep
#   another text that you score once.
# - **What wins a short race may not win a long one.** Test at a second size before you spend a large
#   budget, as lesson 27 does.
#
# ## Key points
#
# - Time to a loss is the tokens that it needs, divided by tokens per second. Report both, and compiling apart.
# - Muon makes the singular values of a matrix's update about equal. Embeddings and norms keep AdamW.
# - A gain counts when both sides are tuned, and it is larger than what a seed changes.
#
# ## Sources
#
# - Keller Jordan and others, [Muon](https://kellerjordan.github.io/posts/muon/) (2024), and the speedrun
#   [modded-nanogpt](https://github.com/KellerJordan/modded-nanogpt).
# - Liu and others, [Muon is Scalable for LLM Training](https://arxiv.org/abs/2502.16982) (2025): weight
#   decay, and the factor that matches AdamW.
# - Hägele and others, [Scaling Laws and Compute-Optimal Training Beyond Fixed Training
#   Durations](https://arxiv.org/abs/2405.18392) (2024), on WSD.
# - McCandlish and others, [An Empirical Model of Large-Batch Training](https://arxiv.org/abs/1812.06162)
#   (2018), on the critical batch size.
