"""Keep each finished fit's scores, under a key that changes with whatever decides them."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from pickle import PicklingError
from types import CodeType, MethodType

import joblib

from .._utils.types import Path
from .._utils.validation import PACKAGE

Figures = dict[str, float]


def remembered(folder: Path | None, key: str, run: Callable[[], Figures]) -> Figures:
    """What `run` gave under this key before, or gives now. A failure is not kept."""
    return joblib.Memory(folder, verbose=0).cache(_result, ignore=["run"])(key, run)


def fingerprint(value: object) -> str:
    return joblib.hash(_described(value, set()))


def _result(key: str, run: Callable[[], Figures]) -> Figures:
    return run()


def _described(value: object, seen: set[int]) -> object:
    """Pickle knows a function by its name alone. Here its code and the values it reads count."""
    if isinstance(value, dict):
        return {str(key): _described(item, seen) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item, seen) for item in value]
    if isinstance(value, partial):
        return _described([value.func, value.args, value.keywords], seen)
    if isinstance(value, staticmethod | classmethod | MethodType):
        return _described([value.__func__, getattr(value, "__self__", None)], seen)
    if isinstance(value, CodeType):
        return _described([value.co_code, value.co_consts, value.co_names], seen)
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    if inspect.isfunction(value):
        names = _names(value.__code__) if _is_users(value) else []
        reads = {name: value.__globals__.get(name) for name in names}
        cells = [cell.cell_contents for cell in value.__closure__ or []]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, reads]
        return _described(parts, seen)
    if inspect.ismodule(value) or inspect.isclass(value):
        members = vars(value) if _is_users(value) else {}
        own = {k: v for k, v in members.items() if not k.startswith("__") or inspect.isfunction(v)}
        return _described([value.__name__, own, getattr(value, "__bases__", ())], seen)
    if hasattr(value, "get_params"):
        return _described([type(value), value.get_params(deep=False)], seen)
    if hasattr(value, "__dict__") and _is_users(type(value)):
        return _described([type(value), vars(value)], seen)
    with suppress(PicklingError, TypeError, AttributeError):
        return joblib.hash(value)
    return type(value).__name__  # Such as an open file.


def _is_users(code: object) -> bool:
    """Whether a function, class or module is no part of an installed library."""
    module = inspect.getmodule(code)
    name = getattr(module, "__name__", "").partition(".")[0]
    installed = {"site-packages", "dist-packages"} & set(
        PurePath(getattr(module, "__file__", None) or "").parts
    )
    return not (installed or name == PACKAGE or name in sys.stdlib_module_names)


def _names(code: CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(_names, inner))
