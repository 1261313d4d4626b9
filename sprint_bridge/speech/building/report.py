"""What a build tells its user at the end: about the data, the learning, and what to correct."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from sprint_bridge.nn.data.markers import without_markers
from sprint_bridge.nn.io.learning_rates import read_history
from sprint_bridge.speech.building.alignment_report import worst_utterances
from sprint_bridge.speech.building.data_sets import DataSet, utterance_name
from sprint_bridge.speech.building.plan import StageReport
from sprint_bridge.speech.building.task import Task
from sprint_bridge.speech.language.scripts import has_unspaced_script
from sprint_bridge.speech.language.spelling import folded
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import some_of
from sprint_bridge.util.log import printable

REPORT = "report.txt"
_MAX_RARE_COUNT = 3
_MIN_LETTERS_PER_RARE = 1000  # In a short text, many a right letter is rare.
_MAX_RARE_LETTERS = 12
_MAX_CURVE_POINTS = 10
_SHOWN_CHARACTERS = 60


def write_report(system: Path, task: Task, stages: Sequence[StageReport]) -> None:
    sections = {
        "Data": _data(task),
        "Rare letters, which may be typing errors": _rare_letters(task),
        "Learning curves": _learning(system, stages),
        "Transcripts that fit their audio worst": _worst(system, task, stages),
    }
    lines = []
    for title, section in sections.items():
        if own := [f"  {printable(line)}" for line in section]:
            lines += [title, *own]
    write_file(system / REPORT, "".join(f"{line}\n" for line in lines).encode())


def rare_letters(words: Sequence[str]) -> dict[str, list[str]]:
    """Returns each with the words that have it. Where a sign is a syllable, many are rare."""
    counts: Counter[str] = Counter()
    examples: dict[str, list[str]] = {}
    for word, count in Counter(words).items():
        for letter in folded(word):
            if _is_letter(letter):
                counts[letter] += count
                examples.setdefault(letter, []).append(word)
    limit = min(_MAX_RARE_COUNT, counts.total() // _MIN_LETTERS_PER_RARE)
    return {letter: examples[letter] for letter, n in reversed(counts.most_common()) if n <= limit}


def _is_letter(sign: str) -> bool:
    is_syllable = has_unspaced_script(sign) or "HANGUL" in unicodedata.name(sign, "")
    return not (is_syllable or sign.isdigit() or sign in " '-.")


def _data(task: Task) -> Iterator[str]:
    yield f"Training: {_size(task.train)}"
    yield f"Dev: {_size(task.dev)}" + (f"; held out: {task.held_out}" if task.held_out else "")
    if lost := len(task.train.left_out):
        share = lost / (lost + sum(map(len, task.train.transcripts)))
        yield f"Not trained on: {lost:,} words ({100 * share:.1f} %), not found or not pronounced"
    spoken = without_markers(chain(*task.dev.transcripts, task.dev.left_out))
    oov = sum(word not in task.dev_language.tokens for word in spoken) / max(len(spoken), 1)
    yield f"OOV rate: {100 * oov:.1f} % of the dev set's words. More text as --lm-text lowers it."


def _size(data: DataSet) -> str:
    count = len({one.speaker for one in data.utterances} - {None})
    speakers = "1 speaker" if count == 1 else f"{count or 'no named'} speakers"
    words = sum(map(len, data.transcripts))
    return f"{data.hours:.2f} hours, {speakers}, {len(data.utterances):,} segments, {words:,} words"


def _rare_letters(task: Task) -> Iterator[str]:
    rare = rare_letters(without_markers(chain(*task.train.transcripts, *task.dev.transcripts)))
    for letter, words in list(rare.items())[:_MAX_RARE_LETTERS]:
        name = unicodedata.name(letter, f"U+{ord(letter):04X}").lower()
        yield f"{letter} ({name}) in {some_of(words)}"
    if len(rare) > _MAX_RARE_LETTERS:
        yield f"and {len(rare) - _MAX_RARE_LETTERS} more"


def _learning(system: Path, stages: Sequence[StageReport]) -> Iterator[str]:
    for stage in stages:
        if (rates := system / stage.name / "learning_rates").exists():
            losses = [r.scores.get("train_score") for _, r in sorted(read_history(rates).items())]
            shown = losses[:: -(len(losses) // _MAX_CURVE_POINTS + 1)][::-1]
            curve = " ".join(f"{loss:.2f}" for loss in shown if loss is not None)
            if curve:  # The probe has a loss for each of its heads instead.
                yield f"{stage.name}: training loss {curve}"
        if stage.dev and stage.dev_characters:
            words, characters = (100 * one.rate for one in (stage.dev, stage.dev_characters))
            yield f"{stage.name}: {words:.1f} % WER, {characters:.1f} % CER"


def _worst(system: Path, task: Task, stages: Sequence[StageReport]) -> Iterator[str]:
    by_name = {one.name: one for one in task.train.utterances}
    alignments = [stage.name for stage in stages if stage.name.endswith("alignment")]
    for name in worst_utterances(system / alignments[-1]) if alignments else ():
        if one := by_name.get(utterance_name(name)):
            text = one.text.replace(" ", "") if task.is_unspaced else one.text
            text = text[:_SHOWN_CHARACTERS] + "..." * (len(text) > _SHOWN_CHARACTERS)
            minutes, seconds = divmod(round(one.start, 1), 60)
            yield f"{one.annotation_file or one.audio} at {minutes:.0f}:{seconds:04.1f}: {text}"
