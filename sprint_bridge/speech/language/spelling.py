"""How a spelling finds a word regardless of typography and letter case."""

from collections.abc import Iterable, Iterator, Mapping

from sprint_bridge.nn.data.markers import is_marker
from sprint_bridge.util.typography import plain

SILENT_SIGNS = "'-._ "


def folded(spelling: str) -> str:
    """Also removes letter case. Unlike `str.casefold`, it keeps Maße from becoming Masse."""
    return plain(spelling).replace("\u0130", "i").lower()


def letters(word: str) -> tuple[str, ...]:
    """A marker is one sound."""
    return (folded(word),) if is_marker(word) else tuple(folded(word).replace(" ", ""))


def is_optional_sign(character: str) -> bool:
    """Says whether a word can be read without it, as `café` can without its accent."""
    return character in SILENT_SIGNS or "\u0300" <= character <= "\u036f"


def caseless(spelling: str) -> str:
    """Is the same for all spellings that may differ in case only, and for a few more."""
    return folded(spelling).upper()


class Spellings:
    """Finds single words by their exact spelling, or else regardless of typography and case.

    Args:
        aliases: further spellings, each with its word, or with "" if it stands for none.
    """

    def __init__(self, words: Iterable[str], aliases: Mapping[str, str] | None = None) -> None:
        self._exact = {word: word for word in words}
        for alias, word in (aliases or {}).items():
            self._exact.setdefault(alias, word)
        self._similar: dict[str, list[str]] = {}
        for name in self._exact:
            self._similar.setdefault(caseless(name), []).append(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._exact)

    def candidates(self, spelling: str) -> list[str]:
        """Returns the words that fit best. POLISH has two if Polish and polish are known."""
        if spelling in self._exact:
            return [self._exact[spelling]]
        wanted = plain(spelling)
        names = {name: plain(name) for name in self._similar.get(caseless(spelling), ())}
        fitting = (
            [name for name, form in names.items() if form == wanted]
            or [name for name, form in names.items() if form[:1].upper() + form[1:] == wanted]
            or [name for name, form in names.items() if _differ_in_case(form, wanted)]
        )
        return list(dict.fromkeys(self._exact[name] for name in fitting))


def _differ_in_case(first: str, second: str) -> bool:
    # Capitals lose the sharp s and the dotless i, so that those words are found from that side.
    return folded(first) == folded(second) or first.upper() == second or second.upper() == first
