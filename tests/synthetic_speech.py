"""The synthetic speech that First steps builds on."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

RATE = 8000


@contextlib.contextmanager
def working_without_rasr(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.delenv("RASR_BIN", raising=False)
        path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/bin", "/bin"])
        patch.setenv("PATH", path)
        yield


def spoken(folder, part="dev"):
    lines = (folder / "data" / part / "text").read_text().splitlines()
    return dict(line.split(None, 1) for line in lines)


def copy_of(folder):
    for name in ("system", "data"):
        shutil.copytree(folder / name, name)


def loud_spans(samples):
    """Returns the start and end of each word, which are all that is loud."""
    loud = np.flatnonzero(abs(samples) > 0.015) / RATE
    gaps = np.flatnonzero(np.diff(loud) > 0.05)
    return np.stack([loud[[0, *gaps + 1]], loud[[*gaps, -1]]], axis=1)


def recording(folder, part="dev", times=1):
    """Returns all of a set's audio with pauses of zeros and of noise, and its words."""
    random = np.random.default_rng(0)
    parts = []
    texts = list(spoken(folder, part).items()) * times
    for index, (name, _) in enumerate(texts):
        pause = random.normal(0, 0.002 * (index % 2), RATE * (30 if index % 7 == 6 else 6) // 10)
        parts += [soundfile.read(folder / f"data/wav/{name}.wav")[0], pause]
    return np.concatenate(parts), " ".join(text for _, text in texts).split()
