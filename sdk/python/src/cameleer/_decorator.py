import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar, cast, overload

from ._calls import USUAL_WAIT, Call, Client, Exceptions, Replaced, usual_client
from ._connection import Json
from ._errors import NoEffect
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
    self_as: Callable[[Any], object] | None = None,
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
    self_as: Callable[[Any], object] | None = None,
    client: Client | None = None,
) -> Any:
    """Runs a function only if Cameleer admits the call, and records its ending.

    A `destructive` one waits for a person, for up to `wait` seconds. The exceptions in `no_effect` mean
    that nothing has happened, and any other is an unknown outcome. The parameters in `ignore` are no part
    of the call. For a method, `self_as` gives what tells one object from another.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator would run after its call has ended, so it cannot be guarded")
        parameters = Parameters(function, {"self", "cls", *ignore}, self_as)
        if parameters.is_method and not (self_as or read_only or "self" in ignore):
            raise TypeError(
                f"the calls of {function.__name__} on two objects would count as one call: say what tells "
                'them apart, as in `self_as=lambda it: it.name`, or pass `ignore=["self"]` if nothing does'
            )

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
            call = parameters.caller(bound)
            return unwrap((client or usual_client()).run(call_of(bound), lambda it: ended(call(it))))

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


class NotAwaited(NoEffect, TypeError):
    """A coroutine that has not begun."""


def ended(result: T) -> T:
    """A plain wrapper hides that the function inside it is async, and its call would end before it runs."""
    if not inspect.isawaitable(result):
        return result
    advice = "this function returned an awaitable: put @guard directly on the `async def`"
    if inspect.iscoroutine(result):
        result.close()
        raise NotAwaited(advice)
    raise TypeError(advice)


class Parameters:
    def __init__(
        self, function: Callable[..., Any], ignored: set[str], self_as: Callable[[Any], object] | None
    ) -> None:
        self.function = function
        self.signature = inspect.signature(function)
        self.sent = [it for it in self.signature.parameters.values() if it.name not in ignored]
        self.is_method = inspect.ismethod(function) or not {"self", "cls"}.isdisjoint(
            self.signature.parameters
        )
        self.self_as = self_as

    def schema(self) -> Json:
        properties: Json = {"self": {}} if self.self_as else {}
        properties |= {it.name: self._schema_of(it) for it in self.sent}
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
        given = {it.name: bound.arguments[it.name] for it in self.sent}
        if self.self_as:
            owner = self.function.__self__ if inspect.ismethod(self.function) else bound.args[0]
            given = {"self": self.self_as(owner)} | given
        return cast(Json, as_arguments(given))

    def caller(self, bound: inspect.BoundArguments) -> Callable[[Json], Any]:
        def call(checked: Json) -> Any:
            # A model's "5" has been checked as 5.
            spelt = [it.name for it in self.sent if type(bound.arguments[it.name]) is str]
            bound.arguments.update({name: checked[name] for name in spelt if name in checked})
            return self.function(*bound.args, **bound.kwargs)

        return call
