"""Cutting at pauses and at steps in level."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.nn.frontends.levels import is_steady
from sprint_bridge.speech.audio.chunks import ChunkClock, chunks

RATE = 11025  # 100 ms are no whole number of its samples.


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def speech(seconds, level=0.1):
    """Noise that swells four times a second."""
    sound = noise(seconds, level)
    return sound * (1.3 + np.sin(np.arange(len(sound)) * 7 * np.pi / RATE, dtype=np.float32)) ** 2


def hum(seconds, level):
    return level * np.sin(np.arange(seconds * RATE) * 2 * np.pi * 50 / RATE, dtype=np.float32)


def cut(*parts, blocks=7):
    samples = np.concatenate(parts)
    return samples, list(chunks(np.array_split(samples, blocks), RATE, min_seconds=1))


def spans(found):
    return [(chunk.start, chunk.end) for chunk in found]


def test_short_audio_stays_whole():
    samples, [chunk] = cut(speech(9), noise(1.5, 0.001), speech(9.03))
    np.testing.assert_array_equal(chunk.samples, samples)


def test_long_audio_is_cut_in_its_pauses():
    _, found = cut(speech(12), noise(1, 0.002), speech(20), noise(1, 0.002), speech(5))
    np.testing.assert_allclose(spans(found), [(0, 12.5), (12.5, 33.5), (33.5, 39)], atol=0.16)


@pytest.mark.parametrize("gain", [1, 1e-4])
@pytest.mark.parametrize("mains", [0, 0.3])
def test_a_soft_talker_gets_a_chunk_of_their_own(gain, mains):
    pause = noise(0.8, 0.001)
    samples = np.concatenate([speech(3), pause, speech(4.4, 0.003), pause, speech(3)])
    _, found = cut(gain * (samples + hum(12, mains)))
    np.testing.assert_allclose(spans(found), [(0, 3.4), (3.4, 8.6), (8.6, 12)], atol=0.4)


PARTS = st.tuples(
    st.sampled_from([noise, speech]),
    st.sampled_from([0.001, 0.15, 1.4, 2.2, 9, 31]),
    st.sampled_from([0, 1e-7, 0.002, 0.1]),
)


@given(st.lists(PARTS, min_size=1, max_size=5), st.integers(1, 300))
def test_every_sound_is_in_one_chunk_of_at_most_30_seconds(parts, blocks):
    samples, found = cut(*(make(seconds, level) for make, seconds, level in parts), blocks=blocks)
    restored = np.zeros_like(samples)
    for chunk in found:
        assert 0 < len(chunk.samples) <= 30 * RATE
        restored[round(chunk.start * RATE) : round(chunk.end * RATE)] += chunk.samples
    np.testing.assert_array_equal(restored, samples)
    assert spans(found) == spans(cut(samples, blocks=1)[1])


def test_digital_silence_is_not_scored_and_times_stay_true():
    _, found = cut(noise(70, 0), speech(2), noise(100, 0) + 0.25, speech(3), noise(5, 0))
    np.testing.assert_allclose(spans(found), [(70, 72), (172, 175)], atol=0.11)
    clock = ChunkClock(1000, 1180, frame_seconds=0.01)
    for chunk in found:
        clock.add(chunk, 200)
    assert clock.span(50, 250) == pytest.approx((1070.5, 1172.5), abs=0.11)


@pytest.mark.parametrize("seconds", [0, 1, 65])
def test_audio_without_sound_gives_no_chunk(seconds):
    assert cut(noise(seconds, 0))[1] == []


@pytest.mark.parametrize("gain", [1, 1e-5])
def test_steadiness_does_not_depend_on_loudness(gain):
    for sound in (noise(20, 0.1), hum(20, 0.1), hum(20, 0.1) + noise(20, 0.001)):
        assert is_steady(gain * sound, RATE)
    word = np.pad(speech(0.3, 0.002), 5 * RATE)
    assert not is_steady(gain * (word + noise(10.3, 0.002) + hum(11, 0.1)[: len(word)]), RATE)
