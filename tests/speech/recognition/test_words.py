"""A system finds the same words in a text, whether it aligns or is scored."""

import shutil
from pathlib import Path

import pytest

from sprint_bridge import api
from sprint_bridge.demo.task import LEXICON
from tests.synthetic_speech import spoken


@pytest.fixture
def said(hybrid):
    """Copies the system and a recording, and returns its words, of which the first is unique."""
    shutil.copytree(hybrid / "system/recogniser", "alone")
    texts = {name: text.split() for name, text in spoken(hybrid).items()}
    name = next(name for name, words in texts.items() if len(set(words)) == len(words) > 2)
    Path("data").mkdir()
    shutil.copy(hybrid / f"data/wav/{name}.wav", "data/a.wav")
    return texts[name]


def test_a_word_with_a_space_is_aligned_with_its_own_phonemes(said):
    phonemes = f"{LEXICON[said[0]]} {LEXICON[said[1]]}"
    Path("new.dic").write_text(f"xe đạp\t{phonemes}\n", "utf-8")
    api.update("alone", lexicon="new.dic")
    text = " ".join(["“Xe đạp,”", *said[2:]])
    first = api.Recogniser("alone").align("data/a.wav", text).words[0]
    assert (first.text, first.status) == ("“Xe đạp,”", "said")
    assert [phone.text for phone in first.phones] == phonemes.split()


def test_a_bliss_lexicon_says_what_is_printed_and_counted(said):
    Path("new.xml").write_text(
        f"<lexicon><lemma><orth>{said[0]}</orth><phon>{LEXICON[said[0]]}</phon><eval/></lemma>"
        f"<lemma><orth>{said[1]}</orth><orth>other</orth><phon>{LEXICON[said[1]]}</phon></lemma>"
        "</lexicon>"
    )
    api.update("alone", lexicon="new.xml")
    assert api.Recogniser("alone").transcribe("data/a.wav").words == said[1:]
    Path("data/a.lab").write_text(" ".join([said[0], "Other,", *said[2:]]))
    total = api.wer("alone", "data").total
    assert (total.words, total.errors) == (len(said) - 1, 0)
