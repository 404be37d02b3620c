"""Conditional linear Gaussians in Hugin, GeNIe and TOML files."""

import math

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, FormatError, Gaussian, Node, Plate

GENIE = """<smile version="1.0" id="Demo"><nodes>
<cpt id="Zone"><state id="Cold"/><state id="Mild"/><state id="Hot"/>
<probabilities>0.2 0.3 0.5</probabilities></cpt>
<equation id="A"><definition lower="0" upper="1">A=Normal(0,1)</definition></equation>
<equation id="B"><definition>B=3</definition></equation>
<equation id="X"><parents>A Zone B</parents>
<definition>X={}</definition></equation>
</nodes></smile>"""
HUGIN = """net {{ }}
continuous node A {{ }}
continuous node X {{ }}
discrete node K {{ states = ("a" "b"); }}
potential (A) {{ data = normal (0, 1); }}
potential (K) {{ data = (1 1); }}
potential (X | A K) {{
  data = {};
}}"""


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("B*2+Normal(2,0.5)-A/4", [[2, 0.5, -0.25, 2]] * 3),
        ("-2*(A-Normal(1,3))+normal(B,8)", [[2, 10, -2, 1]] * 3),
        ("Normal(1,Sqrt(4))/-2 + 2^3*A", [[-0.5, 1, 8, 0]] * 3),
        ('If(Zone="Hot",Normal(22,5),A)', [[0, 0, 1, 0], [0, 0, 1, 0], [22, 5, 0, 0]]),
        ('Zone&lt;&gt;"Mild" ? 1 : Zone*B', [[1, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]),
        ("Choose(Zone,A,B,Normal(Zone,1))", [[0, 0, 1, 0], [0, 0, 0, 1], [2, 1, 0, 0]]),
        ('Switch(Zone,"Hot",1,"Cold",2,3)*A', [[0, 0, 2, 0], [0, 0, 3, 0], [0, 0, 1, 0]]),
    ],
)
def test_genie_equations(load_text, expression, rows):
    assert load_text(GENIE.format(expression))["X"].stack_parameters().tolist() == rows


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("A*B", "multiplies two random terms"),
        ("A*Normal(0,1)", "multiplies two random terms"),
        ("1/A", "divides by a continuous variable"),
        ("Exp(A)", "applies Exp to a continuous variable"),
        ("Normal(0,A)", "has an sd that depends on"),
        ("Normal(0,-1)", "has a negative sd"),
        ("If(A>0,1,2)", "applies > to a continuous variable"),
        ("Uniform(0,1)", "unknown function 'Uniform'"),
        ('If(Zone="Warm",1,2)', "'Warm', no state of Zone"),
        ("Choose(Zone,1,2)", "no finite value"),
        ("1/0", "no finite value"),
        ("__import__('os')", "unknown function '__import__'"),
        ("(" * 500 + "1" + ")" * 500, "nested more than"),
    ],
    ids=lambda text: text[:24],
)
def test_other_equations_are_refused_by_name(load_text, expression, message):
    with pytest.raises(FormatError, match=f"line 6: the equation of X .*{message}"):
        load_text(GENIE.format(expression))


def test_truncated_equations_and_discrete_children_are_refused(load_text):
    text = GENIE.format("A")
    with pytest.raises(FormatError, match="line 4: A is truncated"):
        load_text(text.replace('id="Demo"', 'rejectoutliers="true"'))
    with pytest.raises(FormatError, match=r"Zone has the continuous parent A.*interval states"):
        load_text(text.replace("<probabilities>", "<parents>A</parents><probabilities>"))


def test_hugin_has_variances(load_text):
    data = "( normal ( -1.5E1 + 2*A, 4 ) % K=a, normal (\n NORMAL(-A - (1 + 2), 0) )"
    assert load_text(HUGIN.format(data))["X"].stack_parameters().tolist() == [
        [-15, 2, 2],
        [-3, 0, -1],
    ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("normal (0, 1)", "too few distributions"),
        ("(normal (0) normal (0, 1))", "MEAN, VARIANCE"),
        ("(normal (0, -1) normal (0, 1))", "variance of 0 or more"),
        ("(normal (K, 1) normal (0, 1))", "'K', which is not a parent"),
        ("(normal (A * A, 1) normal (0, 1))", "not linear"),
    ],
)
def test_invalid_hugin_distributions(load_text, data, message):
    with pytest.raises(FormatError, match=rf"line \d: .*{message}"):
        load_text(HUGIN.format(data))


@pytest.mark.parametrize("suffix", ["toml", "net", "xdsl"])
def test_parameters_round_trip_exactly(tmp_path, suffix):
    random = np.random.default_rng(0)

    def draw_table():
        return random.normal(size=(2, 3)) * 10.0 ** random.integers(-20, 20, (2, 3))

    network = BayesianNetwork(
        [
            Node("K", ["a", "b"], table=[0.5, 0.5]),
            Node("size (m)", ["< 1", "mid", "big"], table=[0.5, 0.25, 0.25]),
            Gaussian("Normal", mean=-1, sd=0),
            Gaussian("e", ["Normal"], mean=0, sd=math.pi, weights={"Normal": 0}),
            Gaussian(
                "X",
                ["e", "K", "Normal", "size (m)"],
                mean=draw_table(),
                sd=abs(draw_table()),
                weights={"e": draw_table(), "Normal": draw_table()},
            ),
        ]
    )
    sepset.save(network, tmp_path / f"model.{suffix}", rename=True)
    loaded = sepset.load(tmp_path / f"model.{suffix}")
    for name in ("Normal", "e", "X"):
        assert (loaded[name].stack_parameters() == network[name].stack_parameters()).all()


def test_toml_keeps_weights_in_plates(tmp_path):
    step = Gaussian("X", ["X[t-1]"], mean=0, sd=1, weights={"X[t-1]": 0.9})
    total = Gaussian("Total", ["X"], mean=0, sd=0, weights={"X": 2})
    network = BayesianNetwork([Plate("t", 3, [step], first=[Gaussian("X", mean=1, sd=1)]), total])
    sepset.save(network, tmp_path / "model.toml")
    assert (tmp_path / "model.toml").read_text().startswith("sepset = 2")
    assert sepset.load(tmp_path / "model.toml").given()["Total"].mean == pytest.approx(2 * 2.71)


def test_an_edited_equation_replaces_the_retained_one(load_text, tmp_path):
    network, path = load_text(GENIE.format("B*2+Normal(2,0.5)")), tmp_path / "model.xdsl"
    sepset.save(network.do(A=7), path)
    assert "X=B*2+Normal(2,0.5)<" in path.read_text()
    assert '<definition lower="0" upper="1">A=7<' in path.read_text()


def test_the_incinerator_example():
    case = sepset.example("incinerator").given(W="industrial", C=-0.9, L=1.1)
    assert (case["Mout"].mean, case["Mout"].sd) == pytest.approx((4.107667, 0.343772), abs=1e-6)
    assert case.log_likelihood() == pytest.approx(-3.813723887, abs=1e-9)
