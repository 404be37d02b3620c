"""The two-slice form, timelines and density curves."""

import itertools
import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate, draw
from sepset.cli import main
from sepset.pictures.density import sample_density
from tests.explanation.test_renderers import MARKUP_NAMES
from tests.filtering.models import YES_NO, build_random_walk, build_umbrella
from tests.pictures.test_pictures import extract_texts


def make_node(name, *parents):
    return Node(name, YES_NO, parents, np.full((2,) * (len(parents) + 1), 0.5))


def test_the_two_slice_form_runs_from_left_to_right():
    later = [make_node("R", "R[t-1]", "U[t-7]", "K"), make_node("U", "R")]
    outside = [make_node("K"), make_node("Start"), make_node("End", "U[-1]")]
    network = BayesianNetwork([Plate("t", 10**6, later, first=[make_node("R", "Start")]), *outside])
    picture = pickle.loads(pickle.dumps(draw(network)))
    arcs = {(arc["tail"], arc["head"]): arc["look"] for arc in picture.to_dict()["arcs"]}
    assert arcs == {
        ("R[t-1]", "R"): "temporal",
        ("U[t-7]", "R"): "temporal",
        ("K", "R"): "plain",
        ("R", "U"): "plain",
        ("U", "End"): "plain",
        ("K", "R[t-1]"): "faint",
        ("R[t-1]", "U[t-1]"): "faint",
        ("Start", "R[t-1]"): "initial",
    }
    boxes = picture.layout.boxes
    assert boxes["U[t-7]"].x < boxes["U[t-1]"].x < boxes["U"].x < boxes["End"].x
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))
    assert {"t − 7", "t − 1", "t"} <= {*extract_texts(picture.svg())}


def test_a_timeline_holds_the_posteriors():
    case = build_umbrella(make_node("K")).given(Umbrella=["yes", None, "no"])
    data = draw(case).to_dict()
    rain, umbrella = data["panels"]
    assert rain["series"]["yes"] == pytest.approx([case[f"Rain[{t}]"]["yes"] for t in range(3)])
    assert (umbrella["observed"], data["notes"]) == ([True, False, True], ["P(K = yes) = 0.5"])
    assert "observed" in extract_texts(draw(case).svg())


def test_a_long_timeline_is_binned():
    case = build_umbrella().given(Umbrella=["yes"] * 5000 + [None] * 5001)
    picture = draw(case)
    rain, umbrella = picture.panels
    assert len(rain.series["yes"]) == 244
    assert umbrella.observed == [True] * 122 + [False] * 122
    total = np.diff(picture.edges) @ rain.series["yes"]
    assert total == pytest.approx(case.marginals("Rain").to_array("Rain")[:, 0].sum())
    assert len(picture.svg()) < 40_000


@pytest.mark.parametrize(("step_sd", "steps"), [(0.5, 4), (0, 1)])
def test_a_forecast_has_a_band_of_two_sds(step_sd, steps):
    picture = draw(build_random_walk((), step_sd).start_filter().update(X=21).forecast(steps))
    expected = 21 + 2 * step_sd * np.sqrt(np.arange(1, steps + 1))
    assert picture.panels[0].series["upper"] == pytest.approx(expected)
    assert {"slices ahead", "± 2 sd"} <= {*extract_texts(picture.svg())}


def test_names_stay_text():
    name, states = MARKUP_NAMES[0], MARKUP_NAMES[1:3]
    later = Node(name, states, [f"{name}[t-1]"], np.eye(2))
    network = BayesianNetwork([Plate("t", 2, [later], first=[Node(name, states, table=[1, 0])])])
    assert name in extract_texts(draw(network).svg())
    assert name in extract_texts(draw(network.given()).svg())


def test_a_density_has_its_mass_and_its_point_masses():
    kind = Node("Kind", ["a", "b", "c"], table=[0.5, 0.3, 0.2])
    network = BayesianNetwork([kind, Gaussian("X", ["Kind"], mean=[0, 5, 2], sd=[1, 0.02, 0])])
    curve = sample_density(network.given()["X"])
    assert curve.point_masses == [(2, pytest.approx(0.2))]
    area = np.diff(curve.xs) @ np.add(curve.densities[1:], curve.densities[:-1]) / 2
    assert area == pytest.approx(0.8, abs=0.005)
    assert max(curve.densities) == pytest.approx(0.3 / 0.02 / np.sqrt(2 * np.pi), rel=1e-4)
    assert {"-3.5", "5.07"} <= {*extract_texts(draw(network).svg())}
    assert sample_density(network.given(Kind="c")["X"]) == ([], [], [(2, 1)], 2, 2)


def test_the_command_chooses_the_view(tmp_path):
    sepset.save(build_umbrella(), path := str(tmp_path / "net.toml"))

    def run_draw(*arguments):
        return CliRunner().invoke(main, ["draw", path, *arguments]).stdout

    assert "Rain[t-1]" in json.loads(run_draw("--json"))["boxes"]
    assert json.loads(run_draw("-g", "Rain[0]=no", "--json"))["edges"] == [0, 1, 2, 3]
    assert '"Rain[2]"' in run_draw("-g", "Rain[0]=no", "--dot")
