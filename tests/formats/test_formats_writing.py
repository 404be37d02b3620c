"""The writers of other programs' formats, and the command that converts."""

import random
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings

import sepset
from sepset import BayesianNetwork, Deterministic, FormatError, Node, NoisyMax, NoisyOr
from sepset.cli.convert import convert
from tests.samples import DNE, GATES, NETWORK, get_contents, get_tables
from tests.strategies import markov_networks, networks, noisy_max_networks

NAMED_FORMATS = ["bif", "xmlbif", "net", "xdsl", "dne"]
YES_NO = ["yes", "no"]
CHARACTERS = " a0_é高,;:(){}[]|/*\\\"'<>&%#=.\n\t\r\x01\x7f\u2028"


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(network, suffix):
        sepset.save(network, tmp_path / f"saved.{suffix}")
        return sepset.load(tmp_path / f"saved.{suffix}")

    return round_trip


def has_single_state_node(network):
    return any(len(node.states) == 1 for node in network.nodes)


def index_nodes(network):
    return {
        node.name: (node.states, node.parents, node.label, node.position, node.table.tolist())
        for node in network.nodes
    }


@pytest.mark.parametrize("suffix", [*NAMED_FORMATS, "BIFXML.gz"])
def test_labels_and_positions_are_kept(round_trip, suffix):
    network = BayesianNetwork(
        [
            Node("Size", ["low", "high"], table=[0.25, 0.75], label="Größe", position=(10, 20)),
            Node("B", YES_NO, ["Size"], [[0.5, 0.5], [0.125, 0.875]], position=(-30, 0)),
        ],
        name="demo",
    )
    assert get_contents(round_trip(network, suffix)) == get_contents(network)


@settings(max_examples=40)
@given(networks())
def test_doubles_round_trip_in_every_format(round_trip, network):
    for suffix in NAMED_FORMATS:
        if suffix != "xdsl" or not has_single_state_node(network):
            assert index_nodes(round_trip(network, suffix)) == index_nodes(network)
    assert get_tables(round_trip(network, "uai")) == get_tables(network)


@pytest.mark.parametrize("suffix", [*NAMED_FORMATS, "uai"])
def test_doubles_of_every_magnitude_round_trip(round_trip, suffix):
    small = np.random.default_rng(0).integers(0, 0x3FF0 << 48, 2000).view(np.float64)
    rows = np.column_stack([small, 1 - small])
    uniform = Node(
        "A", [f"s{index}" for index in range(len(rows))], table=np.full(len(rows), 1 / len(rows))
    )
    network = BayesianNetwork([uniform, Node("B", YES_NO, ["A"], rows)])
    assert get_tables(round_trip(network, suffix)) == get_tables(network)


@pytest.mark.parametrize("suffix", NAMED_FORMATS)
@pytest.mark.parametrize("part", ["variable", "state", "label", "title", "description"])
def test_special_text_round_trips_or_is_rejected(round_trip, suffix, part):
    generator, accepted_count = random.Random(0), 0
    texts = ["".join(generator.choices(CHARACTERS, k=generator.randint(1, 3))) for _ in range(60)]
    for text in [*texts, "é_0", "node", "18 to 64", "1,5 mg", "</NAME>", "&amp;", "\\u0041", "\\n"]:
        words = dict.fromkeys(["variable", "state", "label", "title", "description"], "plain")
        words[part] = text if text.strip() else f"{text}x"
        parent = Node(
            words["variable"], [words["state"], "other"], [], [1 / 7, 6 / 7], position=(0, 0)
        )
        child = Node(
            "Child",
            YES_NO,
            [parent.name],
            [[1e-12, 1 - 1e-12]] * 2,
            label=words["label"],
            position=(0, 90),
        )
        alone = Node("Alone", ["only"], table=[1], position=(0, 180) if suffix == "dne" else None)
        isolated = [] if suffix == "xdsl" else [alone]
        network = BayesianNetwork(
            [parent, child, *isolated],
            name=words["title"],
            description=words["description"],
        )
        try:
            assert get_contents(round_trip(network, suffix)) == get_contents(network)
            accepted_count += 1
        except FormatError as error:
            assert str(error).endswith("save as .toml instead")  # noqa: PT017
    assert accepted_count >= (
        2 if part in ("variable", "state") and suffix in ("net", "xdsl", "dne") else 40
    )


@settings(max_examples=40)
@given(markov_networks())
def test_uai_holds_markov_networks(round_trip, network):
    loaded = round_trip(network, "uai")
    for factor, original in zip(loaded.factors, network.factors, strict=True):
        assert (
            tuple(network.variables[int(name)] for name in factor.variables) == original.variables
        )
        np.testing.assert_array_equal(factor.array, original.array)


@settings(max_examples=40)
@given(noisy_max_networks().filter(lambda network: not has_single_state_node(network)))
def test_any_gate_keeps_its_table_in_xdsl(round_trip, network):
    loaded = round_trip(network, "xdsl")
    for node in network.nodes:
        np.testing.assert_allclose(loaded[node.name].table, node.table, rtol=1e-14)


def test_xdsl_keeps_gates_as_gates(round_trip, tmp_path):
    (tmp_path / "gates.xdsl").write_text(GATES)
    network = sepset.load(tmp_path / "gates.xdsl")
    loaded = round_trip(network, "xdsl")
    assert [type(node) for node in loaded.nodes] == [Node, NoisyMax, Deterministic]
    assert get_contents(loaded) == get_contents(network)


def test_a_wide_gate_fits_only_xdsl(round_trip):
    causes = [Node(f"c{index}", YES_NO, table=[0.1, 0.9]) for index in range(100)]
    network = BayesianNetwork(
        [NoisyOr("Any", {cause.name: 0.3 for cause in causes}, 0.01), *causes]
    )
    loaded = round_trip(network, "xdsl")
    assert loaded.variables[-1] == "Any"
    assert [link.tolist() for link in loaded["Any"].build_links()] == [
        link.tolist() for link in network["Any"].build_links()
    ]
    for suffix in ("bif", "xmlbif", "net", "uai"):
        with pytest.raises(FormatError, match="the gate Any, whose table is too large"):
            round_trip(network, suffix)


def test_xdsl_holds_intervals_and_half_positions(round_trip):
    node = Node("Age", ["-inf..0.5", "0.5..30"], table=[0.5, 0.5], position=(107.5, -2.5))
    assert index_nodes(round_trip(BayesianNetwork([node]), "xdsl")) == index_nodes(
        BayesianNetwork([node])
    )


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "dne", "uai"])
def test_a_rejected_save_keeps_the_existing_file(tmp_path, suffix):
    path = tmp_path / f"old.{suffix}"
    path.write_text("original")
    with pytest.raises(FormatError, match=r"cannot hold the continuous X; save as \.toml"):
        sepset.save(BayesianNetwork([sepset.Gaussian("X", mean=0, sd=1)]), path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["original"]


@pytest.mark.parametrize("suffix", ["bif", "xmlbif", "xdsl"])
def test_pgmpy_reads_our_alarm(shared, tmp_path, suffix):
    network = sepset.load(shared / "networks/alarm.bif.gz")
    sepset.save(network, tmp_path / f"alarm.{suffix}")
    expected = network.given().marginals()
    with warnings.catch_warnings(action="ignore"):
        from pgmpy.inference import VariableElimination
        from pgmpy.readwrite import BIFReader, XDSLReader, XMLBIFReader

        reader = {"bif": BIFReader, "xmlbif": XMLBIFReader, "xdsl": XDSLReader}[suffix]
        engine = VariableElimination(reader(str(tmp_path / f"alarm.{suffix}")).get_model())
        for name in network:
            actual = engine.query([name], show_progress=False)
            assert tuple(actual.state_names[name]) == network[name].states
            np.testing.assert_allclose(actual.values, expected[name].array, rtol=0, atol=1e-12)


def test_convert(tmp_path):
    (tmp_path / "in.txt").write_text(DNE.replace("Größe", "Size"), encoding="utf-8")
    expected = index_nodes(sepset.load(tmp_path / "in.txt"))
    assert [entry[-1] for entry in expected.values()] == [
        node.table.tolist() for node in NETWORK.nodes
    ]
    for options, name in [([], "out.XDSL"), (["--from", "dne", "--to", "net"], "out.txt")]:
        arguments = [str(tmp_path / "in.txt"), str(tmp_path / name), *options]
        assert CliRunner().invoke(convert, arguments).exit_code == 0
        loaded = index_nodes(sepset.load(tmp_path / name))
        if name == "out.XDSL":  # GeNIe requires a position for every node
            loaded["B"], loaded["C"] = ((*loaded[key][:3], None, loaded[key][4]) for key in "BC")
        assert loaded == expected
    assert (tmp_path / "out.txt").read_text(encoding="utf-8").startswith("net")
    with pytest.raises(FormatError, match="writes no format 'dsc'"):
        sepset.save(NETWORK, tmp_path / "out.dsc")
