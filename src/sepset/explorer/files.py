"""Opening an uploaded file and formatting a download, in memory."""

import base64
import re
import secrets
import warnings
from pathlib import Path

from sepset.errors import FormatError, SepsetWarning, TooLarge
from sepset.explorer.api_request import ApiRequest, Payload
from sepset.explorer.document import Document, create_document
from sepset.formats import registry
from sepset.formats.in_memory import format_network, parse_network
from sepset.support import file_io
from sepset.support.formatting import format_bytes, format_list

MAX_UPLOAD_BYTES = 2**27


class UploadBuffer:
    """Collects one file at a time from chunks, each of which is within the limit on a request."""

    def __init__(self) -> None:
        self._identifier, self._data = "", bytearray()

    def append_chunk(self, request: ApiRequest) -> Payload:
        """A request without "upload" starts a new file. "size" is that of the whole file."""
        try:
            chunk = base64.b64decode(request.get_string("data"), validate=True)
        except ValueError:
            raise FormatError("'data' must be Base64") from None
        if "upload" in request:
            self._check_identifier(request)
        else:
            self._identifier, self._data = secrets.token_hex(8), bytearray()
        if max(request.get_integer("size"), len(self._data) + len(chunk)) > MAX_UPLOAD_BYTES:
            raise TooLarge(
                f"the page opens files of at most {format_bytes(MAX_UPLOAD_BYTES)}; pass a larger"
                " one to `sepset explore`"
            )
        self._data += chunk
        return {"upload": self._identifier}

    def open_document(self, request: ApiRequest) -> tuple[Document, Payload]:
        """The payload's "notes" are the reader's warnings."""
        self._check_identifier(request)
        data, self._identifier, self._data = bytes(self._data), "", bytearray()
        path = Path(request.get_string("filename"))
        encoding = request.get_string("encoding") if "encoding" in request else None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SepsetWarning)
            network = parse_network(file_io.read_text(path, encoding, data=data), path)
        notes = [str(item.message) for item in caught if issubclass(item.category, SepsetWarning)]
        return create_document(network, filename=path.name), {"notes": notes[:10]}

    def _check_identifier(self, request: ApiRequest) -> None:
        if not self._identifier or request.get_string("upload") != self._identifier:
            raise FormatError("another upload has replaced this one; open the file again")


def format_download(document: Document, request: ApiRequest) -> Payload:
    """The file's name and text. The payload's "notes" list the names that were replaced."""
    file_format = request.get_string("format")
    text, renaming = format_network(
        document.network, file_format, rename=request.get_flag("rename")
    )
    stem = document.filename or document.heading
    if registry.get_suffix(Path(stem)) in registry.READABLE_FORMATS or document.filename:
        stem = Path(stem.removesuffix(".gz")).stem
    stem = re.sub(r"[^\w-]+", "_", stem).strip("_")[:100] or "network"
    mappings = [renaming["variables"], *renaming["states"].values()] if renaming else []
    changes = [f"{old!r} to {new!r}" for mapping in mappings for old, new in mapping.items()]
    notes = [f"In the file, renamed {format_list(changes)}"] if changes else []
    return {"filename": f"{stem}.{file_format}", "text": text, "notes": notes}
