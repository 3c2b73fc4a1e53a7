"""What an attendee meets in JupyterLab. All tests share a server and a browser; jobs are shell."""

import json
import re
import sys

import pytest
from playwright.sync_api import expect

from tests import jupyterlab
from tests.conftest import add_shell_jobs
from tests.support import cli

pytestmark = [pytest.mark.course, pytest.mark.xdist_group("jupyterlab")]
START = "# %%\nimport workshop\nfrom workshop import check\nlab = workshop.open()\n"
# Like training, it answers a cancel with an error that blames something else.
WATCHED = """
# %%
workshop.widgets.matmul_time()

# %%
command = '''trap "echo RuntimeError: raise num_epochs; exit 1" TERM
until [ -e ../{name}.go ]; do cat ../{name}.news 2>/dev/null || :; sleep 0.2; done'''
run = lab.run(lab.job("90_test/shell", command=command))

# %%
print("after", run.state)
"""
SLIDERS, JOB, AFTER = 1, 2, 3
SOLUTION = """\
def double(x):
    # Your code: twice x.
    return x + x
    # End of your code
"""
GRADER = """\
import json, double
finding = dict(claim="it doubles", holds=double.double(4) == 8, evidence="at 4", hint="Add it.")
facts = dict(started_at=0, ended_at=1, hosts=[], hardware="", packages={})
json.dump(facts | {"result": {"findings": [finding]}}, open("report.json", "w"))
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The server's top folder. It holds the course, and the workdir is elsewhere, as on a site."""
    top = tmp_path_factory.mktemp("jupyterlab") / "home"
    cli("init", top / "my course").check_returncode()
    add_shell_jobs(top / "my course")
    return top


@pytest.fixture(scope="module")
def page(home):
    variables = {"WORKSHOP_WORKDIR": str(home.with_name("scratch")), "WORKSHOP_SIZE": "tiny"}
    with jupyterlab.session(home, home.with_name("private"), **variables) as opened:
        yield opened


@pytest.fixture
def runs(home):
    return home.with_name("scratch") / "runs/90_test"


@pytest.fixture
def notebook(page, home, runs, tmp_path):
    """Opens the test's notebook. Its watched job ends at `signal("go")`, or with the test."""
    opened, name = [], tmp_path.name

    def signal(kind, text=""):
        runs.mkdir(parents=True, exist_ok=True)
        (runs / f"{name}.{kind}").write_text(text)

    def new(cells):
        file = home / f"my course/notebooks/{name}.ipynb"
        opened.append(jupyterlab.Notebook(page, home, file, START + cells.replace("{name}", name)))
        opened[0].signal = signal
        return opened[0]

    yield new
    signal("go")
    page.screenshot(path=tmp_path / "end.png")
    for each in opened:
        each.close()


def watching(notebook):
    book = notebook(WATCHED)
    book.run_all()
    book.says(JOB, "RUNNING")
    return book


def job_id(book):
    return re.search(r"local-\w+", book.output(JOB).inner_text())[0]


def cancel_button(book):
    return book.output(JOB).get_by_role("button", name="Cancel job")


def slide(book, peak):
    book.output(SLIDERS).locator(".noUi-handle").first.press("ArrowRight")
    expect(book.output(SLIDERS).get_by_role("cell", name=peak, exact=True)).to_be_visible()


def test_sliders_move_while_a_job_is_watched_and_later_cells_keep_their_turn(notebook):
    book = watching(notebook)
    slide(book, "0.16")
    slide(book, "0.32")
    expect(book.page.get_by_text("| Busy")).to_be_visible()
    assert book.lines(AFTER) == []
    assert "Run this cell again" not in book.panel.inner_text()
    book.signal("go")
    book.says(AFTER, "after COMPLETED")
    book.says(JOB, "COMPLETED")
    assert "RUNNING" not in book.output(JOB).inner_text()
    assert "no longer watches" not in book.output(JOB).inner_text()
    slide(book, "0.64")


def test_an_interrupt_and_a_cancel_each_take_two_lines(notebook):
    book = watching(notebook)
    first = job_id(book)
    book.interrupt()
    book.says(JOB, "Stopped waiting")
    assert book.lines(JOB) == [
        "Stopped waiting. A job that was submitted goes on.",
        "Run the cell again to watch the job or to cancel it.",
    ]
    book.run(JOB)
    book.says(JOB, "RUNNING")
    cancel_button(book).click()
    book.says(JOB, "was cancelled.")
    assert book.lines(JOB)[-2:] == [
        f"JobFailed: 90_test/shell (job {first}) was cancelled.",
        "Run it again when you like.",
    ]
    assert not re.search("num_epochs|Traceback", book.output(JOB).inner_text())
    assert book.lines(AFTER) == []

    fold = book.output(JOB).get_by_text("End of the log")
    expect(fold).to_have_css("list-style-type", "disclosure-closed")
    expect(fold).to_have_css("cursor", "pointer")
    fold.click()
    book.says(JOB, "raise num_epochs")


SLOW_BUTTON = """\
import ipywidgets, time
button = ipywidgets.Button(description="Start")
button.on_click(lambda _: (setattr(button, "description", "At work"), time.sleep(600)))
button"""


def test_an_interrupt_stops_the_watching_though_a_widget_is_at_work(notebook):
    book = notebook(WATCHED.replace("workshop.widgets.matmul_time()", SLOW_BUTTON))
    book.run_all()
    book.says(JOB, "RUNNING")
    book.output(SLIDERS).get_by_role("button", name="Start").click()
    book.says(SLIDERS, "At work")
    book.interrupt()
    book.says(JOB, "Stopped waiting")


def test_after_a_reload_the_monitor_is_back_and_the_cell_can_be_run_again(notebook):
    book = watching(notebook)
    first = job_id(book)
    book.reload()
    book.signal("news", "news after the reload\n")
    book.says(JOB, "news after the reload")
    slide(book, "0.16")

    book.run(JOB)  # This clears its output, and so the monitor that follows is a new one.
    book.signal("news", "news after running it again\n")
    book.says(JOB, "news after running it again")
    assert job_id(book) == first

    # Any other cell gets its turn too, and says what became of the first.
    book.reload()
    book.run(0)
    book.says(0, "Another cell was watching a job, which goes on.")
    book.says(JOB, "This cell no longer watches")
    book.run(JOB)
    book.says(JOB, "RUNNING")
    book.signal("go")
    book.says(JOB, "COMPLETED")
    assert job_id(book) == first


def test_a_page_that_is_still_loading_when_the_log_grows_catches_up(notebook):
    book = watching(notebook)
    last = "\n".join(["the last news"] * 12)  # After that, the log's end changes no more.
    with book.reloading(), book.sent(last):
        book.signal("news", "the last news\n")
    book.says(JOB, "the last news")


def test_a_page_that_is_still_loading_when_the_watching_ends_learns_of_it(notebook):
    book = watching(notebook)
    with book.reloading():
        book.run(0)
        book.says(0, "Another cell was watching a job, which goes on.")
    slide(book, "0.16")
    book.says(JOB, "This cell no longer watches")
    assert "RUNNING" not in book.output(JOB).inner_text()


def test_no_dead_widget_is_shown_after_a_restart_or_in_a_reopened_notebook(notebook):
    def nothing_looks_alive():
        book.says(SLIDERS, "Run this cell again to get its sliders back.")
        book.says(JOB, re.compile("Run (it|the cell) again"))
        expect(book.panel.locator(".workshop-live:visible")).to_have_count(0)
        assert not re.search("RUNNING|model not found|Loading widget", book.panel.inner_text())

    book = watching(notebook)
    first = job_id(book)
    book.save()
    saved = book.file.read_text()
    book.restart()
    nothing_looks_alive()

    book.close()
    for path in (book.file, book.file.with_suffix(".py")):  # As if the session had run out of time.
        path.write_text(saved if path == book.file else path.read_text())
    book.open()
    for number in (SLIDERS, JOB):
        expect(book.output(number)).to_contain_text("model not found")  # It is there, unseen.
    nothing_looks_alive()

    book.run_all()
    book.says(JOB, "RUNNING")
    assert job_id(book) == first
    slide(book, "0.16")


EXERCISE = """
# %% tags=["exercise"]
answer = ...
check.answer(answer, 6 * 7)

# %% tags=["solution", "hide-cell"] jupyter={"source_hidden": true}
# Solution
answer = 42
print(answer, lab.run(lab.job("90_test/shell", command="echo 42")).state)
check.solution(answer, 6 * 7)

# %% magic_args="90_test/build_double" language="build"
# def double(x):
#     ...

# %%
check.less(3, 2, "the loss falls")
"""


def test_exercises_give_nothing_away_and_a_mistake_takes_two_lines(notebook, home):
    jobs = home / "my course/sbatch/90_test"
    (jobs / "double.py").write_text(SOLUTION)
    (jobs / "grade.py").write_text(GRADER)
    command = json.dumps(f"'{sys.executable}' - < '{jobs}/grade.py'")
    (jobs / "build_double.yaml").write_text(
        "summary: A test.\ntemplate: shell\ntask: none\ncode: double.py\narguments: [command]\n"
        f"parameters: {{code: '', command: {command}}}\n"
    )
    book = notebook(EXERCISE)
    expect(book.cell(2)).to_contain_text("# Solution")
    assert "42" not in book.cell(2).inner_text()
    book.run_all()
    book.says(4, "It is not true")
    claim, hint = book.lines(4)
    assert claim == "\u2717 It is not true that the loss falls. Expected: 3 < 2."
    assert hint.startswith("If you changed the job")
    book.says(1, "Not answered yet")
    book.says(3, "Not written yet")
    assert book.lines(2) == []
    assert not re.search(r"42|x \+ x", book.panel.inner_text())

    book.type(1, "check.answer(41, 6 * 7)")
    book.run(1)
    book.says(1, "too low")
    mistake, hint = book.lines(1)
    assert mistake == "\u2717 41 is too low."
    assert hint.startswith("Change your answer")

    for body, verdict in [("x * x", "It is not yet true that it doubles"), ("2 * x", "It doubles")]:
        book.type(3, f"%%build 90_test/build_double\ndef double(x): return {body}")
        book.run(3)
        book.says(3, verdict)
        assert "x + x" not in book.output(3).inner_text()
    book.output(3).get_by_text("Solution", exact=True).click()
    book.says(3, "return x + x")


FILES = """
# %%
train = lab.job("02_pretrain/train")
train.replace(lr=0.0123)

# %%
train.recipe

# %%
train.replace(lr=0.0123, vocab_size=512).diff(train)

# %%
lab.job("00_setup/hello").show()

# %%
make = 'mkdir "$out"; cat "$file"'
print(lab.run(lab.job("90_test/maker", file="my course/upload.txt", make=make)).log())

# %%
train.replace(lr=...)
"""


def test_a_jobs_files_open_and_an_upload_is_found_by_its_copied_path(notebook, home, page):
    (home / "my course/upload.txt").write_text("the uploaded words\n")
    book = notebook(FILES)
    book.run_all()
    book.says(6, "lr is still `...`")
    assert len(book.lines(6)) == 2
    book.says(5, "the uploaded words")
    book.says(1, "with lr=0.0123")
    book.says(1, "left the old one as it was")
    book.says(3, "+  lr: 0.0123")
    assert not re.search(r"scratch|-[0-9a-f]{10}", book.output(3).inner_text())

    for number, name, content in [
        (1, "Open its script", "--job-name=02_pretrain/train"),
        (1, "Open its recipe", "_target_"),
        (1, "Open its code", "import"),
        (2, "recipe.yaml", "_target_"),
        (3, "Changes in the recipe", "lr: 0.0123"),
        (4, "hello.sbatch", "--job-name=00_setup/hello"),
    ]:
        link = book.output(number).get_by_role("link", name=name)
        expect(link).to_have_css("text-decoration-line", "underline")
        link.click()
        expect(page.locator(".jp-FileEditor:visible")).to_contain_text(content)
        book.open()
