"""Keep each finished fit's scores, under a key that changes with whatever decides them."""

import dis
import hashlib
import inspect
import io
import pathlib
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import cast

import cloudpickle
import joblib
from torch import Tensor

from .._utils.types import Path
from .._utils.validation import PACKAGE, as_array, warn

LIBRARIES = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()

type Figures = dict[str, float]


def remembered(folder: Path | None, key: str, run: Callable[[], Figures]) -> Figures:
    """What `run` gave under this key before, or gives now. A failure is not kept."""
    return joblib.Memory(folder, verbose=0).cache(_result, ignore=["run"])(key, run)


def fingerprint(label: str, value: object) -> str | None:
    """A hash of `value` with the user's code and all that it reads; None if that cannot be had."""
    file = io.BytesIO()
    with ExitStack() as undo:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):
            if _is_users(name, module) and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            _Pickler(file).dump(value)
        except Exception as error:
            warn(f"{label} is not cached, since it or a score cannot be pickled: {error}")
            return None
    return hashlib.sha256(file.getvalue()).hexdigest()


def _result(key: str, run: Callable[[], Figures]) -> Figures:
    return run()


class _Pickler(cloudpickle.Pickler):
    """Leaves out what differs between two runs of a program: file names, addresses and IDs."""

    def reducer_override(self, value: object) -> object:
        if isinstance(value, CodeType):
            parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
            return tuple, ((*parts, *_imported_sources(value)),)
        if hasattr(type(value), "cache_info"):  # A cached function is pickled by its name.
            return tuple, ((inspect.unwrap(cast(Callable, value)),),)
        if isinstance(value, Tensor):
            return tuple, ((as_array(value), value.requires_grad),)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            return tuple, ((value.__qualname__, value.__bases__),), *reduced[2:]
        return reduced


def _imported_sources(code: CodeType) -> Iterator[bytes]:
    """The user's own files that a function imports only when it runs."""
    for step in dis.get_instructions(code):
        name = step.argval.partition(".")[0] if step.opname == "IMPORT_NAME" else None
        spec = find_spec(name) if name else None
        if spec and spec.has_location and _is_own_file(spec.name, spec.origin):
            file = pathlib.Path(str(spec.origin))
            files = file.parent.rglob("*.py") if spec.submodule_search_locations else [file]
            yield from (path.read_bytes() for path in sorted(files))


def _is_users(name: str, module: object) -> bool:
    if type(module) is not ModuleType or module.__name__ != name:
        return False
    return _is_own_file(name, vars(module).get("__file__"))


def _is_own_file(name: str, path: str | None) -> bool:
    return bool(path and not path.startswith(LIBRARIES) and name.partition(".")[0] != PACKAGE)
