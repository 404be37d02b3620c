"""GeNIe's temporal arcs of any order, Hugin's temporal clones and Netica's time delays."""

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, FormatError, Node, Plate, SepsetWarning
from sepset.cli import main
from tests.formats.vendor_samples import DYNAMIC

HUGIN = """class Weather {
  temporal T_Rain : Rain { }
  node Rain { states = ("yes" "no"); }
  continuous node Level { }
  temporal T_Level:Level { }
  potential (T_Rain) { data = (0.3 0.7); }
  potential (Rain | T_Rain) { data = ((0.15 0.85) (0.1 0.9)); }
  potential (T_Level) { data = normal (4, 1); }
  potential (Level | T_Level Rain) {
    data = (normal (1 + 0.5 * T_Level, 1) normal (0.5 * T_Level, 1));
  }
}"""
NETICA = """bnet Weather {
node Climate { kind = NATURE; discrete = TRUE; states = (wet, dry); parents = ();
  probs = (0.25, 0.75); };
node Rain { kind = NATURE; discrete = TRUE; states = (yes, no); parents = (Rain, Rain);
  delays = (0.5, 1); probs = (((1, 0), (0.5, 0.5)), ((0.25, 0.75), (0, 1))); };
node Flood { kind = NATURE; discrete = TRUE; states = (yes, no); parents = (Climate, Rain);
  probs = (((1, 0), (0, 1)), ((0, 1), (0, 1))); };
};"""
GENIE = """<smile id="Orders"><nodes>
<cpt id="X" dynamic="plate"><state id="a"/><state id="b"/>
<probabilities>1 0</probabilities></cpt></nodes>
<dynamic numslices="4">
<cpt id="X" order="2"><parents>X</parents>
<probabilities>0.5 0.5 0.25 0.75 0 1 1 0</probabilities></cpt>
<cpt id="X" order="1"><parents>X</parents><probabilities>0 1 1 0</probabilities></cpt>
</dynamic></smile>"""


def test_hugin_clones_precede_the_first_slice(write_file):
    network = sepset.load(write_file(HUGIN), slices=3)
    case = network.given()
    assert [case[f"Rain[{index}]"]["yes"] for index in range(2)] == pytest.approx([0.115, 0.10575])
    assert case["Level[1]"].mean == pytest.approx(0.10575 + 0.5 * (0.115 + 2))
    assert network.start_filter().update()["Rain"]["yes"] == pytest.approx(0.115)


def test_the_published_hugin_class(shared):
    case = sepset.load(shared / "formats/net/hugin_class_temporal.oobn", slices=2).given()
    assert [case[name]["1"] for name in ("T_A", "A[0]", "A[1]")] == pytest.approx(
        [0.3, 0.115, 0.10575]
    )


def test_netica_delays_are_lags(write_file):
    with pytest.warns(SepsetWarning, match=r"Rain \(t=-1\) and Rain \(t=-2\); they are uniform"):
        network = sepset.load(write_file(NETICA), slices=4)
    assert network["Rain[1]"].parents == ("Rain[0]", "Rain (t=-1)")
    assert network["Rain[3]"].parents == ("Rain[2]", "Rain[1]")
    assert network["Flood[2]"].parents == ("Climate", "Rain[2]")
    assert network.given()["Flood[0]"]["yes"] == pytest.approx(0.25 * 1.75 / 4)


@pytest.mark.parametrize(
    ("text", "slices", "message"),
    [
        (HUGIN, None, "line 4: .* pass slices=N"),
        (HUGIN, 0, "must be 1 or more"),
        (HUGIN.replace("T_Rain : Rain", "T_Rain : Snow"), 2, "line 2: .*'Snow' is not declared"),
        (
            HUGIN.replace("(T_Level) { data = normal (4", "(T_Level | Level) { data = normal (4"),
            2,
            "clone T_Level cannot depend",
        ),
        (NETICA.replace("0.5, 1)", "0.4, 1)"), 2, "line 4: Rain has the time 1, which must be"),
        (NETICA.replace("0.5, 1)", "1)"), 2, "delays of Rain has too few"),
        (NETICA.replace("0.5, 1)", "1, 1e9)"), 2, "from 1 to 1,000 whole slices"),
        ('net {} node A { states = ("a"); } potential (A) { data = (1); }', 2, "not a dynamic"),
    ],
    ids=range(8),
)
def test_invalid_time_slices(write_file, text, slices, message):
    with pytest.raises(FormatError, match=message):
        sepset.load(write_file(text), slices=slices)


def test_convert_takes_the_slice_count(write_file, tmp_path):
    arguments = ["convert", str(write_file(HUGIN)), str(tmp_path / "model.toml"), "--slices", "5"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert sepset.load(tmp_path / "model.toml").time_structure.slice_count == 5


def test_genie_orders_accumulate_their_parents(load_text):
    network = load_text(GENIE)
    assert network["X[3]"].parents == ("X[2]", "X[1]")
    assert [marginal["a"] for marginal in network.given().marginals().values()] == [1, 0, 0, 1]


def test_a_terminal_node_follows_the_slice_count(write_file):
    assert sepset.load(write_file(DYNAMIC), slices=9)["Report"].parents == ("State[8]",)


def test_a_network_with_lags_is_saved_as_dynamic(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "model.xdsl"

    def make_node(name, *parents):
        return Node(name, ["a", "b"], parents, random.dirichlet([1, 1], [2] * len(parents)))

    nodes = [make_node("X", "X[t-3]", "S", "Y[t-1]"), make_node("Y", "X", "Y[t-2]")]
    first = [make_node("X", "S"), make_node("X", "Y[t-1]", "S"), make_node("Y", "X")]
    network = BayesianNetwork([make_node("S"), Plate("t", 6, nodes, first=first)])
    for _ in range(2):  # the second time with retained elements
        sepset.save(network, path)
        loaded = sepset.load(path)
        assert loaded.time_structure.order == 3
        assert sepset.compare(network, loaded).kl_divergence == 0
        network = loaded
