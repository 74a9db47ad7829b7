import difflib
import functools
from collections.abc import Collection
from dataclasses import dataclass

from ._calls import USUAL_WAIT, Call, Client, Exceptions, log, usual_client
from ._connection import Json
from ._decorator import define


@dataclass(kw_only=True)
class Options:
    """How the tools of an agent are guarded."""

    read_only: Collection[str] = ()
    """The names of the tools that change nothing."""
    destructive: Collection[str] = ()
    """The names of those that wait for a person."""
    wait: float = USUAL_WAIT
    """For how many seconds. After that, the model is told that the call still waits."""
    pause: bool = False
    """Whether a call that waits pauses the run in the framework's own way, and does not block it."""
    no_effect: Exceptions = ()
    """The exceptions that mean that nothing has happened."""
    client: Client | None = None

    def integration(self) -> Client:
        return self.client or usual_client()

    def definition(self, name: str, description: str | None, schema: Json, tools: Collection[str]) -> Json:
        """`tools` are the names of all that the agent has."""
        missing = [it for it in self.destructive if it not in tools]
        if name not in self.destructive and (near := difflib.get_close_matches(name, missing, cutoff=0.7)):
            raise ValueError(f"`destructive` names {near[0]}, which the agent lacks: is it {name}?")
        for other in missing:
            warn_of_missing(other)
        return define(name, description, schema, name in self.read_only, name in self.destructive)

    def call(
        self,
        definition: Json,
        arguments: Json,
        call_id: str | None,
        conversation: str | None,
        no_effect: Exceptions,
    ) -> Call:
        """`no_effect` are the framework's own ways for a tool to decline."""
        wait = 0 if self.pause else self.wait
        return Call(definition, arguments, call_id or None, conversation, wait, self.no_effect + no_effect)


@functools.cache
def warn_of_missing(name: str) -> None:
    log.warning("`destructive` names %s, and the agent has no such tool", name)
