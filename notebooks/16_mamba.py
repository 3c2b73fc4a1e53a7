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
# # 16 · Mamba-2: a model with no attention
#
# **Question.** A transformer keeps something for every token that it has read. Can a model with a
# memory of fixed size learn as well, and what does it save?
#
# **Objectives.** After this lesson you can
#
# - write Mamba-2's recurrence, and the form of it that trains on all positions at once,
# - train another architecture by changing only a recipe's configuration,
# - work out the length at which its state is smaller than a KV cache,
# - tell whether its fused kernels are in use.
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
from workshop import check, plots, stats, widgets

# %%
lab = workshop.open(size)
corpus = {"text": text, "encoding": encoding, "tokenizer": tokenizer, "vocab_size": vocab_size}
gpt = lab.job("16_mamba/control", **corpus)
mamba = lab.job("16_mamba/train", **corpus)
lab.costs("16")

# %% [markdown]
# ## A memory of fixed size
#
# To add a token, a transformer looks at the key and value of every token before it. Its KV cache,
# and the work for each new token, grow with the text. Mamba-2 is a **state-space model** (SSM): it
# keeps one matrix for each head, its **state** $S$, and updates that as each token passes.
#
# ![Attention keeps a key and a value for each token, and the newest token reads them all. Mamba-2 passes one state from token to token. Each token fades it, writes into it and reads from it.](figures/state.svg)
#
# From token $t$, a layer works out a vector $x_t$ of $P$ numbers to store, two vectors $B_t$ and
# $C_t$ of $N$ numbers, and a **step** $\Delta_t > 0$. $N$ is the `state_size`. Then
#
# $$S_t = a_t\, S_{t-1} + \Delta_t\, x_t B_t^\top \qquad y_t = S_t\, C_t \qquad a_t = e^{-A \Delta_t}$$
#
# The state has $P$ rows and $N$ columns, and each token does three things to it:
#
# 1. It **fades** the old state by the factor $a_t$, which is between 0 and 1. $A > 0$ is the head's
#    own learnt rate.
# 2. It **writes** $x_t$ at the address $B_t$. The outer product $x_t B_t^\top$ is a matrix of the
#    state's shape, and is simply added.
# 3. It **reads** its output $y_t$ from the address $C_t$. The more $C_t$ resembles an earlier token's
#    $B$, the more of that token's $x$ comes out.
#
# The step is worked out from the token, and so the model is called **selective**. Take $A = 1$. A
# token with $\Delta = 0.01$ keeps 99% of the past and writes almost nothing: it is passed over. One
# with $\Delta = 5$ keeps under 1% of the past, and writes strongly.
#
# Before the recurrence, a short convolution mixes each token with the three before it. After it
# come a gate and a projection. There is no separate MLP, and no table of positions.
#
# ### The same sum, all at once
#
# A loop over tokens would leave a GPU idle in training. But write out the first steps, from an empty
# state, with $w_t = \Delta_t x_t B_t^\top$ for what a token writes:
#
# $$S_1 = w_1 \qquad S_2 = a_2 w_1 + w_2 \qquad S_3 = a_3 a_2 w_1 + a_3 w_2 + w_3$$
#
# Each write is still there, faded by all the tokens that came after it. Reading with $C_t$ gives
#
# $$y_t = \sum_{s \le t} (C_t \cdot B_s)\; a_{s+1} \cdots a_t\; \Delta_s x_s$$
#
# This is causal attention, with $C$ as the query, $B$ as the key and $\Delta x$ as the value, and
# with the fading in place of the softmax. It takes only matrix products, but like attention it costs
# the square of the length. So training cuts the text into **chunks**. It uses this form within each
# chunk, and hands the state from one chunk to the next. That is called the **chunked scan**.
#
# Below, the state is one number, and three tokens have something to write. The marked token has a large
# step, so it wipes out what the first two wrote. The right plot shows the same as the factors
# $a_{s+1} \cdots a_t$. Lower the marked step until those two writes survive it. Then change the usual step,
# which all other tokens have.

# %%
widgets.recurrence()

# %% [markdown]
# ## Build it: the recurrence
#
# Write one head in both forms. A job tests each against the chunked scan of Mamba-2 in
# `transformers`. `torch.outer(u, v)` is the outer product, and `@` multiplies a matrix by a vector or
# by another matrix. To scale each row of a matrix `x` by its own number, write `delta[:, None] * x`.

# %% magic_args="16_mamba/build_recurrence" language="build"
# import torch
# from torch import Tensor
#
#
# def step(
#     state: Tensor, x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor
# ) -> tuple[Tensor, Tensor]:
#     """One token in one head. `state` is [P, N], `x` is [P], and `B` and `C` are [N].
#
#     `delta` and `A` are single positive numbers. Returns the output, [P], and the new state.
#     """
#     # Your code: fade `state`, write the token into it, and then read `y` from it.
#     ...
#     return y, state
#
#
# def recurrent(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
#     """A text of T tokens, one at a time, as in generation. All but `A` have a first axis of T."""
#     state = x.new_zeros(x.shape[1], B.shape[1])
#     outputs = []
#     for t in range(len(x)):
#         y, state = step(state, x[t], delta[t], A, B[t], C[t])
#         outputs.append(y)
#     return torch.stack(outputs)
#
#
# def parallel(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
#     """The same outputs, [T, P], with no loop, as within one chunk in training."""
#     # A product of fades is the exp of a sum, and a running total gives every such sum.
#     total = torch.cumsum(-A * delta, dim=0)
#     log_left = total[:, None] - total[None, :]  # [t, s]: the sum from s + 1 up to t
#     is_future = torch.ones_like(log_left, dtype=torch.bool).triu(diagonal=1)
#     left = log_left.masked_fill(is_future, -torch.inf).exp()  # of what s wrote, the share left at t
#     # Your code: score each C[t] against each B[s], weigh by `left`, and return the weighted sum
#     # of what the tokens wrote.
#     ...

# %% [markdown]
# The library's `mamba2_chunk_scan` does this for all heads and texts of a batch at once, and
# generation calls `mamba2_selective_state_update`, which is your `step`. If you read them, note that
# their `A` is negative, as it includes our minus sign. They also add a learnt multiple `D` of $x_t$ to
# the output. Your code is saved as `builds/16_mamba/state_space.py` in the workdir.

# %% [markdown]
# ## Predict
#
# In a model of width $d$, a KV cache holds $2d$ numbers for each token in each layer: a key and a
# value. A Mamba layer's heads are together $2d$ wide, so its state holds $2dN$ numbers, however long
# the text is. At `tiny`, our GPT has 2 layers, and our Mamba has 3 with $N = 76$. At `standard` they
# have 6 and 11, with $N = 100$. After how many tokens will the cache be the larger?

# %%
predicted_tokens = ...  # your estimate

# %% [markdown]
# ## Read the recipe
#
# The control is lesson 02's GPT, made smaller at `tiny` and trained for fewer steps at `standard`.
# Mamba gets its recipe, with the same text, steps and learning rate. A Mamba block has about $6d^2$
# weights to a GPT block's $12d^2$, so we take twice as many blocks, less one. The state's size is
# then chosen to make the totals equal.

# %%
mamba.diff(gpt)

# %% [markdown]
# ## Submit and watch

# %%
runs = lab.run(gpt=gpt, mamba=mamba)
gpt_result = runs["gpt"].result
mamba_result = runs["mamba"].result

# %% [markdown]
# ## Compare
#
# ### Loss

# %%
plots.learning({"GPT-2": runs["gpt"], "Mamba-2": runs["mamba"]})

# %%
size_ratio = mamba_result["parameters"] / gpt_result["parameters"]
check.close(size_ratio, 1, "the numbers of weights are within 1%", within=0.01)
check.equal(mamba_result["tokens"], gpt_result["tokens"], "both trained on as many tokens")

loss = mamba_result["held_out_loss"]
check.less(loss, mamba_result["unigram_loss"], "Mamba-2 beats guessing each token by its frequency")
check.close(mamba_result["export_loss"], loss, "its export has the same loss", within=0.02)

# %% [markdown]
# A second job loads both exports. First it scores them on the same held-out tokens, with more and
# more text before them. GPT-2 stops where its table of positions does.

# %%
models = {"model": runs["mamba"].artifact, "control": runs["gpt"].artifact}
compare = lab.job("16_mamba/compare", **models, **corpus)
measured = lab.run(compare)
result = measured.result
plots.loss_by_length(measured, name="Mamba-2")

# %%
# Each list has one loss for each window of text, so the differences are paired.
lead = stats.paired(result["whole"]["control"], result["whole"]["model"])
rise = stats.paired(result["at_longest"]["model"], result["at_trained"])
rows = {"Mamba-2's lead over GPT-2": lead, "its rise on the longest text": rise}
plots.intervals(rows, label="nats per token", run=measured, marks={"no difference": 0})

# %% [markdown]
# The first row is how much lower Mamba-2's loss is than GPT-2's, at the trained length. The second is how much
# it rises on the longest text. Compare that with RoPE's rise in lesson 11.
#
# Whichever model leads, do not crown a winner from a short run. A small model first learns to predict
# from the last few tokens. Mamba's convolution hands it those, while GPT-2 must learn to find them.
# A fixed state has its limit elsewhere, in tasks that we do not test here. It cannot hold a long text
# word for word, so published comparisons find it worse at copying and at looking things up. That is
# why large **hybrid** models mix the two kinds of layer.
#
# ### One model, two forms
#
# The model was trained in chunks, and generates token by token. The job ran a text both ways, and
# took the largest difference in any logit. The control wipes the state after each token.

# %%
check.less(result["forms"]["gap"], 1e-2, "the recurrence gives what the chunks give")
check.less(0.1, result["forms"]["control"], "with the state wiped, the logits differ")

# %% [markdown]
# ### State and time
#
# Mamba's speed comes from **fused kernels**, which do the whole scan in a GPU's fast memory. They are
# in the packages `mamba-ssm` and `causal-conv1d`, which need a GPU and a CUDA compiler, and which the
# course does not install. Without them `transformers` uses plain PyTorch: the same numbers, more
# slowly. The job watched which code ran.

# %%
print("Fused kernels were in use:", result["fused_kernels"])
speeds = {name: run.metrics["tokens_per_s"].median() for name, run in runs.items()}
plots.table(speeds, columns=("model", "tokens per second in training"))

# %% [markdown]
# Now one prompt at a time, of growing length, in fp32. Each time is the best of several tries. For
# this, GPT-2 got a longer table of positions and random weights, whose values do not change its cost.
# The second plot is size `standard`, from a GPU.

# %%
for item in [measured, *lab.references(compare)]:
    display(plots.cost_by_length(item))

# %% [markdown]
# Read the slopes before the heights. In the first two panels both axes are logarithmic. If a cost is in proportion to the
# length, ten times the length costs ten times as much. If it grows with the square, as attention's
# does on a long text, the line is twice as steep. The third panel is the time for one more token, which
# for Mamba-2 does not depend on the length.
#
# The heights depend on the kernels, and attention has a fused one even on a CPU. In so small a model,
# much of a token's time is also Python's own, which is why the GPU's times are flat for short texts.
# Python's time varies with other work on the same cores, so a line that should be flat can jump about.
#
# The memory is exact. The job added up the tensors that each model handed back. Mamba-2's also hold the
# convolution's last inputs, so the two meet a little later than the state alone would predict.

# %%
cache_bytes = [row["state_bytes"] for row in result["costs"]["control"]]
state_bytes = [row["state_bytes"] for row in result["costs"]["model"]]

# A key and a value in each layer, at 4 bytes a number.
bytes_per_token = 2 * gpt.parameters["layers"] * gpt.parameters["width"] * 4
in_proportion = [bytes_per_token * length for length in result["lengths"]]
check.equal(cache_bytes, in_proportion, "the cache grows by as many bytes with each token")
check.equal(min(state_bytes), max(state_bytes), "the state has one size at every length")

break_even = state_bytes[0] / bytes_per_token
label = "tokens at which the cache is as large as the state"
plots.predicted_and_measured(predicted_tokens, break_even, label=label, run=measured)

# %% [markdown]
# ## Exercises
#
# **1. Hand the state from chunk to chunk.** Take a state of one number. Whatever a stretch of tokens does to
# it comes down to two numbers, a `fade` and a `write`: the state `s` becomes `fade * s + write`. Return that
# pair for two stretches, one after the other. This is why chunks can be worked out side by side, and be
# joined afterwards.


# %% tags=["exercise", "remove-output"]
def joined(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    """Each stretch is its `(fade, write)`, and so is the result."""
    return ...


joined_cases = [
    check.case("the second is passed over", (0.5, 4.0), (1.0, 0.0), gives=(0.5, 4.0)),
    check.case("the second wipes the state", (0.5, 4.0), (0.0, 3.0), gives=(0.0, 3.0)),
    check.case("both fade and write", (0.5, 4.0), (0.25, 3.0), gives=(0.125, 4.0)),
]
check.answer(joined, joined_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def joined(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    (first_fade, first_write), (second_fade, second_write) = first, second
    # second_fade * (first_fade * s + first_write) + second_write, multiplied out
    return second_fade * first_fade, second_fade * first_write + second_write


check.solution(joined, joined_cases)

# %% [markdown]
# **2. Run the convolution token by token.** The short convolution needs a memory too: its last few inputs.
# For one channel, drop the oldest of those, add the new one at the end, and multiply each by its weight.
# Return the sum, and the inputs to keep for the next token.


# %% tags=["exercise", "remove-output"]
def convolve(kept: list[float], x: float, weights: list[float]) -> tuple[float, list[float]]:
    """`kept` and `weights` are equally long, and both have the oldest token's first."""
    return ...


convolve_cases = [
    check.case("the first token", [0, 0, 0, 0], 2, [1, 10, 100, 1000], gives=(2000, [0, 0, 0, 2])),
    check.case("a later one", [9, 1, 2, 3], 4, [1, 10, 100, 1000], gives=(4321, [1, 2, 3, 4])),
]
check.answer(convolve, convolve_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def convolve(kept: list[float], x: float, weights: list[float]) -> tuple[float, list[float]]:
    recent = [*kept[1:], x]
    output = sum(weight * value for weight, value in zip(weights, recent, strict=True))
    return output, recent


check.solution(convolve, convolve_cases)

# %% [markdown]
# To go further, train `mamba.replace(state_size=8)`. How much of the loss did the large state buy?
# Then train both models with `lr=0.004`, and see whether the gap between them changes.
#
# ## Pitfalls
#
# - **This Mamba-2 has no dropout.** Trained for as long as lesson 02's GPT, it can learn a small text
#   by heart: its training loss keeps falling while its held-out loss rises. So here both models go
#   without dropout, and stop early.
# - **Without the fused kernels, training goes on** after one warning in the log. Never compare speeds
#   without saying which code ran.
# - **The plain version hands on the state with one matrix over all chunks.** With very many chunks,
#   that part grows with the square of the length too.
# - **The fused convolution can refuse a number of heads that is no multiple of 8.** Our GPU sizes
#   keep to that.
# - **`Mamba2Config` starts from a 7B model's settings.** It does not tie the embedding, draws it five
#   times as large as GPT-2 does, and has eight groups of $B$ and $C$.
# - **A state cannot be wound back.** To go back to an earlier token, you can cut a KV cache short. A
#   state has the later tokens mixed in, so you must have kept a copy or read the text again.
# - **Equal parameters are not equal time**, and one learning rate need not suit both models.
#
# ## Key points
#
# - Each token fades a state of fixed size, writes into it and reads from it.
# - Unrolled, that is a kind of attention, so it trains in parallel, chunk by chunk.
# - The state costs as much as a short text's KV cache, and never grows.
# - Speed depends on the kernels as much as on the architecture.
#
# ## Sources
#
# - Mamba-2 is due to Dao and Gu (2024), and the limit on copying to Jelassi and others (2024).
# - [transformers](https://github.com/huggingface/transformers): `models/mamba2/modeling_mamba2.py`.
