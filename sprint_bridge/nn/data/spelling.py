"""Texts to labels, through a vocabulary."""

import re

from sprint_bridge.nn.data.vocabulary import is_alphabet
from sprint_bridge.util.errors import ConfigError, SegmentError
from sprint_bridge.util.log import log

_SPACES = (" ", "<space>")
_UNKNOWN = ("<unk>", "<UNK>", "[UNKNOWN]")
_SYMBOLS_TO_JUDGE = 200


class Speller:
    """Looks up the symbols of the target `key`, and notices a table that does not fit the texts."""

    def __init__(self, key: str, symbols: list[str]) -> None:
        self._key = key
        self._indices = {symbol: index for index, symbol in enumerate(symbols)}
        self._unknown = next((symbol for symbol in _UNKNOWN if symbol in self._indices), None)
        self._spaces = [symbol for symbol in _SPACES if symbol in self._indices][:1]
        self._is_alphabet = is_alphabet(symbols)
        self._has_pieces = not self._is_alphabet and any(map(_is_piece, symbols))
        self._looked_up = self._not_found = 0

    def spell(self, text: str, title: str) -> list[int]:
        """Returns a transcript's characters or words as labels. `title` names its segment."""
        symbols = words = text.split()
        if self._is_alphabet:
            spelt = [symbol for word in words for symbol in (*self._spaces, *word)]
            symbols = spelt[len(self._spaces) :]
        elif self._has_pieces and not any(map(_is_piece, words)):
            unsplit = [word for word in words if word not in self._indices]
            if unsplit:
                raise ConfigError(
                    f"{title} has the word {unsplit[0]!r}, but `target_vocab` holds pieces of "
                    "words (BPE or SentencePiece), which would make it <unk>. Split the corpus's "
                    "transcripts into those pieces, or give a table of words or characters."
                )
        return [self.index(symbol, title) for symbol in symbols]

    def index(self, symbol: str, title: str) -> int:
        self._looked_up += 1
        if symbol in self._indices:
            return self._indices[symbol]
        problem = f"{title} has {symbol!r} in `{self._key}`, which `target_vocab` lacks."
        if self._unknown is None:
            raise SegmentError(f"{problem} Add it, or add <unk>.", "unknown symbol")
        self._not_found += 1
        if self._not_found == 1:
            log.warning("%s It and all like it become %s.", problem, self._unknown)
        # Speakers outside the table are usual in dev data.
        if self._key == "orth" and _SYMBOLS_TO_JUDGE <= self._looked_up < 2 * self._not_found:
            raise ConfigError(
                f"{problem} So far {self._not_found} of {self._looked_up} symbols became "
                f"{self._unknown}. Check the table's case and kind against the transcripts."
            )
        return self._indices[self._unknown]


def _is_piece(symbol: str) -> bool:
    """Knows the marks of subword-nmt, SentencePiece and WordPiece."""
    return re.fullmatch(r".+@@|\u2581.+|##\w+", symbol) is not None
