"""From paths to bytes and text: folders, standard input, compression and encodings."""

import codecs
import gzip
import io
import json
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faultside_collector._files.problems import BadInput, Problem

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = "-"
UNDECODABLE = "\x00"
"""Stands in for bytes that are not text. JSON allows it nowhere, so only the record that holds it is refused."""

_CHUNK = 1 << 18
_HEAD = 4096
_TRACE_SUFFIXES = frozenset(
    {".json", ".jsonl", ".ndjson", ".otlp", ".pb", ".binpb", ".proto", ".protobuf", ".gz", ".zst", ".eval", ".traj"}
)
_OTHER_ARCHIVES = {
    b"\xfd7zXZ\x00": "compressed with xz",
    b"BZh": "compressed with bzip2",
}
codecs.register_error("faultside.mark", lambda error: (UNDECODABLE, getattr(error, "end", 0)))


class ZipArchive(BadInput):
    def __init__(self) -> None:
        super().__init__("the file is a zip archive; unpack it and name the folder")


@dataclass(slots=True, frozen=True)
class Source:
    path: str
    size: int | None
    """None for a pipe."""
    named: bool = True
    """The user named it. A file found in a folder may turn out to be something other than traces."""

    @property
    def name(self) -> str:
        # Undecodable bytes in a file name must not reach the run ids, which are written as UTF-8.
        return "<stdin>" if self.path == STDIN else os.fsencode(self.path).decode(errors="replace")

    @property
    def named_like_traces(self) -> bool:
        return Path(self.path).suffix.lower() in _TRACE_SUFFIXES


def find_sources(paths: Iterable[str | os.PathLike[str]], on_error: Callable[[Problem], None]) -> list[Source]:
    """The files behind `paths`, each once. Folders are searched in name order, without their hidden entries."""
    found: dict[str, Source] = {}
    for path in (os.fspath(path) for path in paths):
        if path == STDIN:
            found[path] = Source(path, None)
            continue
        files = list(_walk(path, on_error)) if os.path.isdir(path) else [path]
        if not files and os.access(path, os.R_OK):
            on_error(Problem(path, None, "the folder holds no files"))
        for file in files:
            try:
                status = os.stat(file)
            except OSError as error:
                on_error(Problem(file, None, describe(error)))
                continue
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
            if file == path:
                found[os.path.realpath(file)] = Source(file, size)
            elif size is not None:
                found.setdefault(os.path.realpath(file), Source(file, size, named=False))
    return list(found.values())


def _walk(folder: str, on_error: Callable[[Problem], None]) -> Iterator[str]:
    def report(error: OSError) -> None:
        on_error(Problem(error.filename, None, describe(error)))

    for parent, folders, files in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))


def describe(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "the compressed data ends early; the file was cut off"
    if isinstance(error, zlib.error | gzip.BadGzipFile | zstd.ZstdError):
        return f"the compressed data is damaged ({error})"
    return (getattr(error, "strerror", None) or str(error)).lower()


class Bytes:
    """A stream whose first bytes can be looked at. If it breaks, it first gives all that came before the break."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._waiting = b""
        self.failure: str | None = None
        self.head = self._waiting = self.read(_HEAD)

    def read(self, size: int) -> bytes:
        parts = [self._waiting[:size]]
        self._waiting = self._waiting[size:]
        size -= len(parts[0])
        while size > 0 and not self.failure:
            try:
                part = self._read(min(size, _CHUNK))
            except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
                self.failure = describe(error)
                break
            if not part:
                break
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


@contextmanager
def open_source(source: Source, on_progress: Callable[[int], None] = lambda size: None) -> Iterator[Bytes]:
    """The source's content, unzipped. `on_progress` is told of each piece read from the file itself."""
    with ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if source.path == STDIN else stack.enter_context(open(source.path, "rb"))
        except OSError as error:
            raise BadInput(describe(error)) from None

        def read(size: int) -> bytes:
            data: bytes = file.read(size)
            on_progress(len(data))
            return data

        stream = Bytes(read)
        zipped: Any = stream
        if stream.head.startswith(b"PK\x03\x04"):
            raise ZipArchive
        if stream.head.startswith(b"\x28\xb5\x2f\xfd"):
            stream = Bytes(stack.enter_context(zstd.ZstdFile(zipped)).read1)
        elif stream.head.startswith(b"\x1f\x8b"):
            stream = Bytes(stack.enter_context(gzip.GzipFile(fileobj=zipped, mode="rb")).read1)
        for magic, kind in _OTHER_ARCHIVES.items():
            if stream.head.startswith(magic):
                raise BadInput(f"the file is {kind}; unpack it first (only gzip and zstd are read directly)")
        if stream.head[257:262] == b"ustar":
            raise BadInput("the file is a tar archive; unpack it and name the folder")
        yield stream


def text_chunks(stream: Bytes) -> Iterator[str]:
    """The stream as text with `\\n` line ends. UTF-8, UTF-16 and UTF-32 are told apart by their first bytes."""
    decoder = codecs.getincrementaldecoder(json.detect_encoding(stream.head))(errors="faultside.mark")
    lines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while data := stream.read(_CHUNK):
        yield lines.decode(data)
    yield lines.decode(b"", final=True)
