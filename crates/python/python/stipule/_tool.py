"""Functions as tools."""

import inspect
from collections.abc import Callable
from functools import update_wrapper, wraps
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from pydantic import TypeAdapter, ValidationError
from stipule._errors import InvalidArgument
from stipule._types import Json

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A sync or async function, with the definition that its type hints and docstring give it."""

    def __init__(
        self, function: Callable[P, R], *, name: str | None = None, description: str | None = None
    ) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = name or function.__name__
        self.is_async = inspect.iscoroutinefunction(function)
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise TypeError(f"{self.name}: a model cannot pass `{parameter}` by position")

        # Converting and calling are kept apart, so that the function's own errors are never
        # taken for the model's.
        @wraps(function)
        def collect(*_: object, **named: object) -> dict[str, object]:
            return named

        self._arguments: TypeAdapter[dict[str, Any]] = TypeAdapter(cast(Any, collect))
        self.definition: Json = {
            "name": self.name,
            "description": description or inspect.getdoc(function) or "",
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
        function: Callable[..., object] = self.function
        return function(**named)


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
