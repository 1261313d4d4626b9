"""Aligns the training data, and says whether the result can be trusted."""

import itertools
from collections import Counter
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.errors import TrainingError, some_of
from sprint_bridge.formats.archive import Archive
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.formats.flow_cache import read_alignment, read_features, segment_names
from sprint_bridge.rasr.filterbank import BANDS
from sprint_bridge.recipe.data_files import SILENCE_PHONEME
from sprint_bridge.recipe.stages import Result, stored_result
from sprint_bridge.recipe.training import TRAIN_FEATURES
from sprint_bridge.recipe.workspace import Workspace

_SHORTEST_PHONE_FRAMES = 3
# Where a frame counts as quiet or loud, between a segment's low and high levels.
_QUIET, _LOUD = 0.1, 0.7


def align(model: str, hmm: dict[str, str], segments: int, space: Workspace) -> Result:
    """Writes alignment.bundle and report.txt, with the network of the stage `model`."""
    variables = {
        "CORPUS": "../data/train.corpus.xml",
        "LEXICON": "../data/train.lexicon.xml",
        "FEATURES": TRAIN_FEATURES,
        "MODEL": f"configfile:../{model}/model.config,load:../{model}/model.h5",
        "PRIOR": f"../{model}/prior.xml",
        "INPUT_DIM": BANDS,
        "CLASSES": stored_result(space.folder.parent / model)["classes"],
    }
    job = space.write_config("align-trainer", variables, hmm)
    space.run_in_parts(job, "ALIGNMENT", "alignment", segments)
    report = AlignmentReport(space.folder / "alignment.bundle", space.folder / TRAIN_FEATURES)
    write_file(space.folder / "report.txt", report.table().encode())
    if not report.durations:
        raise TrainingError(f"No segment could be aligned. See the logs in {space.folder}.")
    return {"summary": report.summary(), "notes": [report.summary()], "warnings": report.warnings()}


class AlignmentReport:
    """Counts over an alignment. The frames' energy is evidence that no network has a part in."""

    def __init__(self, alignment: Path, features: Path) -> None:
        self.durations: dict[str, Counter[int]] = {}  # how often each phone has how many frames
        self.failed: list[str] = []
        self._frames: Counter[str] = Counter()
        alignments, cache = Archive(alignment), Archive(features)
        names = segment_names(cache)
        self._segments = len(names)
        for name in names:
            energies = read_features(cache, name)[0].mean(axis=1)
            aligned = read_alignment(alignments, name) if name in alignments else None
            if aligned is None or len(aligned.labels) != len(energies):
                self.failed.append(name)
            else:
                self._add([aligned.symbols[label] for label in aligned.labels.tolist()], energies)

    def summary(self) -> str:
        durations = sum(self.durations.values(), Counter[int]())
        low, median, high = (10 * _quantile(durations, share) for share in (0.05, 0.5, 0.95))
        return (
            f"{100 * self._share('silent', 'all'):.0f} % silence, phones of {median} ms "
            f"({low} to {high}), {len(self.failed)} of {self._segments} segments failed"
        )

    def warnings(self) -> list[str]:
        phones = sum(self.durations.values(), Counter[int]())
        shortest = sum(n for frames, n in phones.items() if frames <= _SHORTEST_PHONE_FRAMES)
        signs = (
            (1 - self._share("quiet and silent", "quiet"), 0.6, "quietest frames are in phones"),
            (self._share("loud and silent", "loud"), 0.1, "loudest frames are in silence"),
            (shortest / max(phones.total(), 1), 0.4, "phones are as short as the HMM allows"),
            (
                len(self.failed) / self._segments,
                0.1,
                f"segments failed ({some_of(self.failed, 3)})",
            ),
        )
        return [
            f"The alignment looks degenerate: {100 * share:.0f} % of the {what}. Check that "
            "transcripts and pronunciations fit the audio."
            for share, limit, what in signs
            if share > limit
        ]

    def table(self) -> str:
        rows = [
            f"{phone}\t{frames.total()}\t{10 * _quantile(frames, 0.5)}\t{10 * max(frames)}"
            for phone, frames in sorted(self.durations.items())
        ]
        failed = [f"failed\t{name}" for name in self.failed]
        header = "phone\tcount\tmedian ms\tlongest ms"
        return "\n".join([self.summary(), *self.warnings(), header, *rows, *failed, ""])

    def _add(self, states: list[str], energies: Array) -> None:
        """Takes each frame's `<allophone>.<state>` and energy [T]."""
        starts = [0] + [
            frame
            for frame, (before, state) in enumerate(itertools.pairwise(states), 1)
            if state[:-1] != before[:-1] or state[-1] < before[-1]
        ]
        for start, end in itertools.pairwise([*starts, len(states)]):
            if (phone := states[start].partition("{")[0]) != SILENCE_PHONEME:
                self.durations.setdefault(phone, Counter())[end - start] += 1
        silent = np.array([state.startswith(SILENCE_PHONEME) for state in states])
        low, high = np.quantile(energies, [0.05, 0.95])
        quiet, loud = energies <= low + _QUIET * (high - low), energies > low + _LOUD * (high - low)
        masks = {"silent": silent, "quiet": quiet, "loud": loud}
        masks |= {"quiet and silent": quiet & silent, "loud and silent": loud & silent}
        self._frames.update(
            {kind: int(mask.sum()) for kind, mask in masks.items()}, all=len(states)
        )

    def _share(self, part: str, whole: str) -> float:
        return self._frames[part] / max(self._frames[whole], 1)


def _quantile(counts: Counter[int], share: float) -> int:
    values = sorted(counts)
    sums = np.cumsum([counts[value] for value in values])
    return values[np.searchsorted(sums, share * sums[-1])] if values else 0
