import difflib
from collections.abc import Collection
from dataclasses import dataclass

from ._calls import USUAL_WAIT, Call, Client, Exceptions, usual_client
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
    tools_vary: bool = False
    """Whether the agent may at times lack a tool that `destructive` names. Otherwise that is an error."""
    client: Client | None = None

    def integration(self) -> Client:
        return self.client or usual_client()

    def definition(self, name: str, description: str | None, schema: Json, tools: Collection[str]) -> Json:
        """`tools` are the names of all that the agent has."""
        missing = [it for it in self.destructive if it not in tools]
        if name not in self.destructive and (near := difflib.get_close_matches(name, missing, cutoff=0.7)):
            raise ValueError(f"`destructive` names {near[0]}, which the agent lacks: is it {name}?")
        if missing and not self.tools_vary:
            # The tool may have been renamed, and would run without asking.
            raise ValueError(f"`destructive` names {missing[0]}, which the agent lacks: see `tools_vary`")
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
