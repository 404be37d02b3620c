"""A smoke test in a stock Firefox, through WebDriver BiDi. Playwright needs its own build."""

import itertools
import json
import shutil
import subprocess
import time
from contextlib import closing

import pytest

import sepset

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
TIMEOUT_SECONDS = 60


def wait_until(get_value):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


class BidiPage:
    def __init__(self, connection):
        self.connection, self.identifiers, self.log_entries = connection, itertools.count(), []
        self.send_command("session.new", capabilities={})
        self.send_command("session.subscribe", events=["log.entryAdded"])
        self.context = self.send_command("browsingContext.create", type="tab")["context"]

    def send_command(self, method, **params):
        command = {"id": next(self.identifiers), "method": method, "params": params}
        self.connection.send(json.dumps(command))
        while (message := json.loads(self.connection.recv()))["type"] == "event":
            self.log_entries.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def evaluate_script(self, expression):
        target = {"context": self.context}
        response = self.send_command(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        return response["result"]

    def expect_texts(self, selector, *expected):
        elements = f"[...document.querySelectorAll({selector!r})]"
        script = f"{elements}.map((element) => element.textContent).join()"
        wait_until(lambda: self.evaluate_script(script)["value"] == ",".join(expected))

    def click_element(self, selector):
        script = f"document.querySelector({selector!r})"
        identifier = wait_until(lambda: self.evaluate_script(script).get("sharedId"))
        origin = {"type": "element", "element": {"sharedId": identifier}}
        clicks = [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self._perform_actions(
            "pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *clicks]
        )

    def type_text(self, text):
        events = [{"type": name, "value": key} for key in text for name in ("keyDown", "keyUp")]
        self._perform_actions("key", events)

    def _perform_actions(self, source, actions):
        sources = [{"type": source, "id": source, "actions": actions}]
        self.send_command("input.performActions", context=self.context, actions=sources)


@pytest.fixture
def firefox_page(tmp_path):
    if not FIREFOX:
        pytest.skip("there is no Firefox on PATH")
    websocket = pytest.importorskip("websocket")
    arguments = ["--headless", "--no-remote", "--profile", tmp_path, "--remote-debugging-port=0"]
    with subprocess.Popen([FIREFOX, *arguments]) as process:
        try:
            path = tmp_path / "WebDriverBiDiServer.json"
            address = json.loads(wait_until(lambda: path.exists() and path.read_text()))
            url = f"ws://127.0.0.1:{address['ws_port']}/session"
            connection = websocket.create_connection(url, TIMEOUT_SECONDS, suppress_origin=True)
            with closing(connection):
                yield BidiPage(connection)
        finally:
            process.terminate()


def test_findings_and_a_table_edit_in_firefox(firefox_page, explorers):
    page = firefox_page
    with sepset.options(compiled=False):
        explorers.append(sepset.explore(sepset.example("oil"), browser=False, block=False))
    page.send_command(
        "browsingContext.navigate", context=page.context, url=explorers[0].url, wait="complete"
    )
    page.expect_texts("#expected-utility", "22.5")
    page.click_element("[aria-label=Test] [title=yes]")
    page.click_element("[aria-label=Result] [title=closed]")
    page.expect_texts("[aria-label=Oil] .percent", "20.8", "37.5", "41.7")
    page.expect_texts("[aria-label=Drill] .option-utility", "77.5", "-10")
    page.click_element("[aria-label=Cost] .title")
    page.click_element("#toggle-editing")
    page.click_element("[aria-label='utility given yes']")
    page.type_text("-20\ue007")  # WebDriver's Enter key
    page.expect_texts("#expected-utility", "67.5")
    assert explorers[0].network["Cost"].table.tolist() == [-20, 0]
    assert not page.log_entries
