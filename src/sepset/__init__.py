"""Fast, exact inference in Bayesian networks.

>>> import sepset
>>> case = sepset.example("burglary").given(JohnCalls="yes", MaryCalls="yes")
>>> round(case["Burglary"]["yes"], 4)
0.2842
"""

import importlib
from typing import TYPE_CHECKING, Any

from sepset.errors import (
    ClusterError,
    EvidenceError,
    FormatError,
    ImpossibleEvidence,
    MissingExtra,
    ModelError,
    OptionError,
    SepsetError,
    SepsetWarning,
    TooLarge,
)
from sepset.formats import load, load_uai_evidence, load_uai_query, save
from sepset.formats.examples import example, example_names
from sepset.inference.case import Case
from sepset.inference.results.assignment import Assignment
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.joint_mixture import JointMixture
from sepset.inference.results.marginals import Marginals
from sepset.inference.results.plan_summary import Plan
from sepset.model.deterministic import Deterministic
from sepset.model.factor import Factor
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import Node
from sepset.model.noisy_max import NoisyMax, NoisyOr
from sepset.model.plates import Plate
from sepset.model.variable import Variable
from sepset.network.bayesian import BayesianNetwork
from sepset.network.factorisation import Factorisation
from sepset.network.independence import Independence
from sepset.network.markov import MarkovNetwork
from sepset.network.separation import Blanket, Separation
from sepset.runtime.options import options
from sepset.support import optional_dependencies
from sepset.support.pickling import allocate_instance

if TYPE_CHECKING:
    from sepset.causal.adjustment import find_adjustment_sets
    from sepset.causal.counterfactuals import counterfactual
    from sepset.causal.estimand import Estimand
    from sepset.causal.identification import identify_effect
    from sepset.data.prediction import predict
    from sepset.data.sampling import sample
    from sepset.diagnosis.evidence_impact import Reasons, why
    from sepset.diagnosis.mutual_information import NextTests, next_test
    from sepset.diagnosis.report import Diagnosis, diagnose
    from sepset.diagnosis.sensitivity import Sensitivity, sensitivity
    from sepset.diagnosis.value_of_information import value_of_information
    from sepset.explanation.api import Explanation, explain
    from sepset.explanation.junction_tree import JunctionTree
    from sepset.explorer.launching import explore
    from sepset.inference.approximation.api import approximate, approximate_map
    from sepset.inference.approximation.assignment import ApproximateAssignment
    from sepset.inference.approximation.marginals import MarginalEstimate, MarginalEstimates
    from sepset.inference.approximation.results import Approximation, LikelihoodEstimate
    from sepset.inference.counterfactual_case import CounterfactualCase
    from sepset.inference.decisions.case import DecisionCase
    from sepset.inference.decisions.results import OptionUtilities, Policy, UtilityDistribution
    from sepset.inference.decisions.strategy import Strategy
    from sepset.inference.filtering.filter import Filter
    from sepset.learning.arc_strengths import ArcStrengths
    from sepset.learning.classifier import Classifier
    from sepset.learning.comparison import Comparison, compare
    from sepset.learning.evaluation import evaluate
    from sepset.learning.evaluation_report import Evaluation, TargetEvaluation
    from sepset.learning.fit_report import Fit
    from sepset.learning.fitting import fit
    from sepset.learning.structure import learn
    from sepset.model.at_least import AtLeast
    from sepset.model.decision import Decision
    from sepset.model.utility import Utility
    from sepset.network.equivalence import EquivalenceClass
    from sepset.network.influence_diagram import InfluenceDiagram
    from sepset.pictures.api import draw
    from sepset.pictures.picture import Picture
    from sepset.runtime.precompilation import compile_kernels
    from sepset.support.migration import migrate_pickles

__version__ = "0.3.0.dev0"

# Names that are imported on first use, each with its module and the extra that it needs.
_DEFERRED = {
    "ApproximateAssignment": ("inference.approximation.assignment", None),
    "Approximation": ("inference.approximation.results", None),
    "ArcStrengths": ("learning.arc_strengths", None),
    "AtLeast": ("model.at_least", None),
    "Classifier": ("learning.classifier", "data"),
    "Comparison": ("learning.comparison", None),
    "CounterfactualCase": ("inference.counterfactual_case", None),
    "Decision": ("model.decision", None),
    "DecisionCase": ("inference.decisions.case", None),
    "Diagnosis": ("diagnosis.report", None),
    "EquivalenceClass": ("network.equivalence", None),
    "Estimand": ("causal.estimand", None),
    "Evaluation": ("learning.evaluation_report", None),
    "Explanation": ("explanation.api", None),
    "Filter": ("inference.filtering.filter", None),
    "Fit": ("learning.fit_report", None),
    "InfluenceDiagram": ("network.influence_diagram", None),
    "JunctionTree": ("explanation.junction_tree", None),
    "LikelihoodEstimate": ("inference.approximation.results", None),
    "MarginalEstimate": ("inference.approximation.marginals", None),
    "MarginalEstimates": ("inference.approximation.marginals", None),
    "NextTests": ("diagnosis.mutual_information", None),
    "OptionUtilities": ("inference.decisions.results", None),
    "Picture": ("pictures.picture", None),
    "Policy": ("inference.decisions.results", None),
    "Reasons": ("diagnosis.evidence_impact", None),
    "Sensitivity": ("diagnosis.sensitivity", None),
    "Strategy": ("inference.decisions.strategy", None),
    "TargetEvaluation": ("learning.evaluation_report", None),
    "Utility": ("model.utility", None),
    "UtilityDistribution": ("inference.decisions.results", None),
    "approximate": ("inference.approximation.api", None),
    "approximate_map": ("inference.approximation.api", None),
    "compare": ("learning.comparison", None),
    "compile_kernels": ("runtime.precompilation", None),
    "counterfactual": ("causal.counterfactuals", None),
    "diagnose": ("diagnosis.report", None),
    "draw": ("pictures.api", None),
    "evaluate": ("learning.evaluation", "data"),
    "explain": ("explanation.api", None),
    "explore": ("explorer.launching", "view"),
    "find_adjustment_sets": ("causal.adjustment", None),
    "fit": ("learning.fitting", "data"),
    "identify_effect": ("causal.identification", None),
    "learn": ("learning.structure", "data"),
    "migrate_pickles": ("support.migration", None),
    "next_test": ("diagnosis.mutual_information", None),
    "predict": ("data.prediction", "data"),
    "sample": ("data.sampling", "data"),
    "sensitivity": ("diagnosis.sensitivity", None),
    "value_of_information": ("diagnosis.value_of_information", None),
    "why": ("diagnosis.evidence_impact", None),
}

# For type checkers. At run time, `__getattr__` omits the names whose extra is not installed.
__all__ = [
    "ApproximateAssignment",
    "Approximation",
    "ArcStrengths",
    "Assignment",
    "AtLeast",
    "BayesianNetwork",
    "Blanket",
    "Case",
    "Classifier",
    "ClusterError",
    "Comparison",
    "CounterfactualCase",
    "Decision",
    "DecisionCase",
    "Deterministic",
    "Diagnosis",
    "Distribution",
    "EquivalenceClass",
    "Estimand",
    "Evaluation",
    "EvidenceError",
    "Explanation",
    "Factor",
    "Factorisation",
    "Filter",
    "Fit",
    "FormatError",
    "Gaussian",
    "ImpossibleEvidence",
    "Independence",
    "InfluenceDiagram",
    "JointMixture",
    "JunctionTree",
    "LikelihoodEstimate",
    "MarginalEstimate",
    "MarginalEstimates",
    "Marginals",
    "MarkovNetwork",
    "MissingExtra",
    "Mixture",
    "ModelError",
    "NextTests",
    "Node",
    "NoisyMax",
    "NoisyOr",
    "OptionError",
    "OptionUtilities",
    "Picture",
    "Plan",
    "Plate",
    "Policy",
    "Reasons",
    "Sensitivity",
    "Separation",
    "SepsetError",
    "SepsetWarning",
    "Strategy",
    "TargetEvaluation",
    "TooLarge",
    "Utility",
    "UtilityDistribution",
    "Variable",
    "allocate_instance",
    "approximate",
    "approximate_map",
    "compare",
    "compile_kernels",
    "counterfactual",
    "diagnose",
    "draw",
    "evaluate",
    "example",
    "example_names",
    "explain",
    "explore",
    "find_adjustment_sets",
    "fit",
    "identify_effect",
    "learn",
    "load",
    "load_uai_evidence",
    "load_uai_query",
    "migrate_pickles",
    "next_test",
    "options",
    "predict",
    "sample",
    "save",
    "sensitivity",
    "value_of_information",
    "why",
]
_PUBLIC_NAMES: list[str] = globals().pop("__all__")


def _list_usable_names() -> list[str]:
    extras = {name: extra for name, (_, extra) in _DEFERRED.items() if extra}
    has_extra = optional_dependencies.has_extra
    return [name for name in _PUBLIC_NAMES if name not in extras or has_extra(extras[name])]


def _load_attribute(name: str) -> Any:
    if name == "__all__":
        return _list_usable_names()
    if name not in _DEFERRED:
        raise AttributeError(f"module 'sepset' has no attribute {name!r}")
    module, extra = _DEFERRED[name]
    if extra:
        optional_dependencies.require_extra(extra)
    globals()[name] = getattr(importlib.import_module(f"sepset.{module}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load_attribute


def __dir__() -> list[str]:
    return sorted({*globals(), "__all__", *_list_usable_names()})
