"""Learns a network's structure, and then its CPTs, from a data frame or a file."""

from typing import Any

from numpy.typing import ArrayLike

from sepset.data.headers import require_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.table_source import DataSource, read_table
from sepset.data.weight_columns import read_weights
from sepset.data.workbooks import select_sheet
from sepset.errors import EvidenceError, OptionError
from sepset.learning.bootstrap import compute_arc_strengths, validate_replicate_count
from sepset.learning.complete_data import fit_complete_rows
from sepset.learning.constraints import Arcs, build_unfitted_network, validate_arcs
from sepset.learning.discretisation import Bins, Continuous
from sepset.learning.fit_report import Fit
from sepset.learning.methods import SEARCH_METHODS, learn_graph
from sepset.learning.row_fitting import Prior, fit_rows
from sepset.learning.thin_configurations import pool_thin_configurations
from sepset.learning.training_data import encode_training_data, has_missing_values
from sepset.learning.weights import (
    are_expansion_weights,
    are_proportions,
    make_sample_size_error,
    validate_weights,
)
from sepset.model.names import Names, list_names
from sepset.model.variable import get_shape


def learn(
    data: DataSource,
    method: str = "tabu",
    *,
    target: str | None = None,
    columns: Names | None = None,
    ignore: Names = (),
    continuous: Continuous = "bins",
    bins: Bins = "auto",
    unknown: UnknownPolicy = "error",
    blanks: Names | None = None,
    weights: str | ArrayLike | None = None,
    sample_size: float | None = None,
    score: str | None = None,
    equivalent_sample_size: float | None = None,
    significance: float | None = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    max_parents: int | None = None,
    prior: Prior = "auto",
    bootstrap: int = 0,
    seed: int = 0,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Fit:
    """Learn the structure and the CPTs of a Bayesian network from data.

    Args:
        data: A data frame, or the path of a CSV, Parquet or Netica case file. Missing values are
            handled by structural EM, or for pc by test-wise deletion.
        method: "tabu" (score-based search), "pc" (the stable PC algorithm), "chow-liu",
            "naive-bayes" or "tan".
        target: The class for naive-bayes and tan, or the root for chow-liu. With any method, it
            supervises the discretisation of the other columns.
        columns: The columns that become variables; by default, all.
        ignore: The columns to exclude.
        continuous: Whether measurements become interval states ("bins") or conditional linear
            Gaussians ("gaussian"), except those that a dict of `bins` names.
        bins: How measurements are discretised. "auto" uses the MDL criterion if there is a
            `target`, and otherwise quantiles. An integer is a number of quantile bins, a dict gives
            a number, a list of edges or "gaussian" by column, and None makes every value a
            state.
        unknown: Whether a measurement that is not a number is an "error" or missing ("blank").
        blanks: Additional missing-value markers, such as "NA". With None, such a value raises an
            error, since it could be a state.
        weights: Frequency weights, as a column name or one number per row.
        sample_size: Rescales the weights to this sum. Normalized and survey weights need it.
        score: For tabu: "bic" (the default) or "bdeu".
        equivalent_sample_size: For bdeu; 1 by default.
        significance: For pc: the level of its independence tests; 0.01 by default.
        required: For tabu and pc: the (parent, child) arcs that the graph must have.
        forbidden: For tabu and pc: the (parent, child) arcs that it must not have.
        max_parents: For tabu and pc: the maximum number of parents per variable. For pc, it also
            limits the size of the conditioning sets.
        prior: The pseudo-count for each CPT entry; 1 by default. It does not affect the structure.
        bootstrap: The number of resamples from which the result's `arc_strengths` are estimated.
        seed: The seed for the search's perturbations, for imputation and for resampling.
        encoding: The text encoding of the file, such as "cp1251".
        sheet: The name or 1-based number of the sheet, if `data` is a workbook.

    Returns:
        The learned network with the diagnostics of its parameter estimation.

    Raises:
        OptionError: An option is invalid or does not apply to `method`.
        EvidenceError: The data is empty, or a column or weight is invalid.
        TooLarge: There are too many columns or states, or inference exceeds the limits.
    """
    replicate_count = validate_replicate_count(bootstrap)
    selected = [] if columns is None else list(map(str, list_names(columns)))
    ignored = list(map(str, list_names(ignore)))
    table = read_table(select_sheet(data, sheet), [*selected, *ignored], encoding=encoding)
    require_columns([*selected, *ignored], table.column_labels)
    may_be_survey = weights is not None  # NumCases holds frequencies by definition
    weights, ignored = read_weights(table, weights, [*selected, str(target)], ignored)
    row_weights = validate_weights(weights, len(table), table.describe_row, sample_size)
    if columns is None:
        selected = [name for name in table.column_names if name.strip()]
    elif target is not None:
        selected.append(str(target))
    names = [name for name in dict.fromkeys(selected) if name not in ignored]
    if not names or not len(table):
        raise EvidenceError(f"there are no {'rows' if names else 'columns'} to learn from")
    if target is not None and str(target) not in names:
        require_columns([str(target)], table.column_names)
        raise OptionError(f"target {target!r} must not be ignored or be the weights column")

    target = None if target is None else str(target)
    variables, rows, binned = encode_training_data(
        table,
        names,
        row_weights,
        bins=bins,
        continuous=continuous,
        target=target,
        blanks=blanks,
        unknown=unknown,
    )
    if binned and method in SEARCH_METHODS:
        target = None  # its only use was to supervise the discretisation
    if sample_size is None and (method in SEARCH_METHODS or replicate_count):
        is_survey = may_be_survey and are_expansion_weights(
            row_weights, rows.states, get_shape(variables)
        )
        if is_survey or are_proportions(row_weights):
            consumers = {"tabu": "the structure score", "pc": "the independence test"}
            raise make_sample_size_error(row_weights, consumers.get(str(method), "the bootstrap"))
    options: dict[str, Any] = {
        "method": method,
        "target": None if target is None else names.index(target),
        "score": score,
        "equivalent_sample_size": equivalent_sample_size,
        "significance": significance,
        "required": validate_arcs(required, "required"),
        "forbidden": validate_arcs(forbidden, "forbidden"),
        "max_parents": max_parents,
        "seed": seed,
    }
    graph = learn_graph(variables, rows, row_weights, **options)
    has_defaults = (
        weights is None and sample_size is None and isinstance(prior, str) and prior == "auto"
    )
    if has_defaults and not has_missing_values(variables, rows) and not rows.soft_evidence:
        fit = fit_complete_rows(variables, graph, rows)
    else:
        fit = fit_rows(
            build_unfitted_network(variables, graph),
            rows,
            weights=weights,
            sample_size=sample_size,
            prior=prior,
            seed=seed,
            describe_row=table.describe_row,
        )
    fit = pool_thin_configurations(fit, rows, row_weights)
    arc_strengths = None
    if replicate_count:
        arc_strengths = compute_arc_strengths(
            variables, rows, row_weights, options, replicate_count
        )
    return fit.copy_with(binned=binned, arc_strengths=arc_strengths)
