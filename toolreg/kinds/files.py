"""Tools that work on the caller's files."""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from toolreg.base import BaseTool, keywords_of
from toolreg.bridge import run_in_thread
from toolreg.errors import ToolError

_naming = threading.Lock()


class _Staged(list[Any]):
    """Files that are already in one tool's folder, so a parent's `call` need not fetch again."""

    owner: object


class BaseToolWithFileAccess(BaseTool):
    """A tool whose caller's `files`, paths or URLs, are in `self.work_dir` before the body runs.

    cfg: `work_dir` (by default a temporary folder of the instance's own, removed on `close`),
    and for URLs `allow_private`, `max_file_bytes` and `fetch_timeout`.
    """

    file_access = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A body need not call its parent, and a unit test calls it directly.
        for name in ("call", "acall"):
            if inspect.isfunction(method := vars(cls).get(name)):
                setattr(cls, name, _staging_first(method))

    @cached_property
    def work_dir(self) -> str:
        if chosen := self.cfg.get("work_dir"):
            folder: str = os.path.abspath(os.path.expanduser(chosen))
            os.makedirs(folder, exist_ok=True)
            return folder
        import shutil
        import tempfile
        import weakref

        folder = tempfile.mkdtemp(prefix="toolreg-")
        self._remove_folder = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder

    def call(self, params: Any, files: Any = None, **kwargs: Any) -> Any:
        """Put `files` in `work_dir`. A subclass's `call` is the body."""
        files = self._stage(files)
        if type(self).call is BaseToolWithFileAccess.call:
            return super().call(params, files=files, **kwargs)
        return None

    def close(self) -> Any:
        if remove := vars(self).pop("_remove_folder", None):
            remove()
            del self.work_dir

    def __getstate__(self) -> dict[str, Any]:
        """A copy works in this instance's folder, and leaves removing it to this instance."""
        state = {"work_dir": self.work_dir} | super().__getstate__()
        state.pop("_remove_folder", None)
        return state

    def _stage(self, files: Any) -> Any:
        if not files or (isinstance(files, _Staged) and files.owner is self):
            return files
        staged = _Staged([files] if isinstance(files, str | os.PathLike) else files)
        staged.owner = self
        os.makedirs(self.work_dir, exist_ok=True)
        for source in map(os.fspath, staged):
            try:
                self._bring(source)
            except OSError as error:
                raise ToolError(f"Cannot read the file {source!r}: {error.strerror}.") from error
        return staged

    def _bring(self, source: str) -> None:
        import shutil
        from urllib.parse import unquote, urlsplit

        is_url = "://" in source
        if not is_url:
            source = os.path.abspath(os.path.expanduser(source))
            if os.path.realpath(os.path.dirname(source)) == os.path.realpath(self.work_dir):
                os.stat(source)
                return
        # Written beside its place and then moved, so a link that is there is never followed.
        partial = os.path.join(self.work_dir, f".{os.urandom(8).hex()}.part")
        try:
            if is_url:
                with open(partial, "xb") as file:
                    file.write(self._download(source))
            elif self._is_below(source):
                self._copy_from_below(source, partial)
            else:
                shutil.copyfile(source, partial)
            name = unquote(urlsplit(source).path) if is_url else source
            os.replace(partial, os.path.join(self.work_dir, self._name_for(source, name)))
        finally:
            if os.path.lexists(partial):
                os.remove(partial)

    def _is_below(self, source: str) -> bool:
        from pathlib import Path

        from toolreg.paths import resolved

        return resolved(self.work_dir) in map(resolved, Path(source).parents)

    def _copy_from_below(self, source: str, target: str) -> None:
        """What runs in the folder can turn any file below it into a link, at any moment."""
        import shutil

        from toolreg.paths import open_regular, resolved

        if not (place := resolved(source)).is_relative_to(resolved(self.work_dir)):
            raise ToolError(f"The file {source!r} is a link that leads out of the work folder.")
        with open_regular(place, source) as original, open(target, "xb") as copy:
            shutil.copyfileobj(original, copy)

    def _download(self, url: str) -> bytes:
        from toolreg.net.fetch import fetch

        names = {
            "allow_private": "allow_private",
            "max_file_bytes": "max_bytes",
            "fetch_timeout": "timeout",
        }
        given = {names[k]: v for k, v in self.cfg.items() if k in names and v is not None}
        return fetch(url, **given).content

    def _name_for(self, source: str, path: str) -> str:
        """The file's own name, numbered if another source has taken it."""
        name = path.replace("\\", "/").rpartition("/")[2].replace("\0", "")
        stem, extension = os.path.splitext(name if name.strip(".") else "download")
        stem, extension = stem.encode()[:200].decode(errors="ignore"), extension[:12]
        with _naming:
            sources: dict[str, str] = vars(self).setdefault("_sources", {})
            name, number = stem + extension, 1
            while sources.setdefault(name, source) != source:
                number += 1
                name = f"{stem}-{number}{extension}"
        return name


def _staging_first(method: Callable[..., Any]) -> Callable[..., Any]:
    accepted = keywords_of(functools.partial(method, None))

    def run(tool: Any, params: Any, files: Any, kwargs: dict[str, Any]) -> Any:
        return method(
            tool, params, **accepted(kwargs if files is None else kwargs | {"files": files})
        )

    def call(self: Any, params: Any, files: Any = None, **kwargs: Any) -> Any:
        return run(self, params, self._stage(files), kwargs)

    async def acall(self: Any, params: Any, files: Any = None, **kwargs: Any) -> Any:
        files = files and await run_in_thread(lambda: self._stage(files))
        return await run(self, params, files, kwargs)

    wrapper = functools.wraps(method)(acall if inspect.iscoroutinefunction(method) else call)
    del wrapper.__wrapped__  # Its own signature is the one that counts: it always takes `files`.
    return wrapper
