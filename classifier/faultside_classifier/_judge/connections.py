"""A panel in session: its connections, and the thread on which they run."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from faultside_classifier._core.opinions import Vote
from faultside_classifier._feedback.joining import Decision
from faultside_classifier._judge.accounts import Accounts
from faultside_classifier._judge.answers import Ballot
from faultside_classifier._judge.client import Client, Unavailable
from faultside_classifier._judge.conversation import Conversation
from faultside_classifier._judge.dossier import Case
from faultside_classifier._judge.panel import Endpoint, Panel
from faultside_classifier._judge.voting import decide

T = TypeVar("T")


@dataclass(slots=True, frozen=True)
class Sitting:
    decision: Decision
    outages: dict[str, Unavailable]
    """By the name of each judge that could not be reached."""


class Connections:
    """A panel's connections, on an event loop of their own. Leaving the `with` block cancels what is under way."""

    def __init__(self, panel: Panel, connect: Callable[[Endpoint], Client] = Client) -> None:
        self._panel = panel
        self._clients = [connect(judge) for judge in panel.judges]
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="faultside-judge", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        asyncio.run_coroutine_threadsafe(self._adjourn(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(self._track(work), self._loop)

    async def _track(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return await task

    async def sit(self, case: Case, accounts: Accounts, absent: dict[str, Unavailable] | None = None) -> Sitting:
        """Hear the judges side by side, except those known to be `absent`. Raises `OverBudget`."""
        outages = dict(absent or {})

        async def hear(client: Client) -> Ballot:
            name = client.endpoint.name
            if name not in outages:
                try:
                    return await Conversation(client, accounts).hold(case, self._panel.context_tokens)
                except Unavailable as error:
                    outages[name] = error
            return Ballot(Vote(judge=name, problem="unavailable", detail=str(outages[name])))

        # Every hearing runs to its end before an error is raised, so that no reply that was paid for is thrown away.
        ballots = []
        for result in await asyncio.gather(*map(hear, self._clients), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            ballots.append(result)
        return Sitting(decide(ballots, self._panel.quorum), outages)

    async def _adjourn(self) -> None:
        # Only our own tasks are cancelled. They wind up those that httpx started for them.
        await asyncio.sleep(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(asyncio.all_tasks() - {asyncio.current_task()}), return_exceptions=True)
        for client in self._clients:
            await client.close()
        await self._loop.shutdown_asyncgens()
