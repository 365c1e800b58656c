"""A classifier's work beside the stream: mutes, news, erasure and commands' errands."""

from contextlib import ExitStack, closing
from functools import partial

from faultside_classifier._metrics import Metrics
from faultside_classifier._oncall.chore import Chore
from faultside_classifier._oncall.delivery import Courier, results_counter
from faultside_classifier._oncall.forgetting import Eraser
from faultside_classifier._oncall.mutes import MuteWatch
from faultside_classifier._oncall.noticing import Noticer
from faultside_classifier._store import Store
from faultside_collector._log import SpanLog, SqliteLog
from faultside_console._errands import POLL_S, run_errands
from faultside_console._server.options import ServerOptions


def start_chores(
    parts: ExitStack, options: ServerOptions, store: Store, log: SpanLog, metrics: Metrics, url: str
) -> None:
    """Each has a thread, so that no slow webhook or long erasure delays a mute."""
    eraser, results = Eraser(store, log if isinstance(log, SqliteLog) else None), results_counter(metrics.registry)
    chores = [
        Chore("mutes", MuteWatch(store, options.classifier, metrics).refresh, 0.5),
        Chore("news", Noticer(store).look, 0.5),
        Chore("erasure", eraser.tidy, 1.0),
    ]
    if not options.database:
        chores.append(Chore("errands", partial(run_errands, options.data, store, eraser), POLL_S))
    for webhook in dict.fromkeys(options.notify):
        courier = parts.enter_context(closing(Courier(store, webhook, options.access.public_url or url, results)))
        chores.append(Chore("webhook", courier.deliver, 0.5))
    for chore in chores:
        chore.start()
        parts.callback(chore.stop)
