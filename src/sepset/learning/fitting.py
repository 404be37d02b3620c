"""Parameter estimation for a network with a known structure."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from sepset.errors import OptionError
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.constraints import Arcs
from sepset.learning.fit_report import Fit
from sepset.learning.row_fitting import (
    DEFAULT_ITERATIONS,
    DEFAULT_TOLERANCE,
    DEFAULT_VARIANCE_FLOOR,
    Prior,
    fit_rows,
    get_network,
)
from sepset.learning.weights import (
    validate_weights,
)
from sepset.model.names import Names, list_names
from sepset.network.base import BaseNetwork
from sepset.network.bayesian import BayesianNetwork

if TYPE_CHECKING:
    from sepset.data.missing_values import UnknownPolicy
    from sepset.data.sequences import EncodedSequences
    from sepset.learning.discretisation import Bins, Continuous


def fit(
    network: BayesianNetwork | Fit | Arcs,
    data: Any,
    *,
    sequence: str | None = None,
    time: str | None = None,
    continuous: "Continuous" = "bins",
    bins: "Bins" = "auto",
    target: str | None = None,
    prior: Prior = "auto",
    weights: str | ArrayLike | None = None,
    sample_size: float | None = None,
    experience: float | None = None,
    fixed: Names = (),
    keep_zeros: bool = True,
    start: Literal["data", "network"] = "data",
    restarts: int | None = None,
    seed: int | None = 0,
    iterations: int = DEFAULT_ITERATIONS,
    tolerance: float = DEFAULT_TOLERANCE,
    variance_floor: float = DEFAULT_VARIANCE_FLOOR,
    unknown: "UnknownPolicy" = "error",
    ignore: Names = (),
    blanks: Names = (),
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Fit:
    """Estimate a network's parameters from data: in closed form, or by EM for missing values.

    Args:
        network: A network, or an earlier `Fit` to whose sufficient statistics the rows are added.
            Or a list of (parent, child) arcs between columns, whose states come from the data.
            With `sequence` or `time`, a parent may be lagged, as in "Rain[t-1]".
        data: A data frame, or the path of a CSV, Parquet or Netica case file.
        sequence: For a dynamic network with one row per slice, the column that identifies each
            row's sequence. With only `time`, all rows form one sequence.
        time: The column of slice numbers or dates. Without it, a sequence's rows are in order.
        continuous: With arcs, whether measurements become interval states or Gaussians, as in
            `learn`.
        bins: With arcs, how measurements are discretised, as in `learn`.
        target: With arcs, the variable that supervises the discretisation of the others.
        prior: The Dirichlet pseudo-count for every CPT entry, or a dict of them by node. 0 or None
            gives maximum likelihood. "auto" is 1, except that an update adds no further prior.
        weights: Frequency weights, as a column name or one number per row. The default is a
            Netica case file's NumCases column, or 1.
        sample_size: Rescales the weights to this sum. Normalized weights need it, or a `prior`.
        experience: Update the network's CPTs, with this equivalent sample size per CPT row.
        fixed: The nodes whose parameters are not estimated.
        keep_zeros: Whether the network's zero probabilities are structural and get no prior.
        start: Whether EM is initialised from the data's counts or the network's parameters.
        restarts: The number of additional EM runs from random parameters. The default is 4 if no
            CPT distinguishes the states of some latent variable, and otherwise 0.
        seed: The seed for random initialisation.
        iterations: The maximum number of iterations per EM run.
        tolerance: EM has converged once an iteration gains at most this per observed value.
        variance_floor: A Gaussian's minimum variance, as a fraction of that of all its values
            around one regression on its continuous parents.
        unknown: Whether a value that matches no state is an "error" or missing ("blank").
        ignore: The columns to skip.
        blanks: Additional missing-value markers, such as "NA".
        encoding: The text encoding of the file, such as "cp1251".
        sheet: The name or 1-based number of the sheet, if `data` is a workbook.

    Returns:
        The fitted network with its diagnostics. `network` itself is not modified.

    Raises:
        ModelError: `network` is not a BayesianNetwork, a Fit or an acyclic list of arcs.
        OptionError: An option has an invalid value.
        EvidenceError: A value or weight is invalid, or nothing is observed.
        ImpossibleEvidence: A row has probability zero under the parameters that cannot change.
        TooLarge: Inference for a row exceeds the limits.

    >>> import polars, sepset
    >>> coin = sepset.BayesianNetwork([sepset.Node("Side", ["heads", "tails"], table=[0.5, 0.5])])
    >>> fit(coin, polars.DataFrame({"Side": ["heads", "heads"]})).network["Side"].table
    array([0.75, 0.25])
    """
    from sepset.data.encoding import encode_table
    from sepset.data.table_source import read_table
    from sepset.data.weight_columns import read_weights
    from sepset.data.workbooks import select_sheet
    from sepset.learning.arc_lists import (
        build_dynamic_network,
        build_network_from_arcs,
        list_arc_columns,
        list_arcs,
    )

    keys, arcs = [name for name in (sequence, time) if name is not None], []
    if keys:
        from sepset.data.sequences import SequenceFormat
    if isinstance(network, Iterable) and not isinstance(network, str | BaseNetwork):
        arcs = list_arcs(network)
        names: Sequence[str] = [*keys, *list_arc_columns(arcs, has_lags=bool(keys))]
    else:
        structure = get_network(network)
        if keys:
            layout = SequenceFormat(structure, sequence, time)
        names = layout.names if keys else structure.variables
        has_bins = not (bins is None or (isinstance(bins, str) and bins == "auto"))
        if target is not None or has_bins or continuous != "bins":
            raise OptionError(
                "continuous, bins and target apply only to arcs; a network has its own states"
            )
    table = read_table(select_sheet(data, sheet), names, encoding=encoding)
    weights, ignored = read_weights(table, weights, names, list_names(ignore))
    rows: EncodedRows | EncodedSequences
    binned: tuple[str, ...] = ()
    if arcs:
        row_weights = validate_weights(weights, len(table), table.describe_row, sample_size)
        options = {"bins": bins, "target": target, "blanks": list_names(blanks) or None}
        options |= {"unknown": unknown, "continuous": continuous}
        if keys:
            network, binned = build_dynamic_network(arcs, table, ignored, row_weights, **options)
            layout = SequenceFormat(network, sequence, time)
            ignored = [name for name in table.column_names if name not in layout.names]
        else:
            network, rows, binned = build_network_from_arcs(
                arcs, table, ignored, row_weights, **options
            )
    if keys:
        rows = layout.encode(table, ignored, unknown, list_names(blanks))
    elif not arcs:
        rows = encode_table(
            table, structure.scope, unknown=unknown, ignore=ignored, blanks=blanks
        ).to_rows(structure)
    return fit_rows(
        network if isinstance(network, Fit) else get_network(network),
        rows,
        prior=prior,
        weights=weights,
        sample_size=sample_size,
        experience=experience,
        fixed=fixed,
        keep_zeros=keep_zeros,
        start=start,
        restarts=restarts,
        seed=seed,
        iterations=iterations,
        tolerance=tolerance,
        variance_floor=variance_floor,
        describe_row=table.describe_row,
    ).copy_with(binned=binned)
