"""The noisy copies of training utterances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sprint_bridge.speech.building.augmentation import Augmentation, AugmentedCopy

RATE = 8000
TONE = (0.1 * np.sin(np.arange(RATE) * 2 * np.pi * 1234 / RATE)).astype(np.float32)
SPEECH = np.concatenate([np.random.default_rng(0).normal(0, 1e-3, RATE // 4), TONE])


def likeness(samples):
    """Returns the amplitude with which the tone is in them, as a share of its own."""
    size = len(samples) + len(TONE)
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(TONE, size).conj(), size)
    return products.max() / (TONE @ TONE)


def test_the_copies_are_as_many_as_planned_and_have_names_of_their_own():
    augmentation = Augmentation((0.9, 1.0), has_noise=True)
    copies = [copy for n in range(2000) for copy in augmentation.copies(f"train/{n}/1")]
    assert len({copy.name for copy in copies}) == len(copies)
    assert len(copies) / 2000 == pytest.approx(augmentation.growth, abs=0.03)
    assert Augmentation().copies("dev/a/1") == [AugmentedCopy("dev/a/1")]


@given(st.integers(0, 1000))
def test_a_noisy_copy_has_the_speech_and_a_pause_has_none(number):
    noisy, pause = (AugmentedCopy(str(number), kind) for kind in ("noisy", "pause"))
    assert likeness(noisy.samples(SPEECH, RATE, RATE)) == pytest.approx(1, abs=0.1)
    alone = pause.samples(SPEECH, RATE, RATE)
    assert likeness(alone) < 0.1
    np.testing.assert_array_equal(alone, pause.samples(SPEECH, RATE, RATE))


@given(st.sampled_from(["noisy", "pause"]), st.integers(0, 1000), st.sampled_from([400, 3000]))
def test_a_scrap_of_gated_audio_gives_finite_samples(kind, number, length):
    gated = np.pad(TONE[:200], (0, length - 200))
    assert np.isfinite(AugmentedCopy(str(number), kind).samples(gated, RATE, 16000)).all()
