"""A JupyterLab server on loopback, and a notebook in it as headless Chromium shows it."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import jupytext
from playwright.sync_api import expect, sync_playwright

from tests import portal
from tests.support import ROOT, until

FLAGS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip
PATIENCE_MS = 300_000  # It only keeps a broken test from hanging.


def switch_off_autosave(config):
    """If an autosave overlaps one of ours, JupyterLab asks whether to overwrite the file."""
    (folder := config / "lab/user-settings/@jupyterlab/docmanager-extension").mkdir(parents=True)
    (folder / "plugin.jupyterlab-settings").write_text(json.dumps({"autosave": False}))


@contextmanager
def session(top, private, **variables):
    """Yields a page that is logged in to a server whose file browser starts at `top`."""
    chromium, port, token = portal.need("chromium"), portal.free_port(), secrets.token_hex()
    (settings := private / "settings").mkdir(parents=True)
    (settings / "overrides.d").symlink_to(ROOT / "env/jupyterlab")
    switch_off_autosave(private / "JUPYTER_CONFIG_DIR")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    variables |= {name: str(private / name) for name in folders} | {"JUPYTER_TOKEN": token}
    words = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    words += [f"--port={port}", "--port-retries=0", "--expose-app-in-browser"]
    words += [f"--LabApp.app_settings_dir={settings}", "--LabApp.extension_manager=readonly"]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("WORKSHOP_")}
    with (private / "server.log").open("w") as log:
        server = subprocess.Popen(words, cwd=top, env=inherited | variables, stdout=log, stderr=log)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
            page = browser.new_page(viewport={"width": 1200, "height": 2000})
            page.set_default_timeout(PATIENCE_MS)
            expect.set_options(timeout=PATIENCE_MS)
            page.on("dialog", lambda dialog: dialog.accept())
            until(lambda: portal.is_listening(port) or server.poll() is not None)
            page.goto(f"http://127.0.0.1:{port}/lab?token={token}")
            page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
            yield page
    finally:
        server.terminate()
        server.wait()


class Notebook:
    """A new notebook of cells in the percent format, paired as the lessons are, and open."""

    def __init__(self, page, top, file, text):
        self.page, self.file, self._path = page, file, str(file.relative_to(top))
        notebook = jupytext.reads(text, "py:percent")
        notebook.metadata = {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "jupytext": {"custom_cell_magics": "build"},
        }
        for path in (file, file.with_suffix(".py")):
            jupytext.write(notebook, path)
        self.panel = page.locator(".jp-NotebookPanel:visible")
        self.open()

    def _do(self, script):
        """Run `script`, in which `panel` is this notebook."""
        self.page.evaluate(
            f"""path => new Promise(async (done, fail) => {{
                setTimeout(() => fail(Error("JupyterLab did not answer")), {PATIENCE_MS});
                await jupyterapp.restored;
                const panel = await jupyterapp.commands.execute("docmanager:open", {{path}});
                await panel.context.ready;
                await panel.sessionContext.ready;
                {script}
                done();
            }})""",
            self._path,
        )

    def open(self):
        self._do("await panel.sessionContext.session.kernel.info;")

    def cell(self, number):
        return self.panel.locator(f'.jp-Cell[data-windowed-list-index="{number}"]')

    def output(self, number):
        return self.cell(number).locator(".jp-OutputArea")

    def says(self, number, text):
        """Wait until a cell's output has `text` where a person can see it."""
        expect(self.output(number)).to_contain_text(text, use_inner_text=True)

    @contextmanager
    def sent(self, text):
        """On leaving, waits until the kernel has sent the page `text`, drawn or not."""
        self._do(
            "window.sent = ''; panel.sessionContext.iopubMessage.connect("
            "(_, message) => window.sent += JSON.stringify(message.content));"
        )
        yield
        self.page.wait_for_function("text => sent.includes(text)", arg=json.dumps(text)[1:-1])

    def lines(self, number):
        return [line for line in self.output(number).inner_text().splitlines() if line.strip()]

    def run(self, number):
        self._do(
            f"panel.content.deselectAll(); panel.content.activeCellIndex = {number};"
            'jupyterapp.commands.execute("notebook:run-cell");'
        )

    def run_all(self):
        self._do('jupyterapp.commands.execute("notebook:run-all-cells");')

    def type(self, number, text):
        self.cell(number).locator(".cm-content").fill(text)

    def save(self):
        self._do("await panel.context.save();")

    def interrupt(self):
        self._do("await panel.sessionContext.session.kernel.interrupt();")

    def restart(self):
        self._do("await panel.sessionContext.restartKernel();")

    def reload(self):
        """Save first, as a reloaded page shows the outputs that are in the file."""
        self.save()
        self.page.reload()
        self.page.wait_for_function("window.jupyterapp")
        self.open()

    @contextmanager
    def reloading(self):
        """Reload. Within the block the page has the widgets' state, and has not drawn them yet.

        It asks for the script that draws them once it has their state, and that is held back.
        """
        scripts = Path(sys.prefix, "share/jupyter/labextensions/@jupyter-widgets").rglob("*.js")
        (script,) = (path.name for path in scripts if b"VBoxModel:" in path.read_bytes())
        held = []

        def hold(route):  # Playwright takes no built-in method.
            held.append(route)

        self.page.route(f"**/{script}*", hold)
        try:
            self.reload()
            until(lambda: self.page.evaluate("true") and held)  # Routes are served only in a call.
            yield
        finally:
            for route in held:
                route.continue_()
            self.page.unroute_all()

    def close(self):
        """Save it, end its kernel, and close every tab."""
        self._do(
            "await panel.context.save(); await panel.sessionContext.shutdown();"
            'for (const tab of [...jupyterapp.shell.widgets("main")]) tab.dispose();'
        )
