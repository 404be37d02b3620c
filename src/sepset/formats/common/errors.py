"""Errors that several readers raise."""

from sepset.errors import FormatError, ModelError

MAX_NESTING_DEPTH = 100
NESTING_LIMIT_MESSAGE = f"the nesting exceeds the limit of {MAX_NESTING_DEPTH} levels"

_MODEL_KINDS_BY_NODE_KIND = {
    "disconnected": "fragments of networks",
}


def create_line_error(message: object, line: int) -> FormatError:
    return FormatError(f"line {line}: {message}")


def check_count(actual: int, expected: int, subject: str, unit: str = "numbers") -> None:
    if actual != expected:
        quantifier = "too few" if actual < expected else "too many"
        raise ModelError(f"{subject} has {quantifier} {unit}: {actual}, not {expected}")


def create_missing_cpt_error(name: str) -> ModelError:
    return ModelError(f"{name} has no probabilities")


def create_missing_utilities_error(name: str) -> ModelError:
    return ModelError(f"the utility {name} has no table")


def create_equation_error(name: str) -> ModelError:
    return ModelError(
        f"{name} has an equation but no table; generate the table in the program that saved it"
    )


def create_unsupported_node_error(name: str, kind: str) -> ModelError:
    """The error for a kind of node that the format's reader does not support."""
    models = _MODEL_KINDS_BY_NODE_KIND.get(kind, f"{kind} nodes")
    article = "an" if kind.startswith(("a", "e", "i", "o")) else "a"
    return ModelError(f"{name} is {article} {kind} node, and sepset does not read {models}")
