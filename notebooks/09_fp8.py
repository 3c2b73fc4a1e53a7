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
# # 09 · Train in 8 bits
#
# **Question.** Recent GPUs multiply 8-bit numbers twice as fast as 16-bit ones. Can a model learn
# with so few digits, and how much of that factor of two do you get?
#
# **Objectives.** After this lesson you can
#
# - say what the two FP8 formats can hold, and why they need a scale,
# - write an FP8 linear layer, scales and all,
# - choose between tensorwise and rowwise scaling,
# - test FP8 against bf16 on loss, speed and memory,
# - recognise where FP8 loses.
#
# **Time.** Allow 50 minutes. The table below gives the most that the jobs can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
text = None  # these three as in lesson 01
tokenizer = None
vocab_size = None
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
import math

from IPython.display import display

import workshop
from workshop import check, plots, widgets

lab = workshop.open(size)
corpus = {"text": text, "encoding": encoding, "tokenizer": tokenizer, "vocab_size": vocab_size}
lab.costs("09")

# %% [markdown]
# On GPUs this lesson needs FP8 hardware: an L4, L40S, H100 or newer. Older cards are refused before
# anything is queued. On a CPU the jobs **emulate** FP8: they round as it does, and then multiply as
# usual. The losses are then real, but the speeds mean nothing, and are not shown.
#
# ## Eight bits
#
# A floating-point number is a sign, an **exponent** and a **mantissa**. The exponent picks a power
# of two, and so sets the **range**: how large and how small a number can be. The mantissa picks one
# of several even steps from that power to the next, and so sets the **precision**. Three mantissa
# bits make 8 steps: from 1 to 2 the numbers are 1, 1.125, 1.25 and so on, and from 2 to 4 they are
# 2, 2.25, 2.5 and so on. Everything in between is rounded to the nearest of them.
#
# Eight bits are not enough for both range and precision, so FP8 comes in two formats. They are
# named for their bits: **e4m3** has 4 for the exponent and 3 for the mantissa.
#
# ![bf16 has a sign, 8 exponent bits and 7 mantissa bits. e5m2 has 5 and 2, and e4m3 has 4 and 3.](figures/formats.svg)
#
# | Format | Largest | Smallest above 0 | Steps in a doubling | Usually holds |
# |---|---|---|---|---|
# | bf16 | about $3 \times 10^{38}$ | about $10^{-40}$ | 128 | everything else |
# | e5m2 | 57,344 | $2^{-16}$ | 4 | gradients, which vary most in size |
# | e4m3 | 448 | $2^{-9}$ | 8 | weights and activations |
#
# Each tick below is a number that the format has. Lower the value until e4m3 rounds it to zero.
# Then raise the scale.

# %%
widgets.number_formats()

# %% [markdown]
# ## Scaling
#
# A format's range is of no use if your values lie outside it. Take the tensor
# `[0.0005, -0.002, 0.0013]`, which could be a gradient. In e4m3 nothing lies between 0 and
# $2^{-9}$, about 0.002, so the tensor is ruined. The cure is to multiply it by a **scale** first,
# chosen so that its largest magnitude, its **amax**, becomes the format's largest number. Here that
# is 448 / 0.002 = 224,000.
#
# | | First | Second | Third |
# |---|---|---|---|
# | the values | 0.0005 | -0.002 | 0.0013 |
# | rounded to e4m3 with no scale | 0 | -0.00195 | 0.00195 |
# | times 224,000 | 112 | -448 | 291.2 |
# | rounded to e4m3 | 112 | -448 | 288 |
# | divided by 224,000 again | 0.0005 | -0.002 | 0.001286 |
#
# A linear layer multiplies its input $X$ by its weights $W$, and each gets a scale of its own. There
# is no need to undo them before the matmul. If $X$ is $a$ times too large and $W$ is $b$ times too
# large, their product is $ab$ times too large, so one division at the end undoes both:
#
# $$a = \frac{448}{\text{amax}(X)} \qquad b = \frac{448}{\text{amax}(W)} \qquad XW^\top \approx \frac{\text{fp8}(aX) \; \text{fp8}(bW)^\top}{ab}$$
#
# The scales are worked out anew for every matmul, which is called **dynamic scaling**. One scale
# for a whole matrix is **tensorwise** scaling. Its weak point is an **outlier**, a value far larger
# than the rest: that makes the scale small, and the rest are rounded to zero again. **Rowwise**
# scaling has a scale for each row, so an outlier harms only its own row.
#
# Either way, only the inputs of matmuls are rounded, and only in linear layers. The sums, the stored
# weights, the optimizer and attention's products of queries, keys and values stay as they were.
#
# ## Build it: scaling to FP8
#
# You will write the forward pass of a layer with tensorwise scaling. You need these calls:
#
# | Call | Does |
# |---|---|
# | `x.abs()`, `x.max()` | gives the magnitudes, and the largest value as a tensor of one number |
# | `x.clamp(min=1e-12)` | raises what is smaller to that. It keeps a tensor of zeros from making you divide by 0 |
# | `x.to(torch.float8_e4m3fn)` | rounds to e4m3, on any device |
# | `x8.float()` | turns it back into fp32, exactly. The ordinary `@` is not made for FP8 tensors |
#
# Fill each `...`, and run the cell. It is saved as a file, and a job tests it against **torchao**,
# PyTorch's library for low precision.

# %% magic_args="09_fp8/build_scaling" language="build"
# import torch
# from torch import Tensor
#
# FP8 = torch.float8_e4m3fn
# LARGEST = torch.finfo(FP8).max  # 448
#
#
# def to_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
#     """`x` as FP8 numbers, and the scale that it was multiplied by to get them."""
#     # Your code: set `scale` so that the value of largest magnitude becomes LARGEST.
#     ...
#     return (x * scale).clamp(-LARGEST, LARGEST).to(FP8), scale
#
#
# def linear(x: Tensor, weight: Tensor) -> Tensor:
#     """`x @ weight.T`, from FP8 inputs. A GPU sums their products in fp32, and so do we."""
#     x8, x_scale = to_fp8(x)
#     weight8, weight_scale = to_fp8(weight)
#     # Your code: multiply x8.float() by weight8.float().T, undo both scales, and return that.
#     ...

# %% [markdown]
# Your layer gives the numbers of an FP8 layer, but no speed-up, as it multiplies in fp32. On a GPU
# torchao hands the two FP8 tensors and their scales to one kernel, `torch._scaled_mm`. It treats the
# backward pass's two matmuls in the same way, with the gradient in e5m2 if scaling is tensorwise.
# To use it in a training loop of your own, swap the layers before you make the optimizer:
#
# ```python
# from torchao.float8 import convert_to_float8_training
#
# convert_to_float8_training(model, module_filter_fn=lambda layer, name: name != "lm_head")
# model = torch.compile(model)  # fuses finding the amax, scaling and rounding
# ```
#
# ## Predict
#
# With 8 steps in a doubling, neighbouring e4m3 numbers are between 1/16 and 1/8 of their size
# apart. A rounding error is typically 0.3 of such a gap. What relative error does that make?
#
# And the speed? Only the matmuls get faster. If they are 40% of a step and take half the time, the
# step takes 80% of its time, and is 1.25 times as fast. This is the matmuls' real share, from
# lesson 06's profile of a compiled step on a GPU.

# %%
for item in lab.references(lab.job("06_profiling/climb")):
    spent_ms = item.result["variants"]["compiled blocks"]["time_ms"]
    matmul_share = spent_ms["matmul"] / sum(spent_ms.values())
    print(f"Matmuls take {matmul_share:.0%} of the step on {item.hardware}.")

# %%
predicted_error = ...  # as a fraction: 0.5 would be 50%
predicted_gain = ...  # tokens per second in FP8, divided by those in bf16

# %% [markdown]
# ## Read the recipe
#
# The job trains four variants in turn. `bf16` is lesson 06's tuned recipe, with `torch.compile` in
# place of the Triton kernels, which have no rowwise scaling. `tensorwise` and `rowwise` add the
# section `fp8`, with which Automodel has torchao swap the blocks' linear layers, as above. Its
# `filter_fqns` names layers to leave alone. The head is one of them, because our fused cross-entropy
# computes it, and does so in FP8 itself. The fourth variant is a control.

# %%
compare = lab.job("09_fp8/compare", **corpus)
compare.diff(lab.job("06_profiling/track", **corpus))

# %% [markdown]
# A second job looks at one layer alone. On a GPU it also times that layer, with torchao and, where
# it is installed, with NVIDIA's **Transformer Engine**.
#
# ## Submit and watch

# %%
layers = lab.job("09_fp8/layers")
runs = lab.run(layers=layers, compare=compare)

# %% [markdown]
# ## Compare
#
# ### Rounding
#
# The layer job rounds a matrix of small values, such as gradients are. One row is made larger and
# larger, and we measure the damage to all the others.

# %%
plots.scaling_error(runs["layers"], predicted=predicted_error)

# %% [markdown]
# Start at the left, where there is no outlier. Without a scale, the values are too small for e4m3.
# With one, the only error is the mantissa's rounding, which you estimated. That stays so while the
# outlier grows, because a floating-point number has the same precision at every size. At last the
# tensorwise scale is so small that the other rows fall below e4m3's range. Rowwise scaling gives
# those rows scales of their own, and is not affected.

# %%
error = runs["layers"].metrics.pivot(index="outlier", columns="way", values="error")
no_outlier, largest_outlier = error.iloc[0], error.iloc[-1]
check.less(no_outlier["tensorwise"], no_outlier["unscaled"], "a scale lowers the error")
best_fp8 = min(no_outlier["tensorwise"], no_outlier["rowwise"])
check.less(no_outlier["bf16"], best_fp8, "scaled FP8 is still less exact than bf16")
check.less(
    largest_outlier["rowwise"],
    largest_outlier["tensorwise"],
    "rowwise scaling withstands the largest outlier better",
)

# %% [markdown]
# ### Loss
#
# Can a model learn with every input off by that much? The errors are as often up as down, and a
# gradient is noisy anyway. The test is lesson 06's: a run must end as near to bf16 as 2% of the
# distance by which bf16's loss fell. The control, bf16 with a quarter of the learning rate, must
# fail that test. And first we make sure that the FP8 runs were not bf16 in disguise.

# %%
plots.losses(runs["compare"], references=lab.references(compare))

# %%
found = runs["compare"].result["variants"]
for way in ("tensorwise", "rowwise"):
    check.less(0, found[way]["fp8_layers"], f"{way} really has FP8 layers")

# %%
for item in [runs["compare"], *lab.references(compare)]:
    final = {name: variant["final_loss"] for name, variant in item.result["variants"].items()}
    fall = item.result["variants"]["bf16"]["first_loss"] - final["bf16"]
    margin = 0.02 * fall
    for way in ("tensorwise", "rowwise"):
        claim = f"{way} ends where bf16 does on {item.hardware}"
        check.close(final[way], final["bf16"], claim, within=margin)
    control_gap = abs(final["control"] - final["bf16"])
    check.less(margin, control_gap, "the control ends outside that margin")

# %% [markdown]
# This shows that FP8 is not broken. It cannot show that a run of a million steps ends as well, as
# outliers grow during training. For a long run, repeat this test from a late checkpoint.
#
# ### Speed and memory

# %%
for item in lab.gpu_runs(runs["compare"]):
    speed = {name: variant["tokens_per_s"] for name, variant in item.result["variants"].items()}
    gain = speed["tensorwise"] / speed["bf16"]
    display(plots.speeds(item))
    display(plots.predicted_and_measured(predicted_gain, gain, label="FP8's speed-up", run=item))
    if check.speed_is_real(item):
        check.less(1, gain, f"tensorwise FP8 is faster on {item.hardware}")
        check.less(speed["rowwise"], speed["tensorwise"], "there, rowwise is the slower of the two")
    peak = {name: variant["peak_gib"] for name, variant in item.result["variants"].items()}
    check.less(peak["bf16"] / 2, peak["tensorwise"], "tensorwise does not halve the peak memory")

# %% [markdown]
# The gain is less than halving the matmuls would give, because FP8 adds work of its own: finding
# each amax, and writing the rounded copies. Nor can the memory halve. The weights and the optimizer
# are still in bf16, and only some of the saved activations shrink.
#
# Rowwise scaling adds more of that work. A scale can be divided out after a matmul only if it is
# the same all along the sum. The forward pass sums along the rows of $W$, and the backward pass
# along its columns. So each matrix is scaled and rounded twice, once in each direction. In the
# reference, that makes rowwise slower than bf16. The next plot shows when it is not.
#
# ### Where FP8 loses
#
# In a layer of width $d$, each token costs about $d^2$ multiplications, and only about $d$ values
# have to be scaled and rounded. Double the width, and the saving grows four times while the extra
# work only doubles. So there is a width below which FP8 costs more than it saves.

# %%
for item in lab.gpu_runs(runs["layers"]):
    display(plots.layer_speed(item))
    ms = {(row["way"], row["width"]): row["ms"] for row in item.result["speeds"]}
    narrow, *_, wide = item.parameters["widths"]
    check.less(
        ms["bf16", narrow], ms["tensorwise", narrow], "the narrowest layer is faster in bf16"
    )
    check.less(ms["tensorwise", wide], ms["bf16", wide], "the widest is faster in tensorwise FP8")
    print("Transformer Engine was", "timed." if item.result["transformer_engine"] else "not run.")

# %% [markdown]
# ## Exercises
#
# **1. Round as e4m3 does.** Find the doubling that `x` lies in, and round to the nearest of its 8 steps.
# `2 ** math.floor(math.log2(x))` is the power of two at its start. Mind both ends of the range: no step
# is finer than the format's smallest number, and we clamp at its largest.


# %% tags=["exercise", "remove-output"]
def to_e4m3(x: float) -> float:
    """The e4m3 number that is nearest to `x`, which is above 0."""
    return ...


to_e4m3_cases = [
    check.case("between 1 and 2", 1.3, gives=1.25),
    check.case("between 16 and 32", 30.9, gives=30),
    check.case("the table's third value, scaled", 291.2, gives=288),
    check.case("the same with no scale", 0.0013, gives=2**-9),
    check.case("too small", 0.0005, gives=0),
    check.case("too large", 1000, gives=448),
]
check.answer(to_e4m3, to_e4m3_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def to_e4m3(x: float) -> float:
    power = 2 ** math.floor(math.log2(x))
    step = max(power / 8, 2**-9)
    return min(round(x / step) * step, 448)


check.solution(to_e4m3, to_e4m3_cases)

# %% [markdown]
# **2. Would you notice a silent failure?** Automodel leaves a linear layer in bf16 if any text in
# `filter_fqns` is a *part* of its name, or if either of its sides is no multiple of 16. Write a function
# that lists those layers, so that you know before a run how many to expect. In the last case, the filter
# was meant for a small layer called `gate`. What else does it catch?


# %% tags=["exercise", "remove-output"]
def left_in_bf16(shapes: dict[str, tuple[int, int]], filter_fqns: list[str]) -> list[str]:
    """`shapes` has the name of each linear layer, with its outputs and inputs."""
    return ...


mlp = {"mlp.gate_proj": (3072, 1024), "mlp.down_proj": (1024, 3072)}
left_in_bf16_cases = [
    check.case("the head", mlp | {"lm_head": (32000, 1024)}, ["lm_head"], gives=["lm_head"]),
    check.case("odd outputs", mlp | {"lm_head": (50257, 1024)}, [], gives=["lm_head"]),
    check.case("odd inputs", mlp | {"projector": (1024, 1000)}, [], gives=["projector"]),
    check.case("a short filter", mlp, ["gate"], gives=["mlp.gate_proj"]),
]
check.answer(left_in_bf16, left_in_bf16_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def left_in_bf16(shapes: dict[str, tuple[int, int]], filter_fqns: list[str]) -> list[str]:
    left = []
    for name, (outputs, inputs) in shapes.items():
        filtered = any(part in name for part in filter_fqns)
        if filtered or outputs % 16 != 0 or inputs % 16 != 0:
            left.append(name)
    return left


check.solution(left_in_bf16, left_in_bf16_cases)

# %% [markdown]
# ## Pitfalls
#
# - **If the swap fails, Automodel only warns, and trains in bf16.** It also skips any layer whose
#   sides are not multiples of 16. Count the FP8 layers, as this job does.
# - **The `fp8:` section drives torchao, not Transformer Engine**, even where that is installed.
# - **Use FP8 with `torch.compile`.** Otherwise finding the scale and rounding are separate kernels,
#   each with its own trip through memory.
# - **GPT-2's layers are not `nn.Linear`**, so lesson 02's model has nothing to swap.
# - **MFU needs a stated peak.** This course holds FP8 runs against the bf16 peak, so that the two
#   compare. Against the FP8 peak, the same run scores half as much.
#
# ## Key points
#
# - FP8 has little range and less precision. A scale makes up for the range only.
# - Start with tensorwise scaling. Move to rowwise if outliers hurt the loss.
# - It pays in wide layers, once matmuls are most of the step. Tune the rest first.
# - Always run bf16 beside it.
#
# ## Sources
#
# - [torchao](https://github.com/pytorch/ao): the scaling recipes are in `torchao/float8/config.py`.
# - [NeMo Automodel](https://github.com/NVIDIA-NeMo/Automodel): the swap is in
#   `components/quantization/fp8.py`.
