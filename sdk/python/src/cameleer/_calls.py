"""Begins a call, runs it under its lease, and reports its ending."""

import asyncio
import concurrent.futures
import contextlib
import functools
import itertools
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ._connection import Abandon, Connections, Json
from ._errors import AlreadyDone, ApprovalRequired, NoEffect, Refused, Unreachable
from ._values import as_result

T = TypeVar("T")
Exceptions = tuple[type[BaseException], ...]

log = logging.getLogger("cameleer")

# All in seconds.
USUAL_WAIT = 3600.0
LONGEST_REQUEST = 240.0
TIME_TO_ANSWER = 30.0
BETWEEN_RENEWALS = 2.0


@dataclass(frozen=True)
class Call:
    definition: Json
    arguments: Json
    call_id: str | None = None
    conversation: str | None = None
    wait: float = USUAL_WAIT
    no_effect: Exceptions = ()

    def body(self) -> Json:
        named = {"tool": self.definition["name"], "callId": self.call_id, "conversationId": self.conversation}
        return named | {"definition": self.definition, "arguments": self.arguments}


@dataclass(frozen=True)
class Replaced:
    """What goes in place of a function's own result: a recorded one, or a redacted one."""

    value: Any


@dataclass(eq=False)
class Lease:
    id: str
    lasts: float
    arguments: Json
    renewed: float = field(default_factory=time.monotonic)
    is_cancelled: bool = False
    on_cancel: Callable[[], object] = lambda: None


current: ContextVar[Lease | None] = ContextVar("cameleer_lease", default=None)


def cancelled() -> bool:
    """Whether the guarded function that is running should stop. An async one is cancelled without asking."""
    lease = current.get()
    return lease is not None and lease.is_cancelled


class Client:
    """The integration at `url` or CAMELEER_URL, or else a local one that is started when it is needed."""

    def __init__(self, url: str | None = None, token: str | None = None, name: str | None = None) -> None:
        self._connections = Connections(
            url or os.environ.get("CAMELEER_URL") or None,
            token or os.environ.get("CAMELEER_KEY"),
            name or os.environ.get("CAMELEER_NAME"),
        )
        self._leases: set[Lease] = set()
        self._renews_in: int | None = None

    def run(
        self, call: Call, function: Callable[[Json], T], shown: Callable[[T], Any] = as_result
    ) -> T | Replaced:
        """`function` gets the arguments as they were checked. `shown` makes JSON of its result."""
        lease = self._begin(call, Abandon())
        if isinstance(lease, Replaced):
            return lease
        with self._running(call, lease):
            value = function(lease.arguments)
        return self._complete(lease, value, shown)

    async def run_async(
        self, call: Call, function: Callable[[Json], Awaitable[T]], shown: Callable[[T], Any] = as_result
    ) -> T | Replaced:
        abandon = Abandon()
        beginning = in_thread(lambda: self._begin(call, abandon))
        try:
            lease = await asyncio.wrap_future(beginning)
        except asyncio.CancelledError:
            abandon.now()
            beginning.add_done_callback(self._give_back)
            raise
        if isinstance(lease, Replaced):
            return lease
        with self._running(call, lease):
            value = await until_cancelled(function(lease.arguments), lease)
        return await asyncio.wrap_future(in_thread(lambda: self._complete(lease, value, shown)))

    async def must_wait(self, call: Call) -> bool:
        """Asks for an approval if the call needs one, and does not begin it."""
        asking = in_thread(lambda: self._ask(call.body() | {"onlyAsk": True}, 0, Abandon()))
        with contextlib.suppress(Unreachable, Refused):
            return bool((await asyncio.wrap_future(asking))["status"] == "approval-required")
        return False

    def _begin(self, call: Call, abandon: Abandon) -> Lease | Replaced:
        deadline = time.monotonic() + call.wait
        answer = self._ask(call.body(), 0, abandon)
        if call.wait and must_wait(answer):
            whom = "a person" if "handle" in answer else "the same call to end, or a person if that has died"
            log.warning("%s waits for %s: see `cameleer tool review`", call.definition["name"], whom)
        while must_wait(answer) and (left := deadline - time.monotonic()) > 0:
            # The call is stored, so the integration may restart meanwhile.
            with contextlib.suppress(Unreachable):
                answer = self._ask(call.body(), min(left, LONGEST_REQUEST), abandon)
            if must_wait(answer) and abandon.event.wait(min(left, 1.0)):
                break

        match answer:
            case {"status": "admitted"}:
                return Lease(answer["lease"], answer["leaseMs"] / 1000, answer["arguments"])
            case {"status": "completed", "resultLost": True}:
                raise AlreadyDone(answer["text"])
            case {"status": "completed"}:
                return Replaced(answer.get("structured"))
            case {"status": "approval-required"}:
                raise ApprovalRequired(answer["text"], answer["handle"])
        if "operator must first accept" in answer["text"]:
            log.warning("%s has changed: see `cameleer tool show %s`", *[call.definition["name"]] * 2)
        raise Refused(answer["text"])

    def _ask(self, body: Json, wait: float, abandon: Abandon) -> Json:
        asked = body | {"waitMs": int(wait * 1000)}
        status, answer = self._connections.post("", asked, 2 * wait + TIME_TO_ANSWER, abandon)
        if status == 200 and "status" in answer:
            return answer
        kind = Refused if status in (400, 413) else Unreachable
        raise kind(f"Cameleer answered {status} ({why(answer)}), so the call did not run.")

    @contextlib.contextmanager
    def _running(self, call: Call, lease: Lease) -> Iterator[None]:
        if self._renews_in != os.getpid():
            self._renews_in, self._leases = os.getpid(), set()
            threading.Thread(target=self._keep_renewing, name="cameleer", daemon=True).start()
        self._leases.add(lease)
        outer = current.set(lease)
        try:
            yield
        except BaseException as error:
            # A request that has timed out may still have been carried out.
            outcome = "error" if isinstance(error, (NoEffect, *call.no_effect)) else "unknown"
            self._finish(lease, {"outcome": outcome, "result": as_result(f"{type(error).__name__}: {error}")})
            raise
        finally:
            current.reset(outer)

    def _complete(self, lease: Lease, value: T, shown: Callable[[T], Any]) -> T | Replaced:
        report = {"outcome": "completed"}
        # The effect has happened, so a result that is no JSON must not keep that from being reported.
        with contextlib.suppress(Exception):
            report["result"] = shown(value)
        answer = self._finish(lease, report)
        is_redacted = "structured" in answer and answer["structured"] != report.get("result")
        return Replaced(answer["structured"]) if is_redacted else value

    def _give_back(self, beginning: concurrent.futures.Future[Lease | Replaced]) -> None:
        if not beginning.exception() and isinstance(lease := beginning.result(), Lease):
            self._finish(lease, {"outcome": "error", "result": "It was cancelled before it began."})

    def _finish(self, lease: Lease, report: Json) -> Json:
        deadline = time.monotonic() + lease.lasts
        status = 0
        answer: Json = {}
        for attempt in itertools.count():
            with contextlib.suppress(Unreachable):
                status, answer = self._connections.post(f"/{lease.id}/finish", report, TIME_TO_ANSWER)
            if status in (200, 404, 410) or time.monotonic() > deadline:
                break
            if status in (400, 413) or (attempt == 0 and len(str(report)) > 1 << 20):
                report = {"outcome": report["outcome"]}
            time.sleep(0.2)
        self._leases.discard(lease)
        if status != 200:
            log.warning(
                "the ending of a call was not recorded (%s): see `cameleer tool approvals`", why(answer)
            )
        return answer

    def _keep_renewing(self) -> None:
        while True:
            time.sleep(0.1)
            for lease in self._leases.copy():
                if time.monotonic() - lease.renewed > min(lease.lasts / 3, BETWEEN_RENEWALS):
                    self._renew(lease)

    def _renew(self, lease: Lease) -> None:
        lease.renewed = time.monotonic()
        with contextlib.suppress(Unreachable):
            _, answer = self._connections.post(f"/{lease.id}/renew", {}, lease.lasts / 3)
            if answer.get("cancel") and not lease.is_cancelled:
                lease.is_cancelled = True
                lease.on_cancel()


async def until_cancelled(work: Awaitable[T], lease: Lease) -> T:
    """The function stays in its caller's task, so that it has that task's context and cancel scopes."""
    loop = asyncio.get_running_loop()
    limit = asyncio.timeout(None)
    is_running = True

    def stop() -> None:
        if is_running:
            limit.reschedule(loop.time())

    def stop_from_another_thread() -> None:
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(stop)

    try:
        async with limit:
            lease.on_cancel = stop_from_another_thread
            return await work
    except TimeoutError:
        if limit.expired():
            raise Refused(
                "An operator cancelled this call, or its time was up. It may have had its effect."
            ) from None
        raise
    finally:
        is_running = False


def in_thread(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """A wait may last an hour, and must not take one of the event loop's few threads."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def must_wait(answer: Json) -> bool:
    return "handle" in answer or "running" in answer


def why(answer: Json) -> str:
    error = answer.get("error")
    return str(error["message"] if isinstance(error, dict) else answer.get("error_description", "no reason"))


@functools.cache
def usual_client() -> Client:
    return Client()
