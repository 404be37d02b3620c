"""Answers the page's requests, whatever transport carries them."""

from collections.abc import Mapping
from http import HTTPStatus
from threading import Lock
from typing import Any

import orjson

from sepset.errors import EvidenceError, ImpossibleEvidence, SepsetError
from sepset.explorer.api_request import ApiRequest, Payload
from sepset.explorer.document import create_document, describe_document
from sepset.explorer.files import UploadBuffer, format_download
from sepset.explorer.handlers import HANDLERS
from sepset.explorer.session import Session
from sepset.explorer.structure_edits import STRUCTURE_EDITS
from sepset.explorer.table_edits import handle_grid, handle_paste, set_rows
from sepset.formats.writer_output import AnyNetwork
from sepset.runtime.options import get_limits, use_limits

MAX_BODY_BYTES = 2**20
MAX_QUEUE_LENGTH = 16
QUEUE_NAMES = ("cards", "panels", "session")

_TABLE_HANDLERS = {"grid": handle_grid, "paste": handle_paste}
SESSION_ENDPOINTS = ("network", "upload", "edit")

_Reply = tuple[int, Payload]
_STALE_REPLY = HTTPStatus.CONFLICT, {"error": "the network has changed since this page loaded it"}


class Dispatcher:
    """It is thread-safe. Every request runs under the options that were current at its creation.

    A request may name the "revision" that it is about, and an edit must. It is refused with status
    409 if that is not the current one, so one page cannot overwrite the edits of another.
    """

    def __init__(self, network: AnyNetwork, title: str, findings: Mapping[str, object]) -> None:
        self.session = Session(create_document(network, title))
        self._initial_revision, self._initial_findings = self.session.current.id, findings
        self._limits, self._lock, self._uploads = get_limits(), Lock(), UploadBuffer()

    def dispatch(self, endpoint: str, body: bytes) -> tuple[int, bytes]:
        """Answer a JSON object with an HTTP status and a JSON object. A failure has "error"."""
        try:
            with use_limits(self._limits):
                status, payload = self._route_request(endpoint, body)
        except SepsetError as error:
            conflict_set = list(error.findings) if isinstance(error, ImpossibleEvidence) else []
            status, payload = 422, {"error": str(error), "conflict_set": conflict_set}
        return int(status), orjson.dumps(payload, option=orjson.OPT_SERIALIZE_NUMPY)

    def _route_request(self, endpoint: str, body: bytes) -> _Reply:
        handler = HANDLERS.get(endpoint) or _TABLE_HANDLERS.get(endpoint)
        if handler is None and endpoint not in SESSION_ENDPOINTS:
            return HTTPStatus.NOT_FOUND, {"error": f"unknown endpoint {endpoint!r}"}
        if len(body) > MAX_BODY_BYTES:
            return 413, {"error": f"the request exceeds {MAX_BODY_BYTES:,} bytes"}
        fields = _parse_body(body or b"{}")
        if handler:
            revision = self.session.current
            if fields.get("revision", revision.id) != revision.id:
                return _STALE_REPLY
            return HTTPStatus.OK, handler(ApiRequest(revision.document.network, fields))
        with self._lock:
            revision = self.session.current
            request = ApiRequest(revision.document.network, fields)
            is_known = fields.get("revision") == revision.id
            if endpoint == "network":
                return HTTPStatus.OK, self._describe_state(includes_network=not is_known)
            if endpoint == "upload":
                return HTTPStatus.OK, self._uploads.append_chunk(request)
            if not is_known:
                return _STALE_REPLY
            payload = {"notes": [], **self._apply_edit(request)}
            is_redrawn = self.session.current.document.drawing is not revision.document.drawing
            return HTTPStatus.OK, payload | self._describe_state(includes_network=is_redrawn)

    def _apply_edit(self, request: ApiRequest) -> Payload:
        session, action = self.session, request.get_string("action")
        document = session.current.document
        payload: Payload = {}
        if action in STRUCTURE_EDITS:
            session.commit_document(STRUCTURE_EDITS[action](document, request))
        elif action == "set_rows":
            document, payload = set_rows(document, request)
            session.commit_document(document)
        elif action == "open":
            document, payload = self._uploads.open_document(request)
            session.commit_document(document)
        elif action == "undo":
            session.undo_edit()
        elif action == "redo":
            session.redo_edit()
        elif action == "download":
            payload = format_download(document, request)
            if request.get_string("format") != "uai":  # which loses the names
                session.mark_saved()
        else:
            raise EvidenceError(f"there is no edit action {action!r}")
        return payload

    def _describe_state(self, *, includes_network: bool) -> Payload:
        """The findings that Python passed apply only to the network that they came with."""
        state: Payload = {"revision": self.session.describe_revision()}
        if includes_network:
            revision = self.session.current
            is_initial = revision.id == self._initial_revision
            state["network"] = describe_document(revision.document)
            state["findings"] = self._initial_findings if is_initial else {}
        return state


def select_queue(endpoint: str) -> str:
    """A transport has three queues, so that a slow diagnosis delays neither a click nor an edit."""
    if endpoint in ("beliefs", "densities"):
        return "cards"
    return "panels" if endpoint in HANDLERS else "session"


def _parse_body(body: bytes) -> dict[str, Any]:
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise EvidenceError(f"the request body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise EvidenceError(f"the request body must be a JSON object, got {type(fields).__name__}")
    return fields
