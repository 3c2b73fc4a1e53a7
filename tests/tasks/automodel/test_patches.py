"""Each patch beside Automodel without it. If a "still needed" line fails, delete that patch.

Automodel changes its process's logging and signals, and a CPU's patches cannot be undone. So all
the tests' bodies run in one other process, which imports Automodel once.
"""

import contextlib
import errno
import importlib
import inspect
import io
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

pytestmark = pytest.mark.xdist_group("patches")
COMPONENTS = "nemo_automodel.components"
BODIES, ON_A_CPU = {}, {}
LORA = {"_target_": f"{COMPONENTS}._peft.lora.PeftConfig", "target_modules": ["*_proj"]}


def error_of(work):
    try:
        work()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def cpu_probes():
    """What each of cpu.py's patches makes possible."""
    import torch
    from torch.distributed.tensor.experimental._context_parallel import _attention as ring
    from torch.nn.attention.flex_attention import create_block_mask

    def part(name):
        return importlib.import_module(f"{COMPONENTS}.{name}")

    def named_fp8_recipe():
        fp8 = part("quantization.fp8")
        config = fp8.FP8Config(enabled=True, recipe_name="rowwise", emulate=True)
        fp8.apply_fp8_to_model(torch.nn.Sequential(torch.nn.Linear(16, 16)), config=config)

    def flex_attention():
        q = torch.randn(1, 1, 8, 16, requires_grad=True)
        mask = create_block_mask(lambda b, h, i, j: i >= j, 1, 1, 8, 8, device="cpu")
        attend = part("attention.flex_attention").FlexAttention.flex_attn
        attend(q, q, q, block_mask=mask, enable_gqa=True, return_lse=True)[0].sum().backward()

    def staging():
        stager = part("checkpoint.checkpointing").DefaultStager()
        stager.stage({"weight": torch.ones(2)}).result()
        stager.close()

    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    return {
        "torch.cuda": lambda: set_up().run_train_validation_loop(),
        "named FP8 recipe": named_fp8_recipe,
        "FlexAttention": flex_attention,
        "staging": staging,
        "ring attention": lambda: ring.custom_ops[kernel],
    }


def start(folder):
    import torch

    from workshop.tasks.automodel import imports, startup

    imports.import_recipe()
    ON_A_CPU["imported"] = {"sklearn", "scipy.optimize", "scipy.stats"} & sys.modules.keys()
    with contextlib.chdir(folder), mock.patch("torch.cuda.is_available", lambda: False):
        torch.compiler.set_stance("force_eager")
        ON_A_CPU.update({name: error_of(probe) for name, probe in cpu_probes().items()})
    startup.prepare(torch.device("cpu"))


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(start, tmp_path_factory.mktemp("start")).result()
            yield pool


def call(name, folder):
    with contextlib.chdir(folder):
        try:
            BODIES[name]()
        except pytest.fail.Exception as failure:  # It cannot be sent to another process.
            raise AssertionError(str(failure)) from None


def in_worker(body):
    BODIES[body.__name__] = body

    def test(worker, tmp_path):
        worker.submit(call, body.__name__, tmp_path).result()

    return test


def make(**changes):
    """Automodel's own recipe for two steps of a very small model. `a__b` is `b` in section `a`."""
    from workshop.tasks.automodel import startup, trainer

    shape = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    data = {
        "_target_": f"{COMPONENTS}.datasets.llm.mock_iterable_dataset.MockIterableDataset",
        "vocab_size": 32,
        "seq_len": 8,
        "batch_size": 1,
        "num_samples": 4,
    }
    loader = {"_target_": "torch.utils.data.DataLoader", "batch_size": None}
    settings = {
        "recipe": "TrainFinetuneRecipeForNextTokenPrediction",
        "model": {
            "_target_": "nemo_automodel.NeMoAutoModelForCausalLM.from_config",
            "torch_dtype": "float32",
            "config": {"_target_": "transformers.Qwen3Config", "vocab_size": 32, **shape}
            | {"num_hidden_layers": 1, "num_key_value_heads": 1, "head_dim": 16},
        },
        "step_scheduler": {"global_batch_size": 1, "local_batch_size": 1, "max_steps": 2},
        "optimizer": {"_target_": "torch.optim.AdamW", "lr": 0.01},
        "loss_fn": {"_target_": f"{COMPONENTS}.loss.masked_ce.MaskedCrossEntropy"},
        "dataset": data,
        "dataloader": loader,
        "validation_dataset": dict(data),
        "validation_dataloader": dict(loader),
        "dist_env": {"backend": "gloo"},
        "distributed": {"strategy": "fsdp2", "mp_policy": {"param_dtype": "bfloat16"}},
        "checkpoint": {"enabled": False, "checkpoint_dir": "saved"},
    }
    for name, value in changes.items():
        section, _, key = name.rpartition("__")
        (settings[section] if section else settings)[key] = value
    Path("recipe.yaml").write_text(yaml.safe_dump(settings))
    return startup.make_recipe(trainer.load_config("recipe.yaml"))


def set_up(**changes):
    (recipe := make(**changes)).setup()
    return recipe


def logits_of(recipe):
    import torch

    return recipe.model_parts[0](torch.zeros(1, 4, dtype=torch.long)).logits


def hooks_of(recipe_class):
    """Public names under which a recipe might take a callback."""
    names = [*dir(recipe_class), *inspect.signature(recipe_class).parameters]
    return [n for n in names if n[0] != "_" and ("hook" in n or "callback" in n or n[:3] == "on_")]


@in_worker
def test_a_cpu_needs_each_of_its_patches():
    for name, probe in cpu_probes().items():
        assert ON_A_CPU[name], f"still needed: {name}"
        assert error_of(probe) is None, name


@in_worker
def test_scipy_and_scikit_learn_are_imported_only_once_transformers_calls_them():
    assert not ON_A_CPU["imported"]
    generation = sys.modules["transformers.generation.candidate_generator"]
    detection = sys.modules["transformers.loss.loss_for_object_detection"]
    assert hasattr(generation, "roc_curve"), "still needed"
    assert list(detection.linear_sum_assignment([[5, 1], [1, 5]])[1]) == [1, 0]


@in_worker
def test_metrics_are_seen_while_automodels_file_is_still_empty():
    from workshop.tasks.automodel import live_metrics

    recipe, seen, validated = set_up(step_scheduler__val_every_steps=1), [], []
    assert not hooks_of(type(recipe)), "still needed"
    file = Path("saved/training.jsonl")
    live_metrics.after_step(recipe, lambda sample: seen.append((sample.step, file.read_text())))
    live_metrics.after_validation(recipe, lambda sample: validated.append(sample.step))
    with mock.patch.object(
        recipe, "_run_validation_epoch", wraps=recipe._run_validation_epoch
    ) as v:
        recipe.run_train_validation_loop()
    assert seen == [(0, ""), (1, "")], "still needed"
    assert validated == [0, 1]
    assert v.call_count == 2, "still needed: Automodel does not validate before the first step"


@in_worker
def test_a_progress_bar_would_be_drawn_into_a_file():
    from workshop.tasks.automodel import live_metrics

    def log_of(recipe):
        with contextlib.redirect_stderr(io.StringIO()) as log:
            recipe.run_train_validation_loop()
        return log.getvalue()

    assert "\rTraining" in log_of(set_up()), "still needed"
    live_metrics.hide_progress_bar(recipe := set_up())
    assert "\r" not in log_of(recipe)


@in_worker
def test_a_save_would_rename_a_folder_and_keep_files_for_each_rank():
    """`Trainer` changes both, for buckets and for resuming on another number of ranks."""
    from workshop.tasks.automodel import trainer
    from workshop.tasks.train.progress import Progress

    def save(recipe, step):
        recipe.save_checkpoint(0, step, 1.0, None)
        return list(Path("saved").glob(f"*step_{step}/*/*dp_rank*"))

    stock = set_up(checkpoint__enabled=True)
    assert save(stock, 0), "still needed: untrack_state"
    rename = os.rename

    def as_a_bucket(source, target):
        if Path(source).is_dir():
            raise OSError(errno.ENOTSUP, "a bucket renames no folder")
        rename(source, target)

    with mock.patch("os.rename", as_a_bucket):
        assert error_of(lambda: save(stock, 1)), "still needed: shutil.move"
        ours = trainer.Trainer(trainer.load_config("recipe.yaml"), Progress({}, 2, 1, []))
        assert not save(ours.recipe, 2)
    assert list(Path("saved").glob("*step_2/model"))


@in_worker
def test_batches_and_saves_can_be_watched():
    from workshop.tasks.automodel import hooks

    recipe, events = set_up(checkpoint__enabled=True), []
    assert not hooks_of(type(recipe)), "still needed"
    assert not hasattr(recipe, "get_dp_rank"), "still needed"

    @contextlib.contextmanager
    def saving(step):
        events.append(f"saving {step}")
        yield
        events.append("saved")

    def halfway():
        events.append([bool(list(Path().glob(f"saved/*/{part}/*"))) for part in ("model", "optim")])

    hooks.before_step(recipe, lambda batches: events.append(batches[0]["input_ids"].shape))
    hooks.around_save(recipe, saving)
    hooks.in_mid_save(recipe, halfway)
    recipe.run_train_validation_loop()
    assert events == [(1, 8), (1, 8), "saving 2", [True, False], "saved"]
    assert hooks.data_parallel_rank(recipe) == 0


@in_worker
def test_one_rank_would_ignore_the_precision_policy():
    import torch

    from workshop.tasks.automodel import precision

    recipe = set_up()
    assert logits_of(recipe).dtype == torch.float32, "still needed"
    precision.autocast_on_one_rank(recipe, torch.device("cpu"), torch.bfloat16)
    streams = []
    block = recipe.model_parts[0].model.layers[-1]
    block.register_forward_pre_hook(lambda block, args: streams.append(args[0].dtype))
    assert logits_of(recipe).dtype == torch.bfloat16
    assert streams == [torch.bfloat16], "the residual stream is as it is under FSDP2"


@in_worker
def test_a_step_would_clip_tensor_by_tensor_and_slice_its_mesh_anew():
    import torch
    from torch.distributed.device_mesh import DeviceMesh

    from workshop.tasks.automodel.idle_time import ShortPauses

    def step(recipe):
        ids, cut = torch.arange(8)[None], DeviceMesh._create_sub_mesh
        with (
            mock.patch("torch.nn.utils.clip_grad_norm_", wraps=torch.nn.utils.clip_grad_norm_) as c,
            mock.patch.object(DeviceMesh, cut.__name__, autospec=True, side_effect=cut) as slices,
        ):
            recipe.timestamp = 0
            sample = recipe._run_train_optim_step([{"input_ids": ids, "labels": ids + 1}], 1.0)
        return float(sample.metrics["grad_norm"]), c.call_count, slices.call_count

    step(stock := set_up())
    wanted, clips, slices = step(stock)
    assert not clips and slices, "still needed"
    ours, pauses, has_gradient = set_up(), ShortPauses(), []
    weight = next(ours.model_parts[0].parameters())
    for _ in range(2):
        with pauses.step(lambda: has_gradient.append(weight.grad is not None)):
            found = step(ours)
    assert found == (pytest.approx(wanted, rel=1e-5), 1, 0)
    assert has_gradient == [True, True]


@in_worker
def test_adapters_would_be_in_bf16_and_each_of_its_own_class():
    import torch

    from workshop.tasks.automodel import lora, precision

    [model] = set_up(peft=LORA).model_parts

    def dtypes():
        return {weight.dtype for weight in model.parameters() if weight.requires_grad}

    def classes():
        return {type(module) for module in model.modules() if hasattr(module, "lora_A")}

    assert dtypes() == {torch.bfloat16}, "still needed"
    assert len(classes()) == 7, "still needed"
    precision.keep_adapters_in_fp32(model)
    lora.share_layer_class(model)
    assert (dtypes(), len(classes())) == ({torch.float32}, 1)


@in_worker
def test_beside_a_frozen_bf16_base_an_adapter_has_the_precision_that_the_recipe_names():
    import torch

    from workshop.tasks.automodel import precision

    def trained_in(**changes):
        recipe = set_up(model__torch_dtype="bfloat16", **changes)
        precision.follow_recipe(recipe, recipe.cfg, torch.device("cpu"))
        return {w.dtype for w in recipe.model_parts[0].parameters() if w.requires_grad}

    assert trained_in(peft=LORA | {"lora_dtype": "float32"}) == {torch.float32}
    assert trained_in(peft=LORA) == trained_in() == {torch.bfloat16}


@in_worker
def test_a_recipe_cannot_leave_clipping_to_its_optimizer():
    from workshop.tasks.automodel import live_metrics

    ours = {"_target_": "workshop.tasks.clipped_adam.ClippedAdam", "lr": 0.01, "compiled": False}
    recipe, norms = set_up(optimizer=ours, clip_grad_norm={"max_norm": None}), []
    assert recipe.max_grad_norm == 1, "still needed"
    recipe.optimizer[0].connect(recipe)
    live_metrics.after_step(recipe, lambda sample: norms.append(sample.metrics["grad_norm"]))
    recipe.run_train_validation_loop()
    assert (recipe.max_grad_norm, recipe.optimizer[0].max_norm) == (None, 1)
    assert norms[-1] == float(recipe.optimizer[0].norm) > 0


@in_worker
def test_a_fused_loss_would_ask_for_every_blocks_hidden_state():
    def asks(connected):
        ours = {"_target_": "workshop.tasks.head_loss.HeadLoss", "compiled": False}
        recipe, asked = set_up(loss_fn=ours), set()
        if connected:
            recipe.loss_fn.connect(recipe)
        recipe.model_parts[0].register_forward_pre_hook(
            lambda _, args, kwargs: asked.add(kwargs["output_hidden_states"]), with_kwargs=True
        )
        recipe.run_train_validation_loop()
        return asked

    assert asks(connected=False) == {True}, "still needed"
    assert asks(connected=True) == {False}


@in_worker
def test_stopping_and_resuming():
    from workshop.tasks.automodel import live_metrics, resuming

    recipe = set_up(checkpoint__enabled=True, step_scheduler__max_steps=4)
    steps = recipe.step_scheduler
    assert not [n for n in dir(steps) + dir(steps.sig_handler) if "stop" in n], "still needed"
    live_metrics.after_step(recipe, lambda sample: resuming.save_and_stop(recipe))
    recipe.run_train_validation_loop()
    assert 0 < steps.step < 4
    [saved] = (str(path.absolute()) for path in Path().glob("saved/epoch_*"))
    assert set_up(checkpoint__restore_from=saved).step_scheduler.step == 0, "still needed"
    resuming.take_over_loading(recipe := make(), lambda load: load(saved))
    recipe.setup()
    assert (recipe.step_scheduler.step, recipe.checkpointer.config.enabled) == (steps.step, False)


@in_worker
def test_a_new_rank_would_find_no_files():
    from workshop.tasks.automodel import resuming
    from workshop.tasks.stream import Stream

    checkpointer, stream = set_up().checkpointer, Stream(4, vocab_size=9)
    before = SimpleNamespace(state_dict=lambda: {"seen": 6})
    checkpointer.save_on_dp_ranks(before, "data", "step")
    checkpointer.save_on_global_ranks(before, "rng", "step")
    checkpointer.dp_rank = 1
    loads = (
        lambda: checkpointer.load_on_dp_ranks(stream, "data", "step"),
        lambda: checkpointer.load_on_global_ranks(stream, "rng", "step"),
    )
    with mock.patch("torch.distributed.get_rank", lambda *_: 1):
        assert all("FileNotFoundError" in error_of(load) for load in loads), "still needed"
        resuming.on_any_ranks(checkpointer)
        assert list(map(error_of, loads)) == [None, None]
    assert stream.state_dict() == {"seen": 6}
    assert error_of(lambda: checkpointer.load_on_global_ranks(stream, "rng", "elsewhere"))


@in_worker
def test_a_recipe_would_leave_torchs_settings_changed_and_its_memory_held():
    import torch

    from workshop.tasks.automodel import cleanup

    def state():
        inductor = torch._inductor.config
        return torch.backends.cuda.cudnn_sdp_enabled(), inductor.emulate_precision_casts

    restore = cleanup.remember_torch_settings()
    recipe = set_up(
        distributed__activation_checkpointing=True, fp8={"enabled": True, "recipe_name": "rowwise"}
    )
    recipe.run_train_validation_loop()
    assert state() == (False, True), "still needed"
    assert recipe.optimizer[0].state, "still needed"
    restore()
    cleanup.free_device(recipe)
    assert state() == (True, False)
    assert not recipe.optimizer[0].state
    assert all(weight.is_meta for weight in recipe.model_parts[0].parameters())


@in_worker
def test_the_benchmark_recipe_would_import_wandb():
    from workshop.tasks.automodel import without_wandb

    timing = {"warmup_steps": 1, "peak_tflops": 1, "nsys_start": -1, "nsys_end": -1}
    changes = {"recipe": "BenchmarkingRecipeForNextTokenPrediction"}
    changes["benchmark"] = timing | {"nsys_ranks": []}
    with mock.patch.dict(sys.modules, wandb=None):
        assert "wandb" in error_of(lambda: set_up(**changes)), "still needed"
    without_wandb.stand_in()
    assert set_up(**changes).wandb_run is None


@in_worker
def test_megatron_fsdp_would_take_a_step_before_training():
    """It needs a GPU to run, so this reads the step in its source."""
    import megatron_fsdp
    from nemo_automodel.components.distributed import megatron_fsdp as upstream

    from workshop.tasks.automodel.megatron_fsdp import starting_at_step_zero

    shard = upstream.megatron_fsdp_fully_shard_optimizer
    assert shard is megatron_fsdp.fully_shard_optimizer
    assert "optimizer.step(" in inspect.getsource(shard), "still needed"
    with starting_at_step_zero():
        assert upstream.megatron_fsdp_fully_shard_optimizer is not shard


@in_worker
def test_wans_adapter_would_never_drop_a_caption():
    import torch
    from nemo_automodel.components.flow_matching.adapters.simple import SimpleAdapter

    from workshop.tasks.automodel import flow_matching

    ones, adapter = torch.ones(2, 3, 4), SimpleAdapter()
    context = SimpleNamespace(
        batch={"text_embeddings": ones}, device="cpu", dtype=torch.float32,
        noisy_latents=ones, timesteps=ones, cfg_dropout_prob=1.0,
    )  # fmt: skip
    assert adapter.prepare_inputs(context)["encoder_hidden_states"].all(), "still needed"
    flow_matching.drop_captions(adapter)
    assert not adapter.prepare_inputs(context)["encoder_hidden_states"].any()


@in_worker
def test_a_diffusion_cache_would_be_lost_when_moved_and_read_at_each_step():
    import torch
    from nemo_automodel.components.datasets.diffusion.text_to_video_dataset import (
        TextToVideoDataset,
    )

    from workshop.tasks.automodel import flow_matching

    size = {"bucket_resolution": [8, 8], "original_resolution": [8, 8], "aspect_ratio": 1}
    Path("index.json").write_text(json.dumps([{"cache_file": "/old/0.pt", "bucket_id": 0} | size]))
    Path("metadata.json").write_text('{"shards": ["index.json"]}')
    torch.save({"video_latents": torch.ones(1), "text_embeddings": torch.ones(1)}, "0.pt")
    dataset = TextToVideoDataset(str(Path.cwd()))
    assert error_of(lambda: dataset[0]), "still needed"
    flow_matching.follow_moved_cache(dataset)
    assert dataset[0]["video_latents"] is not dataset[0]["video_latents"], "still needed"
    flow_matching.keep_in_memory(dataset)
    first, second = dataset.__getitems__([0, 0])
    assert first is second


@in_worker
def test_the_diffusion_recipe_has_no_hooks_and_always_draws_a_bar():
    """The diffusion tests train with these patches."""
    from nemo_automodel.recipes.diffusion.train import TrainDiffusionRecipe

    loop = inspect.getsource(TrainDiffusionRecipe.run_train_validation_loop)
    assert not hooks_of(TrainDiffusionRecipe), "still needed"
    assert "metric_logger" not in loop, "still needed"
    assert "tqdm(" in loop and "disable=" not in loop, "still needed"
    assert not hasattr(TrainDiffusionRecipe, "autocast_context"), "still needed"


@in_worker
def test_an_epoch_ends_with_a_short_step():
    from nemo_automodel.components.training.step_scheduler import StepScheduler
    from torchdata.stateful_dataloader import StatefulDataLoader

    from workshop.tasks.automodel import whole_steps

    def scheduler(examples):
        loader = StatefulDataLoader(range(examples), collate_fn=sum, drop_last=True)
        return StepScheduler(2, 1, 1, loader, max_steps=9, num_epochs=9, preemption_signal=None)

    assert list(scheduler(5)) == [[0, 1], [2, 3], [4]], "still needed"
    whole_steps.drop_short_step(whole := scheduler(5))
    assert [*whole, *whole] == [[0, 1], [2, 3]] * 2
    assert (whole.epoch_len, whole.epoch, whole.step) == (2, 2, 4)
    assert "does not fill one step" in error_of(lambda: whole_steps.drop_short_step(scheduler(1)))
