"""One dense Gaussian for each discrete assignment, in exact rational arithmetic."""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class DenseGaussian(NamedTuple):
    mean: np.ndarray  # of Fractions
    covariance: np.ndarray
    log_density: float
    point_count: int


def condition_dense(means, sds, weights, values):
    """Node i is means[i] + weights[i] @ nodes + noise. `values` has NaN where unobserved."""
    count = len(means)
    mean, covariance = np.zeros(count, object), np.zeros((count, count), object)
    pending = [*range(count)]
    while pending:
        node = next(node for node in pending if not any(weights[node][pending]))
        pending.remove(node)
        row = np.array([*map(Fraction, weights[node])])
        mean[node] = Fraction(means[node]) + row @ mean
        covariance[node] = covariance[:, node] = row @ covariance
        covariance[node, node] = row @ covariance[node] + Fraction(sds[node]) ** 2
    log_density, point_count = 0.0, 0
    for node in np.flatnonzero(~np.isnan(values)):
        residual, variance = Fraction(values[node]) - mean[node], covariance[node, node]
        if variance == 0:
            point_count += 1
            log_density -= math.inf if abs(residual) > 1e-9 else 0.0
            continue
        log_density -= float(residual**2 / variance + math.log(math.tau * variance)) / 2
        gain = covariance[node] / variance
        mean, covariance = mean + gain * residual, covariance - np.outer(gain, covariance[node])
    return DenseGaussian(mean, covariance, log_density, point_count)


class DenseMixture:
    """The posterior of a network of tables and Gaussians, given states and numbers."""

    def __init__(self, network, findings):
        discrete = [node for node in network.nodes if node.is_discrete]
        gaussians = [node for node in network.nodes if not node.is_discrete]
        self.names = [node.name for node in gaussians]
        values = np.array([findings.get(name, math.nan) for name in self.names])
        terms = []
        for indices in itertools.product(*(range(len(node.states)) for node in discrete)):
            states = {node.name: index for node, index in zip(discrete, indices, strict=True)}
            prior = math.prod(
                node.table[tuple(states[name] for name in (*node.parents, node.name))]
                * (findings.get(node.name) in (None, node.states[states[node.name]]))
                for node in discrete
            )
            if prior:
                dense = condition_dense(*self._list_parameters(gaussians, states), values)
                if dense.log_density > -math.inf:
                    terms.append((states, math.log(prior) + dense.log_density, dense))
        max_count = max((dense.point_count for _, _, dense in terms), default=0)
        terms = [term for term in terms if term[2].point_count == max_count]
        self.assignments = [states for states, _, _ in terms]
        self.log_joints = np.array([log_joint for _, log_joint, _ in terms])
        self.log_likelihood = np.logaddexp.reduce(self.log_joints)
        self.weights = np.exp(self.log_joints - self.log_likelihood)
        self.means = np.array([dense.mean for _, _, dense in terms], float)
        self.covariances = np.array([dense.covariance for _, _, dense in terms], float)

    def compute_moments(self):
        mean = self.weights @ self.means
        deviations = self.means - self.means[0]
        deviations -= self.weights @ deviations
        spreads = deviations[:, :, None] * deviations[:, None, :]
        return mean, np.tensordot(self.weights, self.covariances + spreads, 1)

    def compute_marginal(self, variable):
        states = [assignment[variable.name] for assignment in self.assignments]
        return np.bincount(states, self.weights, len(variable.states))

    def _list_parameters(self, gaussians, states):
        means, sds, weights = [], [], np.zeros((len(gaussians), len(gaussians)))
        for row, node in enumerate(gaussians):
            key = tuple(states[parent] for parent in node.parents if parent in states)
            means.append(float(node.mean[key]))
            sds.append(float(node.sd[key]))
            for parent, weight in node.weights.items():
                weights[row, self.names.index(parent)] = weight[key]
        return means, sds, weights
