"""G2P, in made-up languages whose rules give the right answers."""

import itertools
import random
import re
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.speech import write_speech
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.task import Sources, read_task
from sprint_bridge.speech.corpus.problems import InputError
from sprint_bridge.speech.language.g2p import (
    G2pTrainingError,
    read_g2p,
    train_g2p,
)
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.topology import HmmTopology
from sprint_bridge.util.errors import DataError
from tests.support import SHARED, needs_shared

RULES = {"sh": "S", "c(?=[ei])": "s", "c": "k", "x": "ks", "e$": ""}
SYLLABLES = [c + v for c in ("sh", "c", "x", "s", "t", "m") for v in "aeio"]


def spoken(word):
    for letters, phonemes in RULES.items():
        word = re.sub(letters, phonemes, word)
    return tuple(word)


def shuffled(syllables):
    words = list(map("".join, itertools.product(syllables, repeat=3)))
    return random.Random(0).sample(words, 440)


WORDS = shuffled(SYLLABLES)
LEXICON = {word: [spoken(word)] for word in WORDS[:400]}


def write_lexicon(start=""):
    lines = "".join(f"{word} {' '.join(spoken(word))}\n" for word in LEXICON)
    Path("words.dic").write_text(start + lines)


@pytest.fixture(scope="module")
def g2p():
    return train_g2p(LEXICON | {"3d": [tuple("tsi")], "[noise]": [("n",)]})


def test_digraphs_silent_letters_and_context_are_learnt(g2p):
    assert g2p.predict(WORDS[400:]) == {word: spoken(word) for word in WORDS[400:]}


def test_case_and_accents_do_not_matter_but_unknown_letters_get_no_pronunciation(g2p):
    words = ["Cí-xa", "ta3", "мама", "[noise]", "", "'", "ta" * 999]
    assert g2p.predict(words) == {"Cí-xa": tuple("siksa")}


def test_a_script_with_three_phonemes_a_letter():
    sounds = {chr(0x4E00 + n): (f"c{n % 5}", f"v{n % 3}", f"t{n % 4}") for n in range(30)}
    words = {word: sum(map(sounds.get, word), ()) for word in shuffled(sounds)}
    learnt = train_g2p({word: [words[word]] for word in list(words)[:400]})
    assert learnt.predict(words) == words


def test_a_lexicon_that_teaches_nothing_is_refused():
    with pytest.raises(G2pTrainingError, match="has 20 usable words"):
        train_g2p({word: LEXICON[word] for word in WORDS[:20]})
    with pytest.raises(G2pTrainingError, match="has 0 usable words"):
        train_g2p({"a": [tuple("abcdefgh")]})
    with pytest.raises(G2pTrainingError, match="irregular"):
        train_g2p({word: LEXICON[other] for word, other in itertools.pairwise(LEXICON)})


@needs_shared
def test_an4s_lexicon_is_too_small():
    with pytest.raises(G2pTrainingError, match="held-out"):
        train_g2p(read_lexicon(SHARED / "an4/lexicon.xml").words)


def test_a_stored_model_predicts_the_same_and_a_damaged_one_is_named(g2p):
    path = Path("model.npz")
    g2p.write(path)
    assert read_g2p(path).predict(WORDS) == g2p.predict(WORDS)
    whole = path.read_bytes()
    for content in (b"", b"text", whole[:-30], whole[:200] + bytes(50) + whole[250:]):
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"model\.npz is damaged"):
            read_g2p(path)


def test_the_command_prints_what_it_can_and_names_the_rest(capsys):
    write_lexicon("odd t a\nodd(2) t o\n")
    Path("text").write_text("Odd, Mici “mici” [noise] 42\n", "utf-8")
    assert main("pronounce --lexicon words.dic ODD xa --text text".split()) != 0
    output = capsys.readouterr()
    assert output.out == "ODD\tt a\nODD\tt o\nxa\tk s a\nmici\tm i s i\n"
    assert "No pronunciation for '42'" in output.err
    assert api.pronounce("words.dic", "odd") == {"odd": [("t", "a"), ("t", "o")]}


def test_a_build_lists_its_oov_words_and_keeps_their_corrections():
    write_speech(Path("d"), train_segments=3, dev_segments=1)
    write_lexicon(Path("d/words.dic").read_text())
    text = Path("d/train/text")
    text.write_text(text.read_text().replace("\n", " Mici, mici\n", 1))
    listed = Path("system/data/guessed.dict")

    def words(skip_unknown=False):
        sources = Sources([Path("d/train")], Path("d/dev"), Path("words.dic"), None, "", listed)
        plan = Plan(Path("system"), 1)
        files = plan.add(
            "data", DataStage(read_task(sources, False, skip_unknown), None, HmmTopology)
        )
        plan.run()
        return read_lexicon(files.train_lexicon).words

    assert words()["mici"] == [tuple("misi")]
    assert read_g2p(Path("system/data/pronouncing.npz")).predict(["xa"])["xa"] == tuple("ksa")
    listed.write_text(listed.read_text().replace("m i s i", "m i k i"))
    assert words()["mici"] == [tuple("miki")]
    assert "mici" not in words(skip_unknown=True)
    assert words()["mici"] == [tuple("miki")]
    listed.write_text("mici m i q i\n")
    with pytest.raises(InputError, match="phoneme 'q'"):
        words()
