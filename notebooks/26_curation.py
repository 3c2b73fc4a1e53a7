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
# # 26 · Curate data
#
# **Question.** Raw text is full of junk, of copies, and sometimes of the very questions that you will
# test on. How do you take those out of more text than you can read, and know that it helped?
#
# **Objectives.** After this lesson you can
#
# - write MinHash, and choose its bands from the S-curve,
# - filter, deduplicate and decontaminate a text with datatrove, as job arrays,
# - measure each step's precision and recall, and the gain to a model at equal tokens,
# - curate your own files, and mix their sources by weight.
#
# **Time.** Allow 70 minutes. The table below gives the most that each job can take of the cluster.

# %% tags=["parameters"]
size = None  # "tiny", "standard" or "full"; None takes your site's
text = None  # your own file or folder to curate, or hf://datasets/OWNER/NAME/FILE
test_set = None  # your own test: a table with a column `question`, or a question on each line
rules = None  # the quality filter for your text: "general", "english" or "none"
weights = None  # of the sources in your folder, such as "books=3,web=1"
encoding = None  # of your files, if they are not UTF-8: "windows-1252", "gbk" and so on

# %%
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

from IPython.display import display

import workshop
from workshop import check, plots, stats, widgets

lab = workshop.open(size)
lab.costs("26")

# %% [markdown]
# ## Three things to take out
#
# A training run has a budget of tokens, and spends as much on a cookie banner as on a page of a textbook.
# **Curation** decides what the budget goes to. It works on **documents**, such as a web page or a
# source file, and keeps or removes each one whole.
#
# **Junk** is menus, tables of numbers and pages stuffed with keywords. A **quality filter** finds it with
# cheap rules. The best known are those made for DeepMind's model Gopher. For example, a document must have
# 50 words or more, 80% of its words must have a letter, and at most 30% of its lines may be repeats.
#
# **Test questions** get onto the web, and so into training text. A model that has read the answers scores
# well without being good. **Decontamination** lists every run of 13 words in the test, and removes any document
# that has one of them, ignoring case and punctuation. Thirteen words seldom agree by chance.
#
# **Copies** make a model read a few documents hundreds of times, so that it learns them by heart. They also
# put copies of held-out documents into training. **Exact deduplication** is easy: hash each document, sort
# the hashes, and keep one document for each. But change one letter, and the hash is wholly different.
# A mirror of a page with another heading gets through.
#
# ## Near copies
#
# Cut a document into **shingles**: all its runs of $n$ neighbouring words. The **Jaccard similarity** of two
# documents is the number of shingles that they share, over the number that either has:
#
# $$J = \frac{|A \cap B|}{|A \cup B|}$$
#
# With $n = 5$, a document of 204 words has 200 shingles. Change a word in the middle, and 5 of them
# change, so $J = 195/205 = 0.95$. But a billion documents make $5 \times 10^{17}$ pairs, and nobody can
# compute that many similarities. Two ideas avoid it.
#
# ![Two sentences share three of five shingles. Six hash functions give each a signature of six minima. The signatures are cut into three bands, and agree on the second, so the sentences are paired.](figures/minhash.svg)
#
# **MinHash** makes each document small. Hash all its shingles, and keep only the least value. Of the
# shingles that either of two documents has, each is as likely as any other to hash lowest. The two minima
# are equal just when that lowest one is a shared shingle, and the chance of that is $J$. Repeat with 112
# hash functions, and you have a **signature** of 112 numbers. The share of places at which two signatures
# agree estimates $J$.
#
# **Locality-sensitive hashing** (LSH) avoids the pairs. Cut each signature into $b$ **bands** of $r$ numbers, called
# **rows**, and pair only the documents that agree on a whole band. Sorting finds those, as it does exact
# copies. One band agrees with chance $J^r$, all $b$ bands fail with chance $(1 - J^r)^b$, and so
#
# $$P(\text{found}) = 1 - (1 - J^r)^b$$
#
# We take 14 bands of 8 rows, as the FineWeb data set did. At $J = 0.8$, a band agrees with chance
# $0.8^8 = 0.17$, and the pair is found with chance $1 - 0.83^{14} = 0.92$. At $J = 0.4$ that is under 0.01.
#
# ## Build it: MinHash
#
# Hashing each shingle 112 times would be slow. So it is hashed once, to a number $h$, and function $i$ is
# $(a_i h + b_i) \bmod p$, with random $a_i$ and $b_i$ and a large prime $p$. In NumPy, a column of hashes times
# the row `a` is a table with a row for each shingle and a column for each function. The products wrap round
# at $2^{64}$, which does no harm. A NumPy array cannot be a dictionary's key, but a `tuple` of it can.
#
# Fill each `...`, and run the cell. A job holds your signatures to datatrove's, and your estimates to the
# exact Jaccard similarity.

# %% magic_args="26_curation/build_minhash" language="build"
# import hashlib
# from collections import defaultdict
# from itertools import combinations
#
# import numpy as np
# from numpy.typing import NDArray
#
# Numbers = NDArray[np.uint64]
# PRIME = np.uint64(2**61 - 1)
#
#
# def shingles(words: list[str], n: int) -> set[str]:
#     """Every run of n neighbouring words, joined by spaces."""
#     # Your code: return the set.
#     ...
#
#
# def signature(shingle_set: set[str], a: Numbers, b: Numbers) -> Numbers:
#     """For each hash function, of which `a` and `b` have one entry each, its least value."""
#     digests = b"".join(hashlib.sha1(shingle.encode()).digest()[:8] for shingle in shingle_set)
#     hashes = np.frombuffer(digests, np.uint64).reshape(-1, 1)  # a row for each shingle
#     # Your code: apply every function to every hash, and return each function's minimum.
#     ...
#
#
# def similarity(first: Numbers, second: Numbers) -> float:
#     """An estimate of two documents' Jaccard similarity, from their signatures alone."""
#     # Your code: return the share of places at which they agree.
#     ...
#
#
# def candidates(signatures: list[Numbers], rows: int) -> set[tuple[int, int]]:
#     """The pairs of documents, by their places in the list, that agree on a whole band."""
#     buckets: dict[object, list[int]] = defaultdict(list)
#     for document, numbers in enumerate(signatures):
#         for start in range(0, len(numbers), rows):
#             # Your code: add the document to the bucket of this band's place and numbers.
#             ...
#     return {pair for bucket in buckets.values() for pair in combinations(bucket, 2)}

# %% [markdown]
# ## Predict
#
# The formula draws an **S-curve**. More rows move it to the right, so that only closer copies are found.
# More bands move it to the left. More of both make it steeper, and cost more hashing and more disk. Try 112
# bands of 1 row, and then 1 band of 32. What would each do to your text?

# %%
widgets.minhash_bands()

# %% [markdown]
# To mark a pipeline's work you must know the right answers, so we **plant** them. At `tiny` and `standard` the
# clean text is the source of Python's standard library, and at `full` it is FineWeb. We take its first documents
# (the parameter `sample`), and hold out a tenth. The rest is then spoiled:
#
# | Planted | Is | Should be removed by |
# |---|---|---|
# | junk | tables of random numbers, stuffed keywords and repeated menus: two for each real document | quality |
# | exact copy | a few documents over and over: one copy for every two real documents | exact |
# | near copy | as many again, each with a heading of its own and one word in 200 changed | MinHash |
# | test question | a question and its answer, in capitals, in the middle of a real document | test questions |
# | edited copy | one copy, with up to 12% of its words changed | MinHash, as the S-curve says |
# | reworded question | a question with every sixth word changed | nothing: it has no 13 words in a row |
# | shuffled words | a real document's words in random order | nothing: no rule reads for sense |
#
# **So our "raw" text is not a real crawl.** We made its junk ourselves, of kinds that such rules are meant to
# catch, and we made a lot of it. Real junk is more varied, and no filter gets all of it.
#
# One model will train on the raw text and one on the curated text, for the same number of tokens. Which will
# have the lower training loss? And how much lower will the curated one's held-out loss be, in nats per token?

# %%
predicted_gain = ...  # your estimate

# %% [markdown]
# ## Read the scripts
#
# [datatrove](https://github.com/huggingface/datatrove) is the library that made FineWeb. Its pipelines are
# lists of steps, through which documents stream. A step that looks at one document at a time suits a job
# array, in which each task takes some of the files. Finding copies needs all documents at once, so a single job
# does it between two arrays. That job is small, as it reads only hashes.
#
# ![Seven jobs in a chain. Filter, signatures and remove are job arrays, which set aside junk and test questions, exact copies, and near copies. The single jobs exact and clusters stand between them. The last job gathers the text.](figures/curation.svg)
#
# The cheap steps come first, so that the dear one, MinHash, has less to do. Here is the first array. Unfold
# its Python to see the rules and the list of steps.

# %%
trial = {"spoil": 3.0, "held_out_every": 10, "test_set": "stdlib"}  # 3 planted for each real one
filtering = lab.job("26_curation/filter", **trial)
filtering.show()

# %% [markdown]
# datatrove can submit to Slurm by itself, with a script that it writes. We keep our own script, and
# tell its local executor which of the files are this task's, with `local_rank_offset` and `local_tasks`.
# That is in `stages.py`. The second array differs little from the first:

# %%
signing = lab.job("26_curation/signatures", **trial)
signing.diff(filtering)

# %% [markdown]
# ## Submit and watch
#
# Ask for the last job, and the six before it are queued with their dependencies. None needs a GPU.

# %%
spoiled = lab.run(lab.job("26_curation/curated", **trial))

# %% [markdown]
# The others have finished, so asking for them returns at once. Here is what each task of each array did.

# %%
done = lab.run(
    corpus=lab.job("26_curation/corpus", **trial),
    filter=filtering,
    exact=lab.job("26_curation/exact", **trial),
    signatures=signing,
    clusters=lab.job("26_curation/clusters", **trial),
    remove=lab.job("26_curation/remove", **trial),
)
print(f"{done['corpus'].result['documents']:,} documents went in.")
for array in ("filter", "signatures", "remove"):
    for number, task in enumerate(done[array].result["tasks"]):
        print(f"{array}, task {number}: kept {task['kept']:,}, removed {task['removed']}")

# %% [markdown]
# ## Compare
#
# ### What was removed
#
# The steps never see which documents were planted. Only the last job reads that list, to mark their work.
# Deduplication may keep any one of a document's copies, so the one that lasts longest counts as the original.

# %%
plots.curation_fates(spoiled)

# %% [markdown]
# Two numbers describe a step. Its **recall** is the share that it removed of what it should have. Its
# **precision** is the share of its removals that were right. Either alone is easy: a step that removes
# everything has a perfect recall. An edited copy that MinHash finds is no mistake, so it counts for precision.

# %%
fates = spoiled.result["fates"]  # fates[kind][step] is a number of documents
targets = {
    "quality": "junk",
    "test questions": "test question",
    "exact": "exact copy",
    "MinHash": "near copy",
}
precision, recall = {}, {}
for step, kind in targets.items():
    removed = sum(row[step] for row in fates.values())
    also_right = fates["edited copy"][step] if step == "MinHash" else 0
    precision[step] = (fates[kind][step] + also_right) / max(1, removed)
    recall[step] = fates[kind][step] / sum(fates[kind].values())
plots.texts(
    step=targets, target=targets.values(), precision=precision.values(), recall=recall.values()
)

# %%
for step in targets:
    lower = min(precision[step], recall[step])
    check.less(0.95, lower, f"the step '{step}' has a precision and a recall above 0.95")

# %% [markdown]
# Was MinHash needed? Exact deduplication ran before it, and had every near copy in front of it. That is our
# control. The two kinds that should get through show where the other steps end.

# %%
check.equal(fates["near copy"]["exact"], 0, "exact deduplication alone finds no near copy")
for kind in ("reworded question", "shuffled words"):
    got_through = fates[kind]["kept"] / sum(fates[kind].values())
    check.less(0.5, got_through, f"most documents with the fault '{kind}' get through")

# %% [markdown]
# ### The S-curve, measured
#
# The job computed each edited copy's exact similarity to its original. If the formula is right, the number
# that MinHash found is the sum of their chances, give or take a few standard deviations.

# %%
plots.minhash_found(spoiled)

# %%
bands, rows, edited = (spoiled.result[name] for name in ("bands", "rows", "edited"))
chances = [1 - (1 - pair["similarity"] ** rows) ** bands for pair in edited]
deviation = math.sqrt(sum(chance * (1 - chance) for chance in chances))
found = sum(pair["found"] for pair in edited)
check.close(found, sum(chances), "MinHash finds what the S-curve predicts", within=4 * deviation)

# %% [markdown]
# ### A control: clean text
#
# A pipeline must also leave good text alone. Here it gets the whole text with nothing planted, and looks
# for the same test questions. For each rule that removed anything, the table shows one document.

# %%
clean = lab.run(lab.job("26_curation/curated", test_set="stdlib"))
plots.curation_removals(clean)

# %% [markdown]
# Nearly nothing goes, but real text is never quite clean. The standard library has scraps at the ends of its
# files, and a few stubs that really are near copies of each other.
#
# Our rules, `general`, are a few of Gopher's with looser limits, chosen to suit code and any language.
# Gopher's own, `english`, are right for English web pages. See what they do to the same good code:

# %%
strict = lab.run(lab.job("26_curation/filter", rules="english"))
total = clean.result["documents"]
lost = {
    "general": 1 - clean.result["kept"] / total,
    "english": 1 - sum(task["kept"] for task in strict.result["tasks"]) / total,
}
if clean.parameters["text"] == "stdlib":  # FineWeb is English, and has copies of its own
    untouched = clean.result["fates"]["original"]
    check.equal(untouched["test questions"], 0, "no test question is found where none was planted")
    check.less(lost["general"], 0.02, "the whole pipeline removes under 2% of clean code")
    check.less(10 * lost["general"], lost["english"], "the English rules remove ten times as much")
plots.table(lost, columns=("rules", "share of the clean text that is lost"))

# %% [markdown]
# ### Does a model gain?
#
# The test of a data set is the model that it gives. Such an experiment is called an **ablation**: keep the
# model, the tokenizer, the recipe and the number of tokens, and change only the text. One job tokenises the
# texts, and the next trains a small Llama on each with Automodel, from several seeds. See `variants`, at the
# end of the recipe.

# %%
compare = lab.job("26_curation/compare", **trial)
compare.show()

# %%
runs = lab.run(tokens=lab.job("26_curation/tokens", **trial), compare=compare)
encoded, trained = runs["tokens"].result, runs["compare"]
plots.table(encoded["train_tokens"], columns=("text", "tokens"))

# %% [markdown]
# The `filtered` text is the one half way: it has no junk and no test questions, but all of its copies.

# %%
plots.curation_losses(trained)

# %% [markdown]
# Look at the left panel first. The raw text has the *lower* training loss, as a repeated menu is easy to
# predict. Losses on different texts cannot be compared. On the right, all models are scored on one text, which
# was held out before anything was planted or removed. We take the differences window by window.

# %%
models = trained.result["variants"]
seeds = range(1, trained.parameters["seeds"] + 1)
gains = {}
for seed in seeds:
    raw, curated = models[f"raw, seed {seed}"], models[f"curated, seed {seed}"]
    gains[f"seed {seed}"] = stats.paired(raw["held_out_loss"], curated["held_out_loss"])
marks = {"no gain": 0, "your estimate": predicted_gain}
plots.intervals(gains, label="lower when curated (nats per token)", run=trained, marks=marks)

# %% [markdown]
# An interval covers the choice of held-out windows, but not the luck of a seed. So we also ask that the worst
# model of the curated text beats the best of the raw one.

# %%
read = [model["tokens"] for model in models.values()]
check.equal(read, [read[0]] * len(read), "all models trained on as many tokens")
check.equal(encoded["held_out_in_training"], 0, "no held-out document is in a training text")
check.less(0, min(gain.low for gain in gains.values()), "curated beats raw with every seed")

loss = {name: stats.interval(model["held_out_loss"]).mean for name, model in models.items()}
worst_curated = max(loss[f"curated, seed {seed}"] for seed in seeds)
best_raw = min(loss[f"raw, seed {seed}"] for seed in seeds)
check.less(worst_curated, best_raw, "the worst curated model beats the best raw one")
own_loss = {name: models[f"{name}, seed 1"]["training_loss"] for name in ("raw", "curated")}
check.less(own_loss["raw"], own_loss["curated"], "the training loss would have chosen the raw text")

# %% [markdown]
# Do not carry the size of this gain over to your own data. It is large because we spoiled the text so heavily, and
# because the tokenizer was learnt from clean text, so that junk takes many tokens. Compare the texts' sizes in the table
# above: few of the raw model's tokens are real and new. With only a little junk, the gain at `tiny` is as small as the
# difference between two seeds. Nor does `tiny` show that deduplication by itself helps a model, as one so small and
# so briefly trained can learn little by heart. The larger sizes also train on the `filtered` text, and the gap from it to `curated`
# is deduplication's own part.
#
# Here is the same job at `standard`, as it ran on a GPU.

# %%
for reference in lab.references(compare):
    display(plots.curation_losses(reference))

# %% [markdown]
# On the right, the filtered and the curated curves lie on each other. So in this record the filters bring all of the gain, and
# deduplication none that can be seen. On the left they part: the model that read the copies has learnt them by heart, and its
# training loss flatters it. Copies waste compute and leak into tests, but a run this short does not show them hurting a model.

# %% [markdown]
# ## Your own text
#
# The same jobs curate your files, and then plant nothing and hold nothing out. Set `text` and `test_set` at the
# top of this page. In a folder, a plain file of up to 200 kB is one document. A longer one, or a file named by itself, is cut into passages, and
# a table gives a document for each row of its column `text`. Each name at the top of the folder is a **source**.
#
# Until you name a text, this cell makes a folder of two sources, Python's manual and some of its code, and a
# test whose one answer is in the manual.

# %%
own = {"text": text, "test_set": test_set, "rules": rules, "encoding": encoding}
if not text:
    example = lab.workdir / "two-sources"
    if not (quiz := lab.workdir / "quiz.jsonl").exists():
        for source in ("manual", "code"):
            (example / source).mkdir(parents=True, exist_ok=True)
        for topic, page in topics.items():
            (example / "manual" / f"{topic}.txt").write_text(page, encoding="utf-8")
        for file in Path(json.__file__).parents[1].glob("multiprocessing/*.py"):
            shutil.copyfile(file, example / "code" / file.name)
        quiz.write_text(json.dumps({"question": "What does pass do?", "answer": topics["pass"]}))
    own |= {"text": example, "test_set": test_set or quiz}
    weights = weights or "code=1,manual=1"

yours = lab.run(lab.job("26_curation/curated", **own))
for remark in yours.result["remarks"]:  # columns and questions that were not used, if any
    print(remark)
plots.curation_removals(yours)

# %% [markdown]
# Every removed document is in the artifact's folder `removed`. Read a few dozen before you trust a rule.
#
# ### Mix the sources
#
# Left alone, a source's share of training is its share of the text, and the web drowns everything else. A
# **mixture** gives each source a weight instead. A source of size $S$ with the share $w$ of a budget $T$ is read
#
# $$\text{epochs} = \frac{w\,T}{S}$$
#
# times. Give 2 billion tokens of mathematics a tenth of a run of 100 billion, and they are read 5 times. Up to
# about four epochs, repeated text is nearly as good as new text (Muennighoff and others), so the job refuses more
# unless you raise `max_epochs`. Mix after deduplicating, which would undo the repeats. The job counts characters, as it
# has no tokenizer, and its budget is the size of the curated text unless you give `characters`.

# %%
mixed = lab.run(lab.job("26_curation/mix", weights=weights, **own))
sources = mixed.result["sources"]
columns = ("characters", "weight", "share", "epochs")
plots.texts(source=sources, **{name: [row[name] for row in sources.values()] for name in columns})

# %% [markdown]
# `share` was counted in the files that the job wrote. It misses `weight` by a little, as documents stay whole. The
# result is a folder of JSON Lines, which the course reads like any text. `workshop data` confirms that.

# %%
folder = mixed.artifact / "text"
command = [sys.executable, "-m", "workshop.cli", "data", folder, "--json"]
count = json.loads(subprocess.check_output(command))["count"]
check.equal(count, mixed.result["documents"], "the course's reader finds every document")
if not text:  # in a text of a few long documents, the shares can be further off
    miss = max(abs(source["share"] - source["weight"]) for source in sources.values())
    check.less(miss, 0.05, "each source's share is within 0.05 of its weight")
print(f"Curated: {yours.artifact / 'text'}\nCurated and mixed: {folder}")

# %% [markdown]
# Give either folder to lessons 01 and 02 as `text`, or to a project. In a terminal, all of this is:
#
# ```bash
# workshop submit 26_curation/curated -p text=my-texts -p test_set=my-test.csv
# workshop new my-gpt --kind pretrain --model openai-community/gpt2 --data ARTIFACT/text
# ```
#
# The first command prints its artifact's path. `26_curation/mix` takes the same parameters, and `weights`. To see what curation gains on your text as it is, run
# `lab.run(lab.job("26_curation/compare", spoil=0, **own))`.
#
# ## Exercises
#
# **1. Choose the bands.** You have so many hashes, to cut into bands of equal length. Pairs of a given
# similarity must be found with at least a given chance. Return the most rows for a band that will do, since more rows
# pair fewer documents by mistake. `range` and `%` give you the lengths that divide `hashes`.


# %% tags=["exercise", "remove-output"]
def most_rows(hashes: int, similarity: float, chance: float) -> int:
    return ...


most_rows_cases = [
    check.case("this lesson's", 112, 0.8, 0.9, gives=8),
    check.case("more distant copies", 112, 0.6, 0.9, gives=4),
    check.case("hardly any missed", 128, 0.9, 0.999, gives=8),
    check.case("only the closest", 128, 0.99, 0.95, gives=32),
]
check.answer(most_rows, most_rows_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def most_rows(hashes: int, similarity: float, chance: float) -> int:
    lengths = [rows for rows in range(1, hashes + 1) if hashes % rows == 0]
    return max(r for r in lengths if 1 - (1 - similarity**r) ** (hashes // r) >= chance)


check.solution(most_rows, most_rows_cases)

# %% [markdown]
# **2. From pairs to removals.** Your `candidates` gives pairs. If A is paired with B, and B with C, all three are one
# **cluster**, even if A and C have little in common. Return, sorted, the documents to remove so that only the
# lowest number of each cluster is left.


# %% tags=["exercise", "remove-output"]
def to_remove(pairs: list[tuple[int, int]]) -> list[int]:
    return ...


to_remove_cases = [
    check.case("two clusters", [(0, 1), (2, 3)], gives=[1, 3]),
    check.case("all paired with all", [(4, 5), (4, 6), (5, 6)], gives=[5, 6]),
    check.case("joined through a third", [(0, 2), (1, 2)], gives=[1, 2]),
    check.case("two clusters that meet late", [(0, 3), (1, 2), (2, 3)], gives=[1, 2, 3]),
]
check.answer(to_remove, to_remove_cases)


# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
def to_remove(pairs: list[tuple[int, int]]) -> list[int]:
    parent = {}  # union-find: each document to remove points to a lower one of its cluster

    def lowest(document: int) -> int:
        while document in parent:
            document = parent[document]
        return document

    for pair in pairs:
        low, high = sorted(map(lowest, pair))
        if low != high:
            parent[high] = low
    return sorted(parent)


check.solution(to_remove, to_remove_cases)

# %% [markdown]
# **3. Diagnose.** Each of three colleagues should change one parameter of the job. Name it: `rules`, `test_words`,
# `rows` or `shards`.
#
# - A's Polish novels nearly all end up in `removed/quality`, for `gopher_enough_stop_words`.
# - B's test has questions of nine words. A page quotes one without its answer, and is kept.
# - C wanted only close copies removed, and has lost contracts that share about half of their shingles.

# %% jupyter={"source_hidden": true} tags=["remove-cell"]
# What your answer is checked against. Run this cell, and leave it folded.
cures = {"A": "rules", "B": "test_words", "C": "rows"}
hints = {
    "A": "Stop words are `the`, `of`, `and` and the like. Which step asks for them?",
    "B": "How many words in a row must match?",
    "C": "What moves the S-curve to the right?",
}

# %% tags=["exercise", "remove-output"]
change = {"A": ..., "B": ..., "C": ...}
check.answer(change, cures, hints=hints)

# %% jupyter={"source_hidden": true} tags=["solution", "hide-cell"]
# Solution
change = {
    "A": "rules",  # `english` wants English stop words, and `general` does not
    "B": "test_words",  # nine words hold no run of 13
    "C": "rows",  # at J = 0.5 one pair in twenty is found, and with 16 rows one in five thousand
}
check.solution(change, cures, hints=hints)

# %% [markdown]
# To go further, move the S-curve and measure it again:
# `plots.minhash_found(lab.run(lab.job("26_curation/curated", bands=28, rows=4, **trial)))`.
#
# ## Pitfalls
#
# - **A filter has a taste.** Rules for English prose remove code, mathematics, poetry and other languages,
#   with no error. Read what was removed.
# - **Matching words misses a reworded or translated question**, and one that is shorter than `test_words`.
#   A low value removes innocent documents instead.
# - **Deduplicate before you hold text out.** Lesson 01's split keeps exact copies on one side, but not near ones.
# - **A short text inside a long one is not a near copy**, as the long one's other shingles make $J$ small.
# - **datatrove knows a copy by its file's number and its place there.** Add, drop or reorder a file between two steps,
#   and it removes the wrong documents.
# - **By default datatrove turns every number into 0 before it compares.** Our jobs switch that off, or two reports
#   that differ only in their figures would be copies.
# - **More deduplication is not always better.** FineWeb's makers got better models by deduplicating each crawl
#   by itself than all crawls together. Run the ablation.
# - **This pipeline does not look for personal data, licences or harmful text.** Those need steps of their own.
#
# ## Key points
#
# - Two minimum hashes agree with a chance that is the Jaccard similarity, and bands turn that into an S-curve.
# - Work on single documents goes in arrays. Work across documents needs only their hashes.
# - Plant known faults to measure precision and recall, and run clean text as a control.
# - Compare data sets at equal tokens on one held-out text, and never by their training losses.
#
# ## Sources
#
# - [datatrove](https://github.com/huggingface/datatrove), and Penedo and others,
#   [The FineWeb Datasets](https://arxiv.org/abs/2406.17557) (2024).
# - MinHash is due to Broder, *On the Resemblance and Containment of Documents* (1997). Bands are in chapter 3 of
#   Leskovec, Rajaraman and Ullman, *Mining of Massive Datasets*.
# - Rae and others, [Scaling Language Models](https://arxiv.org/abs/2112.11446) (2021): Gopher's rules.
# - Brown and others, [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165) (2020): runs of 13 words.
# - Lee and others, [Deduplicating Training Data Makes Language Models Better](https://arxiv.org/abs/2107.06499) (2021).
# - Muennighoff and others, [Scaling Data-Constrained Language Models](https://arxiv.org/abs/2305.16264) (2023).
