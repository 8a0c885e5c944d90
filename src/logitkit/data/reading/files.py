"""One file's bytes, and its format. The first bytes say which, not the name."""

from __future__ import annotations

import io
import lzma
import mmap
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from logitkit.data.table import Dialect

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d", "xz": rb"\xfd7zXZ\0", "zstd": rb"\x28\xb5\x2f\xfd"}
_COMMENTS = rb"(?:\xef\xbb\xbf)?(?:\s|%b[^\n]*+)*+"
_FORMATS = {
    "parquet": rb"PAR1",
    "feather": rb"ARROW1|\xff\xff\xff\xff",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "json lines": rb'(?:\xef\xbb\xbf)?\s*\{\s*"',
    "json": rb"(?:\xef\xbb\xbf)?\s*\[\s*[\[{]",
    "arff": _COMMENTS % b"%" + rb"(?i:@relation)\s",
    # A label and index:value pairs, perhaps after some rows that are all zero.
    "libsvm": _COMMENTS % b"#"
    + rb"(?:[-+.\d]+\s+)++(?:qid:\d+\s+)?\d+:[-+.\deE]+(?:[ \t]+\d+:|[ \t]*(?:[#\r\n]|$))",
}
_START_BYTES = 1 << 16  # an ARFF file opens with pages of comments


@dataclass(frozen=True)
class File:
    """A file on disk, or the bytes of one that can be read only once."""

    name: str
    content: Path | pa.Buffer

    @classmethod
    def spooled(cls, name: str, stream: IO[Any]) -> File:
        """Copy a pipe to a temporary file, which has no name and so cannot be left behind."""
        if isinstance(stream, io.TextIOBase):
            if not hasattr(stream, "buffer"):
                return cls(name, pa.py_buffer(stream.read().encode()))
            stream = stream.buffer
        return cls.of_parts(name, iter(partial(stream.read, 1 << 20), b""))

    @classmethod
    def of_parts(cls, name: str, parts: Iterable[bytes]) -> File:
        with tempfile.TemporaryFile() as copy:
            copy.writelines(parts)
            copy.flush()
            content = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
        return cls(name, pa.py_buffer(content))

    def raw(self) -> Any:
        if isinstance(self.content, Path):
            return pa.OSFile(os.fsencode(self.content))
        return pa.BufferReader(self.content)

    @cached_property
    def compression(self) -> str | None:
        with self.raw() as stream:
            return _first_match(_COMPRESSIONS, stream.read(8))

    @cached_property
    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(_START_BYTES)

    @cached_property
    def format(self) -> str:
        return _first_match(_FORMATS, self.start) or "delimited"

    def open(self) -> Any:
        """The bytes, unpacked as they are read."""
        if self.compression == "xz":
            return lzma.LZMAFile(self.raw())
        return pa.input_stream(self.raw(), compression=self.compression)

    def unpacked(self) -> File:
        """The same bytes without compression, for a reader that seeks."""
        if not self.compression:
            return self
        with self.open() as stream:
            return File.spooled(self.name, stream)


@dataclass(frozen=True)
class Batch:
    cells: Any  # an Arrow table
    rows: range | np.ndarray  # their numbers in the file, from 0
    dialect: Dialect = field(default_factory=Dialect)


def _first_match(patterns: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, pattern in patterns.items() if re.match(pattern, start)), None)
