"""Zip archives of JSON documents, which some tools write their logs as."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from faultside_collector._files.problems import BadInput
from faultside_collector._files.records import Unreadable, read_records
from faultside_collector._files.sources import Bytes, Source, ZipArchive, text_chunks
from faultside_collector._files.values import Json

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile  # Inspect compresses with zstd


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.names = list(dict.fromkeys(file.namelist()))
        """Each once. Of a member that was written again, the last is read."""

    def load(self, name: str) -> Json:
        try:
            with self._file.open(name) as member:
                stream = Bytes(member.read)
                records = list(read_records(text_chunks(stream)))
        except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError) as error:
            raise BadInput(f"the archive is damaged ({error})") from None
        if stream.failure:
            raise BadInput(f"the archive is damaged ({stream.failure})")
        if records and isinstance(records[0], Unreadable):
            raise BadInput(records[0].cause)
        if not records or not isinstance(value := getattr(records[0], "value", None), dict):
            raise BadInput("expected a JSON object")
        return value


@contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    if source.size is None:
        raise ZipArchive  # its index is at its end, and a pipe cannot be read from there
    try:
        file = zipfile.ZipFile(source.path)
    except (zipfile.BadZipFile, OSError):
        raise BadInput("the file is a zip archive that is cut off, or still being written") from None
    with file:
        yield Archive(file)
