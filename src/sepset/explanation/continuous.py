"""The last step of a Gaussian target's derivation: conditioning, and mixing the components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.errors import EvidenceError
from sepset.explanation import document as doc
from sepset.explanation.document import (
    DerivationStep,
    DocumentBlock,
    Inline,
    InlineTable,
    Name,
    Number,
    Paragraph,
)
from sepset.explanation.query import check_derivation_size
from sepset.inference.case import Case
from sepset.inference.gaussian_evidence import GaussianEvidence
from sepset.inference.results.distributions import Mixture
from sepset.inference.results.joint_mixture import JointMixture


class GaussianTarget(NamedTuple):
    """What the posterior of a continuous variable depends on."""

    name: str
    discrete_names: list[str]  # unobserved; each assignment of them gives a component
    finding_names: list[str]  # the observed Gaussians of its component, and its observed parents


def find_dependencies(case: Case, index: int) -> GaussianTarget:
    evidence, names = case.encoded_evidence, case.network.variables
    assert isinstance(evidence, GaussianEvidence)
    model, findings = evidence.model, evidence.findings
    is_target = model.variables == index
    if findings.has_finding[is_target].any():
        raise EvidenceError(f"target {names[index]} is observed, so there is nothing to derive")
    labels = findings.label_ancestors(is_target | findings.has_finding)
    members = model.variables[labels == labels[is_target]].tolist()
    family = {*members}.union(*map(case.network.graph.parents.__getitem__, members))
    nodes, observed = [case.network[names[member]] for member in sorted(family)], case.evidence
    continuous = [node.name for node in nodes if not node.is_discrete and node.name in observed]
    if ranges := [name for name in continuous if isinstance(observed[name], str)]:
        raise EvidenceError(
            f"the posterior of {names[index]} depends on the range of {ranges[0]}, so it is not a"
            " mixture of normals, which a derivation needs; query its mean and sd instead"
        )
    is_hidden = evidence.observed < 0
    discrete = [names[i] for i in sorted(family) if is_hidden[i] and model.find_node(i) is None]
    return GaussianTarget(names[index], discrete, continuous)


def describe_conditioning(case: Case, target: GaussianTarget) -> DerivationStep:
    posterior = case.joint(target.name, target.discrete_names)
    check_derivation_size(1, 3 * len(posterior.weights), "Observe more discrete variables.")
    blocks: list[DocumentBlock] = []
    if target.discrete_names:
        opening = ["Given ", doc.format_names(target.discrete_names), ", ", Name(target.name)]
        text = " is normal. Its posterior mixes those normals, with the weights found above."
        blocks += [Paragraph([opening, text]), _tabulate_components(posterior)]
    elif target.finding_names:
        blocks += _describe_regression(case, target)
    else:
        blocks.append(Paragraph([Name(target.name), " is a linear function of independent noise."]))
    answer = case[target.name]
    assert isinstance(answer, Mixture)
    blocks.append(InlineTable(["mean", "sd"], [[Number(answer.mean), Number(answer.sd)]]))
    facts = {"components": posterior, "answer": answer}
    return DerivationStep("condition", ["The posterior of ", Name(target.name)], facts, blocks)


def _tabulate_components(posterior: JointMixture) -> InlineTable:
    columns = posterior.weights, posterior.means[:, 0], np.sqrt(posterior.covariances[:, 0, 0])
    rows: list[list[Inline]] = [
        [Name(label, is_state=True), *map(Number, numbers)]
        for label, *numbers in zip(posterior.components, *map(list, columns), strict=True)
        if numbers[0] > 0
    ]
    return InlineTable(["component", "weight", "mean", "sd"], rows)


def _describe_regression(case: Case, target: GaussianTarget) -> list[DocumentBlock]:
    """The posterior mean is linear in the findings. Each gain is its response to one of them."""
    check_derivation_size(len(target.finding_names), 0, "Query the mean and sd instead.")
    values = [case.evidence[name] for name in target.finding_names]
    rows: list[Sequence[Inline]] = []
    current = case.without(target.finding_names)
    previous = current.joint(target.name)
    rows.append(["(prior)", "", "", "", "", *_format_moments(previous)])
    for name, value in zip(target.finding_names, values, strict=True):
        joint = current.joint(name, target.name)
        if np.count_nonzero(joint.weights) > 1:  # until all are known, other variables matter
            text = " is normal, as the findings fix all that its mean and sd depend on."
            return [Paragraph([Name(target.name), text])]
        (variance, covariance), _ = joint.covariance
        current = current.given({name: value})
        gain = covariance / variance if variance else 0.0
        numbers = map(Number, (value, joint.mean[0], variance**0.5, gain))  # type: ignore[arg-type]
        rows.append([Name(name), *numbers, *_format_moments(current.joint(target.name))])
    text = (
        "The findings are taken one at a time. Each is predicted from those before it. Its gain K"
        " is its covariance with the target over its variance. The target's mean then moves by K"
        " times the prediction's error, and its variance falls by the square of K times the"
        " prediction's sd."
    )
    header = ["finding", "value", "predicted", "with sd", "gain K", "new mean", "new sd"]
    return [Paragraph(text), InlineTable(header, rows)]


def _format_moments(joint: JointMixture) -> list[Inline]:
    return [Number(joint.mean[0]), Number(joint.covariance[0, 0] ** 0.5)]
