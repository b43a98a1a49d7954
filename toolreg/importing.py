"""Finding an object from its path: `package.module:attr` or `path/to/file.py:attr`."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import threading
import zlib
from types import ModuleType
from typing import Any

from toolreg.errors import ToolConfigError, ToolError, describe, suggest

#: A file is loaded under a name that starts like this, so it can never replace a real module.
PRIVATE_PREFIX = "_toolreg_file_"

_lock = threading.RLock()


def load_file(path: str, name: str | None = None) -> ModuleType:
    """Run a Python file once as a module, or find the module that already ran it."""
    path = os.path.realpath(path)
    stem = os.path.splitext(os.path.basename(path))[0]
    name = name or f"{PRIVATE_PREFIX}{zlib.crc32(os.fsencode(path)):08x}_{stem.replace('.', '_')}"
    with _lock:
        if name in sys.modules:
            return sys.modules[name]
        for known, module in list(sys.modules.items()):
            if known.rpartition(".")[2] in (stem, "__main__"):
                source = getattr(module, "__file__", None)
                if source and os.path.realpath(source) == path:
                    return module
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None or not os.path.isfile(path):
            raise FileNotFoundError(f"no Python file at {path}")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return module


def load_module(target: str) -> ModuleType:
    """A module by dotted name, or by the path of its file."""
    try:
        return load_file(target) if target.endswith(".py") else importlib.import_module(target)
    except (Exception, SystemExit) as error:
        if isinstance(error, ToolError):
            raise
        raise ToolConfigError(f"Cannot import {target!r}: {describe(error)}") from error


def load_object(path: str) -> Any:
    target, _, attributes = path.rpartition(":")
    found: Any = load_module(target)
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            hint = suggest(attribute, dir(found))
            raise ToolConfigError(f"Cannot import {path!r}: there is no {attribute!r}.{hint}")
        found = getattr(found, attribute)
    return found
