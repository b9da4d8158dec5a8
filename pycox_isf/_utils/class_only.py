"""A class method that an instance refuses, since it would seem to change that instance."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn


class _ClassOnly(classmethod):
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., object]:
        if instance is None:
            return super().__get__(None, owner)
        call = f"{type(instance).__name__}.{self.__name__}"

        def refuse(*args: object, **kwargs: object) -> NoReturn:
            raise TypeError(f"`{self.__name__}` makes a new model. Write `model = {call}(path)`.")

        return refuse


if TYPE_CHECKING:
    class_only = classmethod
else:
    class_only = _ClassOnly
