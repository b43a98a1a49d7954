"""Pickling that tells another process where to find the modules that it names."""

from __future__ import annotations

import importlib
import io
import os
import pickle
import sys
import types
from typing import Any

from toolreg.importing import load_file

#: A worker runs its parent's script under this name, so that the script's main guard holds.
SCRIPT = "__toolreg_main__"

#: True while a worker imports the application's modules.
is_importing = False


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.files: dict[str, str | None] = {}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type | types.FunctionType):
            top = obj.__module__.partition(".")[0]
            self.files[top] = path = getattr(sys.modules.get(top), "__file__", None)
            if top == "__main__" and not (path and os.path.isfile(path)):
                raise pickle.PicklingError(f"{obj.__qualname__} is not defined in a file")
        if isinstance(obj, BaseException) and isinstance(type(obj).__init__, types.FunctionType):
            return _exception, (type(obj), obj.args), vars(obj)
        return NotImplemented


def _exception(kind: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    """Rebuilt without its constructor, which often takes other arguments than it passes on."""
    error = kind.__new__(kind)
    error.args = args
    return error


class _Unpickler(pickle.Unpickler):
    files: dict[str, str | None]

    def find_class(self, module: str, name: str) -> Any:
        global is_importing
        top = module.partition(".")[0]
        if module == SCRIPT and SCRIPT not in sys.modules:
            module = "__main__"
        elif module not in sys.modules or module == "__main__":
            is_importing = True
            try:
                module = self._import(module, top, self.files.get(top))
            finally:
                is_importing = False
        return super().find_class(module, name)

    def _import(self, module: str, top: str, path: str | None) -> str:
        if module == "__main__" and path:
            return load_file(path, SCRIPT, self.files.get("")).__name__
        try:
            importlib.import_module(top)
        except ModuleNotFoundError as error:
            if error.name != top or not path:
                raise
            load_file(path, top)
        return importlib.import_module(module).__name__


def pack(value: Any) -> bytes:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    pickler.dump(value)
    if "__main__" in pickler.files:
        pickler.files[""] = sys.modules["__main__"].__package__  # For its relative imports.
    return pickle.dumps(pickler.files) + buffer.getvalue()


def unpack(data: bytes) -> Any:
    buffer = io.BytesIO(data)
    files = pickle.load(buffer)
    unpickler = _Unpickler(buffer)
    unpickler.files = files
    return unpickler.load()


def can_travel(value: Any) -> bool:
    try:
        pack(value)
    except Exception:
        return False
    return True
