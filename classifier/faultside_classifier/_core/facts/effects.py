"""Whether a call changes something, by its declaration or by the requests that it made."""

from faultside_collector._runs import Call
from faultside_collector._steps import RemoteStep

READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "SELECT", "SHOW", "EXPLAIN"})
_CHANGE_METHODS = frozenset({"PUT", "PATCH", "DELETE", "INSERT", "UPDATE", "MERGE", "UPSERT", "DROP", "TRUNCATE"})
WRITE_METHODS = _CHANGE_METHODS | {"POST"}
_CREATED = 201


def is_write(call: Call) -> bool | None:
    """None where the record does not say. A POST that creates nothing may be a query."""
    step = call.execution
    if step and (step.irreversible or step.writes is not None):
        return step.irreversible or step.writes
    requests = [remote for remote in call.remotes if remote.protocol in ("http", "db")]
    if any(changes(remote) and not remote.failed for remote in requests):
        return True
    answered = [remote for remote in requests if not remote.failed]
    if any(map(changes, requests)):
        # After a lookup, a change that failed may have been the tool's work, or only the filling of a cache.
        return None if answered else True
    return False if requests and not call.delegate and all(r.method in READ_METHODS for r in requests) else None


def changes(remote: RemoteStep) -> bool:
    return remote.method in _CHANGE_METHODS or remote.code == _CREATED


def may_write(call: Call) -> bool:
    """It is known to, or it posted something."""
    known = is_write(call)
    return any(remote.method == "POST" for remote in call.remotes) if known is None else known
