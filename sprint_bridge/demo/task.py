"""Synthesises features of spoken words, and writes them as an ordinary RASR task.

No one speaks here: each HMM state is a spectrum with two peaks, which speakers shift, neighbours
blur and noise disturbs.
"""

import itertools
from pathlib import Path

import numpy as np

from sprint_bridge.nn.config.datasets import CacheSource
from sprint_bridge.nn.io.archive import new_archive
from sprint_bridge.nn.io.bliss import CorpusSegment, write_corpus
from sprint_bridge.nn.io.flow_cache import FRAME_SECONDS, write_alignment, write_features
from sprint_bridge.nn.io.state_tying import allophone_state_labels
from sprint_bridge.speech.language import lexicon
from sprint_bridge.speech.language.arpa import unigram_model, write_arpa
from sprint_bridge.util.arrays import Array

LEXICON = {
    "yes": "y eh s",
    "no": "n ow",
    "go": "g ow",
    "stop": "s t aa p",
    "left": "l eh f t",
    "less": "l eh s",
    "up": "aa p",
    "note": "n ow t",
}
PHONEMES = sorted({phoneme for spelling in LEXICON.values() for phoneme in spelling.split()})
DIMENSION = 16
STATES = 3
SILENCE = STATES * len(PHONEMES)  # RASR's monophone tying numbers the states in lexicon order.
CLASSES = SILENCE + 1
_SPEAKERS = {"low": ("male", -0.3), "middle": ("male", 0.0), "high": ("female", 0.3)}
_SILENCE_STATE = "si{#+#}@i@f.0"


def word_states(word: str, before: str = "#", after: str = "#") -> dict[str, int]:
    """Maps the word's allophone states between two phonemes, in order, to their classes."""
    phonemes = [before, *LEXICON[word].split(), after]
    states = {}
    for at, centre in enumerate(phonemes[1:-1], 1):
        allophone = f"{centre}{{{phonemes[at - 1]}+{phonemes[at + 1]}}}"
        allophone += "@i" * (at == 1) + "@f" * (at == len(phonemes) - 2)
        for state in range(STATES):
            states[f"{allophone}.{state}"] = STATES * PHONEMES.index(centre) + state
    return states


def _state_tying() -> dict[str, int]:
    tying = {_SILENCE_STATE: SILENCE}
    for word, neighbour in itertools.product(LEXICON, ["#", *PHONEMES]):
        tying |= word_states(word, neighbour, neighbour)
    return tying


def source(folder: Path, part: str) -> CacheSource:
    return CacheSource(
        features=str(folder / f"{part}.features.cache"),
        alignment=str(folder / f"{part}.alignment.cache"),
        state_tying=str(folder / "state-tying.txt"),
        corpus=str(folder / f"{part}.corpus.xml"),
    )


def write_task(folder: Path, train_segments: int = 240, dev_segments: int = 40) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(1)
    peaks = random.uniform(0, DIMENSION - 1, (len(PHONEMES), 1, 2))
    peaks = (peaks + random.normal(0, 0.7, (len(PHONEMES), STATES, 2))).reshape(-1, 2)
    for part, count in (("train", train_segments), ("dev", dev_segments)):
        _write_part(source(folder, part), part, count, peaks, random)
    (folder / "state-tying.txt").write_text(
        "".join(f"{s} {c}\n" for s, c in _state_tying().items())
    )
    words = {word: [tuple(spelling.split())] for word, spelling in LEXICON.items()}
    content = lexicon.bliss_lexicon([*PHONEMES, "si"], words, {}, (lexicon.SILENCE, "si"), True)
    (folder / "lexicon.xml").write_bytes(content)
    write_arpa(folder / "lm.arpa", unigram_model(dict.fromkeys(LEXICON, 1), 1))


def _write_part(
    files: CacheSource, part: str, count: int, peaks: Array, random: np.random.Generator
) -> None:
    segments = []
    tying = {_SILENCE_STATE: SILENCE} | {s: c for w in LEXICON for s, c in word_states(w).items()}
    labels = allophone_state_labels(tying)
    symbols = {label: symbol for symbol, label in labels.items()}
    with (
        new_archive(Path(files.features)) as features,
        new_archive(Path(files.alignment)) as alignments,
    ):
        for index in range(count):
            speaker = list(_SPEAKERS)[index % len(_SPEAKERS)]
            name = f"{part}/{index:03d}/1"
            words = random.choice(list(LEXICON), random.integers(1, 6)).tolist()
            states = [_SILENCE_STATE] * 6
            for word in words:
                states += [s for s in word_states(word) for _ in range(random.integers(2, 5))]
                states += [_SILENCE_STATE] * int(random.integers(3, 12))
            classes = np.array([tying[state] for state in states])
            write_features(features, name, _spectra(classes, peaks + _SPEAKERS[speaker][1], random))
            write_alignment(alignments, name, np.array([labels[s] for s in states]), symbols)
            segments.append(
                CorpusSegment(
                    name=name,
                    audio="synthetic",
                    end=len(states) * FRAME_SECONDS,
                    orthography=" ".join(words),
                    speaker=speaker,
                    gender=_SPEAKERS[speaker][0],
                )
            )
    write_corpus(Path(files.corpus), segments)


def _spectra(classes: Array, peaks: Array, random: np.random.Generator) -> Array:
    """Maps classes [T] to features [T, DIMENSION]."""
    shapes = np.exp(-((np.arange(DIMENSION) - peaks[:, :, None]) ** 2) / 3).sum(axis=1)
    clean = np.vstack([3 * shapes, np.zeros(DIMENSION)])[classes]
    blurred = (np.roll(clean, 1, axis=0) + 2 * clean + np.roll(clean, -1, axis=0)) / 4
    return np.asarray(blurred - 0.8 + random.normal(0, 0.7, clean.shape), np.float32)
