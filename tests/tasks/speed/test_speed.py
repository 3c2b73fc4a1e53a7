"""The tuned loss, and the arithmetic and summaries that speeds are judged by."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import workshop
from tests.support import ROOT
from workshop.course import references
from workshop.planning.formats import FORMATS
from workshop.planning.hardware import card_named
from workshop.planning.models import SHAPES
from workshop.tasks.clipped_adam import ClippedAdam
from workshop.tasks.common import variants
from workshop.tasks.common.errors import TaskError
from workshop.tasks.speed import trace

pytestmark = pytest.mark.xdist_group("speed")


@pytest.mark.parametrize("as_compiled", [False, True])
@pytest.mark.parametrize(("fp8", "tolerance"), [(False, 1e-5), (True, 0.1)])
@pytest.mark.parametrize("frozen", [False, True])
def test_the_head_loss_is_cross_entropy(monkeypatch, as_compiled, fp8, tolerance, frozen):
    from workshop.tasks import head_loss

    monkeypatch.setattr(head_loss.fused_loss, "LOGITS_AT_ONCE", 16 * 48)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: as_compiled)
    torch.manual_seed(0)
    hidden = torch.randn(2, 21, 32, requires_grad=True)
    weight = (torch.randn(48, 32) / 6).requires_grad_(not frozen)
    labels = torch.randint(48, (2, 21)).masked_fill(torch.rand(2, 21) < 0.3, -100)
    ours = head_loss.HeadLoss("float32", compiled=False, fp8=fp8)(hidden, labels, weight, 50)
    logits = (hidden @ weight.T).flatten(0, 1)
    theirs = functional.cross_entropy(logits, labels.flatten(), reduction="sum") / 50
    inputs = [hidden] if frozen else [hidden, weight]
    found, wanted = ([loss, *torch.autograd.grad(3 * loss, inputs)] for loss in (ours, theirs))
    errors = [((a - b).norm() / b.norm()).item() for a, b in zip(found, wanted, strict=True)]
    assert max(errors) < tolerance
    assert (max(errors) > 1e-3) == fp8


@pytest.mark.parametrize("max_norm", [0.5, 1e3])
def test_clipped_adam_is_clipping_and_then_adamw(max_norm):
    torch.manual_seed(0)
    ours, theirs, unclipped = (copy.deepcopy(m) for m in [torch.nn.Linear(5, 7)] * 3)
    settings = {"lr": 0.05, "betas": (0.8, 0.9), "weight_decay": 0.1}
    optimizers = [ClippedAdam(ours.parameters(), compiled=False, **settings)]
    optimizers += [torch.optim.AdamW(m.parameters(), **settings) for m in (theirs, unclipped)]
    optimizers[0].max_norm = max_norm
    for step in range(6):
        rows = torch.randn(3, 5) * (1 + step % 3)
        for model in (ours, theirs, unclipped):
            model(rows).square().sum().backward()
            if step == 1:
                model.bias.grad = None
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        torch.testing.assert_close(optimizers[0].norm, norm)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(*(o.state_dict()["state"] for o in optimizers[:2]))
    assert torch.allclose(ours.weight, unclipped.weight, atol=1e-4) == (max_norm > 1)


@pytest.mark.parametrize(
    ("name", "billions"), [("qwen3-0.6b", 0.596), ("qwen3-1.7b", 1.721), ("qwen2.5-7b", 7.616)]
)
def test_shapes_have_the_published_size_and_automodels_flops(name, billions):
    import transformers
    from nemo_automodel.components.utils.flops_utils import qwen3_flops

    settings = SHAPES[name].config()
    config = getattr(transformers, settings.pop("_target_").partition(".")[2])(**settings)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    assert round(model.num_parameters() / 1e9, 3) == billions
    assert SHAPES[name].flops_per_token(2048) == pytest.approx(qwen3_flops(config, 1, 2048) / 2048)


@given(st.floats(-448, 448, width=32), st.integers(0, 12))
def test_the_formats_round_as_torch_does(value, halvings):
    kinds = {"bf16": torch.bfloat16, "e5m2": torch.float8_e5m2, "e4m3": torch.float8_e4m3fn}
    tensor = torch.tensor(value / 2**halvings)
    for name, dtype in kinds.items():
        assert FORMATS[name].nearest(tensor.item()) == tensor.to(dtype).item()
        assert FORMATS[name].largest == torch.finfo(dtype).max


@pytest.mark.parametrize(
    ("name", "card"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"), ("NVIDIA H100 PCIe", "H100 PCIe"), ("l40s", "L40S"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB"), ("NVlink_A100_40GB", "A100"), ("a10g", "A10G"),
        ("NVIDIA L40", None), ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None), ("", None),
    ],
)  # fmt: skip
def test_a_card_is_known_by_its_name(name, card):
    assert getattr(card_named(name), "name", None) == card


def test_a_gpu_without_fp8_is_refused_before_anything_is_queued(tmp_path):
    lab = workshop.open(site="a10g-pcie", workdir=tmp_path)
    with pytest.raises(workshop.WorkshopError, match="the A10G, has no FP8"):
        lab.run(lab.job("09_fp8/compare"))
    assert not list(tmp_path.rglob("run.json"))
    climb = dict(variants.read(lab.job("06_profiling/climb").recipe))
    assert not [name for name in climb if "FP8" in name]
    tiny = workshop.open("tiny", site="a10g-pcie", workdir=tmp_path)
    assert tiny.supports(tiny.job("09_fp8/compare"))


def test_the_climb_keeps_model_batch_and_precision_and_ends_at_the_tuned_path(tmp_path):
    lab = workshop.open(site="h200-pyxis", workdir=tmp_path)
    climb = dict(variants.read(lab.job("06_profiling/climb").recipe))
    for recipe in climb.values():
        assert recipe["model"] == climb["stock"]["model"]
        assert recipe["step_scheduler"]["global_batch_size"] == 8
    for dtype, rung in (("bf16", "Triton kernels"), ("fp8", "FP8 head")):
        [(_, tuned)] = variants.read(lab.job("06_profiling/point", dtype=dtype).recipe)
        for section in ("optimizer", "loss_fn", "distributed", "dataset", "fp8", "fused_blocks"):
            assert tuned.get(section) == climb[rung].get(section)


def test_a_variant_with_a_misspelt_section_is_refused(tmp_path):
    (tmp_path / "r.yaml").write_text("optimizer: {}\nvariants: {a: {optimiser.fused: true}}")
    with pytest.raises(TaskError, match="no section 'optimiser'"):
        list(variants.read(tmp_path / "r.yaml"))


def test_a_trace_counts_each_moment_once():
    def event(name, start, length, cat="kernel"):
        return {"name": name, "ts": 1000 * start, "dur": 1000 * length, "cat": cat}

    events = [
        event("nvjet_tst_256x128", 1, 4),
        event("cudnn_generated_fort_native_sdpa_sm90_flash_fprop", 4, 3),
        event("triton_poi_fused__scaled_dot_product_cudnn_attention_mul_2", 8, 1),
        event("aten::linear", 1, 6, "cpu_op"),
        event("aten::mm", 2, 2, "cpu_op"),
    ]
    on_gpu, on_cpu = (trace.time_ms(events, gpu, 10) for gpu in (True, False))
    assert {k: ms for k, ms in on_gpu.items() if ms} == {
        "matmul": 4, "attention": 2, "other arithmetic": 1, "idle": 3,
    }  # fmt: skip
    assert (on_cpu["matmul"], on_cpu["idle"]) == (6, 4)


def test_a_brief_spike_of_memory_survives_thinning():
    sizes = [0] * 5000 + [2**30, -(2**30)] + [0] * 5000
    events = [
        {"name": "[memory]", "ts": n, "args": {"Device Type": 1, "Bytes": size, "Addr": 8}}
        for n, size in enumerate(sizes)
    ]
    assert set(trace.memory_gib(events, True, 2**31)) == {2, 3}
    assert set(trace.memory_gib(events, False, 2**31)) == {2}


def test_a_buffer_that_another_thread_freed_does_not_count_for_the_rest_of_the_step():
    changes = [(8, 1), (8, 1), (16, 1), (24, 2), (24, -2), (8, -1)]
    events = [
        {"name": "[memory]", "ts": n, "args": {"Device Type": 0, "Bytes": gib * 2**30, "Addr": at}}
        for n, (at, gib) in enumerate(changes)
    ]
    assert trace.memory_gib(events, False, 0) == [0, 1, 3, 1, 0]


def test_the_readme_gives_the_records_figures():
    records = references.load_all(ROOT)
    results = {item.job: item.result for item in records if "H100" in item.hardware}
    speed = {n: v["tokens_per_s"] for n, v in results["06_profiling/climb"]["variants"].items()}
    readme = (ROOT / "README.md").read_text()
    for ours, plain in (
        ("Triton kernels", "plain PyTorch"),
        ("FP8 head", "plain PyTorch, FP8"),
    ):
        to_stock, to_plain = (f"{speed[ours] / speed[n]:.2f}\u00d7" for n in ("stock", plain))
        assert f"| {speed[ours]:,.0f} | {to_stock} stock Automodel; {to_plain} plain" in readme
    lora = results["06_profiling/benchmark"]["tokens_per_s"]
    assert f"| {lora:,.0f} | {lora / 14110:.2f}\u00d7" in readme


@pytest.mark.parametrize("name", ["90-lora", "90-gpt2"])
def test_a_users_recipe_is_recorded_as_fast_as_plain_pytorch_and_the_readme_says_so(name):
    found = references.Reference(ROOT / f"book/reference/{name}.json").result
    ours, plain = found["tokens_per_s"], found["plain_tokens_per_s"]
    assert ours >= plain
    assert f"| {ours:,.0f} | {ours / plain:.2f}\u00d7 plain" in (ROOT / "README.md").read_text()


def test_every_step_of_the_recorded_track_is_a_whole_batch():
    record = references.Reference(ROOT / "book/reference/06-track.json")
    step_tokens = record.parameters["batch"] * record.parameters["context"]
    assert set(record.metrics.eval("tokens / step")) == {step_tokens}


def test_the_recorded_climb_has_todays_steps_and_keeps_its_gains(tmp_path):
    lab = workshop.open("standard", site="h100-apptainer", workdir=tmp_path)
    records = lab.references(climb := lab.job("06_profiling/climb"))
    for record in records:
        assert list(record.result["variants"]) == [name for name, _ in variants.read(climb.recipe)]
    [record] = (item for item in records if "H100" in item.hardware)  # the targets' card
    speed = {name: found["tokens_per_s"] for name, found in record.result["variants"].items()}
    assert speed["Triton kernels"] >= max(1.9 * speed["stock"], speed["plain PyTorch"])
    assert speed["FP8 head"] >= max(2.4 * speed["stock"], speed["plain PyTorch, FP8"])
