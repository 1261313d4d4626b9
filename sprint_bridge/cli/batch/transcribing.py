"""Writes transcripts in each format, as early as that allows."""

from collections.abc import Iterable, Iterator, Sequence

from sprint_bridge.cli.batch.recordings import Batch, Recording
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.speech.corpus.checks import file_by_file
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import Transcript, joined
from sprint_bridge.speech.recognition.writing import json_line, subtitle_lines, textgrid_of


def write_transcripts(
    recogniser: Recogniser,
    names: Sequence[str],
    audio_dir: str,
    *,
    kind: str,
    n_best: int,
    output: str | None,
    force: bool,
) -> None:
    batch = Batch(names, audio_dir, with_text=False)

    def pieces(utterance: Utterance) -> Iterator[Transcript]:
        for piece in recogniser.pieces(utterance, n_best):
            batch.show(piece.end - utterance.start)
            yield piece

    def whole(utterance: Utterance) -> list[Transcript]:
        return [joined(list(pieces(utterance)), n_best)]

    def growing_line(utterance: Utterance) -> Iterator[list[str]]:
        return _growing_line(batch.each([utterance], pieces))

    def lines_of(recording: Recording) -> Iterable[str]:
        if kind == "textgrid":
            return textgrid_of(recording[0].audio, list(batch.each(recording, whole)))
        return subtitle_lines(batch.each(recording, pieces), kind, len(recording) > 1)

    with batch.running("Transcribing", output):
        if kind == "ctm":
            batch.write_ctm(lambda one: (piece.ctm for piece in pieces(one)), output, force)
        elif kind in ("srt", "vtt", "textgrid"):
            suffix = ".TextGrid" if kind == "textgrid" else f".{kind}"
            batch.write_each_recording(lines_of, suffix, output, force)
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
    blank = None
    for piece in pieces:
        if blank is None:
            yield [piece.name, ""]
            blank = ""
        if piece.text:
            yield [blank + piece.text]
            blank = " "
    if blank is not None:
        yield []
