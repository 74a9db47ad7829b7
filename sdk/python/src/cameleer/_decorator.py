import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar, cast, overload

from ._calls import USUAL_WAIT, Call, Client, Exceptions, Replaced, usual_client
from ._connection import Json
from ._values import as_arguments, schema_of

P = ParamSpec("P")
T = TypeVar("T")


@overload
def guard(function: Callable[P, T], /) -> Callable[P, T]: ...


@overload
def guard(
    *,
    name: str | None = None,
    read_only: bool = False,
    destructive: bool = False,
    wait: float = USUAL_WAIT,
    no_effect: Exceptions = (),
    ignore: Collection[str] = (),
    client: Client | None = None,
) -> Callable[[Callable[P, T]], Callable[P, T]]: ...


def guard(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    read_only: bool = False,
    destructive: bool = False,
    wait: float = USUAL_WAIT,
    no_effect: Exceptions = (),
    ignore: Collection[str] = (),
    client: Client | None = None,
) -> Any:
    """Runs a function only if Cameleer admits the call, and records its ending.

    A `destructive` one waits for a person, for up to `wait` seconds. The exceptions in `no_effect` mean
    that nothing has happened, and any other is an unknown outcome. The parameters in `ignore` are no part
    of the call.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator would run after its call has ended, so it cannot be guarded")
        parameters = Parameters(function, {"self", "cls", *ignore})

        @functools.cache
        def definition() -> Json:
            return define(
                name or function.__name__,
                inspect.getdoc(function),
                parameters.schema(),
                read_only,
                destructive,
            )

        def call_of(bound: inspect.BoundArguments) -> Call:
            return Call(definition(), parameters.arguments(bound), wait=wait, no_effect=no_effect)

        @functools.wraps(function)
        def guarded(*positional: Any, **named: Any) -> Any:
            bound = parameters.signature.bind(*positional, **named)
            return unwrap((client or usual_client()).run(call_of(bound), parameters.caller(bound)))

        @functools.wraps(function)
        async def guarded_async(*positional: Any, **named: Any) -> Any:
            bound = parameters.signature.bind(*positional, **named)
            return unwrap(
                await (client or usual_client()).run_async(call_of(bound), parameters.caller(bound))
            )

        return guarded_async if inspect.iscoroutinefunction(function) else guarded

    return decorate(function) if function else decorate


def define(name: str, description: str | None, schema: Json, read_only: bool, destructive: bool) -> Json:
    hints = {"readOnlyHint": read_only, "destructiveHint": destructive}
    return {"name": name, "description": description or name, "inputSchema": schema, "annotations": hints}


def unwrap(result: T | Replaced) -> T:
    return cast(T, result.value) if isinstance(result, Replaced) else result


class Parameters:
    def __init__(self, function: Callable[..., Any], ignored: set[str]) -> None:
        self.function = function
        self.signature = inspect.signature(function)
        self.sent = [it for it in self.signature.parameters.values() if it.name not in ignored]

    def schema(self) -> Json:
        properties = {it.name: self._schema_of(it) for it in self.sent}
        return {"type": "object", "properties": properties, "required": list(properties)}

    def _schema_of(self, parameter: inspect.Parameter) -> Json:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            return {}
        annotation = parameter.annotation
        if isinstance(annotation, str):
            try:
                annotation = eval(annotation, inspect.unwrap(self.function).__globals__)
            except NameError:
                # It is imported only for the type checker.
                return {}
        schema = schema_of(annotation)
        return schema_of(annotation | None) if parameter.default is None and schema else schema

    def arguments(self, bound: inspect.BoundArguments) -> Json:
        """With their defaults, since a rule must see what would run."""
        bound.apply_defaults()
        return cast(Json, as_arguments({it.name: bound.arguments[it.name] for it in self.sent}))

    def caller(self, bound: inspect.BoundArguments) -> Callable[[Json], Any]:
        def call(checked: Json) -> Any:
            # A model's "5" has been checked as 5.
            spelt = {name: value for name, value in checked.items() if type(bound.arguments[name]) is str}
            bound.arguments.update(spelt)
            return self.function(*bound.args, **bound.kwargs)

        return call
