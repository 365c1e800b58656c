"""`classify --html`: one file that needs no server, no script and no network."""

import time
from collections import Counter

from markupsafe import Markup

from faultside_classifier._core.taxonomy import CREDIT
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._repair.flaws.records import Collected
from faultside_collector._runs import Run
from faultside_console._web.detail import RunDetail, describe
from faultside_console._web.render import SIDES, asset, render, style_hash
from faultside_console._web.views import RunRow, run_row

_MOST_FLAWS = 100
_MOST_ROWS = 2000
_DETAIL_BUDGET = 15_000_000
"""Characters. Browsers slow down on a much larger page."""


class Report:
    def __init__(self) -> None:
        self._flaws = Collected()
        self._outcomes: Counter[str] = Counter()
        self._sides: Counter[str] = Counter()
        self._failed: list[tuple[RunRow, Markup | None]] = []
        self._others: list[tuple[RunRow, Markup | None]] = []
        # Runs that did not fail may not use up the room that failed ones need.
        self._room = {True: _DETAIL_BUDGET * 0.8, False: _DETAIL_BUDGET * 0.2}

    def add(self, run: Run, verdict: Verdict) -> None:
        row = run_row(verdict, verdict.started_at)
        failed = row.label.outcome == "failed"
        self._flaws.add(verdict)
        self._outcomes[row.label.outcome] += 1
        if failed:
            self._sides[row.label.fault_side or "unknown"] += 1
        rows = self._failed if failed else self._others
        if len(rows) < _MOST_ROWS:
            worth_showing = self._room[failed] > 0 and (row.label.outcome != "ok" or verdict.findings)
            detail = self._detail(describe(verdict, run)) if worth_showing else None
            self._room[failed] -= len(detail or "")
            rows.append((row, detail))

    def _detail(self, detail: RunDetail) -> Markup:
        return Markup(render("report_run.html", run=detail, prefix=f"r{self._outcomes.total()}-", link=None))

    def render(self) -> str:
        style = asset("app.css")
        flaws = self._flaws.flaws()
        rows = [*self._failed, *self._others]
        return render(
            "report.html",
            style=Markup(style),
            style_hash=style_hash(style),
            written_at=time.time(),
            outcomes=self._outcomes,
            sides={side: self._sides[side] for side in SIDES},
            flaws=flaws[:_MOST_FLAWS],
            flaws_left_out=max(0, len(flaws) - _MOST_FLAWS),
            rows=rows,
            shown={row.run_id for row, detail in rows if detail},
            out_of_room=min(self._room.values()) <= 0,
            credit=CREDIT,
            link=None,
        )
