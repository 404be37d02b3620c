"""Files that other programs saved, with the outcomes that are known for them."""

import json
import warnings

import numpy as np
import pytest

import sepset
from sepset.formats import load_uai_evidence
from tests.conftest import SHARED


def read_expectations(name):
    path = SHARED / "formats" / name
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


EXPECTED = read_expectations("expected.json") | read_expectations("expected-next.json")

# The pattern of our error message, by a phrase of the listed cause.
CAUSES = {
    "too few": "n6 has too few numbers",
    "noisy-MAX": "noisy-MAX whose table is incomplete",
    "syntax": "after the variable G",
    "no probabilities": "has no probabilities",
    "zeros": "sums to 0",
    "dynamic": "does not state its number of time slices",
    "equation": "the equation of .* has the unknown function 'Bernoulli'",
    "fragment": "is a disconnected node",
}
WARNINGS = {
    "dne/netica_findings.dne": "findings saved in the file",
    "dne/netica_koalas.dne": "findings saved in the file, on Cull",
    "dne/netica_no_table_child.dne": "omits probabilities",
    "dne/netica_no_table_finding.dne": "omits probabilities|findings saved in the file",
    "dne/netica_no_table_skill.dne": "omits probabilities",
    "next/small/netica_no_table.dne": "omits probabilities of Pump",
    "uai/merlin_pedigree1.uai": "read as a Markov network",
    "xmlbif/aispace_BNB.xml": "findings saved in the file",
    "xmlbif/bnj_alarm.xml": "sums to 0.991",
    "xmlbif/javabayes_xml_named.BIF": "findings saved in the file",
}
WITHOUT_STORED_BELIEFS = {"dne/netica_chest_clinic.dne": {"TbOrCa"}}


def get_error_pattern(expected):
    """The error for an invalid file or an unsupported kind of model, or None if the file loads."""
    if expected["outcome"] == "refused":
        [pattern] = [pattern for phrase, pattern in CAUSES.items() if phrase in expected["cause"]]
        return pattern
    return None


@pytest.mark.parametrize("file", EXPECTED or ["absent"])
def test_files_saved_by_other_programs(shared, file):
    expected, path = EXPECTED[file], shared / "formats" / file
    if cause := get_error_pattern(expected):
        with pytest.raises(sepset.FormatError, match=rf"line \d+: .*{cause}"):
            sepset.load(path)
        return
    no_warnings = warnings.catch_warnings(action="error")
    with (
        pytest.warns(sepset.SepsetWarning, match=WARNINGS[file])
        if file in WARNINGS
        else no_warnings
    ):
        network = sepset.load(path)
    assert isinstance(network, sepset.MarkovNetwork) == ("Markov" in expected["outcome"])
    assert isinstance(network, sepset.InfluenceDiagram) == ("expected_utility" in expected)
    if "expected_utility" in expected:
        with sepset.options(compiled=False):
            actual = network.solve().expected_utility
        tolerance = expected["tolerance"]
        assert actual == pytest.approx(expected["expected_utility"], rel=0, abs=tolerance)
    if "marginals" in expected or "moments" in expected:
        with sepset.options(compiled=False):
            marginals = network.given().marginals()
        priors, moments = expected.get("marginals", {}), expected.get("moments", {})
        # Only the first and the last slice of a dynamic network are listed.
        inner_slices = {name for name in marginals if name.endswith("]")} - {*priors}
        unlisted = {*inner_slices, *WITHOUT_STORED_BELIEFS.get(file, ())}
        assert set(marginals) == {*priors, *moments, *unlisted}
        for name, values in (priors | moments).items():
            marginal = marginals[name]
            actual = marginal.array if name in priors else [marginal.mean, marginal.sd]
            np.testing.assert_allclose(actual, values, rtol=0, atol=expected["tolerance"])


def test_a_competition_model_with_its_evidence(shared):
    directory = shared / "uai2014"
    network = sepset.load(directory / "Promedus_24.uai.gz")
    case = network.given(load_uai_evidence(directory / "Promedus_24.uai.evid"))
    with sepset.options(compiled=False):
        marginals = case.marginals()
    actual = [len(network)]
    for name in network:
        actual += [len(network[name].states), *marginals[name].array]
    published = (directory / "Promedus_24.uai.MAR").read_text().split()[1:]
    np.testing.assert_allclose(actual, np.array(published, float), rtol=0, atol=1e-6)
