"""The `sepset` command: parse arguments, call the library, print."""

import importlib
import warnings
from typing import Any

import click

import sepset
from sepset.cli.common import format_examples
from sepset.model.names import format_suggestion
from sepset.support.formatting import escape_unprintable

# Each command's module and function, so that starting one imports no other.
COMMANDS = {
    "query": "queries.query",
    "likelihood": "queries.likelihood",
    "map": "queries.find_map",
    "independent": "independence.independent",
    "blanket": "independence.blanket",
    "explain": "explain.explain",
    "diagnose": "diagnose.diagnose",
    "decide": "decide.decide",
    "identify": "causal.identify",
    "counterfactual": "causal.counterfactual",
    "draw": "draw.draw",
    "explore": "explore.explore",
    "filter": "filtering.filter_readings",
    "predict": "data.predict",
    "sample": "data.sample",
    "fit": "learning.fit",
    "learn": "learning.learn",
    "evaluate": "evaluate.evaluate",
    "compare": "compare.compare",
    "solve": "solve.solve",
    "info": "info.info",
    "convert": "convert.convert",
    "compile": "compile.compile_kernels",
}


class _LazyGroup(click.Group):
    """Imports commands on demand, and prints each error or warning as one line on stderr."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:  # a shell is completing the line
                return None
            ctx.fail(
                f"there is no command {cmd_name!r}"
                f"{format_suggestion(cmd_name, COMMANDS, 'commands')}"
            )
        module, function = COMMANDS[cmd_name].split(".")
        command: click.Command = getattr(importlib.import_module(f"sepset.cli.{module}"), function)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _print_error(f"Warning: {message}")
            try:
                return super().invoke(ctx)
            except sepset.SepsetError as error:
                _print_error(f"Error: {error}")
                ctx.exit(2)
            except OSError as error:
                if isinstance(error, BrokenPipeError):
                    raise  # click exits silently, as a pipe into `head` expects
                _print_error(f"Error: {error}")
                ctx.exit(2)
            except MemoryError:
                _print_error("Error: the machine ran out of memory")
                ctx.exit(2)
            except KeyboardInterrupt:
                _print_error("Interrupted")
                ctx.exit(130)


def _print_error(message: str) -> None:
    click.echo(escape_unprintable(message), err=True)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=format_examples(
        "sepset query cardiac L --given C=high",
        "sepset likelihood burglary --given JohnCalls=yes",
        "sepset info asia",
    ),
)
@click.version_option(sepset.__version__, prog_name="sepset", message="%(prog)s %(version)s")
def main() -> None:
    """Exact inference in Bayesian networks.

    NETWORK is a file (.toml, .bif, .xmlbif, .net, .xdsl, .dne, .dsc or .uai, gzipped or not) or a
    bundled example: asia, burglary, cardiac, chain, dentist, incinerator, irrigation, measurements,
    oil or umbrella.
    """
