"""The ways to read a number aloud, by the rules of Unicode's CLDR."""

import contextlib
import itertools
import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from sprint_bridge.util.errors import ConfigError, did_you_mean

MAX_READINGS = 8
# With groups of thousands, or with decimals. Whether `1.234` is one or the other, the audio says.
_NUMBER = re.compile(r"(\d+(?:[.,]\d+)*)")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
_UNREAD_SIGN = re.compile(r"[^\w'.,:/-]")
_MAX_NUMBER_DIGITS = 12
_MAX_DAY = 31  # A date's day is an ordinal, also where nothing shows that.
_MAX_ORDINAL_ENDING = 3
_YEARS = range(1100, 2100)

Sounds = tuple[str, ...]


def has_digits(word: str) -> bool:
    return any(map(str.isdecimal, word))


def checked_language(code: str | None) -> str | None:
    """Returns CLDR's name for a code such as `en` or `pt-PT`."""
    if code is None:
        return None
    from unicode_rbnf import RbnfEngine

    known = {name.lower(): name for name in RbnfEngine.get_supported_languages()}
    wanted = code.lower().replace("-", "_")
    if found := known.get(wanted) or known.get(wanted.partition("_")[0]):
        return found
    raise ConfigError(
        f"There are no rules for reading numbers in --language {code}.{did_you_mean(code, known)} "
        f"Leave it out and write the numbers as words, or give one of {' '.join(known.values())}."
    )


class NumberReader:
    """Reads the numbers of one language, which `checked_language` has named."""

    def __init__(self, language: str) -> None:
        from unicode_rbnf import RbnfEngine

        self._engine = RbnfEngine.for_language(language)

    def readings(self, word: str) -> list[str]:
        """Returns the likeliest first, and none for a word with a sign such as `%` or `$`.

        >>> NumberReader("en").readings("1984")[:2]
        ['nineteen eighty four', 'one thousand nine hundred eighty four']
        """
        if _UNREAD_SIGN.search(word):
            return []
        parts = _NUMBER.split(word)
        choices = [self._of_number(one) if at % 2 else [one] for at, one in enumerate(parts)]
        found = [" ".join(one) for one in itertools.islice(itertools.product(*choices), 100)]
        if len(parts) == 3 and not parts[0] and 0 < len(parts[2]) <= _MAX_ORDINAL_ENDING:
            found[1:1] = self._spelt(parts[1], "ORDINAL") if parts[1].isdecimal() else []
        texts = (" ".join(re.sub(r"[-:/.,]", " ", text).split()) for text in found)
        return list(dict.fromkeys(texts))[:MAX_READINGS]

    def _of_number(self, number: str) -> list[str]:
        digits = re.sub(r"\D", "", number)
        one_by_one = [" ".join(text for one in digits for text in self._spelt(one)[:1])]
        if len(digits) > _MAX_NUMBER_DIGITS:
            return one_by_one
        kinds = []
        if number == digits:
            value = int(number)
            kinds += [one_by_one] * (len(digits) > len(str(value)))
            kinds += [self._spelt(number, "YEAR")] * (value in _YEARS)
            kinds += [self._spelt(number), one_by_one * (len(digits) > 2)]
            kinds += [self._spelt(number, "ORDINAL")[:1]] * (0 < value <= _MAX_DAY)
        else:
            kinds += [self._spelt(digits)] * bool(_GROUPED.fullmatch(number))
            *whole, fraction = re.split("[.,]", number)
            kinds += [self._spelt(f"{''.join(whole)}.{fraction}")]
            kinds += [[" ".join(t for one in (*whole, fraction) for t in self._spelt(one)[:1])]]
        # Each kind comes before the other genders and cases of any.
        return [text for row in itertools.zip_longest(*kinds) for text in row if text]

    def _spelt(self, number: str, purpose: str = "CARDINAL") -> list[str]:
        from unicode_rbnf import FormatPurpose
        from unicode_rbnf.engine import RbnfError

        with contextlib.suppress(RbnfError, ValueError):  # A language may lack such rules.
            found = self._engine.format_number(Decimal(number), FormatPurpose[purpose])
            return list(dict.fromkeys([found.text, *sorted(found.text_by_ruleset.values())]))
        return []


def as_one_word(
    readings: Sequence[Sequence[str]], pronounce: Callable[[str], Sequence[Sounds]]
) -> list[Sounds]:
    """Takes each reading as words, and returns the sounds of those whose words all have some."""
    spoken = ([pronounce(word)[:1] for word in words] for words in readings)
    whole = (sum((one for (one,) in words), ()) for words in spoken if words and all(words))
    return list(dict.fromkeys(whole))
