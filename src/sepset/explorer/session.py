"""The history of the edited network, which all of an explorer's pages share."""

import secrets
from typing import NamedTuple

from sepset.errors import ModelError
from sepset.explorer.api_request import Payload
from sepset.explorer.document import Document

MAX_UNDO_STEPS = 200


class Revision(NamedTuple):
    """Undo and redo also make a new `id`, so a page that has missed any change is out of date."""

    id: str
    document: Document
    earlier: tuple[Document, ...] = ()
    later: tuple[Document, ...] = ()


class Session:
    """`current` is replaced atomically, so reading needs no lock. Writers must be serialised."""

    def __init__(self, document: Document) -> None:
        self.current = Revision(secrets.token_hex(8), document)
        self._saved_networks = {document.source: document.network}  # as opened or downloaded

    @property
    def has_unsaved_edits(self) -> bool:
        """Edits count until they are downloaded or undone, even if another file was opened."""
        _, document, earlier, _ = self.current
        latest = {item.source: item.network for item in (*earlier, document)}
        return any(self._saved_networks.get(key) is not latest[key] for key in latest)

    def commit_document(self, document: Document) -> None:
        previous = self.current
        if document is not previous.document:
            self._set_history(
                document, (*previous.earlier, previous.document)[-MAX_UNDO_STEPS:], ()
            )
            self._saved_networks.setdefault(document.source, document.network)

    def undo_edit(self) -> None:
        _, document, earlier, later = self.current
        if not earlier:
            raise ModelError("there is no edit to undo")
        self._set_history(earlier[-1], earlier[:-1], (document, *later))

    def redo_edit(self) -> None:
        _, document, earlier, later = self.current
        if not later:
            raise ModelError("there is no edit to redo")
        self._set_history(later[0], (*earlier, document), later[1:])

    def mark_saved(self) -> None:
        document = self.current.document
        self._saved_networks[document.source] = document.network

    def describe_revision(self) -> Payload:
        identifier, _, earlier, later = self.current
        flags = {"can_undo": bool(earlier), "can_redo": bool(later)}
        return {"id": identifier, "unsaved": self.has_unsaved_edits, **flags}

    def _set_history(
        self, document: Document, earlier: tuple[Document, ...], later: tuple[Document, ...]
    ) -> None:
        self.current = Revision(secrets.token_hex(8), document, earlier, later)
        sources = {item.source for item in (*earlier, document, *later)}
        saved = self._saved_networks.items()
        self._saved_networks = {source: network for source, network in saved if source in sources}
