import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import workshop
from tests import generated, suite_answers
from tests.support import BIN, ROOT, cli, lesson
from workshop.jobs.rendering import quoting
from workshop.jobs.rendering.definition import job_names
from workshop.jobs.rendering.export import rendered
from workshop.jobs.rendering.parameters import resolve
from workshop.jobs.sites import resources
from workshop.jobs.sites.context import Context
from workshop.jobs.sites.site import SIZES, Node, Site
from workshop.jobs.slurm.directives import read_directives

# What the sites that ask nvidia-smi for their card render depends on the machine.
CLUSTERS = sorted({p.stem for p in ROOT.glob("env/sites/*.yaml")} - {"local-gpu", "one-card"})
TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@pytest.mark.parametrize("site", CLUSTERS)
def test_every_job_renders_at_every_size_and_passes_shellcheck(tmp_path, monkeypatch, site):
    # Of a model in the Hub's cache, the planner would note the shape in the workdir.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    scripts, home = [], tmp_path / "it's a $dir"
    # doctor renders all jobs for these too, in test_site_rules.py.
    for size in ["standard"] if (ROOT / f"env/slurm/rules/{site}.sh").exists() else SIZES:
        context = Context.find(site, size, home / "work")
        jobs = [resolve(context, name) for name in job_names(ROOT)]
        for folder, files in rendered(jobs, home / size).items():
            folder.mkdir(parents=True)
            scripts.append(script := folder / next(iter(files)))
            script.write_text(files[script.name])
    checked = subprocess.run([BIN / "shellcheck", *scripts], capture_output=True, check=False)
    assert checked.returncode == 0, checked.stdout.decode()
    assert max(len(script.read_text().splitlines()) for script in scripts) <= 60
    assert max(read_directives(s).gpus for s in scripts) <= context.site.node.gpus
    assert not context.workdir.exists()


def test_a_container_with_a_sites_variables_passes_shellcheck(course):
    site = (ROOT / "env/sites/h200-pyxis.yaml").read_text()
    (course / "site.yaml").write_text(site + "  - PATH=/opt/it's:$PATH\n  - CACHE=$SCRATCH/$$a\n")
    script = workshop.open(workdir=course.parent).job("00_setup/hello").script
    subprocess.run([BIN / "shellcheck", script], check=True)


def test_generated_files_are_current():
    made = dict([*suite_answers.files(), *generated.notebooks(), *generated.examples()])
    stale = [path for path, text in made.items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make generated`"
    assert {p for p in ROOT.glob("sbatch/examples/**/*") if p.is_file()} <= set(made)


@given(TEXT)
def test_any_text_reaches_a_command_as_it_is(text):
    said = subprocess.check_output(["bash", "-c", f"printf %s {quoting.for_shell(text)}"])
    assert said.decode() == text


@given(st.floats(allow_nan=False, allow_infinity=False, min_value=1e-12, max_value=1e20))
def test_a_number_in_a_recipe_stays_a_number(number):
    assert yaml.safe_load(quoting.for_recipe(number, ROOT)) == pytest.approx(number, rel=1e-11)


@given(st.integers(1, 64), st.integers(1, 8))
def test_gpus_are_spread_evenly_over_nodes_that_have_them(gpus, per_node):
    fitted = resources.fit(resources.DEFAULTS | {"gpus": gpus}, Site(node=Node(gpus=per_node)))
    assert fitted.nodes * fitted.gpus_per_node == gpus
    assert fitted.gpus_per_node <= per_node


@pytest.mark.parametrize(("site", "micro"), [("h100-apptainer", 64), ("a10g-pcie", 8)])
def test_full_is_gpt2_124m_on_four_gpus_whatever_the_card(tmp_path, site, micro):
    job = workshop.open("full", site=site, workdir=tmp_path).job("02_pretrain/train")
    recipe = yaml.safe_load(job.recipe.read_text())
    shape = {name: job.parameters[name] for name in ("layers", "width", "vocab_size", "context")}
    assert workshop.gpt.parameters(**shape) == 124_439_808
    assert read_directives(job.script).gpus == 4
    steps = recipe["step_scheduler"]
    assert (steps["global_batch_size"], steps["local_batch_size"]) == (256, micro)
    assert recipe["distributed"]["enable_compile"] is True


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"stepz": 3}, "did you mean 'steps'"),
        ({"steps": "many"}, "steps cannot be 'many'"),
        ({"steps": 2.5}, "steps cannot be 2.5"),
        ({"lr": float("nan")}, "lr cannot be nan"),
        ({"heads": 5}, "cannot be split among 5 heads"),
        ({"batch": 24}, "no multiple"),
        ({"minutes": 0}, "positive"),
        ({"text": "no such.txt"}, "no such file"),
    ],
)
def test_a_bad_parameter_is_refused_before_anything_is_queued(lab, changes, said):
    with pytest.raises(workshop.WorkshopError, match=said):
        lab.submit(lab.job("02_pretrain/train", **changes))
    assert not list(lab.workdir.rglob("run.json"))


def test_render_never_replaces_an_edited_script(course):
    lesson(course, "00_setup")
    assert cli("render", "--out", "out").returncode == 0
    (script := course / "out/00_setup/hello/hello.sbatch").write_text("mine")
    reply = cli("render", "--out", "out")
    assert (reply.returncode, script.read_text()) == (2, "mine")


@pytest.mark.parametrize("size", SIZES)
def test_the_jobs_that_a_job_needs_get_the_values_that_it_shows(size):
    context = Context.find("h100-apptainer", size)
    for job in (resolve(context, name) for name in job_names(ROOT)):
        for key, need in job.needs.items():
            for name in job.definition.needs[key].sharing:
                assert need.parameters[name] == job.parameters[name], (job.name, name)
