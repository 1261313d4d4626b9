import string

import pytest

from sprint_bridge.speech.language.alphabet import Alphabet

ENGLISH = string.ascii_lowercase + "'"


@pytest.mark.parametrize(
    ("labels", "word", "expected"),
    [
        (ENGLISH, "Don\u2019t", ["don't"]),
        (ENGLISH, "Déjà-vu", ["dejavu", "deja vu"]),
        (ENGLISH, "New York", ["newyork", "new york"]),
        (ENGLISH, "a.d.", ["ad"]),
        (ENGLISH, "Straße", ["strasse"]),
        (ENGLISH, "b52", []),
        (ENGLISH, "-", []),
        (ENGLISH, "[noise]", []),
        (ENGLISH + "é-", "de\u0301ja-vu", ["déja-vu"]),
        (ENGLISH + "ß", "Maße", ["maße"]),
        (string.ascii_uppercase + "ß", "Maße", ["MASSE", "MAßE"]),
        (string.ascii_letters, "McCoy", ["mccoy", "McCoy", "Mccoy", "MCCOY"]),
        ("ik\u0131\u015f", "I\u015f\u0131k", ["\u0131\u015f\u0131k"]),
        ("IK\u0130", "iki", ["\u0130K\u0130"]),
        ("\u03c3\u03c9\u03c6", "\u03c6\u03c9\u03c2", ["\u03c6\u03c9\u03c3"]),
        # NFC takes this Bengali letter apart. A model may have it in both forms.
        ("\u09ae\u09df", "\u09ae\u09af\u09bc", ["\u09ae\u09df"]),
        ("\u09af\u09bc\u09df", "\u09df", ["\u09df", "\u09af\u09bc"]),
        ("\u1112\u1161\u11ab", "\ud55c", ["\u1112\u1161\u11ab"]),
        ("\ud558", "\ud55c", []),
    ],
)
def test_spellings(labels, word, expected):
    assert Alphabet(labels, has_space=True).spellings(word) == list(map(tuple, expected))


def test_a_label_may_have_two_letters():
    found = Alphabet(["ch", "c", "h", "a"], has_space=False).spellings("cha-ca")
    assert found == [("ch", "a", "c", "a"), tuple("chaca")]
