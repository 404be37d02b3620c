"""Edit requests through the dispatcher, without a transport."""

import base64
import json

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, Gaussian, Node, NoisyOr
from sepset.cli import main
from sepset.explorer import dispatcher, files
from sepset.explorer.launching import Explorer
from sepset.explorer.table_text import parse_number
from sepset.formats.registry import WRITABLE_FORMATS

BURGLARY = sepset.example("burglary")
ALARM_ROWS = [[0.1, 0.9], [0.2, 0.8], [0.3, 0.7], [0.4, 0.6]]


class Client:
    def __init__(self, network):
        with sepset.options(compiled=False):
            self.dispatcher = dispatcher.Dispatcher(network, "", {})

    @property
    def network(self):
        return self.dispatcher.session.current.document.network

    def send(self, endpoint, expected_status=200, **fields):
        body = json.dumps({"revision": self.dispatcher.session.current.id, **fields})
        status, content = self.dispatcher.dispatch(endpoint, body.encode())
        assert status == expected_status, content
        return json.loads(content)

    def edit(self, action, expected_status=200, **fields):
        return self.send("edit", expected_status, action=action, **fields)

    def paste(self, name, text, row=0, column=0):
        rows = self.send("paste", name=name, text=text, row=row, column=column)["rows"]
        return self.edit("set_rows", name=name, rows=rows, sums="rounded")

    def open_file(self, filename, data):
        upload = self.send("upload", size=len(data), data=base64.b64encode(data).decode())["upload"]
        return self.edit("open", upload=upload, filename=filename)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,25", 0.25), (" 7 %", 0.07), ("1/8", 0.125), ("2,5E-1", 0.25), (".5", 0.5), ("−3", -3),
        ("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1\u00a0234,5", 1234.5), ("1.234", 1.234),
        ("0,125", 0.125), ("1,000,000", 1e6),
    ],
)  # fmt: skip
def test_numbers_are_read_as_people_write_them(text, expected):
    assert parse_number(text, is_probability=False) == expected


@pytest.mark.parametrize("text", ["1,234", "nan", "inf", "1e999", "1/0", "1_0", "1,2,3", "=A1", ""])
def test_ambiguous_or_invalid_number_is_refused(text):
    with pytest.raises(sepset.ModelError, match=r"could mean|not a"):
        parse_number(text, is_probability=False)


@pytest.mark.parametrize(
    "text",
    [
        "0.1\t0.9\n0.2\t0.8\n0.3\t0.7\n0.4\t0.6",
        "0,1;0,9\r\n0,2;0,8\r\n0,3;0,7\r\n0,4;0,6\r\n",
        "10 90\n20 80\n30 70\n40 60",
        "10 %\t90 %\t\n20%\t80%\t\n\n30%\t70%\t\n40%\t60%\t",
        "No\tYES\n.9\t.1\n.8\t.2\n.7\t.3\n.6\t.4",
        "yes\tyes\t.1\t.9\n\tno\t.2\t.8\nno\tyes\t.3\t.7\n\tno\t.4\t.6",
        'Earthquake\tBurglary\tyes\tno\n"no"\tno\t.4\t.6\nyes\tno\t.3\t.7\nno\tyes\t.2\t.8\nyes\tyes\t.1\t.9',
        "yes\t.1\t.2\t.3\t.4\nno\t.9\t.8\t.7\t.6",
        "Burglary\tyes\t\tno\t\nEarthquake\tyes\tno\tyes\tno\nyes\t.1\t.2\t.3\t.4\nno\t.9\t.8\t.7\t.6",
    ],
    ids=["plain", "csv", "hundred", "percent", "header", "merged", "labels", "transposed", "genie"],
)  # fmt: skip
def test_pasted_block_gives_the_same_table_in_every_form(text):
    client = Client(BURGLARY)
    assert client.paste("Alarm", text, row=1, column=1)["refused"] == []
    assert client.network["Alarm"].table.reshape(4, 2).tolist() == ALARM_ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".1\t.9\n" * 5, "has 5 rows, and the table has 4"),
        (".1\t.2\t.7", "has 3 columns"),
        ("true\tfalse\n.1\t.9", "the header has 'true' and 'false'"),
        ("yes\tmaybe\t.1\t.9", "'yes, maybe' is not a row"),
        ("yes\tno\t.1\t.9\nyes\tno\t.2\t.8", "pasted twice"),
        ("yes\tno", "no row of numbers"),
        ("\t\n", "empty"),
    ],
)
def test_block_that_does_not_fit_is_refused(text, message):
    response = Client(BURGLARY).send("paste", 422, name="Alarm", text=text, row=0, column=0)
    assert message in response["error"]


def test_states_that_are_numbers_are_not_mistaken_for_probabilities():
    parent = Node("A", [0, 1], table=[0.5, 0.5])
    client = Client(BayesianNetwork([parent, Node("B", [0, 1], ["A"], [[0.5, 0.5]] * 2)]))
    for text, expected in {
        "0\t1\n1\t0": [[0, 1], [1, 0]],
        "1\t0\n.1\t.9\n.2\t.8": [[0.9, 0.1], [0.8, 0.2]],
        "A\t0\t1\n1\t.3\t.7": [[0.9, 0.1], [0.3, 0.7]],
    }.items():
        client.paste("B", text)
        assert client.network["B"].table.tolist() == expected


def test_only_a_pasted_row_is_scaled_and_that_is_reported():
    client = Client(BURGLARY)
    typed = client.edit("set_rows", name="Burglary", rows=[[0, ["0.011", None]]], sums="exact")
    assert typed["refused"] == [[0, "the row sums to 1.01, not 1"]]
    assert client.network is BURGLARY
    assert client.paste("Burglary", "0.33\t0.66")["notes"] == ["Scaled 1 row to sum to 1"]
    np.testing.assert_allclose(client.network["Burglary"].table, [1 / 3, 2 / 3], rtol=1e-15)


def test_gates_and_gaussians_keep_their_kind_when_their_rows_are_edited():
    cause = Node("Cause", ["yes", "no"], table=[0.5, 0.5])
    level = Gaussian("Level", ["Cause"], mean=[0, 1], sd=1)
    client = Client(BayesianNetwork([cause, level, NoisyOr("Effect", {"Cause": 0.5})]))
    client.paste("Effect", "0.1\t0.9\n0.8\t0.2")
    client.paste("Level", "-2\t3", row=1)
    assert isinstance(client.network["Effect"], NoisyOr)
    np.testing.assert_allclose(client.network["Effect"].table[:, 0], [1 - 0.9 * 0.2, 0.1])
    assert [client.network["Level"].mean.tolist(), client.network["Level"].sd.tolist()] == [
        [0, -2],
        [1, 3],
    ]


def test_edit_of_an_instance_applies_to_its_plate():
    first = Node("X", ["a", "b"], table=[0.5, 0.5])
    later = Node("X", ["a", "b"], ["X[t-1]"], [[0.9, 0.1], [0.2, 0.8]])
    other = Node("Y", ["a", "b"], table=[0.5, 0.5])
    client = Client(BayesianNetwork([sepset.Plate("t", 3, [later, other], first=[first])]))
    client.paste("X[0]", "0.3\t0.7")
    client.paste("X[2]", "0.6\t0.4")
    client.edit("add_arc", name="Y[2]", parent="X[1]")
    client.edit("rename_node", name="X[1]", text="Z")
    client.edit("move_node", name="Z[1]", position=[900, 0])
    network = client.network.with_plate_sizes(t=5)
    assert (network["Z[0]"].table.tolist(), network["Z[4]"].table[0].tolist()) == (
        [0.3, 0.7],
        [0.6, 0.4],
    )
    assert network["Y[4]"].parents == ("Z[3]",)
    client.edit("remove_arc", name="Y[1]", parent="Z[0]")
    assert client.network.arcs == [("Z[0]", "Z[1]"), ("Z[1]", "Z[2]")]


def test_decisions_and_utilities_are_renamed_moved_and_deleted():
    rain, choice = (
        Node("Rain", ["yes", "no"], table=[0.25, 0.75]),
        sepset.Decision("Umbrella", ["take", "leave"]),
    )
    comfort = sepset.Utility("Comfort", ["Rain", "Umbrella"], [[70, 0], [80, 100]])
    client = Client(sepset.InfluenceDiagram([rain, choice, comfort], no_forgetting=False))
    for name in ("Umbrella", "Comfort"):
        client.edit("move_node", name=name, position=[500, 500])
        client.edit("rename_node", name=name, text=name.lower())
    client.edit("move_state", name="umbrella", index=0, new_index=1)
    assert (client.network.solve().expected_utility, client.network.no_forgetting) == (77.5, False)
    assert "no table" in client.send("grid", 422, name="umbrella", offset=0)["error"]
    client.edit("remove_node", name="Rain")
    assert client.network["comfort"].table.tolist() == pytest.approx([75, 77.5], rel=1e-15)


def test_move_in_a_vendor_file_changes_only_that_position(shared):
    client = Client(original := sepset.load(shared / "formats/dne/netica_chest_clinic.dne"))
    boxes = client.dispatcher.session.current.document.drawing.boxes
    client.edit("move_node", name="XRay", position=boxes["Bronchitis"].centre)
    assert client.network["XRay"].position == pytest.approx(original["Bronchitis"].position, abs=25)
    assert [
        node.name for node in original.nodes if client.network[node.name].position != node.position
    ] == ["XRay"]


@pytest.mark.parametrize("file_format", WRITABLE_FORMATS)
def test_download_in_each_format_opens_again(file_format):
    client = Client(BURGLARY)
    client.paste("Burglary", "0.25\t0.75")
    response = client.edit("download", format=file_format)
    assert response["revision"]["unsaved"] == (file_format == "uai")
    client.open_file(response["filename"], response["text"].encode())
    assert client.network.nodes[0].table.tolist() == [0.25, 0.75]


def test_edits_stay_unsaved_when_another_network_replaces_them():
    client = Client(BURGLARY)
    client.edit("set_label", name="Alarm", text="")
    assert client.edit("new")["revision"]["unsaved"]
    assert client.edit("undo")["revision"]["unsaved"]
    assert not client.edit("undo")["revision"]["unsaved"]
    assert "no edit to undo" in client.edit("undo", 422)["error"]


def test_request_for_another_revision_is_refused():
    client = Client(BURGLARY)
    stale = client.dispatcher.session.current.id
    client.edit("remove_node", name="Alarm")
    client.edit("undo")
    for revision in (stale, None):
        client.edit("remove_node", 409, name="Alarm", revision=revision)
    client.send("beliefs", 409, revision=stale)
    assert client.network is BURGLARY


@pytest.mark.parametrize(
    ("action", "fields", "message"),
    [
        ("explode", {}, "no edit action"),
        ("rename_node", {"text": " "}, "must have text"),
        ("rename_node", {"text": "a\0b"}, "control characters"),
        ("rename_node", {"name": "Alarn", "text": "A"}, "did you mean"),
        ("rename_state", {"index": 0, "text": "no"}, "twice"),
        ("remove_state", {"index": 2}, "below 2"),
        ("move_node", {"position": [1e300, 0]}, "two numbers"),
        ("add_arc", {"parent": "Alarm"}, "cycle"),
        ("remove_arc", {"parent": "JohnCalls"}, "no arc"),
        ("set_rows", {"rows": [[0, [1, 0]]], "sums": "exact"}, "strings or nulls"),
        ("set_rows", {"rows": [[-1, ["1", "0"]]], "sums": "exact"}, "row index"),
        ("open", {"upload": "", "filename": "a.bif"}, "open the file again"),
        ("download", {"format": "dsc"}, "writes no format"),
    ],
)
def test_invalid_edit_is_refused_and_changes_nothing(action, fields, message):
    client = Client(BURGLARY)
    assert message in client.edit(action, 422, **{"name": "Alarm", **fields})["error"]
    assert client.network is BURGLARY


def test_size_limits_hold_without_a_server():
    client = Client(BURGLARY)
    client.edit("set_label", 413, name="Alarm", text="x" * dispatcher.MAX_BODY_BYTES)
    assert (
        "at most" in client.send("upload", 422, size=files.MAX_UPLOAD_BYTES + 1, data="")["error"]
    )


def test_command_starts_empty_and_warns_before_discarding_edits(monkeypatch):
    variables_at_each_wait = []

    def edit_and_return(explorer):
        variables_at_each_wait.append(explorer.network.variables)
        client = Client.__new__(Client)
        client.dispatcher = explorer._dispatcher
        client.edit("add_node", position=[0, 0])

    monkeypatch.setattr(Explorer, "wait", edit_and_return)
    result = CliRunner().invoke(main, ["explore", "--no-browser"])
    assert variables_at_each_wait == [(), ("Node1",)]
    assert "Ctrl-C again discards them" in result.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".1\t.9\n\t\n.3\t.7\n.4\t.6\n", "empty row"),
        ("Earthquake\tTheft\tyes\tno\nyes\tno\t.1\t.9\n", "must be headed"),
    ],
)
def test_paste_that_would_change_the_wrong_row_is_refused(text, message):
    reply = Client(BURGLARY).send("paste", 422, name="Alarm", text=text, row=0, column=0)
    assert message in reply["error"]


def test_transposed_paste_with_a_parent_that_has_the_same_states():
    client = Client(BURGLARY)
    client.paste("JohnCalls", "Alarm\tno\tyes\nyes\t.1\t.3\nno\t.9\t.7")
    np.testing.assert_allclose(client.network["JohnCalls"].table, [[0.3, 0.7], [0.1, 0.9]])


def test_pasted_thousands_are_not_misread():
    dose = Node("Dose", ["1", "2"], table=[0.5, 0.5])
    client = Client(sepset.InfluenceDiagram([dose, sepset.Utility("Cost", ["Dose"], [0, 0])]))
    client.paste("Cost", "1 500\n2 250")
    assert client.network["Cost"].table.tolist() == [1500, 2250]
    reply = client.send("paste", 422, name="Cost", text="1.500\n2.500,5", row=0, column=0)
    assert "'1.500' could mean 1500" in reply["error"]
