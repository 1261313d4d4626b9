"""Transcripts and alignments as ELAN files and TextGrids, beside the tiers that they came from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sprint_bridge.speech.annotations.elan import ElanFile
from sprint_bridge.speech.annotations.subtitles import one_line, phrases
from sprint_bridge.speech.annotations.textgrid import textgrid_lines
from sprint_bridge.speech.annotations.tiers import RECOGNISED, Interval, Tier
from sprint_bridge.speech.audio.files import audio_size
from sprint_bridge.speech.corpus.transcript_files import read_tiers
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.results import AlignedTranscript, Transcript
from sprint_bridge.speech.recognition.writing import timed_words

_OVERLAP_SECONDS = 0.01  # that rounding may cause


@dataclass
class _Lane:
    """What one speaker says without overlap, by the kind of tier."""

    speaker: str | None
    end: float = 0.0
    intervals: dict[str, list[Interval]] = field(default_factory=dict)


def tier_file_lines(
    results: Sequence[Transcript | AlignedTranscript], kind: str, target: str | None
) -> Iterable[str]:
    """Takes those of one recording. `kind` is eaf or textgrid, and `target` the file to be."""
    utterance = results[0].utterance
    audio, source = Path(utterance.audio), utterance.annotation_file
    given = read_tiers(source, utterance.audio, with_empty=True)
    added = _tiers(results, given, has_phrases=kind == "eaf")
    if kind == "textgrid":
        return textgrid_lines([*given, *added], audio_size(audio).seconds)
    folder = Path(target or "-").parent
    if source and source.suffix.lower() == ".eaf":
        return ElanFile.read(source, audio).lines_with(added, source.parent, folder)
    return ElanFile.new(audio).lines_with([*given, *added], Path(), folder)


def _tiers(
    results: Sequence[Transcript | AlignedTranscript], given: Sequence[Tier], has_phrases: bool
) -> list[Tier]:
    """Each speaker gets tiers, and so does what overlaps. No name is that of a given tier."""
    lanes: list[_Lane] = []
    for result in sorted(results, key=lambda one: one.utterance.start):
        for speaker, intervals in _by_speaker(result, has_phrases).items():
            lane = _free_lane(lanes, speaker, result.utterance)
            for kind, own in intervals.items():
                lane.intervals.setdefault(kind, []).extend(own)
    names = {tier.name for tier in given}
    tiers = []
    for place, lane in enumerate(lanes):
        earlier = [one.speaker for one in lanes[:place]].count(lane.speaker)
        speaker = (lane.speaker or "speech") + f" {earlier + 1}" * bool(earlier)
        prefix = f"{speaker} - " if len(lanes) > 1 or given else ""
        for kind, own in lane.intervals.items():
            tier = Tier(prefix + kind, own, kind == "not said", participant=lane.speaker or "")
            numbered = (f"{tier.name} {number}" for number in range(2, len(names) + 3))
            name = next(one for one in (tier.name, *numbered) if one not in names)
            names.add(name)
            tiers.append(replace(tier, name=name))
    return tiers


def _free_lane(lanes: list[_Lane], speaker: str | None, utterance: Utterance) -> _Lane:
    free = (
        x for x in lanes if x.speaker == speaker and x.end <= utterance.start + _OVERLAP_SECONDS
    )
    if (lane := next(free, None)) is None:
        lanes.append(lane := _Lane(speaker))
    lane.end = utterance.end
    return lane


def _by_speaker(
    result: Transcript | AlignedTranscript, has_phrases: bool
) -> dict[str | None, dict[str, list[Interval]]]:
    if isinstance(result, Transcript):
        own = {RECOGNISED: list(_annotations(result))} if has_phrases else {}
        own["words"] = [Interval(word.start, word.end, word.text) for word in result.timed_words]
        return {result.utterance.speaker: own}
    speakers = dict.fromkeys(word.speaker for word in result.words) or [result.utterance.speaker]
    found: dict[str | None, dict[str, list[Interval]]]
    found = {speaker: {"words": [], "phones": []} for speaker in speakers}
    for word in result.words:
        own = found[word.speaker]
        kind = "not said" if word.status == "not said" else "words"
        own.setdefault(kind, []).append(Interval(word.start, word.end, word.text))
        own["phones"] += [Interval(phone.start, phone.end, phone.text) for phone in word.phones]
    return found


def _annotations(result: Transcript) -> Iterator[Interval]:
    """An annotation that the user has placed keeps its times."""
    source = result.utterance.annotation_file
    if source and source.suffix.lower() in (".eaf", ".textgrid"):
        yield Interval(result.utterance.start, result.utterance.end, result.text)
        return
    for phrase in phrases(timed_words(result)):
        yield Interval(phrase[0].start, phrase[-1].end, one_line(phrase))
