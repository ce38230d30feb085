"""Classes that a config names by import path."""

import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from lightning_graphs.errors import UserError, suggest


def import_class(key: str, path: str, base: type, home: ModuleType | None = None) -> type:
    """The subclass of `base` at `path`, which the setting `key` named. A bare name is looked up in `home`."""
    if home is not None and "." not in path:
        known = {name: kind for name, kind in vars(home).items() if isinstance(kind, type) and issubclass(kind, base)}
        if path not in known:
            raise UserError(f"{key}: {home.__name__} has no {path}. {suggest(path, known)}")
        return known[path]
    # `python -m` finds the user's modules in the current folder, so the console script must too.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{key}: cannot import {path}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}: {path} is not a subclass of {base.__name__}.")
    return found


def construct(key: str, kind: type, *args: Any, arguments: Mapping[str, Any]) -> Any:
    """Call a class with the user's arguments; what it rejects is reported under the setting `key`."""
    try:
        return kind(*args, **arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {kind.__name__} rejected its arguments: {error}") from None
