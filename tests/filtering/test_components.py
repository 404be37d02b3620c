"""Independent chains are filtered separately."""

import math
import pickle

import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from tests.filtering.models import YES_NO, build_umbrella
from tests.filtering.test_filter import check_against_unrolled

pytestmark = pytest.mark.usefixtures("compiled")

TRANSITION, EMISSION = [[0.7, 0.3], [0.3, 0.7]], [[0.9, 0.1], [0.2, 0.8]]


def test_many_independent_chains_need_no_joint_table():
    rain = Node("Rain", YES_NO, ["Rain[t-1]"], TRANSITION)
    cities = Plate("city", 60, [rain, Node("Umbrella", YES_NO, ["Rain"], EMISSION)])
    first = [Node("Rain", YES_NO, table=[0.5, 0.5])]
    state = BayesianNetwork([Plate("t", 1, [cities], first=first)]).start_filter()
    singles = [build_umbrella().start_filter()] * 3
    for row in (["yes", "no", None], ["yes", "yes", "no"]):
        state = pickle.loads(pickle.dumps(state.update(Umbrella=row * 20)))
        singles = [item.update(Umbrella=value) for item, value in zip(singles, row, strict=True)]
    expected = 20 * math.fsum(single.log_likelihood() for single in singles)
    assert state.log_likelihood() == pytest.approx(expected)
    marginals, forecast = state.marginals("Rain"), state.forecast(2)[1]
    for city, single in enumerate(singles, 57):
        assert marginals[f"Rain[{city}]"].array == pytest.approx(single["Rain"].array)
        assert forecast[f"Rain[{city}]"].array == pytest.approx(single.forecast(2)[1]["Rain"].array)


def build_mixed_network():
    """Two chains, a static parent of a leaf, and variables with nothing to remember."""
    static = [
        Node("Coin", YES_NO, table=[0.4, 0.6]),
        Node("Note", YES_NO, ["Coin"], EMISSION),
        Node("Alone", YES_NO, table=[0.1, 0.9]),
    ]
    nodes = [
        Node("Noise", YES_NO, table=[0.2, 0.8]),
        Node("Toss", YES_NO, ["Coin"], [[1, 0], [0.5, 0.5]]),
        Gaussian("X", ["X[t-2]"], mean=0, sd=1, weights={"X[t-2]": 0.9}),
        Gaussian("Z", ["X"], mean=0, sd=1, weights={"X": 1}),
        Node("Rain", YES_NO, ["Rain[t-1]"], TRANSITION),
    ]
    first = [Gaussian("X", mean=0, sd=2), Node("Rain", YES_NO, table=[0.6, 0.4])]
    terminal = Node("Wet", YES_NO, ["Rain[-1]"], EMISSION)
    return BayesianNetwork([*static, Plate("t", 3, nodes, first=first), terminal])


def test_components_of_every_kind_match_the_unrolled_network():
    network = build_mixed_network()
    rows = [{"Z": 1, "Toss": "yes"}, {"Rain": "no", "Noise": "yes"}, {"Z": 2, "Toss": "yes"}]
    state = network.start_filter(Note="yes", Alone="no")
    for row in rows:
        state = state.update(row)
    expected = {f"{name}[{t}]": value for t, row in enumerate(rows) for name, value in row.items()}
    case = network.given(expected, Note="yes", Alone="no")
    assert state["Wet"].array == pytest.approx(case["Wet"].array)
    assert [*state.marginals()] == [item.template.node.name for item in network.declarations]
    check_against_unrolled(network, rows, {"Note": "yes", "Alone": "no"})


def test_each_component_reports_its_invalid_findings():
    state = build_mixed_network().start_filter(Coin="yes")
    with pytest.raises(sepset.ImpossibleEvidence, match="Toss=no"):
        state.update(Z=1, Toss="no")
    for name, message in [("Note", "static"), ("Wet", "last slice"), ("Rian", "Rain")]:
        with pytest.raises(sepset.EvidenceError, match=message):
            state.update({name: "yes"})
