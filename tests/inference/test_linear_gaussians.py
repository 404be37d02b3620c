"""Conditional linear Gaussian networks: textbook values, and random models against an oracle."""

from statistics import NormalDist

import numpy as np
import pytest

from sepset import BayesianNetwork, Gaussian, Node, Plate
from tests.gaussian_oracle import DenseMixture

READINGS = [1.2, 0.4, 1.9, 0.8, 1.1]


def build_unknown_mean(size=5):
    reading = Gaussian("X", ["Mu"], mean=0, sd=1, weights={"Mu": 1})
    return BayesianNetwork([Gaussian("Mu", mean=0, sd=1), Plate("i", size, [reading])])


def build_chain(size, weight=1.0, step_sd=0.5, reading_sd=0.2):
    nodes = [
        Gaussian("X", ["X[t-1]"], mean=0, sd=step_sd, weights={"X[t-1]": weight}),
        Gaussian("Z", ["X"], mean=0, sd=reading_sd, weights={"X": 1}),
    ]
    return BayesianNetwork([Plate("t", size, nodes, first=[Gaussian("X", mean=20, sd=3)])])


def build_incinerator():
    def build(name, parents, means, variances, **weights):
        return Gaussian(name, parents, mean=means, sd=np.sqrt(variances), weights=weights)

    return BayesianNetwork(
        [
            Node("B", ["stable", "unstable"], table=[0.85, 0.15]),
            Node("F", ["intact", "defect"], table=[0.95, 0.05]),
            Node("W", ["industrial", "household"], table=[2 / 7, 5 / 7]),
            build("E", ["F", "W"], [-3.9, -3.2, -0.4, -0.5], [2e-5, 2e-5, 1e-4, 1e-4]),
            build("D", ["B", "E", "W"], [6.5, 6.0, 7.5, 7.0], [0.03, 0.04, 0.1, 0.1], E=1),
            build("C", ["B"], [-2, -1], [0.1, 0.3]),
            build("L", ["D"], 3, 0.25, D=-0.5),
            build("Min", ["W"], [0.5, -0.5], [0.01, 0.005]),
            build("Mout", ["D", "Min"], 0, 0.002, D=1, Min=1),
        ]
    )


def generate_case(seed, is_noiseless):
    """A random network, and findings from one sample. Dyadic numbers keep the sample exact."""
    random = np.random.default_rng(seed)
    nodes, sample, sizes = [], {}, {"A": 2, "B": 3, "C": 2}
    for index, (name, size) in enumerate(sizes.items()):
        parents = [*sizes][:index][-1:]
        table = random.dirichlet(np.ones(size), [sizes[parent] for parent in parents] or None)
        if is_noiseless and parents:
            table[0] = np.eye(size)[0]
        nodes.append(Node(name, range(size), parents, table))
        sample[name] = random.choice(size, p=table[tuple(map(sample.get, parents))])
    for index in range(6):
        parents = [name for name in sample if random.random() < 0.3]
        parents = [*map(str, random.permutation(parents))]
        shape = [sizes[name] for name in parents if name in sizes]
        mean = random.integers(-2, 3, shape) * 1.0
        sd = random.integers(0, 2, shape) * 1.5
        if not is_noiseless:
            sd = 10 ** random.uniform(-4, 3.7) * random.uniform(1, 2, shape)
        weights = {name: random.integers(-3, 4, shape) / 2 for name in parents if name not in sizes}
        nodes.append(Gaussian(f"X{index}", parents, mean=mean, sd=sd, weights=weights))
        key = tuple(sample[name] for name in parents if name in sizes)
        terms = [weight[key] * sample[name] for name, weight in weights.items()]
        sample[f"X{index}"] = float(mean[key] + sum(terms) + sd[key] * random.integers(-8, 9) / 4)
    findings = {
        name: str(value) if name in sizes else value
        for name, value in sample.items()
        if random.random() < (0.2 if name in sizes else 0.45)
    }
    return BayesianNetwork(nodes), findings


def check_against_oracle(network, findings):
    case, oracle = network.given(findings), DenseMixture(network, findings)
    mean, covariance = oracle.compute_moments()
    sds, marginals = np.sqrt(covariance.diagonal()), case.marginals()
    assert case.log_likelihood() == pytest.approx(oracle.log_likelihood, abs=1e-6)
    assert case.mpe().log_joint == pytest.approx(oracle.log_joints.max(), abs=1e-6)
    for node in network.nodes:
        for posterior in (marginals[node.name], case[node.name]):
            if node.is_discrete:
                expected = oracle.compute_marginal(node.variable)
                assert posterior.array == pytest.approx(expected, abs=1e-7)
                continue
            index = oracle.names.index(node.name)
            assert posterior.mean == pytest.approx(mean[index], abs=1e-7 * sds[index] + 1e-9)
            assert posterior.sd == pytest.approx(sds[index], rel=1e-6, abs=1e-11)
    joint = case.joint(oracle.names[::-2])
    assert joint.mean == pytest.approx(mean[::-2], abs=1e-7 * sds.max() + 1e-9)
    errors = abs(joint.covariance - covariance[::-2, ::-2])
    assert (errors <= 1e-6 * np.outer(sds[::-2] + 1e-7, sds[::-2] + 1e-7)).all()


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("is_noiseless", [False, True], ids=["wide variances", "zero variances"])
@pytest.mark.parametrize("seed", range(25))
def test_random_networks_match_one_dense_gaussian_per_assignment(seed, is_noiseless):
    check_against_oracle(*generate_case(seed, is_noiseless))


def test_an_unknown_mean(both_paths):
    case = build_unknown_mean().given(X=READINGS)
    assert (case["Mu"].mean, case["Mu"].variance) == pytest.approx((0.9, 1 / 6), abs=1e-14)
    assert case.log_likelihood() == pytest.approx(-6.590572401, abs=1e-9)
    assert case["Mu"].pdf(1.0) == pytest.approx(NormalDist(0.9, 6**-0.5).pdf(1.0))
    assert case.mpe().states == {}


def test_a_kalman_chain(both_paths):
    posterior = build_chain(3).given(Z=[None, 23.1, 23.8])["X[2]"]
    assert (posterior.mean, posterior.variance) == pytest.approx((23.713488463, 0.035148983))


def test_the_waste_incinerator(both_paths):
    prior = build_incinerator().given().marginals()
    case = build_incinerator().given(W="industrial", C=-0.9, L=1.1)
    for posterior, moments in [
        (prior["E"], (-3.253571, 0.708880)),
        (prior["D"], (3.039286, 0.770006)),
        (prior["L"], (1.480357, 0.631053)),
        (prior["Mout"], (2.825, 0.860298)),
        (case["E"], (-3.898338, 0.076286)),
        (case["D"], (3.607667, 0.325851)),
        (case["Min"], (0.5, 0.1)),
        (case["Mout"], (4.107667, 0.343772)),
    ]:
        assert (posterior.mean, posterior.sd) == pytest.approx(moments, abs=1e-6)
    assert case["B"]["stable"] == pytest.approx(0.012253, abs=1e-6)
    assert case.probability(F="intact") == pytest.approx(0.999526, abs=1e-6)
    assert case.log_likelihood() == pytest.approx(-3.813723887, abs=1e-9)
    assert case["D"].states[1] == "B=stable, F=defect"
    assert case.plan().work > 0
