"""The explorer in a notebook: its comm protocol, and the widget in a real JupyterLab."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from importlib.util import find_spec

import pytest
from playwright.sync_api import expect

import sepset
from sepset.explorer import handlers
from sepset.explorer.dispatcher import MAX_BODY_BYTES, Dispatcher
from sepset.explorer.notebook import ExplorerWidget
from sepset.runtime.cancellation import raise_if_cancelled

from .locators import expect_beliefs, get_state, open_tab, select_node

TIMEOUT_SECONDS = 60

CELLS = [
    """import sepset, sys
with sepset.options(compiled=False):
    first = sepset.explore(sepset.example("irrigation"))
    second = sepset.explore(sepset.example("oil"))
second""",
    """print(first.network.variables[0], second.network.variables[0], "uvicorn" in sys.modules)""",
]


@pytest.fixture
def widget():
    widget = ExplorerWidget(Dispatcher(sepset.example("irrigation"), "", {}))
    widget.replies = queue.SimpleQueue()
    widget.send = lambda content, buffers: widget.replies.put((content, json.loads(buffers[0])))
    yield widget
    widget.close()


def send_request(widget, identifier, endpoint, body="{}"):
    widget._handle_custom_msg({"id": identifier, "endpoint": endpoint, "body": body}, [])


def test_slow_request_blocks_neither_the_kernel_nor_beliefs_and_can_be_cancelled(
    widget, monkeypatch
):
    def run_until_cancelled(request):
        started.set()
        while True:
            raise_if_cancelled()
            time.sleep(0.01)

    started = threading.Event()
    monkeypatch.setitem(handlers.HANDLERS, "mpe", run_until_cancelled)
    send_request(widget, "slow", "mpe")
    assert started.wait(TIMEOUT_SECONDS)
    send_request(widget, "queued", "node", '{"name": "Season"}')
    send_request(widget, "click", "beliefs")
    assert widget.replies.get(timeout=TIMEOUT_SECONDS)[0] == {"reply_to": "click", "status": 200}
    widget._handle_custom_msg({"id": "slow", "cancel": True}, [])
    header, payload = widget.replies.get(timeout=TIMEOUT_SECONDS)
    assert (header["reply_to"], payload["posterior"]) == ("queued", ["0.4", "0.6"])


@pytest.mark.parametrize(
    ("endpoint", "body", "status"),
    [("edit", " " * (MAX_BODY_BYTES + 1), 413), ("beliefs", "[", 422), ("missing", "{}", 404)],
    ids=["size", "syntax", "endpoint"],
)
def test_comm_request_is_validated_like_an_http_request(widget, endpoint, body, status):
    send_request(widget, "invalid", endpoint, body)
    assert widget.replies.get(timeout=TIMEOUT_SECONDS)[0]["status"] == status


def test_url_and_port_still_start_a_server_in_a_notebook(monkeypatch):
    monkeypatch.setattr("sepset.explorer.launching._get_notebook_shell", lambda: shell)
    shell = type("Shell", (), {"execution_count": 1})
    with sepset.explore(sepset.example("burglary"), browser=False) as explorer:
        assert explorer._server is None
        origin, key = explorer.url.split("/?key=")
        assert key not in repr(explorer) + explorer._repr_html_()
        with pytest.raises(sepset.OptionError, match="cannot listen on port"):
            sepset.explore(port=int(origin.rpartition(":")[2]), browser=False)


@pytest.fixture
def notebook_url(tmp_path):
    """A JupyterLab with its own settings, which also saves the state of widgets."""
    if not find_spec("jupyterlab"):
        pytest.skip("JupyterLab is not installed")
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "cells": [cell | {"source": source} for source in CELLS],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python"}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    (tmp_path / "test.ipynb").write_text(json.dumps(notebook))
    settings = tmp_path / "settings/@jupyter-widgets/jupyterlab-manager/plugin.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"saveState": true}')
    names = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES")
    environment = {f"{name}_DIR": str(tmp_path / "jupyter") for name in names}
    environment["JUPYTERLAB_SETTINGS_DIR"] = str(tmp_path / "settings")
    environment["IPYTHONDIR"] = str(tmp_path / "ipython")
    arguments = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    command = [sys.executable, "-m", "jupyterlab", *arguments]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment) as process:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not any(tmp_path.glob("jupyter/jpserver-*-open.html")):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.1)
            server = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
            yield f"{server['url']}doc/tree/test.ipynb?token={server['token']}"
        finally:
            process.terminate()


def is_notebook_saved(response):
    return response.request.method == "PUT" and "/api/contents/test.ipynb" in response.url


def test_two_widgets_work_independently_in_jupyterlab(browser_page, notebook_url, tmp_path):
    page, timeout = browser_page, 1000 * TIMEOUT_SECONDS
    page.set_viewport_size({"width": 1300, "height": 1700})
    page.goto(notebook_url, timeout=timeout)
    cells = page.locator(".jp-Notebook .jp-Cell")
    expect(page.get_by_role("button", name="| Idle")).to_be_visible(timeout=timeout)
    cells.first.locator(".cm-content").press("Control+Enter")
    frames = page.locator("iframe[title='sepset explorer']")
    first, second = frames.first.content_frame, frames.nth(1).content_frame
    for frame in (first, second):
        expect(frame.locator("body")).to_have_attribute("data-status", "ready", timeout=timeout)
    expect(frames).to_have_count(2)  # the cell's value does not show `second` again

    get_state(first, "Season", "yes").click()
    expect_beliefs(first, "Irrigate", "70.0", "30.0")
    for key in "2ddbm":  # in the notebook, these would delete, insert and convert cells
        page.keyboard.press(key)
    expect_beliefs(first, "Irrigate", "20.0", "80.0")
    expect(page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(2)
    expect(second.locator("#findings .chip")).to_have_count(0)
    open_tab(second, "Decisions").get_by_role("button", name="Worked steps").click()
    expect(second.frame_locator("iframe").locator("body")).to_contain_text("22.5")

    first.get_by_role("button", name="Edit", exact=True).click()
    select_node(first, "Season")
    first.get_by_label("Name", exact=True).fill("Drought")
    page.keyboard.press("Enter")
    expect_beliefs(first, "Drought", "0", "100")
    first.get_by_role("button", name="Download…").click()
    with page.expect_download() as download:
        first.get_by_role("button", name="Save file").click()
    download.value.save_as(tmp_path / "edited.toml")
    assert "Drought" in sepset.load(tmp_path / "edited.toml")

    cells.nth(1).locator(".cm-content").press("Control+Enter")
    expect(cells.nth(1).locator(".jp-OutputArea-output")).to_have_text("Drought Oil False")
    with page.expect_response(is_notebook_saved):
        page.keyboard.press("Control+s")
    saved = (tmp_path / "test.ipynb").read_text()
    assert "application/vnd.jupyter.widget-state+json" in saved
    assert "key=" not in saved
    assert "127.0.0.1" not in saved

    page.keyboard.press("Escape")
    cells.first.locator(".jp-InputPrompt").click()
    page.keyboard.press("Control+Shift+ArrowDown")  # moving a cell renders its widgets again
    expect(cells.first).to_contain_text("Drought Oil False")
    expect_beliefs(first, "Drought", "0", "100")
