"""Writes alignments in each format, and says which fit worst."""

from collections import Counter
from collections.abc import Iterable

from sprint_bridge.cli.batch.recordings import Batch, Recording
from sprint_bridge.cli.endings import FILE_SUFFIXES
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.aligner import Aligner
from sprint_bridge.speech.recognition.results import AlignedTranscript
from sprint_bridge.speech.recognition.tier_files import tier_file_lines
from sprint_bridge.speech.recognition.writing import aligned_subtitle_lines, json_line
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import log

_WORST = 10


def write_alignments(
    aligner: Aligner,
    batch: Batch,
    *,
    kind: str,
    output: str | None,
    force: bool,
) -> None:
    report = _Report()

    def aligned(utterance: Utterance) -> list[AlignedTranscript]:
        result = aligner.align(utterance, batch.show)
        report.add(result)
        return [result]

    def lines_of(recording: Recording, target: str | None) -> Iterable[str]:
        if not (results := list(batch.each(recording, aligned))):
            return []
        if kind in ("srt", "vtt"):
            return aligned_subtitle_lines(results, kind)
        return tier_file_lines(results, kind, target)

    with batch.running("Aligning", output):
        if kind == "ctm":
            batch.write_ctm(lambda one: [aligned(one)[0].ctm], output, force)
        elif kind in FILE_SUFFIXES:
            batch.write_each_recording(lines_of, FILE_SUFFIXES[kind], output, force)
        else:
            with output_lines(output, force) as write:
                for result in batch.each(batch.utterances, aligned):
                    write(json_line(result))
        report.log()


class _Report:
    """What a user should look at first."""

    def __init__(self) -> None:
        self._fits: list[tuple[float, str]] = []
        self._oov_words: dict[str, Counter[str]] = {
            "guessed": Counter(),
            "unpronounceable": Counter(),
        }

    def add(self, result: AlignedTranscript) -> None:
        counts = Counter(word.status for word in result.words)
        other = sum(w.end - w.start for w in result.words if w.status == "not in transcript")
        faults = f"{counts['not said']} words not said, {other:.1f} s not in the transcript"
        self._fits.append((result.misfit, f"{result.name}: {faults}"))
        for status, words in self._oov_words.items():
            words.update(word.text for word in result.words if word.status == status)

    def log(self) -> None:
        if guessed := [word for word, _ in self._oov_words["guessed"].most_common()]:
            log.info("OOV words that G2P has pronounced: %s.", some_of(guessed, 20))
        if lost := [word for word, _ in self._oov_words["unpronounceable"].most_common()]:
            log.warning(
                "Without a pronunciation, so with rough times and no phones: %s. For numbers, "
                "give --language. Add other words by `update --lexicon`.",
                some_of(lost, 20),
            )
        if self._fits:
            log.info("These fit their transcripts worst:")
        for misfit, line in sorted(self._fits, reverse=True)[:_WORST]:
            log.info("%6.2f  %s", misfit, line)
