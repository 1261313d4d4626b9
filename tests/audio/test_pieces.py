"""Cutting at pauses."""

import numpy as np
import pytest

from sprint_bridge.audio.pieces import PieceClock, pieces

RATE = 11025  # A tick is no whole number of its samples.


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * RATE)).astype(np.float32)


def speech(seconds, level=0.1):
    """Noise that swells four times a second."""
    sound = noise(seconds, level)
    return sound * (1.3 + np.sin(np.arange(len(sound)) * 7 * np.pi / RATE, dtype=np.float32)) ** 2


def cut(*parts, least_seconds=1):
    samples = np.concatenate(parts)

    def read(start, end):
        return samples[round(start * RATE) : round(end * RATE)]

    return samples, list(pieces(read, len(samples) / RATE, RATE, least_seconds))


def spans(found):
    return [piece.span(0, len(piece.samples) / RATE) for piece in found]


def test_short_audio_stays_whole():
    samples, [piece] = cut(speech(9), noise(1.5, 0.001), speech(9.03))
    np.testing.assert_array_equal(piece.samples, samples)


@pytest.mark.parametrize("level", [0, 0.002])
def test_long_audio_is_cut_in_its_pauses_and_loses_nothing(level):
    samples, found = cut(speech(12), noise(1, level), speech(20), noise(1, level), speech(5))
    np.testing.assert_allclose(spans(found), [(0, 12.5), (12.5, 33.5), (33.5, 39)], atol=0.16)
    np.testing.assert_array_equal(np.concatenate([piece.samples for piece in found]), samples)


def test_speech_without_pauses_is_cut_all_the_same():
    samples, found = cut(speech(100))
    assert max(len(piece.samples) for piece in found) <= 30 * RATE + 1
    assert sum(len(piece.samples) for piece in found) == len(samples)


@pytest.mark.parametrize("level", [0, 0.002])
def test_the_middle_of_a_still_pause_is_left_out_and_times_stay_true(level):
    _, [piece] = cut(noise(70, level), speech(2), noise(100, level), speech(3), noise(5, level))
    assert len(piece.samples) / RATE == pytest.approx(5 + (4 if level else 2) * 0.4, abs=0.25)
    loud = np.flatnonzero(abs(piece.samples) > 0.1) / RATE
    assert piece.span(loud[0], loud[-1]) == pytest.approx((70, 175), abs=0.1)
    clock = PieceClock(1000, 1180, frame_seconds=0.01)
    clock.add(piece, 100 * len(piece.samples) // RATE)
    assert clock.span(round(100 * loud[0]), round(100 * loud[-1])) == pytest.approx(
        (1070, 1175), abs=0.1
    )


def test_a_faint_background_may_waver():
    wavering = np.concatenate([noise(0.3, level) for level in (0.0005, 0.0013) * 15])
    _, [piece] = cut(speech(2), wavering)
    assert len(piece.samples) / RATE == pytest.approx(2.4, abs=0.11)


def test_quiet_speech_is_kept_beside_loud_speech_and_under_a_hum():
    hum = 0.3 * np.sin(np.arange(10 * RATE) * 2 * np.pi * 50 / RATE, dtype=np.float32)
    samples, [piece] = cut(speech(3), speech(10, 0.0003), speech(10, 0.01) + hum)
    assert len(piece.samples) == len(samples)


@pytest.mark.parametrize("parts", [[noise(0, 0)], [noise(1, 0)], [noise(65, 0.01)]])
def test_audio_without_anything_gives_no_piece(parts):
    assert cut(*parts)[1] == []
