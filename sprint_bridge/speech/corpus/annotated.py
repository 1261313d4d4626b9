"""Makes utterances of a recording's tiers or cues. What lies between them is left alone."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sprint_bridge.speech.annotations.cues import Cue, in_order
from sprint_bridge.speech.annotations.tiers import Tier
from sprint_bridge.speech.corpus.typed_text import Turn, labelled_lines, without_remarks
from sprint_bridge.speech.corpus.utterances import Utterance

_CUE_MARGIN_SECONDS = 0.5
_MAX_WORD_GAP_SECONDS = 0.3
_MAX_TYPICAL_WORD_SECONDS = 1.0
_MAX_JOINED_SECONDS = 30.0


def of_tier(whole: Utterance, tier: Tier, with_text: bool) -> Iterator[Utterance]:
    """A tier of single words gives phrases. Empty annotations count only for recognition."""
    intervals = tier.annotated if with_text else tier.intervals
    runs = [[Cue(*interval, tier.speaker)] for interval in intervals]
    if _holds_single_words(tier):
        runs = list(_runs([cue for (cue,) in runs], _MAX_WORD_GAP_SECONDS))
    for run in runs:
        yield _utterance(whole, tier.name, run, with_text)


def of_cues(whole: Utterance, cues: Sequence[Cue], with_text: bool) -> Iterator[Utterance]:
    """Their times are rough. So they get a margin, and those too close for that are joined."""
    runs = list(
        _runs(_without_labels([cues[at] for at in in_order(cues)]), 2 * _CUE_MARGIN_SECONDS)
    )
    tight = [_utterance(whole, run[0].voice or "cue", run, with_text) for run in runs]
    for place, one in enumerate(tight):
        before = (one.start - tight[place - 1].end) / 2 if place else one.start
        after = (tight[place + 1].start - one.end) / 2 if place + 1 < len(tight) else math.inf
        early, late = (min(max(room, 0), _CUE_MARGIN_SECONDS) for room in (before, after))
        start, end = round(one.start - early, 3), round(one.end + late, 3)
        yield replace(one, start=start, end=end, cues=tuple(runs[place]))


def with_cues_joined(utterances: Iterable[Utterance]) -> Iterator[Utterance]:
    """Makes one of all that come from a file of subtitles, so that their times do not count."""
    for _, group in itertools.groupby(utterances, lambda one: one.annotation_file):
        own = list(group)
        if not own[0].cues:
            yield from own
            continue
        whole = replace(own[0], name=own[0].audio, start=0.0, end=math.inf, speaker=None, cues=())
        yield whole.saying([turn for one in own for turn in one.turns])


def _without_labels(cues: Sequence[Cue]) -> list[Cue]:
    """Subtitles name a speaker only where that is not plain, so a label counts for one cue."""
    lines = iter(labelled_lines([line for cue in cues for line in cue.text.split("\n")]))
    found = []
    for cue in cues:
        labels, texts = zip(*itertools.islice(lines, cue.text.count("\n") + 1), strict=True)
        found.append(cue._replace(text=" ".join(texts), voice=cue.voice or labels[0]))
    return found


def _holds_single_words(tier: Tier) -> bool:
    filled = tier.annotated
    return (
        2 * sum(len(one.text.split()) == 1 for one in filled) > len(filled)
        and statistics.median(one.end - one.start for one in filled) < _MAX_TYPICAL_WORD_SECONDS
    )


def _runs(cues: Sequence[Cue], max_gap_seconds: float) -> Iterator[list[Cue]]:
    """Joins a voice's close cues. A run that gets too long ends at a wide gap in its later half."""
    run: list[Cue] = []
    for cue in cues:
        if run and (cue.voice != run[-1].voice or cue.start - run[-1].end >= max_gap_seconds):
            yield run
            run = []
        run.append(cue)
        if len(run) > 1 and cue.end - run[0].start > _MAX_JOINED_SECONDS:
            gaps = [(run[at].start - run[at - 1].end, at) for at in range(len(run) // 2, len(run))]
            cut = max(gaps)[1]
            yield run[:cut]
            run = run[cut:]
    if run:
        yield run


def _utterance(whole: Utterance, label: str, run: Sequence[Cue], with_text: bool) -> Utterance:
    timed = replace(
        whole,
        name=f"{whole.name}:{label}:{run[0].start:.3f}",
        start=run[0].start,
        end=max(cue.end for cue in run),
        speaker=run[0].voice,
    )
    turns = [Turn(cue.voice, without_remarks(cue.text)) for cue in run]
    return timed.saying(turns) if with_text else timed
