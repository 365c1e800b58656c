"""Change the model or fix the harness? The four cells of {current, new model} x {current, new harness}."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from faultside_classifier._repair.compare.contrast import Effect, paired_effect, shared_tasks
from faultside_classifier._repair.compare.variants import Variant

Cell = Literal["baseline", "new_harness", "new_model", "new_both"]

_CONTRASTS: dict[str, tuple[str, dict[Cell, float]]] = {
    "harness": ("New harness, on the current model", {"new_harness": 1, "baseline": -1}),
    "model": ("New model, in the current harness", {"new_model": 1, "baseline": -1}),
    "harness_with_new_model": ("New harness, on the new model", {"new_both": 1, "new_model": -1}),
    "model_with_new_harness": ("New model, in the new harness", {"new_both": 1, "new_harness": -1}),
    "both": ("Both changes together", {"new_both": 1, "baseline": -1}),
    "interaction": ("Interaction", {"new_both": 1, "new_model": -1, "new_harness": -1, "baseline": 1}),
}


@dataclass(slots=True, frozen=True)
class Estimate:
    title: str
    effect: Effect | None
    unresolved: str | None
    """Why there is no effect."""


@dataclass(slots=True, frozen=True, kw_only=True)
class TwoByTwo:
    cells: dict[Cell, str | None]
    """The variant in each cell; None where it has no runs."""
    effects: dict[str, Estimate]
    conclusion: str
    notes: list[str]


def two_by_two(cells: Mapping[Cell, Variant | None]) -> TwoByTwo:
    """Each effect is paired on the tasks that its own cells share, so a thin cell weakens only the effects it is in."""
    present = {cell: variant for cell, variant in cells.items() if variant}
    effects = {name: _estimate(title, weights, present) for name, (title, weights) in _CONTRASTS.items()}
    tasks = {task for variant in present.values() for task in variant.by_task}
    return TwoByTwo(
        cells={cell: variant.name if variant else None for cell, variant in cells.items()},
        effects=effects,
        conclusion=_conclude(effects, present),
        notes=[
            f"{variant.name} has only {len(variant.by_task)} of the {len(tasks)} tasks; "
            "the effects that need it speak for those alone."
            for variant in present.values()
            if len(variant.by_task) < len(tasks)
        ],
    )


def _estimate(title: str, weights: Mapping[Cell, float], present: Mapping[Cell, Variant]) -> Estimate:
    if missing := [cell.replace("_", " ") for cell in weights if cell not in present]:
        return Estimate(title, None, f"no runs in the cell: {', '.join(missing)}")
    tasks = shared_tasks(*(present[cell] for cell in weights))
    if not tasks:
        return Estimate(title, None, "its cells have no task in common")
    changes = [sum(weight * present[cell].rate_on(task) for cell, weight in weights.items()) for task in tasks]
    return Estimate(title, paired_effect(changes), None)


def _conclude(effects: Mapping[str, Estimate], present: Mapping[Cell, Variant]) -> str:
    def direction(name: str) -> str:
        effect = effects[name].effect
        return effect.direction if effect else "unresolved"

    def says(subject: str, name: str, cell: Cell) -> str:
        if cell in present and present[cell].critical_runs:
            return f"{subject} breaks a critical constraint."
        endings = {"better": "helps", "worse": "hurts", "unclear": "has no clear effect", "unresolved": "is unresolved"}
        return f"{subject} {endings[direction(name)]}."

    differs = direction("harness_with_new_model") not in (direction("harness"), "unclear", "unresolved")
    interaction = {
        "better": "Together they do more than the sum of the two.",
        "worse": "Together they do less than the sum of the two.",
        "unclear": "There is no clear sign that either depends on the other.",
        "unresolved": "Whether either depends on the other is unresolved.",
    }
    return " ".join(
        (
            says("The new harness alone", "harness", "new_harness"),
            says("The new model alone", "model", "new_model"),
            *([says("On the new model, the new harness", "harness_with_new_model", "new_both")] if differs else []),
            says("Making both changes", "both", "new_both"),
            interaction[direction("interaction")],
        )
    )
