"""How the API speaks: notices go to a logger, and results print as the commands print them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

from asynceval.core.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType

T = TypeVar("T", bound=Mapping[str, Any])
_log = logging.getLogger("asynceval")


def warn(message: str) -> None:
    _log.warning("%s", printable(message))


class Viewable(ABC):
    @abstractmethod
    def __rich__(self) -> "RenderableType": ...

    def _repr_html_(self) -> str:
        from asynceval.display.notebook import as_html

        return as_html(self.__rich__())


class _Printable(Viewable):
    def __str__(self) -> str:
        from asynceval.display.notebook import as_text

        return as_text(self.__rich__())


class _Fields(_Printable, dict[str, Any]):
    view: Callable[[Any], "RenderableType"]

    def __rich__(self) -> "RenderableType":
        return self.view(self)


class _Each(_Printable, list[Any]):
    def __rich__(self) -> "RenderableType":
        from asynceval.report.terminal.parts import view

        return view(*self)


def shown(result: T, view: Callable[[T], "RenderableType"]) -> T:
    """The same dictionary, which `print` and a notebook show through `view`."""
    fields = _Fields(result)
    fields.view = view
    return cast(T, fields)


def each_shown(results: list[T], view: Callable[[T], "RenderableType"]) -> list[T]:
    return _Each(shown(result, view) for result in results)
