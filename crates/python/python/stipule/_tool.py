"""Functions as tools."""

import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from pydantic import TypeAdapter, ValidationError
from stipule._errors import InvalidArgument
from stipule._injected import is_injected
from stipule._types import Json

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A sync or async function, with the definition that its type hints and docstring give it.

    A method serves too, and so does a `functools.partial`, whose arguments the model neither sees nor sets.
    """

    def __init__(
        self, function: Callable[P, R], *, name: str | None = None, description: str | None = None
    ) -> None:
        inner: Any = function
        self._fixed: set[str] = set()
        while isinstance(inner, partial):
            self._fixed |= inner.keywords.keys()
            inner = inner.func
        update_wrapper(self, inner, updated=())
        self.function = function
        self.name: str = name or getattr(inner, "__name__", type(inner).__name__)
        description = description or inspect.getdoc(inner) or ""
        inner = inner if inspect.isroutine(inner) else inner.__call__
        self.is_async = inspect.iscoroutinefunction(inner)

        signature = inspect.signature(function, follow_wrapped=not isinstance(function, partial))
        parameters = [one for one in signature.parameters.values() if one.name not in self._fixed]
        self._arguments = _converter(self.name, parameters, inspect.unwrap(inner).__globals__)
        self.definition: Json = {
            "name": self.name,
            "description": description,
            "inputSchema": self._arguments.json_schema(),
        }

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Calls the function itself, past any gate."""
        return self.function(*args, **kwargs)

    def run(self, arguments: str) -> object:
        """Calls it with the JSON of its arguments."""
        try:
            named = self._arguments.validate_json(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise InvalidArgument(first["msg"], field=next(map(str, first["loc"]), None)) from None
        if not self._fixed.isdisjoint(named):
            raise InvalidArgument("is set for you; leave it out", field=min(self._fixed & named.keys()))
        function: Callable[..., object] = self.function
        return function(**named)


def _converter(name: str, parameters: list[inspect.Parameter], namespace: Json) -> TypeAdapter[Json]:
    """Converting is kept apart from calling, so that a function's errors are not taken for the model's."""
    for one in parameters:
        if one.name == "self":
            raise TypeError(f"{name}: give the gate the method of an object, as `tools=[shop.{name}]`")
        if one.kind in (one.POSITIONAL_ONLY, one.VAR_POSITIONAL):
            raise TypeError(f"{name}: a model cannot pass `{one}` by position")

    collect: Any = lambda **named: named  # noqa: E731
    collect.__annotations__ = {
        one.name: one.annotation for one in parameters if one.annotation is not one.empty
    }
    collect.__annotations__ = get_type_hints(collect, namespace, include_extras=True)
    for one in parameters:
        if is_injected(one, collect.__annotations__.get(one.name)):
            raise TypeError(
                f"{name}: `{one.name}` is a framework's context, which the gate does not fill in and the "
                f"model must not; bind it with `functools.partial({name}, {one.name}=…)`, or take it out"
            )
    collect.__signature__ = inspect.Signature(parameters)
    return TypeAdapter(collect)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None, /, *, name: str | None = None, description: str | None = None
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Makes a tool of a function. Its name and docstring serve unless others are given."""

    def decorate(function: Callable[P, R]) -> Tool[P, R]:
        return Tool(function, name=name, description=description)

    return decorate(function) if function else decorate
