"""Keep each finished fit's scores, under a key that changes with whatever decides them."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pickle import PicklingError
from types import CodeType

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
    if isinstance(value, CodeType):
        return _described([value.co_code, value.co_consts, value.co_names], seen)
    if inspect.ismodule(value) or id(value) in seen:
        return getattr(value, "__name__", None)
    if inspect.isfunction(value):
        reads = {name: value.__globals__.get(name) for name in _names(value.__code__)}
        if "site-packages" in value.__code__.co_filename or value.__module__.startswith(PACKAGE):
            reads = {}
        cells = [cell.cell_contents for cell in value.__closure__ or []]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, reads]
        return _described(parts, seen | {id(value)})
    if inspect.isclass(value):
        own = vars(value) if value.__module__ == "__main__" else {}
        methods = {name: method for name, method in own.items() if inspect.isfunction(method)}
        return [value.__qualname__, _described(methods, seen | {id(value)})]
    if hasattr(value, "get_params"):
        return _described([type(value), value.get_params(deep=False)], seen)
    with suppress(PicklingError, TypeError, AttributeError):
        return joblib.hash(value)
    return _described(type(value), seen)  # Such as an open file.


def _names(code: CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*map(_names, inner))
