"""Dynamic networks for the tests of filtering."""

import math

import numpy as np

from sepset import BayesianNetwork, Gaussian, Node, NoisyOr, Plate

YES_NO = ["yes", "no"]


def build_umbrella(*outside):
    rain = Node("Rain", YES_NO, ["Rain[t-1]"], [[0.7, 0.3], [0.3, 0.7]])
    umbrella = Node("Umbrella", YES_NO, ["Rain"], [[0.9, 0.1], [0.2, 0.8]])
    first = [Node("Rain", YES_NO, table=[0.5, 0.5])]
    return BayesianNetwork([Plate("t", 3, [rain, umbrella], first=first), *outside])


def build_random_walk(switch=(), step_sd=0.5, reading_sd=0.2, outside=()):
    """X with readings Z. `switch` is a temporal node S, on which the step then depends."""
    parents = ["X[t-1]", *["S"] * bool(switch)]
    walk = Gaussian("X", parents, mean=0, sd=step_sd, weights={"X[t-1]": 1})
    reading = Gaussian("Z", ["X"], mean=0, sd=reading_sd, weights={"X": 1})
    first = [Gaussian("X", mean=20, sd=3), *switch[1:]]
    return BayesianNetwork([Plate("t", 3, [*switch[:1], walk, reading], first=first), *outside])


def build_random_network(rng, kind):
    """`kind` is "discrete", "leaves" (Gaussian ones) or "linear" (with a static switch)."""
    sizes = {"K": 2, "Origin": 2, "Other": 3, "A": 2, "B": 3, "C": 2, "End": 2}
    discrete, continuous = ["A", "B", "C"], {"linear": "XYZ", "leaves": "Z", "discrete": ""}[kind]

    def make_node(name, parents):
        shape = [sizes[stem] for parent in parents if (stem := parent.split("[")[0]) in sizes]
        if name in sizes:
            if name == "C" and parents and set(shape) == {2} and rng.random() < 0.5:
                return NoisyOr(
                    name,
                    {parent: {"s0": rng.random()} for parent in parents},
                    0.1,
                    states=["s0", "s1"],
                    absent="s1",
                )
            table = rng.dirichlet(np.ones(sizes[name]), math.prod(shape))
            table[(table < 0.1) & (rng.random() < 0.5)] = 0
            table /= table.sum(axis=1, keepdims=True)
            states = [f"s{index}" for index in range(sizes[name])]
            return Node(name, states, parents, table.reshape(*shape, -1))
        weights = {p: rng.uniform(-1, 1, shape) for p in parents if p.split("[")[0] not in sizes}
        sd = 10.0 ** rng.uniform(-1, 1, shape)
        return Gaussian(name, parents, mean=rng.normal(size=shape), sd=sd, weights=weights)

    def select(candidates, probability):
        return [name for name in candidates if rng.random() < probability]

    static = [make_node("Origin", []), make_node("K", ["Origin"]), make_node("Other", ["K"])]
    if kind == "linear":
        static += [make_node("Mu", select(["K"], 0.5)), make_node("Nu", ["Mu", "Origin"])]
    later, first = [], []
    for name in [*discrete, *continuous]:
        peers = discrete if name in discrete else continuous
        unlagged = select(["K", *peers[: peers.index(name)]], 0.5)
        lagged = select([f"{peer}[t-{lag}]" for peer in peers[:2] for lag in (1, 2)], 0.3)
        if name == "A" and not lagged:
            lagged = ["A[t-1]"]
        if kind == "leaves" and name == "Z":
            unlagged, lagged = select(["K", *discrete], 0.5), select(["A[t-1]"], 0.3)
        elif name in continuous:
            unlagged += select(["Mu"], 0.3)
        later.append(make_node(name, [*lagged, *unlagged]))
        if lagged:
            first.append(make_node(name, unlagged))
            if rng.random() < 0.5:
                first.append(make_node(name, [p for p in lagged if "-1" in p] + unlagged))
    end = make_node("End", ["B[-1]", "K"])
    return BayesianNetwork([*static, Plate("t", 2, later, first=first), end])
