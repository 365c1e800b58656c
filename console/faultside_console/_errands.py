"""Changes that a command makes to the store, whether or not a server is running.

A data folder has one writer. If that is a server, the command leaves its errand in the folder and waits for the reply.
So the right to make a change is the right to write there, and no address, token or certificate comes into it.
"""

import json
import time
import uuid
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from faultside_classifier._oncall.forgetting import Eraser, Subjects
from faultside_classifier._oncall.requests import StatusRequest
from faultside_classifier._store import Store, StoreError, open_store, statuses
from faultside_classifier._store.base import StoreInUse
from faultside_classifier._store.folder import LOG_FILE
from faultside_classifier._store.statuses import StatusError
from faultside_collector._log import LogError, SqliteLog
from faultside_console._inputs import Refusal

POLL_S = 0.2

_PICK_UP_S = 30.0
_ABANDONED_S = 60.0
Reply = dict[str, Any]


class SetStatus(BaseModel):
    kind: Literal["status"] = "status"
    flaw: str
    request: StatusRequest

    def run(self, store: Store, eraser: Eraser) -> Reply:
        with store.write() as session:
            return asdict(statuses.set_status(session, self.request.change(self.flaw, time.time())))


class Undo(BaseModel):
    kind: Literal["undo"] = "undo"
    flaw: str
    change: int | None

    def run(self, store: Store, eraser: Eraser) -> Reply:
        with store.write() as session:
            return asdict(statuses.undo(session, self.flaw, self.change, time.time()))


class Forget(BaseModel):
    kind: Literal["forget"] = "forget"
    subjects: Subjects

    def run(self, store: Store, eraser: Eraser) -> Reply:
        return {"runs": eraser.forget(self.subjects)}


Errand = SetStatus | Undo | Forget
_ERRAND: TypeAdapter[Errand] = TypeAdapter(Annotated[Errand, Field(discriminator="kind")])


def perform(errand: Errand, data: Path, database: str | None) -> Reply:
    """The store must exist."""
    stem = data / f"errand-{uuid.uuid4().hex}"
    asked, taken, done = (stem.with_suffix(suffix) for suffix in (".asked", ".taken", ".done"))
    deadline = None
    try:
        while not done.exists():
            try:
                return _perform_here(errand, data, database)
            except StoreInUse:
                if not any(path.exists() for path in (asked, taken, done)):
                    _write(asked, errand.model_dump_json())
                    deadline = time.monotonic() + _PICK_UP_S
                elif deadline and time.monotonic() > deadline and asked.exists():
                    raise Refusal(f"{data} is in use by a faultside process that does not answer; try again") from None
                time.sleep(POLL_S)
        reply: Reply = json.loads(done.read_bytes())
    except (StatusError, StoreError, LogError) as error:
        raise Refusal(str(error)) from None
    finally:
        for path in (asked, taken, done) if deadline else ():
            path.unlink(missing_ok=True)
    if "error" in reply:
        raise Refusal(reply["error"])
    return reply


def _perform_here(errand: Errand, data: Path, database: str | None) -> Reply:
    with ExitStack() as opened:
        store = opened.enter_context(open_store(database or data))
        log = None
        if not database and isinstance(errand, Forget) and (data / LOG_FILE).exists():
            log = opened.enter_context(closing(SqliteLog(data / LOG_FILE)))
        reply = errand.run(store, Eraser(store, log))
        return reply | {"unread_bytes": log.backlog_bytes} if log else reply


def run_errands(data: Path, store: Store, eraser: Eraser) -> None:
    """The server's side."""
    for path in sorted(data.glob("errand-*")):
        try:
            if time.time() - path.stat().st_mtime > _ABANDONED_S:  # its command was killed
                path.unlink()
            elif path.suffix == ".asked":
                taken = path.rename(path.with_suffix(".taken"))
                _write(path.with_suffix(".done"), json.dumps(_reply(taken.read_bytes(), store, eraser)))
                taken.unlink()
        except FileNotFoundError:
            continue  # its command has cleared up


def _reply(errand: bytes, store: Store, eraser: Eraser) -> Reply:
    try:
        return _ERRAND.validate_json(errand).run(store, eraser)
    except (StatusError, StoreError, LogError) as error:
        return {"error": str(error)}
    except Exception as error:  # the command is waiting, whatever went wrong
        return {"error": f"the server could not do it ({type(error).__name__}); are both of the same release?"}


def _write(path: Path, text: str) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.rename(path)
