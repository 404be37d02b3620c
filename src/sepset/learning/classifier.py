"""A Bayesian network as a scikit-learn classifier."""

import inspect
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sepset.data.headers import match_columns
from sepset.data.missing_values import MissingMarkers
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError, ImpossibleEvidence, OptionError
from sepset.inference.batch.encoded_rows import EncodedRows, has_point_masses
from sepset.inference.batch.scoring import score_rows
from sepset.learning.constraints import build_unfitted_network
from sepset.learning.discretisation import Bins, Continuous, add_edges, parse_bins
from sepset.learning.features import (
    FeatureEncoding,
    are_missing,
    convert_array_to_table,
    encode_features,
    infer_feature,
    resolve_categorical_flags,
)
from sepset.learning.methods import learn_graph
from sepset.learning.row_fitting import fit_rows
from sepset.learning.thin_configurations import pool_thin_configurations
from sepset.learning.weights import (
    are_expansion_weights,
    are_proportions,
    rescale_weights,
    validate_weights,
)
from sepset.model.variable import Variable, get_shape
from sepset.network.base import get_encoding
from sepset.network.bayesian import BayesianNetwork
from sepset.network.editing import replace_declared_nodes
from sepset.runtime.array_types import Array
from sepset.support.formatting import format_list
from sepset.support.immutable import Floats
from sepset.support.pickling import Picklable, State

_STRUCTURES = ("naive-bayes", "tan", "tabu")
_MISSING_CLASS_MESSAGE = "y has a missing value (empty, ? or NaN); every row needs its class"
_FITTED_ATTRIBUTES = {  # by their keys in the pickled state
    "network": "network_",
    "classes": "classes_",
    "target": "target_",
    "strict": "_strict",
    "target_index": "_target_index",
    "class_states": "_class_states",
}


class Classifier(Picklable, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts the class by exact inference from whichever features a row has.

    Args:
        structure: "naive-bayes", "tan" (tree-augmented naive Bayes), "tabu" for a structure
            learned on BIC, or a BayesianNetwork.
        target: The name of the class variable; by default, the name of y.
        prior: The pseudo-count for each CPT entry. A class variable without parents gets none.
        categorical: True or False for all numeric columns, or the names, indices or mask of those
            that hold categories. "auto" selects the columns with a few repeated integers.
        continuous: With "gaussian", numeric features are conditional linear Gaussians under every
            structure, except those that a dict of `bins` names. With "bins", `bins` decides.
        bins: How numeric features are discretised: "auto" for the MDL criterion, a number of
            quantile bins, or a dict of those or of edges by column. With None, a feature is a
            Gaussian under naive Bayes, and "auto" otherwise.
        max_parents: The maximum number of parents per variable, for "tabu".
        refit: Whether the CPTs of a BayesianNetwork `structure` are estimated from the data.
        keep_zeros: Whether that network's zero probabilities are structural.

    Attributes:
        network_: The fitted network.
        classes_: The sorted class labels.
        target_: The name of the class variable in `network_`.

    >>> model = Classifier().fit([["sun"], ["sun"], ["rain"]], ["walk", "walk", "read"])
    >>> model.predict([["rain"], [None]]).tolist()
    ['read', 'walk']
    """

    structure: str | BayesianNetwork
    target: str | None
    prior: float
    categorical: Any
    continuous: Continuous
    bins: Bins
    max_parents: int | None
    refit: bool
    keep_zeros: bool

    network_: BayesianNetwork
    classes_: Array
    target_: str
    _features: list[FeatureEncoding]  # one per variable of `network_`
    _strict: bool  # whether an unknown category is an error
    _target_index: int  # the index of `target_`
    _class_states: Array  # the state index of each of `classes_`

    def __init__(
        self,
        structure: str | BayesianNetwork = "naive-bayes",
        *,
        target: str | None = None,
        prior: float = 1.0,
        categorical: Any = "auto",
        continuous: Continuous = "bins",
        bins: Bins = None,
        max_parents: int | None = None,
        refit: bool = True,
        keep_zeros: bool = True,
    ) -> None:
        self.structure = structure
        self.target = target
        self.prior = prior
        self.categorical = categorical
        self.continuous = continuous
        self.bins = bins
        self.max_parents = max_parents
        self.refit = refit
        self.keep_zeros = keep_zeros

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        """Learn the structure, if none is given, and estimate the parameters.

        Args:
            X: A data frame or 2-D array of features, which may have missing values.
            y: The class label of each row.
            sample_weight: Frequency weights. Normalized weights, and survey weights under "tabu",
                are rescaled to a mean of 1.

        Returns:
            This classifier.

        Raises:
            OptionError: A constructor parameter has an invalid value.
            EvidenceError: A label is missing, or a feature value or weight is invalid.
        """
        table = self._read_features(X, y=y, reset=True)
        target = self.target or getattr(y, "name", None)
        labels = column_or_1d(y, warn=True)
        if are_missing(labels).any():
            raise EvidenceError(_MISSING_CLASS_MESSAGE)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        check_consistent_length(table, labels)
        weights = validate_weights(sample_weight, len(table), table.describe_row)
        if not (has_weight := weights > 0).any():
            raise EvidenceError("there are no rows to learn from, or every weight is zero")
        if not has_weight.all():  # such a row must not add a category or a class either
            table = DataTable(table.frame[has_weight.nonzero()[0]].to_native())
            labels, weights = labels[has_weight], weights[has_weight]
        if are_proportions(weights):  # each row is one sample, as in boosting
            weights = rescale_weights(weights)
        self.classes_, classes = np.unique(labels, return_inverse=True)

        given_network = self.structure if isinstance(self.structure, BayesianNetwork) else None
        if given_network is None:
            self._infer_features(table, str(target or "class"), weights, classes)
        else:
            self._match_features(table, target, given_network)
        variables = [feature.variable for feature in self._features]
        self._strict = given_network is not None
        rows = encode_features(table, self._features, strict=self._strict)
        rows.states[self._target_index] = self._class_states[classes]
        if self.structure == "tabu" and are_expansion_weights(
            weights, rows.states, get_shape(variables)
        ):
            weights = rescale_weights(weights)

        if (network := given_network) is None:
            is_tabu = self.structure == "tabu"
            graph = learn_graph(
                variables,
                rows,
                weights,
                str(self.structure),
                None if is_tabu else self._target_index,
                max_parents=self.max_parents if is_tabu else None,
            )
            network = build_unfitted_network(variables, graph)
        self.target_ = network.variables[self._target_index]
        if given_network is None or self.refit:
            priors = dict.fromkeys(network.variables, self.prior)
            if not network[self.target_].parents:
                priors[self.target_] = 0
            fit = fit_rows(network, rows, weights=weights, prior=priors, keep_zeros=self.keep_zeros)
            if self.structure in ("tan", "tabu"):
                fit = pool_thin_configurations(fit, rows, weights)
            network = fit.network
        self.network_ = network
        return self

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        """Compute each row's posterior over the classes.

        Args:
            X: Features, with the columns passed to `fit`. Missing values are summed out.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`.

        Raises:
            EvidenceError: A feature value is invalid.
            ImpossibleEvidence: A row has probability zero for every class.
        """
        return self._compute_posteriors(X)[1]

    def predict_log_proba(self, X: Any) -> Floats:  # noqa: N803
        """Compute log posteriors, which stay accurate where `predict_proba` underflows.

        Args:
            X: Features, as for `predict_proba`.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`.

        Raises:
            EvidenceError: As for `predict_proba`.
        """
        rows, posteriors = self._compute_posteriors(X)
        min_normal = np.finfo(np.float64).tiny
        log_posteriors: Floats = np.log(np.maximum(posteriors, min_normal))
        if has_point_masses(get_encoding(self.network_)):  # likelihoods are then not comparable
            log_posteriors[posteriors == 0] = -np.inf
        elif len(underflowing := np.flatnonzero(posteriors.min(axis=1) < min_normal)):
            rows, log_joints = rows.take(underflowing), []
            for state in self._class_states:
                rows.states[self._target_index] = state
                log_joints.append(score_rows(get_encoding(self.network_), rows).log_likelihoods)
            log_posteriors[underflowing] = (log_joints - np.logaddexp.reduce(log_joints)).T
        return log_posteriors

    def predict(self, X: Any) -> Array:  # noqa: N803
        """Predict each row's most probable class.

        Args:
            X: Features, as for `predict_proba`.

        Returns:
            One label from `classes_` per row.

        Raises:
            EvidenceError: As for `predict_proba`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _get_state(self) -> State:
        parameters = {
            name: getattr(self, name) for name in inspect.signature(Classifier).parameters
        }
        if not hasattr(self, "network_"):
            return {"parameters": parameters, "fitted": None}
        fitted = {key: getattr(self, name) for key, name in _FITTED_ATTRIBUTES.items()}
        fitted["features"] = [(*feature, None) for feature in self._features]
        return {"parameters": parameters, "fitted": fitted}

    def _set_state(self, state: State) -> None:
        Classifier.__init__(self, **state["parameters"])
        if fitted := state["fitted"]:
            self.__dict__.update({name: fitted[key] for key, name in _FITTED_ATTRIBUTES.items()})
            self._features, nodes = [], {}
            for variable, column, edges in fitted["features"]:
                if edges is not None:  # release 0.2.0 kept the edges outside the network
                    variable = add_edges(variable, edges)
                    nodes[variable.name] = self.network_[variable.name].copy_with(variable=variable)
                self._features.append(FeatureEncoding(variable, column))
            if nodes:
                self.network_ = replace_declared_nodes(self.network_, nodes)

    def _compute_posteriors(self, features: Any) -> tuple[EncodedRows, Floats]:
        check_is_fitted(self, "network_")
        table = self._read_features(features, reset=False)
        rows = encode_features(table, self._features, strict=self._strict)
        posteriors = (
            score_rows(get_encoding(self.network_), rows, [self._target_index])
            .posteriors[0][self._class_states]
            .T
        )
        totals = posteriors.sum(axis=1, keepdims=True)
        if not (totals > 0).all():
            raise ImpossibleEvidence(
                f"{table.describe_row(int((totals > 0).argmin()))} is impossible for every class;"
                " fit with prior > 0 and keep_zeros=False to avoid zero probabilities"
            )
        return rows, np.ascontiguousarray(posteriors / totals)

    def _read_features(self, features: Any, **validation_options: Any) -> DataTable:
        if nw.dependencies.is_into_dataframe(features):
            table = DataTable(features)
        else:
            # NumPy would turn a list's numbers and NaNs into text if a single value were text.
            dtype = object if isinstance(features, list | tuple) else None
            features = check_array(features, dtype=dtype, ensure_all_finite=False, estimator=self)
            table = convert_array_to_table(features)
        validate_data(self, features, skip_check_array=True, **validation_options)
        return table

    def _infer_features(
        self, table: DataTable, target: str, weights: Floats, classes: Array
    ) -> None:
        if self.structure not in _STRUCTURES:
            raise OptionError(
                f"structure must be {format_list(map(repr, _STRUCTURES), last=None)} or a"
                f" BayesianNetwork, got {self.structure!r}"
            )
        default_rule, rules = parse_bins(self.bins, table.column_names, self.continuous)
        if any(str(label) in MissingMarkers() for label in self.classes_):
            raise EvidenceError(_MISSING_CLASS_MESSAGE)
        while target in table.column_labels:
            target += "_"
        self._features = [FeatureEncoding(Variable(target, self.classes_.tolist()), None)]
        for column, flag in enumerate(resolve_categorical_flags(table, self.categorical)):
            name = table.column_names[column]
            rule = rules.get(name, default_rule)
            categorical = flag if rules.get(name) is None else False
            if rule is None and self.structure != "naive-bayes":
                rule = "auto"
            feature = infer_feature(
                table, column, weights, classes, categorical=categorical, rule=rule
            )
            is_binned = feature.column is None or feature.variable.declared_intervals
            is_numeric = is_binned or not feature.variable.is_discrete
            if rules.get(name) is not None and not is_numeric:
                raise EvidenceError(f"bins names the column {name!r}, but it is not numeric")
            self._features.append(feature)
        self._target_index, self._class_states = 0, np.arange(len(self.classes_))

    def _match_features(
        self, table: DataTable, target: str | None, network: BayesianNetwork
    ) -> None:
        if not target:
            raise OptionError("target must name the class variable when structure is a network")
        variable, self._target_index = network[target].variable, network.variables.index(target)
        if not variable.is_discrete:
            raise OptionError(f"target must be a discrete variable, but {target} is continuous")
        self._class_states = np.array([variable.index(label) for label in self.classes_.tolist()])
        if len(set(self._class_states)) < len(self._class_states):
            raise EvidenceError(f"y has several labels that match the same state of {target}")
        if not self.refit and len(self._class_states) < len(variable.states):
            raise EvidenceError(f"with refit=False, y must have a label for each state of {target}")
        names = match_columns(table.column_names, network.variables, [])
        names.pop(self._target_index, None)  # the class is not a feature
        column_indices = {name: column for column, name in enumerate(table.column_names)}
        columns = {index: column_indices[name] for index, name in names.items()}
        self._features = [
            FeatureEncoding(node.variable, columns.get(index))
            for index, node in enumerate(network.nodes)
        ]
