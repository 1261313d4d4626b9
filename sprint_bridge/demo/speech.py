"""Synthesises audio of spoken words, and writes it as Kaldi data folders and as ELAN sessions.

No one speaks here: each phoneme is a buzz through two resonances, which speakers shift.
"""

from pathlib import Path

import numpy as np

from sprint_bridge.demo.task import LEXICON, PHONEMES
from sprint_bridge.speech.annotations.elan import ElanFile
from sprint_bridge.speech.annotations.tiers import Interval, Tier
from sprint_bridge.speech.audio.files import write_wav
from sprint_bridge.util.arrays import Array

RATE = 8000
_NOISE = 0.002
_SPEAKERS = {"low": (110, 0.96), "middle": (160, 1.0), "high": (210, 1.04)}  # pitch, and shift
_RESONANCES = {
    phoneme: (400 + 350 * (index % 3), 1500 + 550 * (index // 3))
    for index, phoneme in enumerate(PHONEMES)
}


def write_speech(folder: Path, train_segments: int = 60, dev_segments: int = 12) -> None:
    random = np.random.default_rng(1)
    (folder / "wav").mkdir(parents=True)
    (folder / "words.dic").write_text("".join(f"{w} {spoken}\n" for w, spoken in LEXICON.items()))
    for part, count in (("train", train_segments), ("dev", dev_segments)):
        tables = {"wav.scp": "", "text": "", "utt2spk": ""}
        for index in range(count):
            speaker = list(_SPEAKERS)[index % len(_SPEAKERS)]
            name = f"{part}-{index:02d}"
            words = random.choice(list(LEXICON), random.integers(1, 4)).tolist()
            write_wav(folder / "wav" / f"{name}.wav", _spoken(words, speaker, random), RATE)
            tables["wav.scp"] += f"{name} ../wav/{name}.wav\n"
            tables["text"] += f"{name} {' '.join(words)}\n"
            tables["utt2spk"] += f"{name} {speaker}\n"
        (folder / part).mkdir()
        for file, text in tables.items():
            (folder / part / file).write_text(text)


def write_sessions(folder: Path) -> None:
    """Writes three annotated recordings, with a tier of translations, and one to transcribe."""
    random = np.random.default_rng(2)
    sessions = folder / "sessions"
    sessions.mkdir(parents=True)
    for number in range(1, 4):
        audio = sessions / f"session-{number}.wav"
        tiers = _write_session(audio, 20, random)
        lines = ElanFile.new(audio).lines_with(tiers, Path(), sessions)
        audio.with_suffix(".eaf").write_text("\n".join([*lines, ""]), "utf-8")
    _write_session(folder / "new.wav", 6, random)


def _write_session(audio: Path, utterances: int, random: np.random.Generator) -> list[Tier]:
    parts: list[Array] = []
    intervals: dict[str, list[Interval]] = {}
    for index in range(utterances):
        speaker = list(_SPEAKERS)[index % len(_SPEAKERS)]
        words = random.choice(list(LEXICON), random.integers(1, 4)).tolist()
        parts += [random.normal(0, _NOISE, RATE // 2), _spoken(words, speaker, random)]
        end = sum(map(len, parts)) / RATE
        said = Interval(end - len(parts[-1]) / RATE, end, " ".join(words))
        intervals.setdefault(f"tx@{speaker}", []).append(said)
        intervals.setdefault(f"ft@{speaker}", []).append(said._replace(text="Une traduction."))
    write_wav(audio, np.concatenate(parts), RATE)
    return [Tier(name, own, participant=name[3:]) for name, own in intervals.items()]


def _spoken(words: list[str], speaker: str, random: np.random.Generator) -> Array:
    """Returns samples [N] between -1 and 1, with a pause around each word."""
    pitch, shift = _SPEAKERS[speaker]
    harmonics = np.arange(pitch, RATE / 2, pitch)
    parts = [np.zeros(RATE // 8)]
    for word in words:
        for phoneme in LEXICON[word].split():
            times = np.arange(int(RATE * random.uniform(0.08, 0.14))) / RATE
            distances = harmonics[:, None] - shift * np.array(_RESONANCES[phoneme])
            strengths = np.exp(-((distances / 150) ** 2)).sum(axis=1)
            parts.append(0.05 * strengths @ np.sin(2 * np.pi * harmonics[:, None] * times))
        parts.append(np.zeros(int(RATE * random.uniform(0.08, 0.2))))
    samples = np.concatenate(parts)
    return np.asarray(samples + random.normal(0, _NOISE, len(samples)))
