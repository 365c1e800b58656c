"""Splits texts that are mostly made of earlier ones, at the cost of comparing them and not of searching or hashing."""

_MAX_CUTS = 100_000


class Splitter:
    """It keeps every piece that it has seen, and gives the same object for it again, whose hash is known by then."""

    __slots__ = ("_following", "_pieces")

    def __init__(self) -> None:
        self._pieces: dict[str, str] = {}
        self._following: dict[str, str] = {}

    def split(self, text: str, separator: str) -> list[str]:
        """Pieces that the separator joins into the text."""
        pieces: list[str] = []
        at, step, following = 0, len(separator), self._following
        piece = None
        while True:
            if piece is None or not (text.startswith(piece, at) and text.startswith(separator, at + len(piece))):
                end = text.find(separator, at) if len(pieces) < _MAX_CUTS else -1
                found = text[at:end] if end >= 0 else text[at:]
                piece = self._pieces.setdefault(found, found)
                if end < 0:
                    return [*pieces, piece]
                if pieces:
                    following[pieces[-1]] = piece
            pieces.append(piece)
            at += len(piece) + step
            piece = following.get(piece)
