"""References and recognised words, normalised alike before they are compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from sprint_bridge.speech.evaluation.word_errors import WordErrors
from sprint_bridge.speech.language.normaliser import TextNormaliser
from sprint_bridge.speech.language.scripts import is_mostly_unspaced
from sprint_bridge.speech.language.spelling import Spellings
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

_Sentences: TypeAlias = list[Sequence[str]]


@dataclass(frozen=True)
class Result:
    """What was said and what was recognised in one segment."""

    reference: Sequence[str]
    recognised: Sequence[str]
    speaker: str | None = None

    def read_by(self, read: Callable[[str], list[str]]) -> "Result":
        return Result(read(" ".join(self.reference)), read(" ".join(self.recognised)), self.speaker)


def by_lexicon(results: list[Result], normaliser: TextNormaliser) -> list[Result]:
    return [one.read_by(lambda text: normaliser.scored(normaliser.words(text))) for one in results]


def without_lexicon(results: list[Result]) -> list[Result]:
    recognised = (" ".join(result.recognised) for result in results)
    return as_spelt(results, TextNormaliser.without_lexicon(recognised))


def as_spelt(results: list[Result], normaliser: TextNormaliser) -> list[Result]:
    """Takes punctuation and markers out of both sides, and keeps their letter case."""

    def scored(text: str) -> list[str]:
        return normaliser.scored(word.spelling for word in normaliser.read(text))

    return [result.read_by(scored) for result in results]


def counted(results: list[Result]) -> WordErrors:
    references, recognised = _in_like_case(
        [result.reference for result in results], [result.recognised for result in results]
    )
    errors = WordErrors()
    errors.is_unspaced = is_mostly_unspaced(chain.from_iterable(references))
    for reference, words, result in zip(references, recognised, results, strict=True):
        errors.add(reference, words, result.speaker)
    if not errors.total.words:
        raise DataError("There are no reference words. The corpus needs transcripts.")
    if cased := sum(n for (a, b), n in errors.confusions.items() if a.lower() == b.lower()):
        log.warning("%d errors are only of letter case.", cased)
    return errors


def _in_like_case(*sides: _Sentences) -> list[_Sentences]:
    """A side that is all in capitals, or has none, says nothing of letter case."""
    for is_in_case in (str.isupper, str.islower):
        for side in sides:
            if is_in_case("".join(words := dict.fromkeys(chain.from_iterable(side)))):
                spellings = Spellings(words)
                written = set(chain.from_iterable(chain(*sides)))
                cased = {w: (spellings.candidates(w) or [w])[0] for w in written}
                return [[[cased[word] for word in sentence] for sentence in one] for one in sides]
    return list(sides)
