"""What every file reader shares: a library's failure becomes a message that names the file."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from lightning_graphs.errors import UserError


def existing(key: str, path: str | Path) -> Path:
    """The path that the setting `key` names."""
    found = Path(path).expanduser()
    if not found.exists():
        raise UserError(f"{key}: there is no {found.absolute()}. Check the path.")
    return found


@contextlib.contextmanager
def reading(path: str | Path, form: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error, *errors) as error:
        raise UserError(f"{path} cannot be read as {form}: {error}") from None
    except MemoryError:
        raise UserError(f"{path} does not fit in memory. Use a part of it, or a larger machine.") from None
