"""Writes transcripts in each format, as early as that allows."""

from collections.abc import Iterable, Iterator

from sprint_bridge.cli.batch.recordings import Batch, Recording
from sprint_bridge.cli.endings import FILE_SUFFIXES
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.speech.corpus.checks import file_by_file
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import Transcript, joined
from sprint_bridge.speech.recognition.tier_files import tier_file_lines
from sprint_bridge.speech.recognition.writing import json_line, subtitle_lines


def write_transcripts(
    recogniser: Recogniser,
    batch: Batch,
    *,
    kind: str,
    n_best: int,
    output: str | None,
    force: bool,
) -> None:
    def pieces(utterance: Utterance) -> Iterator[Transcript]:
        for piece in recogniser.pieces(utterance, n_best):
            batch.show(piece.end - utterance.start)
            yield piece

    def whole(utterance: Utterance) -> list[Transcript]:
        return [joined(list(pieces(utterance)), n_best)]

    def growing_line(utterance: Utterance) -> Iterator[list[str]]:
        return _growing_line(batch.each([utterance], pieces))

    def lines_of(recording: Recording, target: str | None) -> Iterable[str]:
        if kind in ("srt", "vtt"):
            return subtitle_lines(batch.each(recording, pieces), kind, len(recording) > 1)
        results = list(batch.each(recording, whole))
        return tier_file_lines(results, kind, target) if results else []

    with batch.running("Transcribing", output):
        if kind == "ctm":
            batch.write_ctm(lambda one: (piece.ctm for piece in pieces(one)), output, force)
        elif kind in FILE_SUFFIXES:
            batch.write_each_recording(lines_of, FILE_SUFFIXES[kind], output, force)
        elif kind == "text" and n_best == 1 and output is None:
            with output_lines(output, force) as write:
                for cells in file_by_file(batch.utterances, growing_line):
                    write(*cells, end="" if cells else "\n")
        else:
            with output_lines(output, force) as write:
                for result in batch.each(batch.utterances, whole):
                    rows = [(result.name, text) for text in result.n_best]
                    for row in [(json_line(result),)] if kind == "json" else rows:
                        write(*row)


def _growing_line(pieces: Iterable[Transcript]) -> Iterator[list[str]]:
    """Yields the cells that each piece adds to the line, and then none for its end."""
    has_name = has_text = False
    for piece in pieces:
        if not has_name:
            yield [piece.name, ""]
            has_name = True
        if piece.text:
            yield [piece.blank_before * has_text + piece.text]
            has_text = True
    if has_name:
        yield []
