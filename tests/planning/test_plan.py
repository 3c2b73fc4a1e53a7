"""The planner: its counts against transformers, its rules, and its look at jobs."""

import dataclasses
import json
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import workshop
from tests.support import ROOT, cli
from workshop.course import references
from workshop.course.notebook import planner
from workshop.jobs.inputs.shapes import shape_of
from workshop.jobs.rendering import preflight
from workshop.jobs.rendering.definition import job_names
from workshop.jobs.rendering.render import render
from workshop.jobs.sites.context import Context
from workshop.planning import memory, plans, recipes, timing
from workshop.planning.configs import shape_in
from workshop.planning.errors import Impossible
from workshop.planning.hardware import card_named
from workshop.planning.layout import Layout, check
from workshop.planning.models import SHAPES

pytestmark = pytest.mark.xdist_group("speed")
H100 = card_named("h100")
LARGE = [name for name in job_names(ROOT, "14_*") if name[11].isdigit() or "70b" in name]


def plans_of(job, card):
    """By variant."""
    found = preflight.variants(files_of(job.spec))
    return {variant.name: plans.Plan(variant.shape, variant.layout, card) for variant in found}


def files_of(spec):
    return render(spec, Path("/run"), Path("/artifact"), dict.fromkeys(spec.needs, Path("/need")))


def on_meta(config):
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config)


def config_of(settings):
    settings = dict(settings)
    return getattr(transformers, settings.pop("_target_").partition(".")[2])(**settings)


@pytest.mark.parametrize("name", SHAPES)
def test_a_known_model_has_the_parameters_of_transformers(name):
    config = config_of(SHAPES[name].config())
    assert on_meta(config).num_parameters() == SHAPES[name].parameters
    assert shape_in(json.loads(config.to_json_string())) == SHAPES[name]


@st.composite
def configurations(draw):
    kinds = ["llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gpt_oss", "gpt2"]
    kind, small = draw(st.sampled_from(kinds)), st.integers(1, 5)
    always = {"model_type": st.just(kind), "vocab_size": st.integers(3, 99)}
    maybe = {"tie_word_embeddings": st.booleans()}
    if kind == "gpt2":
        always |= {"n_layer": small, "n_embd": st.just(8), "n_head": st.just(2)}
        return draw(st.fixed_dictionaries(always, optional=maybe | {"n_inner": small}))
    always |= dict.fromkeys(["num_hidden_layers", "intermediate_size"], small)
    always |= {"hidden_size": st.just(128), "num_attention_heads": st.just(32)}
    maybe |= dict.fromkeys(["attention_bias", "mlp_bias"], st.booleans())
    maybe |= {"head_dim": st.just(6), "num_key_value_heads": st.sampled_from([1, 2, 32])}
    if kind in ("mixtral", "qwen3_moe", "gpt_oss"):
        always |= {"num_local_experts": small, "num_experts_per_tok": st.just(1)}
    if kind == "qwen3_moe":
        always |= {"moe_intermediate_size": small}
        maybe |= {"decoder_sparse_step": small, "mlp_only_layers": st.just([0, 3])}
    return draw(st.fixed_dictionaries(always, optional=maybe))


@settings(max_examples=150)
@given(configurations())
def test_any_configuration_has_the_parameters_of_transformers(config):
    model = on_meta(transformers.AutoConfig.for_model(**config))
    assert shape_in(config).parameters == model.num_parameters()


def test_lora_counts_the_adapters_of_every_projection():
    shape = SHAPES["qwen2.5-7b"]
    layers = [m for n, m in on_meta(config_of(shape.config())).named_modules() if "_proj" in n]
    assert shape.lora_parameters(16) == sum(16 * (m.in_features + m.out_features) for m in layers)


def test_it_is_within_a_tenth_of_the_records_from_a_gpu(tmp_path):
    lab, compared = workshop.open("standard", site="h100-apptainer", workdir=tmp_path), 0
    for item in references.load_all(ROOT):
        if item.job in ("06_profiling/climb", "06_profiling/benchmark"):
            for name, plan in plans_of(lab.job(item.job), H100).items():
                if "plain" not in name:  # That loop is not Automodel's.
                    found = item.result.get("variants", {}).get(name, item.result)
                    assert plan.peak_gib == pytest.approx(found["peak_gib"], rel=0.1), name
                    compared += 1
    assert compared >= 8


@pytest.mark.parametrize(
    ("model", "layout", "said"),
    [
        ("llama-1m", {"gpus": 6, "tp": 2, "pp": 2}, "the number of GPUs"),
        ("qwen2.5-7b", {"gpus": 8, "tp": 8}, "key-value heads"),
        ("llama-1m", {"gpus": 8, "pp": 8, "micro_batch": 8}, "cannot fill"),
        ("llama-1m", {"gpus": 4, "pp": 4, "micro_batch": 2}, "at least 4 pieces"),
        ("llama-1m", {"gpus": 2, "pp": 2, "micro_batch": 5, "pp_micro_batch": 2}, "piece"),
        ("llama-1m", {"gpus": 4, "batch": 12, "micro_batch": 2}, "global batch"),
        ("llama-1m", {"gpus": 4, "replicas": 3}, "replicas"),
        ("llama-1m", {"gpus": 2, "ep": 2}, "no experts"),
        ("llama-1m", {"gpus": 2, "tp": 2, "sequence_parallel": True, "context": 99}, "length"),
        ("llama-1m", {"sequence_parallel": True}, "tp above 1"),
        ("llama-1m", {"gpus": 4, "tp": 2, "pp": 2, "sequence_parallel": True}, "in a pipeline"),
        ("llama-1m", {"tp": "2"}, "tp cannot be '2'"),
        ("qwen3-1.7b", {"gpus": 2, "pp": 2, "micro_batch": 2}, "shares the embedding"),
        ("qwen3-moe-1m", {"gpus": 4, "tp": 2, "ep": 4}, "dp . cp"),
        ("qwen3-moe-1m", {"gpus": 3, "ep": 3}, "number of experts"),
        ("gpt2-124m", {}, "1024 positions"),
    ],
)
def test_an_impossible_layout_is_refused(model, layout, said):
    with pytest.raises(Impossible, match=said):
        check(SHAPES[model], Layout(**layout))


@settings(max_examples=25)
@given(
    st.sampled_from([n for n in SHAPES if n.endswith("b")]),
    st.sampled_from([1, 3, 8, 24, 64]),
    st.sampled_from([1024, 32768]),
)
def test_a_ranking_fits_and_advice_is_given_when_nothing_does(model, gpus, context):
    start = plans.Plan(SHAPES[model], Layout(gpus=gpus, context=context), H100)
    found = plans.ranked(start)
    speeds = [round(plan.tokens_per_s, 3) for plan in found]
    assert speeds == sorted(speeds, reverse=True)
    assert all(0 < plan.peak_gib <= 0.9 * 79 and plan.layout.gpus == gpus for plan in found)
    assert bool(found) == plans.smallest(start).fits
    if not found and (larger := start.enlarged()):
        assert larger.fits
        assert f"use {larger.layout.gpus} GPUs" in start.advice()


def test_a_batch_too_small_for_data_parallelism_alone_is_searched_for():
    found = planner.answer("qwen2.5-7b", "h100", 8, gpus=8, batch=4)
    assert found["fits"]
    assert {row["batch"] for row in found["layouts"]} == {4}


def test_ddp_sends_two_trips_and_fsdp_three():
    shape, fp32 = SHAPES["llama-1m"], Layout(gpus=4, weight_bytes=4, compute_bytes=4)
    trip = 4 * shape.parameters * 3 / 4
    assert sum(timing.sent_bytes(shape, fp32).values()) == 3 * trip
    assert sum(timing.sent_bytes(shape, dataclasses.replace(fp32, replicas=4)).values()) == 2 * trip


def test_deferring_the_sync_keeps_whole_gradients():
    shape, layout = SHAPES["qwen2.5-7b"], Layout(gpus=8, batch=16)
    prompt = memory.estimate(shape, dataclasses.replace(layout, deferred_sync=False))
    assert memory.estimate(shape, layout).peak - prompt.peak > 3 * shape.parameters


def test_the_command_answers_in_json_and_refuses_with_2():
    reply = json.loads(cli("plan", "Qwen/Qwen3-1.7B", "--gpu", "h100", "--json").stdout)
    assert (reply["parameters"], reply["fits"]) == (1_720_574_976, True)
    too_large = cli("plan", "llama-3.3-70b", "--gpus", "2")
    assert too_large.returncode == 0
    assert "does not fit" in too_large.stdout
    assert "Fix: use 16 GPUs" in too_large.stdout
    assert "never on several" in too_large.stdout
    refused = cli("plan", "qwen3-1.7b", "--gpus", "8", "--tp", "3")
    assert (refused.returncode, refused.stdout) == (2, "")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not valid JSON"),
        ('{\n"model_type": llama}', "line 2"),
        ("[]", "no model's configuration"),
        ("{}", "names no model_type"),
        ('{"model_type": "llama"}', "num_hidden_layers is missing"),
        ('{"model_type": "llama", "num_hidden_layers": -1}', "cannot be -1"),
    ],
)
def test_a_bad_configuration_is_named(tmp_path, text, said):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(workshop.WorkshopError, match=said):
        shape_of(str(tmp_path), Context.find())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = json.dumps(SHAPES["qwen3-1m"].config(), indent=1)
    (file := tmp_path / "my model.json").write_text(text, encoding=encoding, newline="\r\n")
    assert shape_of(str(file), Context.find()) == SHAPES["qwen3-1m"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("pp_size: 2", "pp_size: 3", "variant 'PP'.*GPUs"), ("seed: 1", "seed: [", "line")],
)
def test_an_edit_that_is_impossible_is_refused_before_anything_is_queued(lab, old, new, said):
    job = lab.job("03_distributed/layouts")
    job.recipe.write_text(job.recipe.read_text().replace(old, new))
    with pytest.raises(workshop.WorkshopError, match=said):
        lab.submit(job)
    assert not list(lab.workdir.rglob("run.json"))


@pytest.mark.parametrize("site", ["h100-apptainer", "h200-pyxis", "a10g-pcie"])
@pytest.mark.parametrize("size", ["standard", "full"])
def test_the_lessons_jobs_fit_the_example_sites(tmp_path, monkeypatch, site, size):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    lab = workshop.open(size, site=site, workdir=tmp_path)
    jobs = [lab.job(name).spec for name in job_names(ROOT)]
    warned = {job.name for job in jobs if preflight.review(job, files_of(job), insist=True)}
    # That recipe's 128 GPUs are part of what it is, so it is not grown.
    assert warned == ({"14_scaling/llama70b"} if (site, size) == ("a10g-pcie", "full") else set())


def test_smaller_cards_get_more_gpus_and_a_count_that_is_given_stays(tmp_path):
    h200, a10g = (
        workshop.open("full", site=s, workdir=tmp_path) for s in ("h200-pyxis", "a10g-pcie")
    )
    name = "14_scaling/4_tensor"
    assert h200.job(name).parameters["gpus"] < a10g.job(name).parameters["gpus"]
    assert a10g.job(name, gpus=4).parameters["gpus"] == 4
    assert h200.job("14_scaling/7_sharded_experts").parameters["gpus"] == 64


@pytest.mark.parametrize("name", LARGE)
def test_automodel_builds_each_published_model_on_the_meta_device(tmp_path, name):
    from nemo_automodel._transformers.registry import ModelRegistry
    from nemo_automodel.components.models.common import BackendConfig
    from nemo_automodel.recipes._dist_utils import parse_distributed_section

    job = workshop.open("full", site="h100-apptainer", workdir=tmp_path).job(name)
    recipe = yaml.safe_load(job.recipe.read_text())
    if "variants" in recipe:
        [(_, recipe)] = recipes.variants(recipe)
    sizes = parse_distributed_section(recipe["distributed"])["parallelism_sizes"]
    assert (sizes.tp_size, sizes.pp_size) == tuple(job.parameters.get(n, 1) for n in ("tp", "pp"))
    config = config_of(recipe["model"]["config"])
    if config.model_type == "gpt2":
        model = on_meta(config)
    else:
        backend = {k: v for k, v in recipe["model"].get("backend", {}).items() if k != "_target_"}
        with torch.device("meta"), pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.cuda, "current_device", lambda: 0)
            own = ModelRegistry.model_arch_name_to_cls[config.architectures[0]]
            model = own(config, backend=BackendConfig(**backend))
    assert sum(p.numel() for p in model.parameters()) == SHAPES[job.parameters["model"]].parameters


def test_cp_pads_a_sequence_and_sp_does_not():
    check(SHAPES["llama-1m"], Layout(gpus=4, cp=4, context=100))
    both = Layout(gpus=8, cp=2, tp=4, sequence_parallel=True, context=101)
    check(SHAPES["llama-300m"], both)  # It is padded to 104, and so 52 on a rank.
    with pytest.raises(Impossible, match="sequence parallelism splits"):
        check(SHAPES["llama-300m"], dataclasses.replace(both, context=100))


def test_expert_traffic_is_that_of_gathering_every_token():
    shape, layout = SHAPES["gpt-oss-120b"], Layout(gpus=8, ep=8)
    rows = shape.layers * layout.context * shape.width * 2
    forward, backward = 7 + 28, 28 + 14  # An all-reduce takes two trips, and fp32 is twice as wide.
    assert timing.sent_bytes(shape, layout)["ep"] == (forward + backward) * rows


@pytest.mark.parametrize(("site", "card"), [("a10g-pcie", "a10g"), ("h100-apptainer", "h100")])
def test_lesson_10s_lengths_fit_and_memory_is_a_line_through_them(tmp_path, site, card):
    job = workshop.open("standard", site=site, workdir=tmp_path).job("10_long_context/lengths")
    planned = plans_of(job, card_named(card))
    assert all(plan.fits for plan in planned.values())
    first, second, _, last = (planned[str(n)].peak_gib for n in job.parameters["lengths"])
    assert first + 7 * (second - first) == pytest.approx(last, rel=0.02)


@pytest.mark.parametrize(("site", "card"), [("a10g-pcie", "h200"), ("h100-apptainer", "gb200")])
def test_even_a_fast_gpu_sets_the_pace_of_lesson_10s_longest_length(tmp_path, site, card):
    """Or a step of half the length takes over half the time, and a token there costs more."""
    job = workshop.open("standard", site=site, workdir=tmp_path).job("10_long_context/lengths")
    longest = plans_of(job, card_named(card))[str(job.parameters["lengths"][-1])]
    python_seconds = 0.0065 * longest.shape.layers  # the slowest that a record has
    assert longest.step_seconds / 2 > 2 * python_seconds
