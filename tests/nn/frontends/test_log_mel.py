"""Pauses must not change the features of speech."""

import numpy as np
import pytest

from sprint_bridge.nn.frontends.front_end import front_end_from
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.frontends.whisper_mel import WhisperMel
from sprint_bridge.util.errors import ConfigError

RATE = 8000


def noise(seconds, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE))


UTTERANCE = np.concatenate([noise(0.3, 0.001), noise(1, 0.1, 1), noise(0.3, 0.001, 2)])
SPEECH = slice(30, 125)


@pytest.mark.parametrize(
    ("pause", "mean_of_speech"),
    [
        (np.zeros(3 * RATE), False),
        (np.random.default_rng(0).integers(-1, 2, 3 * RATE) / 32768, False),
        (np.zeros(3 * RATE), True),
        (noise(10, 0.001, 3), True),
    ],
)
def test_a_pause_leaves_speech_as_it_was_and_looks_like_the_background(pause, mean_of_speech):
    front_end = LogMel(RATE, mean_of_speech=mean_of_speech)
    plain = front_end.features(UTTERANCE)
    padded = front_end.features(np.concatenate([UTTERANCE, pause]))
    np.testing.assert_allclose(padded[SPEECH], plain[SPEECH], atol=0.03)
    assert len(padded) == len(plain) + len(pause) // 80
    assert padded[170:].mean() == pytest.approx(plain[:25].mean(), abs=0.15)


def test_zeros_between_gated_sounds_do_not_look_like_those():
    features = LogMel(RATE).features(np.concatenate([noise(1, 0.1), np.zeros(RATE)]))
    assert features[105:].mean() < features[:95].mean() - 0.7


@pytest.mark.parametrize("count", [0, 1, 900])
def test_audio_without_sound_gives_zeros(count):
    assert not LogMel(RATE).features(np.zeros(count)).any()


@pytest.mark.parametrize("kind", [LogMel, WhisperMel])
def test_a_normalised_front_end_hears_neither_gain_nor_offset(kind):
    front_end = kind(RATE, normalised=True)
    faint = front_end.features(1e-4 * (UTTERANCE + 0.5))
    np.testing.assert_allclose(faint, front_end.features(UTTERANCE), atol=1e-3)
    stored = front_end_from({"class": kind.kind, "sample_rate": RATE})
    assert abs(stored.features(1e-4 * UTTERANCE) - stored.features(UTTERANCE)).max() > 0.5


def test_a_front_end_is_stored_as_plain_data():
    assert front_end_from(LogMel(RATE, bands=23).describe()) == LogMel(RATE, bands=23)
    with pytest.raises(ConfigError, match="'mfcc'"):
        front_end_from({"class": "mfcc"})
