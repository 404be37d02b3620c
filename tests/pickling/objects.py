"""The objects whose pickles are tested, built through the public interface alone.

To write the fixtures of a release, run this from the repository's root with that release installed:
python -c "from tests.pickling.objects import write_fixtures; write_fixtures()"
"""

import gzip
import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import polars as pl
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sepset
from sepset import BayesianNetwork, Deterministic, Factor, Gaussian, Node, NoisyMax, NoisyOr, Plate

FIXTURES = Path(__file__).parent / "fixtures"
YES_NO = ["yes", "no"]
FINDINGS = {"Wet": ["yes", None, {"yes": 1, "no": 3}], "Gauge[0][1]": 2.5, "Mud": {"deep", "thin"}}
ROWS = pl.DataFrame(
    {
        "Wet[0]": ["yes", "no", "no", "yes", None, "yes"],
        "Wet[1]": ["yes", "no", None, "no", "yes", "yes"],
        "Rain[2]": ["yes", "no", "no", None, "yes", "no"],
        "Gauge[2][0]": [4.5, 0.25, -1.0, 2.0, 3.5, None],
        "Mud": ["deep", "none", "none", "thin", "deep", None],
    }
)
FEATURES = pl.DataFrame(
    {
        "sky": ["sun", "rain", "sun", None, "rain", "sun", "rain", "sun"],
        "heat": [25.5, 11.0, 19.25, 17.5, None, 30.0, 14.5, 12.0],
        "wind": [0, 2, 1, 0, 2, 0, 1, 2],
    }
)
MATRIX = FEATURES.select("heat", "wind").to_numpy()
LABELS = ["yes", "no", "yes", "yes", "no", "yes", "no", "no"]


class SourcedNode(Node):
    """A user's subclass with an attribute of its own."""

    def __init__(self, *args, source, **kwargs):
        super().__init__(*args, **kwargs)
        self.__dict__["source"] = source


class TaggedClassifier(sepset.Classifier):
    def __init__(self, tag="none"):
        super().__init__(prior=2.0)
        self.tag = tag


def build_nodes():
    """Every kind of node, nested plates, a first slice, and a gate over a plate's instances."""
    daily = [
        Node("Rain", YES_NO, ["Rain[t-1]"], {"no": [0.2, 0.8], "yes": [0.699999, 0.3]}),
        NoisyOr("Wet", {"Rain": 0.8, "Hose": {"on": 0.6}}, leak=0.01),
        Deterministic("Dry", YES_NO, ["Wet"], {"yes": "no", "no": "yes"}),
        Plate("j", 2, [Gaussian("Gauge", ["Rain"], mean={"no": 0, "yes": 4}, sd=1.5)]),
    ]
    return [
        SourcedNode("Hose", ["on", "off"], table=[0.1, 0.9], position=(1, 2), source="survey"),
        Plate("t", 3, daily, first=[Node("Rain", YES_NO, table=[0.3, 0.7], label="Day one")]),
        NoisyMax("Mud", ["deep", "thin", "none"], {"Wet": [0.2, 0.5, 0.3]}, [0, 0.1, 0.9]),
        Deterministic("Bill", ["high", "low"], ["Hose"], {"on": "high", "off": "low"}),
        Node("Cloud", YES_NO, ["Rain[2]"], [[1, 0], [0.4, 0.6]]),
    ]


def build_objects():
    network = BayesianNetwork(build_nodes(), name="garden", description="Three days")
    case = network.given(FINDINGS)
    tiny = Factor({"A": YES_NO}, [1e-200, 3e-200])
    factors = [tiny * tiny, Factor({"A": YES_NO, "B": YES_NO}, [[3, 1], [1, 3]])]
    priors = {"Rain": 2, "Mud": 0.5}
    separation = network.d_separated("Hose", "Rain[0]", given="Mud")
    assert separation.steps  # a cached attribute
    sky = Node("sky", ["sun", "rain"], ["Walk"], [[0.9, 0.1], [0.3, 0.7]])
    structure = BayesianNetwork([sky, Node("Walk", ["yes", "no"], table=[0.5, 0.5])])
    return {
        "network": network,
        "nodes": build_nodes(),
        "markov": sepset.MarkovNetwork(factors, [sepset.Variable("C", range(3))], name="field"),
        "case": case,
        "distribution": case["Rain[1]"],
        "mixture": case["Gauge[1][0]"],
        "marginals": case.marginals(),
        "factor": factors[0],
        "assignment": case.mpe(),
        "separation": separation,
        "independence": network.independent("Hose", "Wet[0]"),
        "blanket": network.markov_blanket("Rain[1]"),
        "factorisation": network.factorisation(),
        "fit": sepset.fit(network, ROWS, prior=priors, fixed="Hose", iterations=3, restarts=0),
        "learned": sepset.learn(FEATURES.select("sky", "wind").drop_nulls(), "chow-liu"),
        "naive bayes": sepset.Classifier().fit(FEATURES, LABELS),
        "tan": sepset.Classifier("tan", bins=2).fit(FEATURES, LABELS),
        "given structure": sepset.Classifier(structure, target="Walk").fit(FEATURES, LABELS),
        "unfitted": sepset.Classifier("tabu", max_parents=2),
        "subclass": TaggedClassifier("mine").fit(FEATURES, LABELS),
        "pipeline": make_pipeline(StandardScaler(), sepset.Classifier()).fit(MATRIX, LABELS),
    }


def describe_network(network):
    case = network.given(FINDINGS if "Mud" in network else {})
    description = [network.to_dict(), case.marginals().to_dict(), case.log_likelihood()]
    if isinstance(network, BayesianNetwork):
        description.append(network.factorisation().to_dict())
        for node in network.nodes:
            description.append([type(node).__name__, node.position, getattr(node, "source", None)])
    return description


def describe_fit(fit):
    counts = {name: array.tolist() for name, array in fit.counts.items()}
    report = fit.to_dict()
    report.pop("bic", None)  # 0.2.0, which wrote the expected values, did not report it
    return [report, fit.history, fit.starts, counts, describe_network(fit.network)]


def describe_object(name, value):
    """Plain data that depends on everything that `value` stores."""
    if name == "nodes":
        return describe_network(BayesianNetwork(value))
    if isinstance(value, BayesianNetwork | sepset.MarkovNetwork):
        return describe_network(value)
    if name == "case":
        return [value.evidence, value.marginals().to_dict()]
    if name == "fit":  # an update needs the earlier counts, priors and zeros
        update = sepset.fit(value, ROWS.head(3).with_columns(Cloud=pl.lit("yes")), iterations=1)
        return [describe_fit(value), describe_fit(update)]
    if name == "learned":
        return describe_fit(value)
    if name == "separation":
        return [bool(value), value.path, list(map(str, value.steps))]
    if name == "pipeline":
        return value.predict_proba(MATRIX).tolist()
    if isinstance(value, sepset.Classifier):
        parameters = {key: repr(parameter) for key, parameter in value.get_params().items()}
        assert parameters.pop("continuous", "'bins'") == "'bins'"  # release 0.2.0 lacks it
        if name == "unfitted":
            return [parameters, hasattr(value, "network_")]
        posteriors = np.exp(value.predict_log_proba(FEATURES)).tolist()
        columns = value.feature_names_in_.tolist()
        return [parameters, posteriors, value.predict(FEATURES).tolist(), value.target_, columns]
    return [type(value).__name__, value.to_dict()]


def write_fixtures():
    objects, prefix = build_objects(), FIXTURES / sepset.__version__
    pickles = {name: pickle.dumps(value) for name, value in objects.items()}
    Path(f"{prefix}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(pickles), mtime=0))
    joblib.dump(objects, f"{prefix}.joblib", compress=9)
    expected = {name: describe_object(name, value) for name, value in objects.items()}
    Path(f"{prefix}.json").write_text(json.dumps(expected) + "\n")
