"""The explorer's server: handlers, access control, start-up and shutdown."""

import json
import math
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Factor, MarkovNetwork, Node
from sepset.explorer import dispatcher, handlers, node_tables, request_queue, server
from sepset.runtime.options import get_limits


def create_client(url):
    origin, query = url.split("?")
    headers = {"Authorization": f"Bearer {parse_qs(query)['key'][0]}"}
    return httpx.Client(base_url=origin, headers=headers, trust_env=False, verify=False)


@pytest.fixture
def start_explorer():
    """A function that starts an explorer and returns an authorised client."""
    resources = []

    def start_server(subject):
        with sepset.options(compiled=False):
            explorer = sepset.explore(subject, browser=False, block=False)
        resources.extend([create_client(explorer.url), explorer])
        return resources[-2]

    yield start_server
    for resource in resources:
        resource.close()


@pytest.fixture
def client(start_explorer):
    return start_explorer(sepset.example("burglary"))


def call_handler(network, endpoint, **fields):
    return handlers.HANDLERS[endpoint](handlers.ApiRequest(network, fields))


def test_beliefs_match_the_library(client):
    findings = {"JohnCalls": "YES", "MaryCalls": {"yes": 4, "no": 1}}
    case = sepset.example("burglary").given(findings)
    payload = client.post("api/beliefs", json={"findings": findings}).json()
    expected = np.concatenate([marginal.array for marginal in case.marginals().values()])
    np.testing.assert_allclose(payload["values"], expected, rtol=1e-12)
    assert payload["findings"] == case.evidence
    assert float(payload["likelihood"]) == pytest.approx(case.likelihood(), rel=1e-3)


def test_underflowing_probability_is_not_sent_as_zero():
    rows = [[1e-200, 1], [1, 0], [0, 1]]
    network = BayesianNetwork(
        [
            Node("Cause", ["rare", "usual", "never"], table=[0.3, 0.3, 0.4]),
            *(Node(name, ["yes", "no"], ["Cause"], rows) for name in "AB"),
        ]
    )
    findings = {"A": "yes", "B": "yes"}
    rare, usual, never = call_handler(network, "beliefs", findings=findings)["values"][:3]
    assert (rare, usual, never) == (math.ulp(0), 1, 0)
    assert call_handler(network, "node", name="Cause", findings=findings)["posterior"] == [
        "1e-400",
        "1",
        "0",
    ]


@pytest.mark.parametrize(("weight", "separated"), [(1, False), (0, True)])
def test_likelihood_blocks_a_path_only_if_it_has_one_nonzero_weight(weight, separated):
    fields = {"from": ["JohnCalls"], "to": ["MaryCalls"], "given": ["Alarm"]}
    findings = {"Alarm": {"yes": 4, "no": weight}}
    payload = call_handler(sepset.example("burglary"), "independence", findings=findings, **fields)
    assert payload["separated"] == separated
    assert ("MaryCalls" in payload["reached"]) != separated
    assert payload["soft"] == ([] if separated else ["Alarm"])


def test_gate_with_many_causes_has_one_row_per_cause():
    causes = [Node(f"C{i}", ["yes", "no"], table=[0.1, 0.9]) for i in range(100)]
    gate = sepset.NoisyOr("Effect", {cause.name: 0.3 for cause in causes}, leak=0.01)
    [table] = node_tables.build_node_tables(BayesianNetwork([*causes, gate]), "Effect", {})
    assert table["rows"][:2] == [["(leak)", "", "0.01", "0.99"], ["C0", "yes", "0.3", "0.7"]]
    assert len(table["rows"]) == 101


def test_large_cpt_is_filtered_by_the_findings():
    parents = [Node(name, range(40), table=[1 / 40] * 40) for name in "AB"]
    probabilities = np.arange(1600).reshape(40, 40) / 1600
    child = Node(
        "C", ["yes", "no"], ["A", "B"], np.stack([probabilities, 1 - probabilities], axis=-1)
    )
    network = BayesianNetwork([*parents, child])
    [unfiltered], [filtered] = (
        node_tables.build_node_tables(network, "C", findings) for findings in ({}, {"A": "30"})
    )
    assert unfiltered["note"].startswith("1,000 of 1,600 rows")
    assert len(filtered["rows"]) == 40
    assert filtered["rows"][0] == ["30", "0", "0.75", "0.25"]


def test_factor_table_has_the_selected_variable_in_its_columns():
    network = MarkovNetwork(
        [Factor({"A": ["a", "b"], "B": ["x", "y", "z"]}, [[1, 2, 3], [4, 5, 6]])]
    )
    [table] = node_tables.build_node_tables(network, "A", {})
    assert table["rows"] == [["x", "1", "4"], ["y", "2", "5"], ["z", "3", "6"]]


@pytest.mark.parametrize(
    ("endpoint", "body", "message"),
    [
        ("beliefs", "{", "not JSON"),
        ("beliefs", "[]", "JSON object"),
        pytest.param(
            "beliefs", '{"findings": {"Alarm": %s}}' % ("[" * 1000 + "]" * 1000), "Alarm", id="deep"
        ),
        ("beliefs", '{"findings": 3}', "must be an object"),
        ("beliefs", '{"findings": {"Alarn": "yes"}}', "Alarm"),
        ("beliefs", '{"findings": {"Alarm": null}}', "not a state"),
        ("beliefs", '{"findings": {"Alarm": [{}]}}', "states or weights"),
        ("beliefs", '{"findings": {"Alarm": {"yes": -1, "no": 1}}}', "non-negative number"),
        ("node", '{"name": ["Alarm"]}', "'name' must be a string, got list"),
        ("steps", '{"target": "Alarm", "method": "guess"}', "no method"),
        ("independence", '{"from": "Alarm"}', "'from' must be a list of variable names"),
        ("independence", "{}", "needs a variable"),
    ],
)
def test_invalid_request_returns_422_with_the_cause(client, endpoint, body, message):
    response = client.post(f"api/{endpoint}", content=body)
    assert response.status_code == 422
    assert message in response.json()["error"]


def test_non_loopback_host_is_rejected(client):
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""):
        assert client.get("", headers={"Host": host}).status_code == 403
        for endpoint in dispatcher.SESSION_ENDPOINTS:
            assert client.post(f"api/{endpoint}", headers={"Host": host}).status_code == 403
    assert client.post("api/network", headers={"Host": "localhost:9000"}).status_code == 200


def test_cross_origin_request_is_rejected(client):
    own_origin = str(client.base_url).rstrip("/")
    for origin in (
        "http://example.test",
        "null",
        "http://127.0.0.1:1",
        f"{own_origin}.example.test",
    ):
        for endpoint in dispatcher.SESSION_ENDPOINTS:
            assert client.post(f"api/{endpoint}", headers={"Origin": origin}).status_code == 403
        assert client.post("api/beliefs", json={}, headers={"Origin": origin}).status_code == 403
    assert client.post("api/beliefs", json={}, headers={"Origin": own_origin}).status_code == 200


def test_api_requires_the_servers_own_token(start_explorer, client):
    valid = client.headers["Authorization"]
    other = start_explorer(sepset.example("asia")).headers["Authorization"]
    del client.headers["Authorization"]
    invalid = (other, valid[:-1], "Bearer é".encode())
    for headers in ({}, *({"Authorization": value} for value in invalid)):
        for endpoint in (*dispatcher.SESSION_ENDPOINTS, "grid", "paste", *handlers.HANDLERS):
            assert client.post(f"api/{endpoint}", json={}, headers=headers).status_code == 403
    assert client.get("open/guess").headers["Location"] == "/"
    assert "urglary" not in client.get("").text


def test_only_page_files_are_served_with_a_strict_csp(client):
    for path in ("server.py", "%2e%2e/server.py", "page/main.js", "%2e%2e%2f__init__.py"):
        assert client.get(path).status_code == 404
    assert client.post("api/load", json={}).status_code == 404
    for path in ("", "main.js", "api/network", "missing"):
        policy = client.get(path).headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
    assert "script-src" not in client.get("steps.html").headers["Content-Security-Policy"]


@pytest.mark.parametrize("endpoint", ["beliefs", "edit", "upload"])
def test_oversized_body_is_rejected_with_or_without_content_length(client, endpoint):
    body = b" " * server.MAX_BODY_BYTES + b"{}"
    for content in (body, iter([body])):
        assert client.post(f"api/{endpoint}", content=content).status_code == 413
    assert client.post("api/beliefs", content=body[2:]).status_code == 200


def test_slow_requests_fill_a_bounded_queue_and_do_not_block_beliefs(client, monkeypatch):
    release = threading.Event()
    monkeypatch.setitem(handlers.HANDLERS, "mpe", lambda _: {"done": release.wait(30)})
    monkeypatch.setattr(request_queue, "MAX_QUEUE_LENGTH", 2)
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(client.post, "api/mpe", json={}) for _ in range(4)]
        wait(futures, return_when=FIRST_COMPLETED)
        assert client.post("api/beliefs", json={}).status_code == 200
        release.set()
    assert sorted(future.result().status_code for future in futures) == [200, 200, 200, 503]


def test_request_is_cancelled_when_the_client_disconnects(client, monkeypatch):
    started, finished = threading.Event(), threading.Event()

    def run_until_cancelled(request):
        started.set()
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            sepset.why(request.network.given(JohnCalls="yes"), "Burglary")
        finished.set()

    monkeypatch.setitem(handlers.HANDLERS, "reasons", run_until_cancelled)
    key = client.headers["Authorization"]
    with closing(HTTPConnection(client.base_url.host, client.base_url.port)) as connection:
        connection.request("POST", "/api/reasons", "{}", {"Authorization": key})
        assert started.wait(30)
    assert client.post("api/mpe", json={}, timeout=60).status_code == 200
    assert not finished.is_set()


def test_options_at_start_up_apply_to_later_requests(start_explorer, monkeypatch):
    monkeypatch.setitem(handlers.HANDLERS, "beliefs", lambda _: get_limits().check(0, work=2000))
    with sepset.options(work=1000):
        client = start_explorer(sepset.example("asia"))
    assert "the work limit is 1,000" in client.post("api/beliefs", json={}).json()["error"]


def test_close_does_not_wait_for_a_slow_request(monkeypatch, caplog):
    started, release = threading.Event(), threading.Event()
    monkeypatch.setitem(handlers.HANDLERS, "beliefs", lambda _: started.set() or release.wait(30))
    explorer = sepset.explore(sepset.example("asia"), browser=False, block=False)
    with create_client(explorer.url) as client, ThreadPoolExecutor(1) as pool:
        future = pool.submit(client.post, "api/beliefs", json={})
        started.wait(30)
        explorer.close()
        release.set()
    assert future.result().status_code == 503
    assert not caplog.records


def test_server_listens_on_loopback_until_closed_and_does_not_block_a_notebook(monkeypatch):
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    network = sepset.example("burglary")
    with sepset.explore(network, browser=False) as explorer:
        address = urlsplit(explorer.url)
        assert address.hostname == "127.0.0.1"
        assert f'href="{explorer.url}"' in explorer._repr_html_()
        with pytest.raises(sepset.OptionError, match="cannot listen on port"):
            sepset.explore(network, port=address.port, browser=False)
    socket.create_server((address.hostname, address.port)).close()
    assert repr(explorer).endswith("closed>")


@pytest.mark.parametrize(
    ("subject", "port", "message"),
    [
        ("burglary", 0, "must be a BayesianNetwork, MarkovNetwork or Case"),
        (sepset.example("burglary"), 70000, "from 0 to 65535"),
        (MarkovNetwork([], [sepset.Variable("A", range(100_001))]), 0, "at most 100,000"),
    ],
    ids=["text", "port", "states"],
)
def test_invalid_arguments_raise(subject, port, message):
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.explore(subject, port=port, browser=False, block=False)


def test_script_opens_the_browser_with_a_single_use_ticket_and_blocks(monkeypatch, capsys):
    opened, urls = threading.Event(), []

    def open_url(url):
        responses = (httpx.get(url, trust_env=False, follow_redirects=True) for _ in range(2))
        urls.extend([url, *(str(response.url) for response in responses)])
        opened.set()

    monkeypatch.setattr("webbrowser.open", open_url)
    monkeypatch.setattr("sepset.explorer.launching.Explorer.wait", lambda _: opened.wait(30))
    explorer = sepset.explore(sepset.example("burglary"))
    origin, key = explorer.url.split("?key=")
    assert key not in urls[0]
    assert urls[1:] == [explorer.url, origin]
    assert explorer.url in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="requires SIGINT")
def test_command_serves_its_findings_until_sigint():
    arguments = "explore burglary --given JohnCalls=yes --no-browser --json"
    with subprocess.Popen(
        [sys.executable, "-m", "sepset", *arguments.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            with create_client(json.loads(process.stdout.readline())["url"]) as client:
                initial_state = client.post("api/network").json()
        finally:
            process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=30)
    assert initial_state["findings"] == {"JohnCalls": "yes"}
    assert (process.returncode, errors) == (0, "Ctrl-C stops the explorer.\n")
