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
# # 04 · Fine-tune
#
# **Question.** A pretrained model continues text. How do you make it answer questions, and how do
# you know that it has become better at them?
#
# **Objectives.** After this lesson you can
#
# - say which tokens of a conversation a model reads, and which it is trained on,
# - write a LoRA layer and a loss mask, and merge an adapter,
# - say what packing saves, and what it must not leak,
# - tell a gain from luck and from flattery, with an interval and controls,
# - take home a project that fine-tunes a model on your own rows.
#
# **Time.** Allow 70 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
model = None  # track B's model: a name on the Hub, or a folder
rows = None  # track B's rows, with the columns that lesson 01 lists
test_rows = None  # held out in place of a share of the rows
epochs = None  # track B's passes over its rows; None is three, within the size's limit on steps
text = None  # these three as in lesson 01; they choose track A's model
tokenizer = None
vocab_size = None
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
from collections import Counter

import workshop
from workshop import check, plots, stats, widgets

lab = workshop.open(size)
corpus = {"text": text, "encoding": encoding, "tokenizer": tokenizer, "vocab_size": vocab_size}
sft = lab.job("04_finetune/sft", **corpus)
own_rows = {"rows": rows, "test_rows": test_rows, "encoding": encoding}
lora = lab.job("04_finetune/lora", model=model, epochs=epochs, **own_rows)
lab.costs("04")

# %% [markdown]
# ## The same loss, on other text
#
# **Supervised fine-tuning** (SFT) is lesson 02's next-token training, started from a trained model
# and run on examples of what you want. Two things are new.
#
# A **chat template** turns a conversation into one string, with marks for who is speaking and an
# end token after each reply. The model learns those marks, so it must be asked with the template
# that it was trained with. That is why a template is saved with the tokenizer. A model that has
# none gets a plain one from the course.
#
# A **loss mask** chooses the tokens that count. The model reads the whole conversation, but only
# the reply and its end token are scored. Without the mask, most of the gradient would go into
# learning to write questions. Without the end token, the model would never learn to stop.
#
# We follow two tracks:
#
# | | Starts from | Trains | Learns to |
# |---|---|---|---|
# | A | your own model from lesson 02 | every weight | name the kind of a line of Python |
# | B | a model from the Hub | a LoRA adapter | do the same at `tiny`; on GPUs, answer SQuAD's questions about a passage |
#
# The answers about Python come from Python's own parser.

# %%
statements = lab.job("04_finetune/statements")
conversations = lab.job("04_finetune/rows", **own_rows)
data = lab.run(a=statements, b=conversations)
plots.texts(
    track=["A", "B"],
    training_rows=[run.result["train_rows"] for run in data.values()],
    question=[run.result["example"][-2]["content"] for run in data.values()],
    answer=[run.result["example"][-1]["content"] for run in data.values()],
)

# %% [markdown]
# ## LoRA
#
# Training every weight takes 16 bytes for each, and leaves a whole new model for each task.
# **Low-rank adaptation** (LoRA) freezes a matrix $W$, and learns a change to it as the product of
# two thin ones:
#
# $$y = Wx + \frac{\alpha}{r} BAx$$
#
# ![In training, the input goes through a large frozen matrix W, and beside it through two thin matrices A and B, and the results are added. After merging there is one matrix.](figures/lora.svg)
#
# $A$ squeezes the input to $r$ numbers, and $B$ widens it again. $r$ is the adapter's **rank**, a
# word from linear algebra that has nothing to do with a job's ranks. For a matrix with $m$ outputs
# and $n$ inputs, that is $r(m + n)$ weights in place of $mn$. $B$ starts at zero, so training
# starts from exactly the pretrained model. $\alpha$ is a fixed number, often $2r$, that sets how strongly
# the change counts. Afterwards $BA$ can be added into $W$. This **merged**
# model is an ordinary one, which any tool can load.
#
# A frozen weight needs no gradient and no Adam state. The activations stay, as the backward pass
# still has to go through every block.
#
# ## Build it: a LoRA layer and the loss mask
#
# PyTorch keeps a layer's weight as [outputs, inputs] and its input as [tokens, inputs], so $Wx$ is
# written `x @ W.T`. In `forward`, multiply by $A$ and then by $B$: making $BA$ first would cost as
# much as $W$ itself. For the merge, you do want $BA$.
#
# The mask is made of labels. A token's label is the token that should come next, and `IGNORED` where
# nothing is to be learnt. With the prompt `Q ? A:` and the reply `yes <end>`, the model reads
# `Q ? A: yes`, and is scored at the last two of those.
#
# Fill each `...`, and run the cell. A job tests your layer against **PEFT**, Hugging Face's library of
# adapters, and your labels against the loss that `transformers` computes.

# %% magic_args="04_finetune/build_lora" language="build"
# import torch
# from torch import Tensor, nn
#
# IGNORED = -100  # cross_entropy leaves out a token with this label
#
#
# class LoRALinear(nn.Module):
#     """A frozen linear layer, with a low-rank adapter beside it."""
#
#     def __init__(self, frozen: nn.Linear, rank: int, alpha: float) -> None:
#         super().__init__()
#         self.frozen = frozen.requires_grad_(False)
#         self.scale = alpha / rank
#         self.A = nn.Parameter(torch.randn(rank, frozen.in_features) / frozen.in_features**0.5)
#         self.B = nn.Parameter(torch.zeros(frozen.out_features, rank))
#
#     def forward(self, x: Tensor) -> Tensor:
#         y: Tensor = self.frozen(x)  # x is [tokens, inputs], so Wx is written x @ W.T
#         # Your code: return y plus the adapter's part. Go through A first, and then through B.
#         ...
#
#     def merged_weight(self) -> Tensor:
#         """One matrix, of the frozen one's shape, that does the work of all three."""
#         # Your code: return the frozen weight plus the adapter's change to it.
#         ...
#
#
# def example(prompt: list[int], reply: list[int]) -> tuple[list[int], list[int]]:
#     """The tokens that the model reads, and for each the label: the token that should follow it."""
#     tokens = prompt + reply
#     # Your code: set `labels` so that every token of the reply is predicted, and no other.
#     ...
#     return tokens[:-1], labels

# %% [markdown]
# Automodel puts such a layer in place of each matrix that the recipe names. To do so in a model of your
# own, freeze it with `model.requires_grad_(False)`, and swap a layer with a line such as
# `block.q_proj = LoRALinear(block.q_proj, rank=8, alpha=16)`. Then make the optimizer.
#
# ## Packing
#
# Conversations differ in length, and a tensor is a rectangle. The simple way is **padding**: fill each
# row up to the longest in the micro-batch. The GPU then works on the padding too, which is often half
# of all tokens.
#
# **Packing** joins the examples into one long row. Most of a model works on each token alone, and does
# not notice. Two parts do, and must be told:
#
# - The **positions** start again at 0 for each example.
# - **Attention** must stop at the **borders** between examples. Otherwise the model reads other
#   conversations while it trains. No error shows this, and the loss still falls.
#
# ![Three examples of 3, 8 and 4 tokens. Padded, they fill three rows of 8. Packed, they fill one row of 15, whose positions restart at each border. Attention is then three small triangles, one for each example.](figures/packing.svg)
#
# **FlashAttention** is the usual fast way to compute attention on a GPU. Its variable-length form takes
# the borders, and never computes the empty part of that square. PyTorch has it as `varlen_attn`. Packing
# must not change the loss, and the job tests that in the end: it scores its export again with no packing.
#
# The job saves work in two more ways. It makes logits only for the tokens that the loss mask counts. And
# if the template allows it, a conversation with several replies is one example, and not one for each reply.
#
# ## Predict
#
# How high must the rank be before the adapter is a tenth of this model?

# %%
widgets.lora_size("qwen3-0.6b")

# %% [markdown]
# We score a reply by **exact match**: 1 if it is the answer, apart from case and spacing, and else 0.
# What share will each track get right, of questions that it has not seen?

# %%
predicted = {"A": ..., "B": ...}  # your estimates, from 0 to 1

# %% [markdown]
# ## Read the recipes
#
# Track A's recipe is lesson 02's in outline. It loads weights with `from_pretrained`, reads
# conversations, packs them, and has a lower learning rate, so as not to undo what the model knows.
#
# How long it trains is said in **epochs**, passes over the rows, so that it suits data of any size.
# One to three is usual. At `tiny`, `max_steps` cuts that short, and giving `epochs` lifts that limit.

# %%
sft.show()

# %% [markdown]
# Track B has another model, and a `peft` section. That section is all that LoRA takes. An
# adapter usually gets about ten times the learning rate that full tuning would.

# %%
lora.diff(sft)

# %% [markdown]
# ## Submit and watch

# %%
runs = lab.run(A=sft, B=lora)

# %% [markdown]
# ## Compare
#
# ### What the model was given
#
# Here is one training example of track B, token by token, taken from the data set that the job
# trained on. Only the green tokens count towards the loss.

# %%
mask = runs["B"].result["mask"]
plots.loss_mask(mask["tokens"], mask["counted"])

# %% [markdown]
# ### Tracking the loss
#
# This is track A's loss, on the counted tokens alone. The held-out curve starts at step 0, with the
# model as it was. If it turns upward, the model has begun to memorise; the job exports the checkpoint
# at its lowest point. Most of the fall is the model learning what an answer looks like, so a low loss
# does not yet show that the answers are right.

# %%
plots.loss(runs["A"])

# %%
for track, run in runs.items():
    result = run.result
    print(
        f"Track {track}: {result['steps']} steps of {result['batch']} examples, which is "
        f"{result['epochs']:.2f} epochs. The export is from step {result['best_step']}."
    )
    claim = f"track {track}'s held-out loss is lower than before training"
    check.less(result["held_out_loss"], result["initial_loss"], claim)

# %% [markdown]
# Away from a notebook, you watch such curves in a **tracker**. Each run writes TensorBoard's files
# into its folder, and `tensorboard --logdir FOLDER --host 127.0.0.1` draws every run below `FOLDER`
# side by side. For Weights & Biases or MLflow, uncomment a line at the end of the recipe.
#
# The learning rate is the setting most worth comparing. In a terminal,
# `workshop submit 04_finetune/lora --sweep lr=1e-4,3e-4,1e-3` trains with each, and ranks them by
# their held-out loss.
#
# ### What it says
#
# Always read some replies, and start with the worst. Here are track B's four worst and its two best.
# The untuned model was asked with the same template. At `tiny` it is a **base model**, one that
# was only pretrained. That does not know when to stop, so its reply may end in `[cut off]`. Qwen3-0.6B, at `standard`, is a chat model already.
# The run's `replies.jsonl` has every one.

# %%
plots.texts(**runs["B"].result["samples"])

# %% [markdown]
# ### Is it better?
#
# A score on $n$ questions is an estimate: other questions would have given another. Its **95%
# interval** reaches about $2s/\sqrt{n}$ to each side, where $s$ is the standard deviation of the
# questions' scores. We claim a gain only if it is beyond that.
#
# There are two controls. One is the model before tuning, which is easy to beat, since it does not
# know what form an answer takes. The other always gives the commonest answer in the training rows.
# It knows the form and reads nothing.

# %%
found = {}
for track, run in runs.items():
    for who in ("before", "commonest answer", "after"):
        found[f"{track}: {who}"] = stats.interval(run.result["exact_match"][who])
marks = {f"your estimate for {track}": value for track, value in predicted.items()}
plots.intervals(found, label="share of replies that are right", run=runs["B"], marks=marks)

# %%
# Your own answers may be too long for any reply to match. Then go by the loss, and by reading.
for track in ["A"] if rows else ["A", "B"]:
    least = found[f"{track}: after"].low
    check.less(
        found[f"{track}: before"].high, least, f"track {track} is right more often than before"
    )
    commonest = found[f"{track}: commonest answer"].high
    check.less(commonest, least, f"track {track} beats the commonest answer")

# %% [markdown]
# ### A measure that flatters
#
# Exact match is strict, so many people report **F1**: twice the number of words that a reply shares
# with the answer, over the number of words in both. Take the answer "The valve opens at 12 bar" and the
# reply "The valve opens at 70 bar". Leaving out "the", they share 4 of their 5 words. F1 is 0.8, and
# the one fact is wrong.
#
# So test a measure before you trust it, with replies that you know are wrong. For each question, the
# job took the most similar *wrong* answer from the training rows. The F1 of those, in the table's
# last row, is what a reply can score while being wrong. At `tiny` the answers are single words, so it is 0.
# With whole sentences it can be high, as the valve shows.

# %%
f1, exact = runs["B"].result["scores"], runs["B"].result["exact_match"]
plots.texts(
    replies_of=list(f1),
    exact_match=[stats.interval(exact[who]).mean for who in f1],
    F1=[stats.interval(f1[who]).mean for who in f1],
)

# %% [markdown]
# ### The merge
#
# Automodel saves only the adapter. The job merged it, and compared the merged model's logits with
# those of the base model with the adapter beside it. The control is the base model alone. Then it
# loaded the saved model back, and scored the held-out rows with no packing.

# %%
result = runs["B"].result
check.less(result["logit_gaps"]["merged"], 0.01, "merging leaves every logit as it was")
check.less(0.1, result["logit_gaps"]["base"], "leaving the adapter out does not")
check.close(result["export_loss"], result["held_out_loss"], "the export is the model", within=0.02)
print(f"The adapter has {result['trained_parameters']:,} weights,")
print(f"and the model has {result['parameters']:,}.")
print("The merged model is in", runs["B"].artifact)

# %% [markdown]
# Lessons 07 and 12 evaluate and serve that folder. The adapter alone is in its `adapter/`.
#
# ## Take it home
#
# `lab.new` writes the code that just ran into a **project**: a folder with a script, a recipe, pinned
# packages and your rows, which needs nothing of this course. It saves by the clock and before a time
# limit, and goes on where it stopped. The planner chooses the GPUs, the micro-batch and the time, and
# refuses what cannot fit. In a terminal:
#
# ```bash
# workshop new my-adapter --kind lora --model Qwen/Qwen3-0.6B --data my_chats.jsonl
# ```

# %%
project = lab.workdir / "projects" / "my-adapter"
if not project.exists():  # A project is yours, and is never overwritten.
    own = {"data": rows or "statements", "test_rows": test_rows, "encoding": encoding}
    lab.new(project, kind="lora", model=lora.parameters["model"], **own)
lab.show_project(project)

# %% [markdown]
# ## Exercises
#
# **1. Pack a micro-batch.** Join the examples into one row, and return the three lists of the picture
# above: the tokens, their positions, and the borders. The borders start with 0, and end with the row's
# length. FlashAttention calls them `cu_seqlens`, for cumulative sequence lengths.


# %% tags=["exercise", "remove-output"]
def pack(examples: list[list[int]]) -> dict[str, list[int]]:
    return {"tokens": ..., "positions": ..., "borders": ...}


one = {"tokens": [7, 8], "positions": [0, 1], "borders": [0, 2]}
three = {"tokens": [7, 8, 9, 4, 5, 6], "positions": [0, 1, 2, 0, 0, 1], "borders": [0, 3, 4, 6]}
pack_cases = [
    check.case("one example", [[7, 8]], gives=one),
    check.case("three examples", [[7, 8, 9], [4], [5, 6]], gives=three),
]
check.answer(pack, pack_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def pack(examples: list[list[int]]) -> dict[str, list[int]]:
    tokens, positions, borders = [], [], [0]
    for example in examples:
        tokens += example
        positions += range(len(example))
        borders.append(len(tokens))
    return {"tokens": tokens, "positions": positions, "borders": borders}


check.solution(pack, pack_cases)

# %% [markdown]
# **2. Write F1, and fool it.** Split both texts into words, in lower case. A word is shared as many times
# as it is in both: `Counter(a) & Counter(b)` keeps the smaller of each count. Then look at the last
# case. Would you report this measure for your own answers?


# %% tags=["exercise", "remove-output"]
def f1_score(reply: str, answer: str) -> float:
    return ...


f1_score_cases = [
    check.case("the same words", "Twelve bar", "twelve bar", gives=1.0),
    check.case("no word shared", "import", "call", gives=0.0),
    check.case("a wordy reply", "it is twelve", "twelve", gives=0.5),
    check.case("a repeated word", "bar bar bar", "twelve bar", gives=0.4),
    check.case("the opposite", "it is not safe to open", "it is safe to open", gives=10 / 11),
]
check.answer(f1_score, f1_score_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def f1_score(reply: str, answer: str) -> float:
    said, wanted = reply.lower().split(), answer.lower().split()
    shared = (Counter(said) & Counter(wanted)).total()
    return 2 * shared / (len(said) + len(wanted))


check.solution(f1_score, f1_score_cases)

# %% [markdown]
# To go further, set `rows` to a file of your own, or run `lab.run(lora.replace(lora_rank=1))`. How
# much rank does this task need?
#
# ## Pitfalls
#
# - **Cutting long rows short cuts off the reply**, which is the only part that counts. The course's
#   job stops and names the row.
# - **Automodel takes labels that are already moved one place on.** `transformers` moves them itself.
#   Mix the two up, and the model learns to copy its input.
# - **Joining rows is not packing.** Without borders, examples attend to each other.
# - **Steps that stall at random on an H100** can be cuDNN's attention, which takes a good part of a second to plan
#   for each length that it has not met. Automodel offers it in every forward pass, even if you switched it
#   off before, unless the recipe's `sdpa_method` leaves it out.
# - **A fixed number of steps** is a third of an epoch for one data set, and hundreds for another.
# - **A new token in a template has an untrained embedding**, and LoRA does not train embeddings.
# - **Merging in bf16 rounds part of the adapter away.** Merge in fp32, and compare the logits.
# - **Tuning on one task can cost others.** Lesson 07 measures that.
#
# ## Key points
#
# - Fine-tuning is next-token training with a template and a mask.
# - LoRA trains a small share of the weights, and merges into an ordinary model.
# - Packing saves the work on padding, if attention stops at the borders.
# - A gain needs an interval, a control that knows the form of an answer, and a measure that wrong
#   answers fail.
#
# ## Sources
#
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel): LoRA is in
#   `components/_peft/lora.py`. The method is due to Hu and others (2021).
# - SQuAD, with its exact match and F1, are by Rajpurkar and others (2016).
