"""What is known of a run from outside its trace: one row of a labels file."""

from dataclasses import dataclass, field

from faultside_classifier._core.verdict import FaultSide


@dataclass(slots=True, frozen=True)
class Label:
    run_id: str
    failed: bool
    task: str | None = None
    variant: str | None = None
    trial: str | None = None
    fault_side: FaultSide | None = None
    """Only on a failed run, as is `mode`."""
    mode: str | None = None
    note: str | None = None
    visible: bool = True
    """False where the trace cannot show the failure."""
    span_ids: tuple[str, ...] = ()
    """The spans accepted as the root cause."""
    root_message_index: int | None = None
    line: int = field(default=0, compare=False)
