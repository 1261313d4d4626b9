"""The dev set that a build chooses itself, and what its report says of rare letters."""

import pytest

from sprint_bridge import api
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.held_out import held_out
from sprint_bridge.speech.building.report import rare_letters
from sprint_bridge.speech.corpus.utterances import Utterance


def corpus(speakers, recordings, count=600):
    utterances = [
        Utterance(f"u{n}", f"r{n % recordings}", "a.wav", 0, 6, speaker=f"s{n % speakers}")
        for n in range(count)
    ]
    return DataSet("train", utterances, [["word"]] * count, "")


@pytest.mark.parametrize(
    ("speakers", "recordings", "kind", "key"),
    [
        (20, 3, "speakers", "speaker"),
        (2, 12, "recordings", "recording"),
        (2, 3, "segments", "name"),
    ],
)
def test_whole_speakers_or_recordings_are_held_out_where_there_are_enough(
    speakers, recordings, kind, key
):
    data = corpus(speakers, recordings)
    train, dev, which = held_out(data)
    kept, held = ({getattr(one, key) for one in part.utterances} for part in (train, dev))
    assert (kind in which.split(",")[0], kept & held) == (True, set())
    assert 0.06 <= dev.hours <= 0.12
    assert train.hours + dev.hours == pytest.approx(1)
    turned = held_out(data.narrowed(data.pairs[::-1]))[1]
    assert set(turned.utterances) == set(dev.utterances)


def test_one_segment_is_too_few():
    assert len(held_out(corpus(1, 1, count=2))[1].utterances) == 1
    with pytest.raises(api.BridgeError, match="--dev"):
        held_out(corpus(1, 1, count=1))


def test_a_letter_of_another_alphabet_is_rare_but_no_chinese_character():
    words = ["Mama", "papa"] * 500 + ["m\u0430ma", "北", "2"]
    assert rare_letters(words) == {"\u0430": ["m\u0430ma"]}
