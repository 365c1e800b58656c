"""Risk models on disk."""

import os
from pathlib import Path

from faultside_classifier._learning.risk_model import FORMAT, RiskModel, RiskModelError, parse_risk_model

_MAX_BYTES = 32_000_000


def load_risk_model(path: str | os.PathLike[str]) -> RiskModel:
    """The result can be passed to a classifier as its `risk`. Raises RiskModelError."""
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise RiskModelError("too large to be a risk model")
        return parse_risk_model(data)
    except OSError as error:
        raise RiskModelError(f"{path}: {error.strerror}") from None
    except RiskModelError as error:
        raise RiskModelError(f"{path}: {error}") from None


def holds_something_else(path: Path) -> bool:
    """An empty file or a damaged model may be replaced."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES).replace(b"\0", b"")  # an editor may have saved it as UTF-16
    return bool(data.strip()) and FORMAT.encode() not in data


def save_risk_model(model: RiskModel, path: Path) -> None:
    """A server that starts meanwhile reads the old model or the new one, never half of either."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(model.to_json(), encoding="ascii")
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise RiskModelError(f"{path}: {error.strerror}") from None
