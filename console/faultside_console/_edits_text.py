"""A verdict's edits in words, for the terminal and the pages."""

from collections.abc import Iterable

from faultside_classifier._core.verdict import Edit


def in_words(edits: Iterable[Edit]) -> dict[str, Edit]:
    """Like edits are told once, with the first of them."""
    alike: dict[tuple[str, bool], list[Edit]] = {}
    for edit in edits:
        what = f"{edit.item} of {edit.subject}" if edit.subject else edit.item
        alike.setdefault((f"{what} {edit.how}", edit.declared), []).append(edit)
    return {
        words + (f" {len(group):,} times" if group[1:] else "") + (", as declared" if declared else ""): group[0]
        for (words, declared), group in alike.items()
    }
