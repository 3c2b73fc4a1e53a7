"""An attendee's session: the Open OnDemand app on the practice Slurm, in headless Chromium."""

import json
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import portal
from tests.jupyterlab import FLAGS, PATIENCE_MS, switch_off_autosave
from tests.support import BIN, Cluster, cli, until

pytestmark = [pytest.mark.course, pytest.mark.slurm]
CELLS = """\
# %%
import workshop
lab = workshop.open()
workshop.widgets.matmul_time()

# %%
workshop.widgets.chat(lab.chat(lab.job("05_inference/chat", new_tokens=8, idle_seconds=3)))

# %%
lab.run(lab.job("02_pretrain/train", steps=100_000, layers=1, cpus=1))
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cli("init", tmp_path / "the clone").check_returncode()
    with Cluster() as started:
        yield from started.used(tmp_path / "the clone", monkeypatch)


@pytest.fixture
def page(cluster, tmp_path, monkeypatch):
    clone, room = tmp_path / "the clone", tmp_path / "room"
    room.mkdir()
    switch_off_autosave(tmp_path / ".jupyter")
    monkeypatch.setenv("WORKSHOP_SITE", str(site := clone / "site.yaml"))
    with portal.proxy() as address, sync_playwright() as playwright:
        more = f"portal: {address}\nstorage:\n  room: {room}"
        site.write_text(site.read_text().replace("storage:", more))
        app = portal.install(clone, tmp_path / "apps")
        panel = portal.launch(app, tmp_path / "staged", tmp_path, folder="my copy", share="1")
        browser = playwright.chromium.launch(executable_path=portal.need("chromium"), args=FLAGS)
        dashboard = browser.new_context(viewport={"width": 1200, "height": 1500}).new_page()
        dashboard.context.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        dashboard.route(
            "**/panel", lambda route: route.fulfill(body=panel, content_type="text/html")
        )
        dashboard.goto(f"{address}/panel")
        with dashboard.expect_popup() as opened:
            dashboard.get_by_role("button", name="Open the course").click()
        dashboard.unroute_all()
        yield opened.value


def run_all(page):
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()


def only_the_attendees_own_page_is_obeyed(page, base):
    token = next(c["value"] for c in page.context.cookies() if c["name"] == "_xsrf")
    own = {"Origin": base.partition("/node/")[0], "X-XSRFToken": token}

    def status(context, headers):
        return context.request.post(f"{base}/api/contents", headers=headers).status

    assert status(page.context, own) == 201
    assert status(page.context, own | {"X-XSRFToken": "other"}) == 403
    assert status(page.context, own | {"Origin": "http://127.0.0.1:1"}) == 404
    assert page.context.browser.new_context().request.get(f"{base}/api/contents").status == 403


def test_from_logging_in_to_a_lesson_a_slider_the_cancel_button_and_the_chat_box(page, tmp_path):
    copy, base = tmp_path / "my copy", page.url.partition("/lab")[0]
    expect(page.locator(".myst h1").first).to_contain_text("Your first job")
    only_the_attendees_own_page_is_obeyed(page, base)
    run_all(page)

    def last_cell_is_saved():
        page.wait_for_timeout(2000)
        page.keyboard.press("Control+s")
        try:
            cells = json.loads((copy / "notebooks/00_setup.ipynb").read_text())["cells"]
        except ValueError:  # Jupyter writes in place, so a save that is under way is half a file.
            return None
        cells = [cell for cell in cells if cell["cell_type"] == "code"]
        assert not [o for c in cells for o in c["outputs"] if o["output_type"] == "error"]
        return cells[-1]["execution_count"]

    source = copy / "notebooks/00_setup.py"
    before = source.stat().st_mtime
    until(last_cell_is_saved, 300)
    until(lambda: source.stat().st_mtime > before)  # Its pair is saved next.
    page.screenshot(path=tmp_path / "lesson.png")
    assert "running over TCP" not in (tmp_path / "staged/output.log").read_text()
    assert "00_setup" in cli("room").stdout
    assert list(tmp_path.glob("room/*/*.json"))

    (copy / "notebooks/try.py").write_text(CELLS)
    words = [BIN / "jupytext", "--set-kernel=python3", "--sync", "notebooks/try.py"]
    subprocess.run(words, cwd=copy, check=True)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{base}/lab/workspaces/other/tree/notebooks/try.ipynb")
    run_all(page)
    expect(page.locator(".widget-image:visible")).to_be_visible()
    expect(page.get_by_role("cell", name="RUNNING")).to_be_visible()
    page.screenshot(path=tmp_path / "monitor.png")
    page.get_by_role("button", name="Cancel job").click()
    expect(page.get_by_text(") was cancelled.")).to_be_visible()
    assert "num_epochs" not in page.locator(".jp-NotebookPanel:visible").inner_text()
    assert "CANCELLED" in cli("status", cwd=copy).stdout

    expect(page.get_by_role("cell", name="0.08", exact=True)).to_be_visible()
    page.locator(".noUi-handle").first.press("ArrowRight")
    expect(page.get_by_role("cell", name="0.16", exact=True)).to_be_visible()

    page.get_by_placeholder("Your message").fill("Say <b>hello</b>")
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("assistant: ")).to_be_visible()
    expect(page.get_by_text("user: Say <b>hello</b>")).to_be_visible()
    page.screenshot(path=tmp_path / "after.png")
