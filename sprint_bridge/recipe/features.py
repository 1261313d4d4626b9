"""Log-mel features: by RASR for a corpus, and by a NumPy twin of its flow for one utterance."""

import functools

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.audio.files import resampled, write_wav
from sprint_bridge.rasr.filterbank import BANDS, filter_width, mel
from sprint_bridge.recipe.data_files import SPEEDS, audio_name
from sprint_bridge.recipe.stages import Result
from sprint_bridge.recipe.task import Part
from sprint_bridge.recipe.workspace import Workspace

_FRAMES_AT_ONCE = 4096


def extract_features(name: str, part: Part, rate: int, space: Workspace) -> Result:
    """Writes each utterance as WAV at each speed, and has RASR fill features.bundle from those."""
    for index, utterance in enumerate(part.utterances):
        samples = utterance.samples()
        for speed in SPEEDS[name]:
            path = space.folder / "audio" / audio_name(index, speed)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_wav(path, resampled(samples, utterance.rate * speed, rate), rate)
    variables = {
        "CORPUS": f"../data/{name}.corpus.xml",
        "AUDIO_DIR": "audio",
        "FILTER_WIDTH": filter_width(rate),
    }
    job = space.write_config("features", variables, {})
    space.run_in_parts(job, "FEATURES", "features", len(part.utterances) * len(SPEEDS[name]))
    return {"summary": f"{len(part.utterances)} segments, {part.hours * 60:.0f} min at {rate} Hz"}


def log_mel(samples: Array, rate: int) -> Array:
    """Maps 16-bit samples [N] to what filterbank.flow makes of them, [T, BANDS]."""
    if not len(samples):
        return np.zeros((0, BANDS), np.float32)
    length, shift = round(0.025 * rate), round(0.01 * rate)
    signal = samples.astype(np.float32)
    signal -= np.float32(0.97) * np.concatenate([signal[:1], signal[:-1]])
    # The last frame is the first that reaches the end, and is filled with zeros.
    padding = max(length - len(signal), (length - len(signal)) % shift)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (0, padding)), length)[::shift]
    size, window = 1 << (length - 1).bit_length(), np.hamming(length)
    blocks = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
    bands = [np.abs(np.fft.rfft(block * window, size)) @ _filters(rate, size) for block in blocks]
    features = np.log10(np.concatenate(bands) + 1)
    return np.asarray(features - features.mean(axis=0), np.float32)


@functools.cache
def _filters(rate: int, size: int) -> Array:
    """Returns triangles [size / 2 + 1, BANDS] that are evenly spaced in mel."""
    places = mel(np.fft.rfftfreq(size, 1 / rate)) / mel(rate / 2) * (BANDS + 1)
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(1, BANDS + 1)), 0))
