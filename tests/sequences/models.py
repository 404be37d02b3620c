"""Dynamic networks of several structures, with seeded parameters."""

import numpy as np

import sepset
from sepset import BayesianNetwork, Gaussian, Node, NoisyOr, Plate

# Each maps a node to its state count (0 for a Gaussian) and its versions' parents. Nodes with a
# lower-case name are static.
STRUCTURES = {
    "hmm": {"S": (3, [[], ["S[t-1]"]]), "Y": (4, [["S"]])},
    "gaussian": {"S": (3, [[], ["S[t-1]"]]), "Y": (0, [["S"]])},
    "wide vector": {"S": (11, [[], ["S[t-1]"]]), "Y": (2, [["S"]])},
    "order two": {"S": (2, [[], ["S[t-1]"], ["S[t-2]", "S[t-1]"]]), "Y": (3, [["S"]])},
    "skipping lag": {"S": (2, [[], ["S[t-3]"]]), "Y": (0, [[], ["S[t-1]", "S"]])},
    "coupled": {
        "A": (2, [["B"], ["A[t-1]", "B[t-2]"]]),
        "B": (3, [[], ["A[t-1]", "B[t-1]"]]),
        "Y": (2, [["B", "A"]]),
        "Z": (0, [["A"]]),
    },
    "autoregressive": {"S": (2, [[], ["S[t-1]"]]), "Y": (3, [["S"], ["Y[t-1]", "S"]])},
    "static": {
        "kind": (2, [[]]),
        "label": (3, [["kind"]]),
        "age": (0, [["kind"]]),
        "S": (2, [["kind"], ["S[t-1]", "kind"]]),
        "Y": (2, [["kind", "S"], ["S", "S[t-1]"]]),
        "Noise": (2, [[]]),
    },
}


def build_network(structure, size, seed=0, zero_fraction=0.0):
    generator = np.random.default_rng(seed)
    nodes = STRUCTURES[structure] if isinstance(structure, str) else structure

    def build_node(name, parents):
        state_count = nodes[name][0]
        shape = [nodes[parent.partition("[")[0]][0] for parent in parents]
        if not state_count:
            means, sds = generator.normal(0, 2, shape), generator.uniform(0.5, 2, shape)
            return Gaussian(name, parents, mean=means, sd=sds)
        table = generator.dirichlet(np.ones(state_count), shape)
        is_maximum = table == table.max(axis=-1, keepdims=True)
        table *= is_maximum | (generator.random(table.shape) >= zero_fraction)
        states = [f"s{index}" for index in range(state_count)]
        return Node(name, states, parents, table / table.sum(axis=-1, keepdims=True))

    versions = {name: [build_node(name, item) for item in nodes[name][1]] for name in nodes}
    temporal = [versions[name] for name in nodes if not name.islower()]
    first = [node for item in temporal for node in item[:-1]]
    plate = Plate("t", size, [item[-1] for item in temporal], first=first)
    return BayesianNetwork([*(versions[name][0] for name in nodes if name.islower()), plate])


def build_gate_network(size):
    states = ["yes", "no"]
    nodes = [
        Node("S", states, ["S[t-1]"], [[0.8, 0.2], [0.3, 0.7]]),
        Node("U", states, table=[0.35, 0.65]),
        NoisyOr("Y", {"S": 0.7, "U": 0.4}, leak=0.1),
    ]
    return BayesianNetwork([Plate("t", size, nodes, first=[Node("S", states, table=[0.6, 0.4])])])


def build_hmm(initial, transitions, emission, size=1):
    states = range(len(initial))
    nodes = [Node("S", states, ["S[t-1]"], transitions), emission]
    return BayesianNetwork([Plate("t", size, nodes, first=[Node("S", states, table=initial)])])


def call_kernels():
    """Call each entry kernel of the chains once."""
    import polars

    network = build_network("coupled", 1)
    case = network.given(Y=["s0", "s1"], Z=[0.5, None])
    case.marginals(), case.mpe()
    frame = polars.DataFrame({"Y": ["s0", "s1", "s0"], "Z": [0.5, 1.0, 0.0], "t": [0, 1, 2]})
    sepset.fit(network, frame, time="t", iterations=1)
