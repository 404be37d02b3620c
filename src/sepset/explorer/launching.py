"""The public `explore` function, which shows the page in a browser or in a notebook."""

import html
import sys
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from sepset.errors import OptionError
from sepset.formats.writer_output import AnyNetwork
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import reject_counterfactual
from sepset.inference.decisions.case import DecisionCase
from sepset.network.base import Network, ensure_case
from sepset.network.bayesian import BayesianNetwork
from sepset.network.influence_diagram import InfluenceDiagram
from sepset.support import optional_dependencies

if TYPE_CHECKING:
    from sepset.explorer.notebook import ExplorerWidget
    from sepset.explorer.server_thread import ServerThread


class Explorer:
    """A running explorer. It answers its pages until `close` is called or the process exits.

    Attributes:
        url: The page's URL, including the access key. In a notebook, reading it starts the server.
        network: The network with the page's edits so far. It remains available after `close`.
    """

    def __init__(self, network: AnyNetwork, findings: Mapping[str, object], title: str) -> None:
        optional_dependencies.require_extra("view")
        from sepset.explorer.dispatcher import Dispatcher

        self._dispatcher = Dispatcher(network, title, findings)
        self._server: ServerThread | None = None
        self._widget: ExplorerWidget | None = None
        self._displaying_cell: int | None = None  # the execution count at which `explore` showed it
        self._closed = threading.Event()

    @property
    def url(self) -> str:
        """The page's URL, including the access key."""
        server = self._ensure_server()
        return server.origin + server.token.page_path

    @property
    def network(self) -> Any:
        """A `BayesianNetwork`, unless another kind was passed or opened."""
        return self._dispatcher.session.current.document.network

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether `network` has edits that were not downloaded from the page."""
        return self._dispatcher.session.has_unsaved_edits

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread calls `close`."""
        with suppress(KeyboardInterrupt):
            while not self._closed.is_set():
                self._closed.wait(0.2)  # on Windows, a wait without a timeout ignores Ctrl-C

    def close(self) -> None:
        """Remove the widget, stop the server, and block until its port is released."""
        if self._widget:
            self._widget.close()
        if self._server:
            self._server.stop()
        self._closed.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        # A notebook saves its outputs, so they must not have the key.
        location = "" if self._server is None or _get_notebook_shell() else f" at {self.url}"
        return f"<Explorer{location}{', closed' if self._closed.is_set() else ''}>"

    def _repr_html_(self) -> str:
        if self._closed.is_set() or _get_notebook_shell():
            return html.escape(repr(self))
        return f'Explorer at <a href="{self.url}" target="_blank" rel="noopener">{self.url}</a>'

    def _ipython_display_(self) -> None:
        display, shell = import_module("IPython.display").display, _get_notebook_shell()
        if shell is None or self._closed.is_set():
            display({"text/plain": repr(self)}, raw=True)
        elif shell.execution_count != self._displaying_cell:
            display(self._ensure_widget())

    def _ensure_widget(self) -> "ExplorerWidget":
        if self._widget is None:
            optional_dependencies.require_extra("view", "anywidget")
            from sepset.explorer.notebook import ExplorerWidget

            self._widget = ExplorerWidget(self._dispatcher)
        return self._widget

    def _ensure_server(self, port: int = 0) -> "ServerThread":
        if self._server is None:
            if self._closed.is_set():
                raise OptionError("the explorer is closed and has no URL; call explore again")
            from sepset.explorer.server_thread import ServerThread

            self._server = ServerThread(self._dispatcher, port)
        return self._server

    def _start(self, port: int, browser: bool | None, block: bool) -> None:
        shell = _get_notebook_shell()
        is_inline = shell is not None and not browser and not block
        if port != 0 or not is_inline:
            self._ensure_server(port)
        if browser is None and is_inline:
            self._ipython_display_()
            self._displaying_cell = shell.execution_count
        elif browser or browser is None:
            # webbrowser.open blocks if the browser runs in the terminal.
            arguments = [self._issue_ticket_url()]
            threading.Thread(target=webbrowser.open, args=arguments, daemon=True).start()
        if block:
            with self:
                url = self.url if shell is None else self._issue_ticket_url()
                print(f"Exploring at {url} (Ctrl-C stops it)", file=sys.stderr, flush=True)
                self.wait()

    def _issue_ticket_url(self) -> str:
        server = self._ensure_server()
        return server.origin + server.token.issue_ticket()


def explore(
    subject: Network | Case | InfluenceDiagram | DecisionCase | None = None,
    *,
    title: str = "",
    port: int = 0,
    browser: bool | None = None,
    block: bool | None = None,
) -> Explorer:
    """Show a page for querying and editing a network: on 127.0.0.1, or inline in a notebook.

    Args:
        subject: A network or an influence diagram, or a case whose findings the page starts
            with. By default the page starts empty.
        title: The page's heading; by default, the network's name.
        port: The TCP port; 0 selects a free one.
        browser: Whether to open the page in the default browser. By default it does, except in
            a notebook, which shows the page inline without a server.
        block: Whether to block until Ctrl-C. By default it blocks in a script, and not in a
            notebook or at an interactive prompt.

    Returns:
        The explorer, with `url`, `network` and `close()`. After blocking, it is already closed.

    Raises:
        EvidenceError: `subject` is not a network or a case.
        MissingExtra: The `view` extra is not installed.
        OptionError: `port` is out of range or cannot be bound.
        TooLarge: The network has too many variables, arcs or states to display.
    """
    if isinstance(subject, InfluenceDiagram | DecisionCase):
        decision_case = subject.given()
        explorer = Explorer(decision_case.diagram, decision_case.evidence, str(title))
    else:
        case = ensure_case(BayesianNetwork([]) if subject is None else subject)
        explorer = Explorer(reject_counterfactual(case).network, case.evidence, str(title))
    explorer._start(port, browser, not _is_interactive() if block is None else block)  # noqa: SLF001
    return explorer


def _is_interactive() -> bool:
    """IPython and Jupyter set sys.ps1, as Python's REPL does."""
    has_prompt = hasattr(sys, "ps1") or bool(sys.flags.interactive)
    return has_prompt or "marimo" in sys.modules or _get_notebook_shell() is not None


def _get_notebook_shell() -> Any:
    """The IPython shell of a Jupyter kernel, or None. Spyder's console cannot show widgets."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") and "spyder_kernels" not in sys.modules else None
