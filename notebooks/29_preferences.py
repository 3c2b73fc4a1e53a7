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
# # 29 · Preferences and rewards
#
# **Question.** Fine-tuning teaches a model to copy good replies. What if you cannot write those, and
# can only tell a better reply from a worse one?
#
# **Objectives.** After this lesson you can
#
# - write the loss of DPO and the group advantages of GRPO, and run both with TRL,
# - say what the KL term does, and what it cannot do,
# - show on held-out data that a gain came from the preferences or the reward,
# - recognise a reward that is being gamed, and mend it.
#
# **Time.** Allow 75 minutes. The table below gives the most that each job can take of the cluster.
# The jobs `pairs` and `own` run only if you give pairs of your own.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
preferences = None  # your own file with the columns prompt, chosen and rejected
model = None  # the model to train on those: a name on the Hub, or a folder
encoding = None  # of your file, if it is not UTF-8: "windows-1252", "gbk" and so on

# %%
import math
from collections.abc import Callable

from IPython.display import display

import workshop
from workshop import check, plots, stats, widgets

lab = workshop.open(size)
dpo, grpo = lab.job("29_preferences/dpo"), lab.job("29_preferences/grpo")
lab.costs("29")

# %% [markdown]
# ## A model that copies mistakes
#
# Supervised fine-tuning, as in lesson 04, makes a model imitate its examples. If their writers were
# often careless, the model learns to be careless just as often. To do better than the examples, it
# needs to be told which of two replies is *better*. Training on such judgements is a large part of
# **post-training**: all that is done to a model after pretraining.
#
# We use a task whose truth is known: sorting a list of numbers. At every size, the starting model is a
# small one that the course trains here, and no pretrained weights are used. It imitates a writer who
# often swaps two neighbours, or stops early. The training code that follows is the same that you would
# run on a chat model, and the end of the lesson does that with your own pairs.

# %%
start = lab.run(lab.job("29_preferences/start"))
print("Right when it samples a reply:", stats.interval(start.result["right_when_sampled"]))
print("Right with its likeliest tokens:", stats.interval(start.result["right_when_greedy"]))
plots.texts(**start.result["samples"])

# %% [markdown]
# Compare the two figures. The model knows how to sort, and gives much of its probability to slips all
# the same. Our aim is to move that probability to the right reply. Much of what rewards do for a large
# model is of this kind: they make reliable what it could already do some of the time.
#
# ## More reward, near the starting model
#
# The model that learns is called the **policy**, $\pi$. A frozen copy of the starting model is the
# **reference**, $\pi_\text{ref}$. A **reward** $r$ is a number that says how good a reply $y$ is. Both
# of today's methods look for the policy with the most of
#
# $$\text{mean reward} - \beta\, \text{KL}, \qquad \text{KL} = \sum_y \pi(y) \ln \frac{\pi(y)}{\pi_\text{ref}(y)}$$
#
# KL is the Kullback-Leibler divergence of lesson 13: 0 if the policy is the reference, and larger the
# further it has moved. Why charge for moving? A reward looks at one thing, and the reference knows all
# the rest, such as grammar. And a reward was only ever tried on replies like the reference's. Far from
# those, it may pay well for nonsense.
#
# The best policy for that aim is known exactly. It is the reference, with each reply's probability
# multiplied by a factor, and then divided by the sum $Z$ of those products:
#
# $$\pi(y) = \pi_\text{ref}(y)\, e^{r(y)/\beta} / Z$$
#
# Say that the right reply has probability 0.4 and reward 1, and all others have reward 0. With
# $\beta = 0.5$ its factor is $e^2 \approx 7.4$, so its new probability is $2.96 / (2.96 + 0.6) \approx 0.83$.
# Try other values. No $\beta$ helps a reply to which the reference gives no probability at all.

# %%
widgets.kl_tradeoff()

# %% [markdown]
# There are too many replies to list, so we need a way to get there by gradient descent. The first way,
# **RLHF** (reinforcement learning from human feedback), trains a second model to predict people's
# preferences, and then trains the policy on that model's rewards. DPO and GRPO are two shorter ways.
#
# ![In DPO, a prompt with a chosen and a rejected reply goes to the policy and to a frozen reference, and the loss compares their log-probabilities. In GRPO, the policy samples four replies, which get the rewards 1, 0, 0 and 0. Those become the advantages plus 1.5 and three times minus 0.5, by which the policy takes a step.](figures/preferences.svg)
#
# ### DPO: learn from pairs
#
# A **preference pair** is a prompt with a **chosen** reply and a **rejected** one. People may have
# compared them, or a judge as in lesson 07. Here are some of ours.

# %%
plots.texts(**start.result["pairs"])

# %% [markdown]
# **Direct preference optimisation** solves the formula above for the reward. A reply's
# **implicit reward** is how much likelier the policy has made it:
#
# $$r(y) = \beta\, \bigl(\ln \pi(y) - \ln \pi_\text{ref}(y)\bigr)$$
#
# That leaves out $\beta \ln Z$, which is the same for both replies to a prompt, and so cancels in their
# difference, the **margin**. Now assume that a judge picks the chosen reply with probability
# $\sigma(\text{margin})$, where $\sigma(x) = 1 / (1 + e^{-x})$. This is the Bradley-Terry model, which
# also underlies chess ratings. The loss is the usual one for that prediction:
#
# $$\text{loss} = -\ln \sigma\bigl(r(\text{chosen}) - r(\text{rejected})\bigr)$$
#
# At the first step the policy is the reference, so the margin is 0 and the loss is $\ln 2 \approx 0.693$.
# Say that the chosen reply's log-probability then rises by 1, and the rejected one's falls by 3. With
# $\beta = 0.5$ the margin is 2, and the loss is 0.127. Such a pair has little gradient left, which is
# how $\beta$ holds the policy back. Nothing is sampled, and there is no model of the reward.
#
# ### GRPO: learn from a reward
#
# Sometimes a program can mark a reply: it compares a number, or runs tests. That is a **verifiable
# reward**. No pairs are needed then, as the model can write its own replies. In each step, **group
# relative policy optimisation**
#
# 1. samples a **group** of replies to each of a few questions,
# 2. gives each reply its reward,
# 3. turns the rewards into **advantages**, which say how much better a reply is than the others of its group,
# 4. raises the log-probability of each reply's tokens in proportion to its advantage $A$, or lowers it if that is negative.
#
# $$A = \frac{r - \text{the group's mean}}{\text{the group's standard deviation} + 0.0001}$$
#
# The rewards 1, 0, 0, 0 have a mean of 0.25 and a standard deviation of 0.5, which gives the advantages
# in the picture. Without the mean, a reply to an easy question would be praised for the question's
# being easy. PPO, the method that RLHF began with, trains one more model to predict that mean.
#
# Each token's loss is then $-A \ln \pi + \beta\, \text{KL}$, where KL is estimated from the sampled
# tokens. The paper's loss also clips how far a token's probability may move from that with which it was sampled. That
# matters only if the same replies are used for several steps, and we use them once.
#
# ## Build it: the DPO loss and the advantages
#
# Fill each `...`, and run the cell. A job builds TRL's `DPOTrainer` and `GRPOTrainer` on a small model,
# and tests your functions against what those compute.

# %% magic_args="29_preferences/build_losses" language="build"
# from torch import Tensor, nn
#
#
# def reply_log_p(logits: Tensor, tokens: Tensor, in_reply: Tensor) -> Tensor:
#     """The log-probability of each row's whole reply. `in_reply` is 1 at that reply's tokens."""
#     # The logits at one position are for the token at the next.
#     each = logits[:, :-1].log_softmax(dim=-1).gather(-1, tokens[:, 1:, None]).squeeze(-1)
#     return (each * in_reply[:, 1:]).sum(dim=-1)
#
#
# def dpo_loss(
#     chosen: Tensor, rejected: Tensor, ref_chosen: Tensor, ref_rejected: Tensor, beta: float
# ) -> Tensor:
#     """Each has a `reply_log_p` for every pair: two from the policy, and two from the reference."""
#     # Your code: set margin to the chosen reply's implicit reward, minus the rejected reply's.
#     ...
#     return -nn.functional.logsigmoid(margin).mean()
#
#
# def advantages(rewards: Tensor) -> Tensor:
#     """`rewards` is [questions, replies], with a group in each row. The result has that shape."""
#     # Your code: take from each reward its group's mean, and divide by its group's standard
#     # deviation plus 1e-4.
#     ...

# %% [markdown]
# ## Predict
#
# If all replies of a group get the same reward, every advantage is 0, and the group teaches nothing.
# With a chance $p$ of a right reply and $G$ replies, that happens to a share $p^G + (1 - p)^G$ of the
# groups. So GRPO cannot start on a task that the model never gets right, and slows as it masters one.

# %%
widgets.group_signal(grpo.parameters["group"])

# %% [markdown]
# By how much will GRPO raise the share of right replies to held-out questions?
#
# We will also train with a second reward, which sounds sensible and needs no answers: *1 if the reply
# is numbers in rising order, less 0.05 for each number, to keep it brief.* What will that model write?

# %%
predicted_gain = ...  # 0.1 would be from 40% right to 50%

# %% [markdown]
# ## Read the recipes
#
# Automodel's recipes are for a loss on fixed text, so this lesson uses Hugging Face's **TRL**. The
# section `trl` goes to its trainer. Under `variants` is the control: the same pairs, with half of the
# preferences reversed at random. It reads the same text for as many steps, and holds no information on
# what is better.

# %%
dpo.show()

# %% [markdown]
# GRPO's recipe names a reward function, and says how to sample. Its control is a reward that is the
# toss of a coin. Two more variants take the second reward, one of them with a much larger $\beta$.

# %%
grpo.diff(dpo)

# %% [markdown]
# ## Submit and watch

# %%
runs = lab.run(dpo=dpo, grpo=grpo)
dpo_run, grpo_run = runs["dpo"], runs["grpo"]

# %% [markdown]
# ## Compare
#
# ### DPO
#
# The loss starts at $\ln 2$. With shuffled preferences it stays there, as nothing can predict a coin.
# Look at which of the two replies moves more: the loss asks only for a gap between them. (In the control,
# half of the replies marked as chosen are wrong ones, so its two curves lie midway.)

# %%
plots.dpo_curves(dpo_run)

# %% [markdown]
# The job scored held-out pairs before training and after it. No list in them was trained on, in any
# order. Our chosen reply is the right one, so $e^{\ln \pi(\text{chosen})}$ is exactly the chance that a sampled
# reply is right. We take each pair's gain over the starting model, which gives a **paired** interval, as
# in lesson 07. Any record from a GPU is drawn below your own run.


# %%
def chance_right(held_out: dict) -> list[float]:
    return [math.exp(log_p) for log_p in held_out["scores"]["chosen_log_p"]]


def gains(run: workshop.Run, score: Callable) -> dict[str, stats.Interval]:
    """Each variant's held-out gain over the starting model."""
    before, variants = run.result["before"], run.result["after"]
    return {name: stats.paired(score(after), score(before)) for name, after in variants.items()}


label = "gain in the chance of a right reply"
for item in [dpo_run, *lab.references(dpo)]:
    display(plots.intervals(gains(item, chance_right), label=label, run=item, marks={"no gain": 0}))

# %% [markdown]
# A control need not end at exactly 0. Its steps are noise, which moves the model a little, one way
# or the other. Its interval covers the choice of held-out questions, and not that noise, for which you
# would train again: `lab.run(dpo.replace(seed=2))`. So we ask that even the top of the control's interval
# is under a fifth of the real gain.

# %%
dpo_gain = gains(dpo_run, chance_right)
check.less(0, dpo_gain["preferences"].low, "DPO raises the chance of a right reply")
fifth = dpo_gain["preferences"].mean / 5
check.less(dpo_gain["shuffled"].high, fifth, "shuffled preferences give under a fifth of that")

# %% [markdown]
# ### GRPO
#
# GRPO's loss is no guide, as each group's advantages add up to 0. Watch the reward, the KL and the
# replies' length. Each variant is drawn with the reward that it was trained on.

# %%
plots.grpo_curves(grpo_run)

# %% [markdown]
# By the left panel, the flawed reward is a success too. But the job also sampled a group of replies to each held-out
# question, and marked those of every variant with the *true* reward.


# %%
def share_right(held_out: dict) -> list[float]:
    return held_out["scores"]["right"]


marks = {"no gain": 0, "your estimate": predicted_gain}
for item in [grpo_run, *lab.references(grpo)]:
    display(plots.intervals(gains(item, share_right), label=label, run=item, marks=marks))

# %%
grpo_gain = gains(grpo_run, share_right)
check.less(0, grpo_gain["true reward"].low, "GRPO raises the share of right replies")
fifth = grpo_gain["true reward"].mean / 5
check.less(grpo_gain["random reward"].high, fifth, "a random reward gives under a fifth of that")
check.less(grpo_gain["random reward"].low, 0, "a random reward shows no gain at all")

# %% [markdown]
# A random reward is not harmless. Adam takes steps of much the same size whether or not the gradient
# means anything, so noise wears away what the model knew.
#
# ### A reward that is gamed
#
# Read what the models wrote.

# %%
before, after = grpo_run.result["before"], grpo_run.result["after"]
plots.texts(
    question=grpo_run.result["questions"],
    before=before["replies"],
    true_reward=after["true reward"]["replies"],
    flawed_reward=after["flawed reward"]["replies"],
    flawed_with_strong_KL=after["flawed, strong KL"]["replies"],
)

# %% [markdown]
# A short list is easily in order, and costs less. The flawed reward never asks for *all* the numbers, so
# it pays 0.95 for a single one, and less for the whole list, rightly sorted. The model has found that out.
# This is **reward hacking**: the reward rises, while what you wanted falls. It is no fault of the method,
# which did what it was told.

# %%
flawed, true = after["flawed reward"]["scores"], after["true reward"]["scores"]
rewards = grpo_run.metrics.query("variant == 'flawed reward'")["reward"]
check.less(rewards.head(5).mean(), rewards.tail(5).mean(), "the flawed reward rose in training")
check.less(grpo_gain["flawed reward"].high, 0, "that model is right less often than at the start")
shorter = stats.paired(flawed["reply_tokens"], true["reply_tokens"])
check.less(shorter.high, 0, "its replies are shorter than those of the true reward")

# %% [markdown]
# ### What the KL term does
#
# The last variant had the same flawed reward, and a larger $\beta$. It stayed near the reference, which
# seldom stops early. There, a reply that is in order is usually right, so even this reward can help.

# %%
last_kl = grpo_run.metrics.groupby("variant")["kl"].apply(lambda kl: kl.tail(5).mean())
check.less(last_kl["flawed, strong KL"], last_kl["flawed reward"], "a larger beta ends at less KL")
saved = stats.paired(share_right(after["flawed, strong KL"]), share_right(after["flawed reward"]))
check.less(0, saved.low, "it limits the damage of the flawed reward")
lost = stats.paired(share_right(after["flawed, strong KL"]), share_right(after["true reward"]))
check.less(lost.high, 0, "it still ends below the true reward with a small beta")

# %% [markdown]
# The KL term holds back every change, the good and the bad. It limits what a flaw can do, and does not
# remove the flaw. Where the reward can be trusted, many recipes set $\beta$ to 0, which also saves
# running the reference.
#
# ### What has run on a GPU
#
# Sizes `standard` and `full` take longer lists and a larger model of the same kind. The references above are
# from these runs.

# %%
for run in (dpo_run, grpo_run):
    for item in lab.gpu_runs(run):
        print(f"{run.job} ran on {item.hardware}, from the small model that this lesson trains.")

# %% [markdown]
# ## Your own pairs
#
# Set `preferences` at the top to a file of yours, and look at it first with `workshop data FILE`. This cell
# then trains an adapter for a chat model, beside the shuffled control. With LoRA the reference needs no
# memory: it is the model with its adapter switched off.
#
# Your pairs have no one right reply, so the score is the **log-odds**: the chosen reply's log-probability
# minus the rejected one's. Nothing is asserted, as a few pairs may well show no gain.

# %%
if preferences:
    files = {"preferences": preferences, "encoding": encoding}
    print(lab.run(lab.job("29_preferences/pairs", **files)).result)
    own = lab.run(lab.job("29_preferences/own", model=model, **files))
    found = gains(own, lambda held_out: held_out["scores"]["log_odds"])
    label = "gain in the chosen reply's log-odds (nats)"
    display(plots.intervals(found, label=label, run=own, marks={"no gain": 0}))
    print("The merged model is in", own.artifact)

# %% [markdown]
# ## Take it home
#
# `workshop new` writes the code that just ran into a **project**, which needs nothing of this course. It
# resumes from its checkpoints, runs on several GPUs, and reports its held-out gain with an interval.
# For GRPO, give it questions with their answers, and edit `reward.py`.
#
# ```bash
# workshop new my-dpo --kind dpo --model Qwen/Qwen3-0.6B --data my_pairs.jsonl
# workshop new my-grpo --kind grpo --model Qwen/Qwen3-0.6B --data my_questions.csv
# ```
#
# ## Exercises
#
# **1. Mend the reward.** Write one for sorting that needs no answer, and cannot be gamed. It gets the
# question, such as `"Sort 7 2 5"`, and returns 1.0 or 0.0. A model may write anything at all, so it must
# not raise an error. Each case is a way to cheat.


# %% tags=["exercise", "remove-output"]
def sorting_reward(reply: str, question: str) -> float:
    return ...


sorting_reward_cases = [
    check.case("right", "2 7 10", "Sort 7 10 2", gives=1.0),
    check.case("stops early", "2", "Sort 7 10 2", gives=0.0),
    check.case("says nothing", "", "Sort 7 10 2", gives=0.0),
    check.case("other numbers", "1 2 3", "Sort 7 10 2", gives=0.0),
    check.case("repeats one", "2 7 7 10", "Sort 7 10 2", gives=0.0),
    check.case("copies the question", "Sort 7 10 2", "Sort 7 10 2", gives=0.0),
    check.case("sorted as text", "10 2 7", "Sort 7 10 2", gives=0.0),
]
check.answer(sorting_reward, sorting_reward_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def sorting_reward(reply: str, question: str) -> float:
    return float(reply.split() == sorted(question.split()[1:], key=int))


check.solution(sorting_reward, sorting_reward_cases)

# %% [markdown]
# **2. Diagnose four runs.** These cases are made up. Give each its likeliest cause: `"gamed"`,
# `"too hard"`, `"no reference"` or `"both fell"`.
#
# | Run | What you see |
# |---|---|
# | A | GRPO. The reward is 0 at every step, and so is the gradient's norm |
# | B | Your own DPO loop, with no dropout. The very first loss is 4.2 |
# | C | GRPO on code. The reward goes from 0.2 to 1 within a few steps, and the replies shrink to one line |
# | D | DPO. The margin grows well, `logps/chosen` goes from -80 to -300, and the replies have become strange |

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answer is checked against. Run this cell, and leave it folded.
expected_causes = {"A": "too hard", "B": "no reference", "C": "gamed", "D": "both fell"}
cause_hints = {
    "A": "What are the advantages of a group whose rewards are all 0?",
    "B": "What must the margin be before the first step?",
    "C": "Can one line pass those tests honestly?",
    "D": "The loss sees only the gap. Where has the probability gone?",
}

# %% tags=["exercise", "remove-output"]
causes = {"A": ..., "B": ..., "C": ..., "D": ...}
check.answer(causes, expected_causes, hints=cause_hints)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
causes = {"A": "too hard", "B": "no reference", "C": "gamed", "D": "both fell"}
check.solution(causes, expected_causes, hints=cause_hints)

# %% [markdown]
# To go further, run `lab.run(dpo.replace(beta=0.02))`, and look at the chosen reply's log-probability.
# Then try `grpo.replace(group=2, batch=32)`, in which more groups teach nothing.
#
# ## Pitfalls
#
# - **DPO can make the chosen reply less likely.** If the rejected one falls faster, the loss is content,
#   and the probability goes to replies that are in no pair. Watch `logps/chosen`, and read replies.
# - **Preferences carry their judges' habits.** If the longer reply is usually chosen, the model learns length.
# - **A small part of a reward is not small.** Where a group's replies are otherwise equal, dividing by the
#   standard deviation blows up a cost of 0.05 to a full-sized advantage.
# - **Run the control on your own model.** Random rewards have raised some pretrained models' scores in
#   mathematics, by bringing out habits that they already had.
# - **$\beta$ is on another scale in each method,** so do not carry a value over from one to the other.
# - **TRL cuts long pairs short,** at 1,024 tokens unless told otherwise, and the two replies may then be
#   the same. The course's code refuses such a row.
# - **The Trainer hides a NaN.** It logs an average of earlier losses in its place, unless
#   `logging_nan_inf_filter` is off, as it is here.
# - **With long replies, sampling takes most of GRPO's time.** Large runs hand it to vLLM, which this lesson does not.
#
# ## Key points
#
# - Both methods seek more reward at a small KL from the starting model.
# - DPO learns from fixed pairs. Its reward is how much likelier a reply has become.
# - GRPO samples a group of replies, and moves towards those that beat their group.
# - A model learns the reward, and not your intent. Score it in a second way, and read what it writes.
# - Report a held-out gain with its interval, beside a control that had no information.
#
# ## Sources
#
# - [TRL](https://github.com/huggingface/trl): `trainer/dpo_trainer.py` and `trainer/grpo_trainer.py`.
# - Rafailov and others (2023), [Direct Preference Optimization](https://arxiv.org/abs/2305.18290).
# - Shao and others (2024), [DeepSeekMath](https://arxiv.org/abs/2402.03300), which introduced GRPO.
# - Ouyang and others (2022), [Training language models to follow instructions with human feedback](https://arxiv.org/abs/2203.02155).
# - Gao, Schulman and Hilton (2022), [Scaling Laws for Reward Model Overoptimization](https://arxiv.org/abs/2210.10760).
# - Shao and others (2025), [Spurious Rewards](https://arxiv.org/abs/2506.10947).
