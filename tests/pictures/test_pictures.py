"""Pictures, verified by parsing their SVG and DOT output."""

import json
import pickle
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import sepset
from sepset import BayesianNetwork, Node, NoisyOr, Plate, draw
from sepset.cli import main
from sepset.pictures.api import VIEWS
from sepset.pictures.geometry import Box
from sepset.pictures.networks import compute_network_layout
from sepset.support import optional_dependencies
from tests.builders import build_network
from tests.explanation.test_renderers import CJK_NAMES, MARKUP_NAMES
from tests.strategies import all_networks

ASIA = sepset.example("asia")
YES_NO = ["yes", "no"]


@pytest.fixture
def plain_install(monkeypatch):
    monkeypatch.setattr(optional_dependencies, "has_extra", lambda extra: False)


def extract_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def find_vertex_element(picture, name):
    groups = ElementTree.fromstring(picture.svg()).iterfind(".//{*}g/{*}g")
    return next(
        group for group in groups if name in [text.text for text in group.iterfind("{*}text")]
    )


def find_by_style(picture, style):
    data = picture.to_dict()
    arcs = {frozenset((arc["tail"], arc["head"])) for arc in data["arcs"] if arc["look"] == style}
    return arcs or {name for name, box in data["boxes"].items() if box["look"] == style}


def parse_edges(*texts):
    return {frozenset(text.split()) for text in texts}


def check_geometry(layout):
    boxes = np.array(list(layout.boxes.values()))
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    assert (starts >= 0).all()
    assert (ends <= (layout.width, layout.height)).all()
    overlaps = ((starts[:, None] < ends) & (starts < ends[:, None])).all(axis=2)
    assert overlaps.sum() == len(boxes)
    for tail, head, points in layout.arcs:
        assert len(points) % 3 == 1
        for name, point in ((tail, points[0]), (head, points[-1])):
            probe = Box.from_centre(point, (0.1, 0.1))
            assert layout.boxes[name].add_margin(2).overlaps(probe)
            assert not layout.boxes[name].add_margin(-2).overlaps(probe)


def build_positioned_chain(positions):
    return BayesianNetwork(
        NoisyOr(f"v{index}", {f"v{index - 1}": 0.5} if index else {}, 0.1, position=position)
        for index, position in enumerate(positions)
    )


@settings(max_examples=25)
@given(network=all_networks(), view=st.sampled_from(list(VIEWS)))
def test_any_network_can_be_drawn(compiled, network, view):
    picture = draw(network, view)
    check_geometry(picture.layout)
    assert set(network) <= {
        name for line in extract_texts(picture.svg()) for name in line.replace(",", " ").split()
    }
    assert len(pygraphviz.AGraph(string=picture.dot()).edges()) == len(picture.layout.arcs)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e6])
def test_declared_positions_are_kept_and_scaled_apart(plain_install, unit):
    positions = unit * np.array([(0, 0), (30, 5), (-20, 40), (35, 60), (5, 22)])
    layout = draw(build_positioned_chain(positions)).layout
    check_geometry(layout)
    centres = np.array([box.centre for box in layout.boxes.values()])
    for axis in (0, 1):
        assert np.corrcoef(centres[:, axis], positions[:, axis])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    "positions", [[(0, 0)] * 3, [(0, 0), (1e-3, 0), (500, 500)], [(0, 0), None, (9, 9)]]
)
def test_unusable_positions_fall_back_to_graphviz(positions):
    layout = draw(build_positioned_chain(positions)).layout
    check_geometry(layout)
    assert layout.boxes["v0"].y < layout.boxes["v1"].y < layout.boxes["v2"].y < 500


def test_one_close_pair_does_not_enlarge_the_whole_layout(plain_install):
    grid = [(100 * x, 50 * y) for x in range(5) for y in range(5)]
    regular = draw(build_positioned_chain(grid)).layout
    close = draw(build_positioned_chain([*grid, (160, 75), (135, 75)])).layout
    check_geometry(close)
    assert close.width * close.height < 4 * regular.width * regular.height
    centres = np.array([box.centre for box in close.boxes.values()])[:25].reshape(5, 5, 2)
    assert (np.diff(centres[..., 0], axis=0) > 0).all()
    assert (np.diff(centres[..., 1], axis=1) > 0).all()


@pytest.mark.parametrize("instance_count", [12, 200])
def test_plate_instances_are_ordered_and_a_long_plate_is_wrapped(instance_count):
    causes = [NoisyOr(name, {}, 0.1) for name in "AB"]
    effects = sepset.Plate("i", instance_count, [NoisyOr("X", {"A": 0.5, "B": 0.5}, 0.1)])
    network = BayesianNetwork([*causes, effects])
    layout = compute_network_layout(network, dict.fromkeys(network, (150, 60)))
    check_geometry(layout)
    assert (np.diff([layout.boxes[f"X[{index}]"].x for index in range(instance_count)]) > 0).all()
    assert layout.width < 8_000
    [(_, plate)] = layout.plates
    assert [name for name, box in layout.boxes.items() if not plate.overlaps(box)] == ["A", "B"]


def test_beliefs_show_only_informative_labels():
    labels = {"vh_amn": "History of <hepatitis>", "IT_management": "IT Management"}
    picture = draw(BayesianNetwork(NoisyOr(name, {}, 0.1, label=labels[name]) for name in labels))
    assert {*labels.values()} & {*extract_texts(picture.svg())} == {labels["vh_amn"]}


def test_tornado_does_not_truncate_long_labels():
    causes = [NoisyOr(f"a_cause_with_a_long_name_{index}", {}, 0.3) for index in range(4)]
    rows = [[row / 20, 1 - row / 20] for row in range(1, 17)]
    effect = sepset.Node("Effect", ["yes", "no"], [cause.name for cause in causes], rows)
    picture = draw(sepset.sensitivity(BayesianNetwork([*causes, effect]), Effect="yes"))
    assert all(bar.label in " ".join(extract_texts(picture.svg())) for bar in picture.swings)


def test_wide_graph_is_wrapped_with_arcs_pointing_down():
    network = build_network([[], *([0] for _ in range(300))])
    layout = compute_network_layout(network, dict.fromkeys(network, (180, 80)))
    check_geometry(layout)
    assert layout.width < 6 * layout.height
    assert all(layout.boxes[tail].y < layout.boxes[head].y for tail, head, _ in layout.arcs)


def test_graph_with_many_rank_crossings_is_laid_out():
    network = build_network([[], [0], *([0, index] for index in range(1, 200))])
    check_geometry(draw(network, "graph").layout)


def test_bars_and_percentages_match_the_posterior():
    picture = draw(
        sepset.example("burglary").given(JohnCalls="yes", MaryCalls={"yes": 1, "no": 1e-300})
    )
    element = find_vertex_element(picture, "Burglary")
    assert [text.text for text in element.iterfind("{*}text")][:4] == [
        "yes",
        "28.4%",
        "no",
        "71.6%",
    ]
    track, bar = (float(rect.get("width")) for rect in element.findall("{*}rect")[2:4])
    assert bar / track == pytest.approx(0.2842, abs=0.002)
    assert find_by_style(picture, "finding") == {"JohnCalls"}
    assert find_by_style(picture, "soft finding") == {"MaryCalls"}
    assert {"100%", "0%", ">99.9%", "2.4e-297%"} <= set(extract_texts(picture.svg()))


def test_variable_with_many_states_shows_the_most_probable():
    texts = extract_texts(
        draw(BayesianNetwork([Node("N", range(100), table=np.arange(100) / 4950)])).svg()
    )
    assert texts[:-3:2] == [*map(str, range(89, 100))]
    assert texts[-3:-1] == ["(89 others)", f"{sum(range(89)) / 49.5:.1f}%"]


def test_plates_are_boxes_around_their_nodes():
    rain = Node("Rain", YES_NO, ["Rain[day-1]"], [[0.7, 0.3], [0.3, 0.7]])
    days = [rain, Plate("i", 2, [NoisyOr("Wet", {"Rain": 0.8, "Hose": 0.5})])]
    first = Node("Rain", YES_NO, table=[0.5, 0.5])
    network = BayesianNetwork([NoisyOr("Hose", {}, 0.1), Plate("day", 30, days, first=[first])])
    layout = draw(network, "graph").layout
    inside = {
        caption: {name for name, box in layout.boxes.items() if plate.overlaps(box)}
        for caption, plate in layout.plates
    }
    assert inside == {"day = 0 … 29": {"Rain", "Rain[day-1]", "Wet"}, "i = 0 … 1": {"Wet"}}
    graph = pygraphviz.AGraph(string=draw(network, "graph").dot())
    assert graph.subgraphs()[0].subgraphs()[0].nodes() == ["Wet"]
    beliefs = extract_texts(draw(network, "beliefs").svg())
    assert "day = 0 … 29 (the first 8 are shown)" in beliefs
    assert ("Wet[7][1]" in beliefs, "Rain[8]" in beliefs) == (True, False)


def test_moral_and_triangulated_graphs_match_the_derivation():
    steps = {step.kind: step for step in sepset.explain(ASIA, "lung", "junction-tree").steps}
    assert find_by_style(draw(ASIA, "moral"), "moral") == parse_edges("tub lung", "either bronc")
    fill_ins = set(map(frozenset, steps["triangulate"]["edges"]))
    assert len(fill_ins) == 1
    assert find_by_style(draw(ASIA, "triangulated"), "fill-in") == fill_ins


def test_junction_tree_shows_its_cliques_and_separators():
    tree = sepset.JunctionTree(ASIA)
    separators = [separator.variables for separator in tree.separators]
    expected = sorted(map(", ".join, [*tree.cliques, *separators]))
    for picture in (draw(tree), draw(ASIA, "junction-tree")):
        assert sorted(extract_texts(picture.svg())[:-2]) == expected


@pytest.mark.parametrize("draw_result", [draw, lambda result: draw(ASIA, highlight=result)])
def test_d_separation_and_markov_blanket_styles(draw_result):
    connected = draw_result(ASIA.d_separated("tub", "smoke", "xray"))
    assert find_by_style(connected, "open") == parse_edges(
        "tub either", "either lung", "lung smoke"
    )
    assert find_by_style(connected, "finding") == {"xray"}
    blocked = draw_result(ASIA.d_separated("tub", "smoke"))
    assert find_by_style(blocked, "blocked") == parse_edges("either lung", "dysp bronc")
    blanket = draw_result(ASIA.markov_blanket("lung"))
    roles = [find_by_style(blanket, style) for style in ("asked", "parent", "child", "co-parent")]
    assert roles == [{"lung"}, {"smoke"}, {"either"}, {"tub"}]


def test_names_are_escaped_in_svg_and_dot():
    names = [
        *MARKUP_NAMES,
        *CJK_NAMES,
        "ends in \\",
        "\\N\\l",
        "]]>",
        "%1",
        "a\0\x1bb",
        "a\\x00\\x1bb",
    ]
    root = Node(names[0], names[-12:], table=np.arange(1, 13) / 78)
    others = [NoisyOr(name, {root.name: {names[-1]: 0.5}}, 0.1) for name in names[1:]]
    case = BayesianNetwork([root, *others], name='"><script>').given({names[1]: "yes"})
    printable_names = set(names) - {"a\0\x1bb"}
    assert printable_names <= set(extract_texts(draw(case).svg()))
    graph = pygraphviz.AGraph(string=draw(case, "graph").dot())
    assert len(graph) == len(names)
    assert printable_names <= set(extract_texts(graph.draw(format="svg", prog="dot")))
    tornado = draw(sepset.sensitivity(case, {names[2]: "yes"})).svg()
    assert any("<script>" in text for text in extract_texts(tornado))


@pytest.mark.parametrize("probability", [1e-200, 0.3, 1 - 1e-9, 1.0])
def test_tornado_bars_are_within_the_picture(probability):
    network = BayesianNetwork([Node("A", YES_NO, table=[probability, 1 - probability])])
    root = ElementTree.fromstring(draw(sepset.sensitivity(network, A="yes")).svg())
    bars = root.findall("{*}g/{*}rect")
    assert len(bars) == (2 if probability < 1 else 0)
    for bar in bars:
        assert 0 < float(bar.get("x")) < float(root.get("width")) - float(bar.get("width"))


def test_explanations_have_pictures_only_in_html():
    explanation = pickle.loads(pickle.dumps(sepset.explain(ASIA, "lung", "junction-tree")))
    assert explanation.html().count("<svg") == 5
    assert "\n\n\n" not in explanation.text() + explanation.markdown()
    impossible = sepset.explain(ASIA.given(tub="yes", either="no"))
    assert impossible.html().count("<svg") == 1


def test_without_graphviz_only_layout_is_unavailable(plain_install):
    assert "<svg" not in sepset.explain(ASIA, "lung", "junction-tree").html()
    assert draw(ASIA).dot().startswith("digraph")
    assert (
        extract_texts(draw(sepset.sensitivity(ASIA, lung="yes")).svg())[0] == "P(lung=yes) = 0.055"
    )
    with pytest.raises(sepset.MissingExtra, match="view"):
        draw(ASIA).svg()


INTERRUPT_SCRIPT = """
import _thread, gc, signal
import sepset
from pygraphviz import graphviz

signal.signal(signal.SIGINT, signal.default_int_handler)
network = sepset.example("measurements")
expected = sepset.draw(network, "graph").svg()
for name in ("agsubg", "agedge", "gvLayout", "gvRender", "gvFreeLayout", "agclose"):
    function = getattr(graphviz, name)

    def call_and_interrupt(*args, name=name, function=function, **kwargs):
        setattr(graphviz, name, function)
        result = function(*args, **kwargs)
        _thread.interrupt_main()
        return result

    setattr(graphviz, name, call_and_interrupt)
    try:
        sepset.draw(network, "graph").svg()
    except KeyboardInterrupt:
        print(name)
    gc.collect()
    assert sepset.draw(network, "graph").svg() == expected
"""


def test_interrupt_in_any_graphviz_call_is_raised_and_does_not_crash():
    result = subprocess.run(
        [sys.executable, "-c", INTERRUPT_SCRIPT], capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, result.stderr) == (0, "")
    expected = ["agsubg", "agedge", "gvLayout", "gvRender", "gvFreeLayout", "agclose"]
    assert result.stdout.split() == expected


def test_soft_finding_is_marked_and_a_likelihood_with_one_nonzero_weight_is_hard():
    findings = {"xray": {"yes": 3, "no": 1}, "asia": {"yes": 2, "no": 0}}
    separation = ASIA.d_separated("tub", "smoke", findings)
    for picture in (draw(ASIA.given(findings)), draw(ASIA, highlight=separation)):
        assert find_by_style(picture, "soft finding") == {"xray"}
        assert find_by_style(picture, "finding") == {"asia"}
    assert find_by_style(draw(separation), "open") == parse_edges(
        "tub either", "either lung", "lung smoke"
    )


def test_pictures_above_the_limits_raise_too_large():
    large = BayesianNetwork([Plate("i", 3_001, [NoisyOr("X", {}, 0.5)])])
    causes = Plate("i", 200, [NoisyOr("X", {}, 0.5)])
    for network in (large, BayesianNetwork([causes, NoisyOr("Y", {"X": 0.5})])):
        with pytest.raises(sepset.TooLarge, match="the limit is"):
            draw(network, "moral")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: draw(ASIA, "morals"), "did you mean 'moral'"),
        (lambda: draw("asia"), "subject must be a network, .* got str"),
        (
            lambda: draw(ASIA.markov_blanket("lung"), "moral"),
            "view='moral' requires a network or a Case, got Blanket",
        ),
        (lambda: draw(ASIA, highlight="lung"), "highlight must be .* got str"),
        (
            lambda: draw(ASIA, highlight=sepset.example("chain").d_separated("A", "C")),
            "a different graph",
        ),
        (lambda: draw(ASIA.given(), highlight="lung"), "requires a BayesianNetwork, got Case"),
        (lambda: draw(ASIA, "moral", highlight="lung"), "requires view .* got 'moral'"),
        (lambda: draw(ASIA).save("asia.png"), "suffix must be"),
        (lambda: draw(sepset.sensitivity(ASIA, lung="yes")).dot(), "not a graph"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(sepset.SepsetError, match=message):
        call()


def test_draw_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return CliRunner().invoke(main, ["draw", "asia", "-g", "xray=yes", *arguments])

    expected = draw(ASIA.given(xray="yes"))
    assert (
        run_command().stdout
        == expected.svg() + "\n"
        == pickle.loads(pickle.dumps(expected))._repr_svg_() + "\n"
    )
    assert run_command("-o", "asia.gv").output == ""
    assert Path("asia.gv").read_text() == run_command("--dot").stdout == expected.dot() + "\n"
    assert "an open path" in extract_texts(run_command("--ball", "tub", "smoke").stdout)
    assert "co-parent" in extract_texts(run_command("--blanket", "lung").stdout)
    data = json.loads(run_command("--tornado", "lung=yes", "--json").stdout)
    assert data["probability"] == pytest.approx(ASIA.given(xray="yes")["lung"]["yes"])
    assert run_command("--view", "moral", "--blanket", "lung").exit_code == 2
