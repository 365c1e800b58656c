"""Keeps long texts by their messages, so that a history which every model call resends takes up room once."""

_BOUNDARY = '"role"'
_PIECE_OVERHEAD = 150
_REFERENCE = 8


class Shelf:
    def __init__(self) -> None:
        self.size = 0
        self._pieces: dict[str, str] = {}
        self._uses: dict[str, int] = {}

    def put(self, text: str) -> list[str]:
        pieces = [self._pieces.setdefault(piece, piece) for piece in text.split(_BOUNDARY)]
        for piece in pieces:
            uses = self._uses.get(piece, 0)
            self._uses[piece] = uses + 1
            self.size += _REFERENCE if uses else _REFERENCE + _PIECE_OVERHEAD + len(piece)
        return pieces

    def take(self, pieces: list[str]) -> str:
        for piece in pieces:
            self._uses[piece] -= 1
            self.size -= _REFERENCE
            if not self._uses[piece]:
                del self._uses[piece], self._pieces[piece]
                self.size -= _PIECE_OVERHEAD + len(piece)
        return _BOUNDARY.join(pieces)
