"""Text input with gzip and encoding support, and atomic output."""

import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from sepset.errors import FormatError
from sepset.support import text_encoding

MAX_FILE_BYTES = 2**30  # bytes, after decompression


def read_text(path: Path, encoding: str | None = None, *, data: bytes | None = None) -> str:
    """Return the text of a file, which may be gzipped, with universal newlines.

    With `data`, those are the file's bytes, and `path` only names it in errors.
    """
    content = io.BytesIO()
    with _open_binary(path, data=data) as stream:
        while chunk := stream.read(2**24):
            content.write(chunk)
            if content.tell() > MAX_FILE_BYTES:
                raise FormatError(f"{path}: the file holds more than the limit of 1 GiB")
    content.seek(0)
    with _decode_stream(path, content, encoding) as text_stream:
        text = text_stream.read()
    if "\0" in text:
        raise FormatError(f"{path}: this is not a text file, as it has NUL characters")
    return text


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """Yield the text of a file of any size, which may be gzipped, as a stream."""
    with (
        _open_binary(path, seekable=True) as stream,
        _decode_stream(path, stream, encoding) as text_stream,
    ):
        yield text_stream


def has_utf8_text(path: Path) -> bool:
    """Whether `path` is a regular file whose text has multibyte UTF-8 sequences."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises, unlike Path)
        return False
    with _open_binary(path) as stream:
        sample = text_encoding.read_sample(stream)
    return not sample.isascii() and text_encoding.is_utf8(sample)


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether both paths resolve to one regular file. Writing to a device replaces nothing."""
    try:
        return Path(first).samefile(second) and Path(first).is_file()
    except (OSError, ValueError):  # the reader or the writer reports an invalid path
        return False


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, gzipped if the name ends in .gz. On failure, an existing file is unchanged."""
    with open_atomic(path) as file:
        file.write(text.encode())


@contextmanager
def open_atomic(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that atomically replaces `path` if the block exits without an exception.

    It is gzipped if the name ends in .gz.
    """
    try:
        with ExitStack() as stack:
            is_device = path.exists() and not path.is_file()  # or a pipe: neither can be replaced
            file = stack.enter_context(path.open("wb") if is_device else _open_temporary_file(path))
            if path.suffix.lower() == ".gz":
                gzip_file = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
                file = cast(IO[bytes], stack.enter_context(gzip_file))
            yield file
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FormatError(f"{path}: cannot be written: {reason}") from error


@contextmanager
def _open_temporary_file(path: Path) -> Iterator[IO[bytes]]:
    target = Path(os.path.realpath(path))  # write through a link instead of replacing it
    temporary_path = target.with_name(f".sepset-{os.urandom(6).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            if target.exists():
                target.open("ab").close()  # renaming would override its write protection
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()


@contextmanager
def _open_binary(
    path: Path, *, seekable: bool = False, data: bytes | None = None
) -> Iterator[IO[bytes]]:
    try:
        with (
            path.open("rb") if data is None else io.BufferedReader(io.BytesIO(data)) as file,
            ExitStack() as stack,
        ):
            is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
            stream: IO[bytes] = file
            if seekable and not file.seekable():
                stream = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, stream)
                stream.seek(0)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream, mode="rb")) if is_gzip else stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path}: the gzip file is damaged or cut short") from error
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror or error}") from error


@contextmanager
def _decode_stream(path: Path, stream: IO[bytes], encoding: str | None) -> Iterator[IO[str]]:
    try:
        codec = text_encoding.select_codec(stream, encoding)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    try:
        with io.TextIOWrapper(stream, codec) as text_stream:
            yield text_stream
    except UnicodeError as error:
        raise FormatError(
            f"{path}: the text is not all valid {codec.removesuffix('-sig')};"
            f" {text_encoding.ENCODING_ADVICE}"
        ) from error
