"""Files are written whole or not at all."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from logitkit.errors import DataError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike, binary: bool = False) -> Iterator[IO[Any]]:
    """Yield a file that replaces `path` only if the block ends well. Text is UTF-8, line ends as written."""
    path = Path(path).expanduser()
    check_destination(path)
    style: dict[str, Any] = {"mode": "ab"} if binary else {"mode": "a", "encoding": "utf-8", "newline": ""}
    # A device or a pipe is written to, not replaced. So is /dev/stdout, even where it leads to a file.
    if path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd")):
        with path.open(**style) as file:
            yield file
        return

    target = path.resolve()  # a symbolic link keeps pointing at the new content
    temporary = target.with_name(f".logitkit-{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open(**style) as file:
            with suppress(FileNotFoundError):
                temporary.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_destination(path: PathLike, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, or is one of `inputs`. Long work asks before it starts."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"Give the path of a file to write, not a {type(path).__name__}.")
    path = Path(path).expanduser()
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise DataError(
            f"{str(path)!r} is an input, and writing there would destroy it. Choose another name."
        )
    if path.is_dir():
        raise DataError(f"{str(path)!r} is a folder. Give the name of a file to write.")
    folder = path.resolve().parent
    if not path.exists() and not folder.is_dir():
        raise DataError(f"Cannot write {str(path)!r}: there is no folder {str(folder)!r}. Create it first.")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise DataError(f"Cannot write {str(path)!r}: it or its folder is read-only. Choose another path.")
