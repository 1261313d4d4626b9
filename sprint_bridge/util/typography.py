"""The differences between spellings that only keyboards and typesetting make."""

import unicodedata

_APOSTROPHES = "\u2018\u2019\u02bc\u2032\u00b4`"
_HYPHENS = "\u2010\u2011"
_LIGATURES = "\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06"  # as text from a PDF has them
# The soft hyphen, spaces without width, and the marks of writing direction.
INVISIBLE = (
    "\u00ad\u200b\u2060\ufeff\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e"
    "\u2066\u2067\u2068\u2069"
)
_PLAIN = str.maketrans(
    dict.fromkeys(_APOSTROPHES, "'")
    | dict.fromkeys(_HYPHENS, "-")
    | dict.fromkeys(INVISIBLE, "")
    | {ligature: unicodedata.normalize("NFKC", ligature) for ligature in _LIGATURES}
)


def plain(spelling: str) -> str:
    """Removes the differences that only keyboards and typesetting make."""
    if spelling.isascii() and "`" not in spelling:
        return spelling
    return unicodedata.normalize("NFC", spelling.translate(_PLAIN))
