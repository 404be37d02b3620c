"""Matches column names to variables."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from sepset.data.formula_escaping import unescape_text
from sepset.errors import EvidenceError, FormatError, SepsetWarning, UnknownName
from sepset.model.names import FuzzyMatcher, format_suggestion, make_fuzzy_key, make_match_key
from sepset.support.formatting import format_list


def validate_column_names(labels: Iterable[object], origin: str) -> tuple[str, ...]:
    """Convert `labels` to strings, and reject duplicates. `origin` names the table in errors."""
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise FormatError(
            f"{origin} has {count} columns named {name!r}; rename or drop all but one"
        )
    return names


def require_columns(names: Iterable[str], columns: Collection[str]) -> None:
    for name in names:
        if name not in columns:
            raise UnknownName(
                f"there is no column {name!r}{format_suggestion(name, columns, 'columns')}"
            )


def reject_space_separated_header(columns: Sequence[str], names: Collection[str]) -> None:
    """Raise if the only column's name is several words, one of which is in `names`."""
    words = columns[0].split() if len(columns) == 1 else []
    if len(words) > 1 and set(map(make_match_key, words)) & set(map(make_match_key, names)):
        raise EvidenceError(
            f"the only column is named {columns[0]!r}; if spaces separate the file's columns,"
            " give it the suffix .cas to read it as a Netica case file. Otherwise rename the column"
        )


def match_columns(
    columns: Sequence[str], variables: Sequence[str], ignore: Collection[str] = ()
) -> dict[int, str]:
    """Map the index of each variable that has a column to the column's name.

    An exact match takes priority. Otherwise case, surrounding whitespace and quotes are ignored.
    """
    require_columns(ignore, dict.fromkeys(columns))
    ignore = set(ignore)
    variable_indices = {name: index for index, name in enumerate(variables)}
    usable_columns = [name for name in columns if name not in ignore]
    matched = {variable_indices[name]: name for name in usable_columns if name in variable_indices}
    inexact_columns = [name for name in usable_columns if name not in variable_indices]
    indices_by_key = defaultdict(list)
    for index, name in enumerate(variables if inexact_columns else ()):
        if index not in matched:
            indices_by_key[make_match_key(name)].append(index)
    unmatched_columns = []
    for name in inexact_columns:
        candidates = indices_by_key.get(make_match_key(unescape_text(name)), [])
        if len(candidates) > 1:
            choices = format_list((repr(variables[index]) for index in candidates), last="or")
            raise EvidenceError(
                f"the column {name!r} could mean {choices}; {_format_rename_advice(name)}"
            )
        if not candidates:
            unmatched_columns.append(name)
        elif (first := matched.setdefault(candidates[0], name)) != name:
            raise EvidenceError(
                f"the columns {first!r} and {name!r} could both mean"
                f" {variables[candidates[0]]!r}; rename or ignore one"
            )
    if not matched:
        reject_space_separated_header(columns, variables)
    if unmatched_columns:
        _check_similar_names(unmatched_columns, variable_indices, matched)
    if not matched:
        raise EvidenceError(
            f"no column is named after a variable: the columns are"
            f" {format_list(map(repr, columns)) or 'none'}, and the variables are"
            f" {format_list(map(repr, variables))}"
        )
    return dict(sorted(matched.items()))


def _check_similar_names(
    unmatched_columns: list[str], variable_indices: dict[str, int], matched: Collection[int]
) -> None:
    """Raise if an unmatched column resembles a variable, or warn if that variable has a column."""
    unobserved_names = [name for name, index in variable_indices.items() if index not in matched]
    instances_by_key = {
        make_fuzzy_key(name.partition("[")[0]): name for name in reversed(unobserved_names)
    }
    unobserved_matcher = FuzzyMatcher(unobserved_names)
    observed_matcher = FuzzyMatcher(
        name for name, index in variable_indices.items() if index in matched
    )
    user_columns = [
        name for name in unmatched_columns if not _is_prediction_column(name, variable_indices)
    ]
    for name in user_columns:
        key = make_fuzzy_key(name)
        instance = instances_by_key.get(key)
        for variable in [instance] if instance else unobserved_matcher.find_matches(name):
            message = f"the column {name!r} nearly matches the variable {variable!r}"
            # Renaming such a column would read each time step as a separate first slice.
            if re.search(r"\[\d+\]$", variable) and (instance or not key[-1:].isdigit()):
                raise EvidenceError(
                    f"{message}, which is one instance of a plate's node. If each row is one time"
                    " slice, name the sequence and time columns with sequence= and time="
                    " (--sequence and --time) where they apply. Otherwise a row holds all"
                    " instances, so pivot the data to one row per sequence and one column per"
                    f" instance, or skip the column with ignore={name!r} (--ignore on the"
                    " command line)"
                )
            raise EvidenceError(f"{message}; {_format_rename_advice(name)}")
    if duplicates := [
        (name, match) for name in user_columns for match in observed_matcher.find_matches(name)
    ]:
        name, variable = duplicates[0]
        message = f"the column {name!r} is not used, since {variable!r} has its own column; "
        message += _format_rename_advice(name)
        if other_names := format_list(repr(other) for other, _ in duplicates[1:]):
            message += f". The same applies to {other_names}"
        warnings.warn(message, SepsetWarning, stacklevel=4)


def _is_prediction_column(name: str, variables: Collection[str]) -> bool:
    """Whether `predict` would add a column called `name`."""
    prefixes = (name[: suffix.start()] for suffix in re.finditer("=|_(?:predicted|mean|sd)$", name))
    return any(prefix in variables for prefix in prefixes)


def _format_rename_advice(name: str) -> str:
    return f"rename it, or skip it with ignore={name!r} (--ignore on the command line)"
