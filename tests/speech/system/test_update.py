"""`update` on a copy of the recogniser alone."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.task import LEXICON
from sprint_bridge.speech.language.g2p import train_g2p
from tests.support import REFERENCE
from tests.synthetic_speech import spoken


@pytest.fixture
def heard(hybrid):
    shutil.copytree(hybrid / "system/recogniser", "alone")
    return lambda: [one.text for one in api.Recogniser("alone").transcribe_all(hybrid / "data/dev")]


def contents():
    return {path: path.read_bytes() for path in Path("alone").rglob("*") if path.is_file()}


def test_a_lexicon_adds_words_and_replaces_pronunciations(hybrid, heard):
    Path("new.dic").write_text(f"aye {LEXICON['yes']}\nyes {LEXICON['no']} {LEXICON['stop']}\n")
    assert api.update("alone", lexicon="new.dic").words == len(LEXICON) + 1
    texts = spoken(hybrid).values()
    assert heard() == [text.replace("yes", "aye") for text in texts] != list(texts)
    assert (
        Path("alone/previous/lm.arpa").read_bytes() == (hybrid / "system/data/lm.arpa").read_bytes()
    )


def test_a_lexicon_brings_back_a_word_whose_pronunciation_it_changes(heard):
    Path("text").write_text("Go left.\n")
    api.update("alone", lm_text="text")
    Path("new.dic").write_text(f"up {LEXICON['stop']}\n")
    assert api.update("alone", lexicon="new.dic").words == 3


def test_a_text_limits_the_words_and_words_brings_one_back(hybrid, heard):
    Path("text").write_text("Go left.\nGo up!\n")
    assert main(["update", "alone", "--lm-text", "text", "--lm-order", "2", "--no-reject"]) == 0
    assert set(" ".join(heard()).split()) == {"go", "left", "up"}
    assert main(["update", "alone", "--words", *set(LEXICON) - {"go", "left", "up"}]) == 0
    assert heard() == list(spoken(hybrid).values())


def test_oov_words_get_pronunciations_from_the_systems_g2p(hybrid, heard):
    """A made-up script has one letter for each phoneme."""
    phonemes = sorted(set(" ".join(LEXICON.values()).split()))
    letters = dict(zip(phonemes, "αβγδεζηθικλμνξοπρτυφ", strict=False))
    random = np.random.default_rng(0)
    made_up = [tuple(random.choice(phonemes, 4).tolist()) for _ in range(300)]
    teacher = {"".join(map(letters.get, one)): [one] for one in made_up}
    train_g2p(teacher).write(Path("alone/pronouncing.npz"))
    names = {word: "".join(map(letters.get, sounds.split())) for word, sounds in LEXICON.items()}
    Path("text").write_text("\n".join(names.values()))
    done = api.update("alone", lm_text="text")
    assert done.guessed == {names[word]: tuple(LEXICON[word].split()) for word in LEXICON}
    assert heard() == [" ".join(map(names.get, text.split())) for text in spoken(hybrid).values()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"words": ["blorft"]}, "G2P finds no pronunciation for 'blorft'"),
        ({"lexicon": "file"}, "not trained on: 'zoo Z UW'"),
        ({"lm_text": "file"}, "no word that this system can pronounce"),
        ({"lm": "file"}, "language model file"),
        ({}, "Give --lexicon"),
    ],
)
def test_a_failure_changes_nothing(heard, options, message):
    Path("file").write_text("zoo Z UW\n")
    before = contents()
    with pytest.raises(api.BridgeError, match=message):
        api.update("alone", **options)
    assert contents() == before


def test_a_system_of_the_first_format_says_what_it_lacks():
    shutil.copytree(REFERENCE / "recogniser-1", "old")
    with pytest.raises(api.BridgeError, match="Run `build` on it again"):
        api.update("old", words="go")
