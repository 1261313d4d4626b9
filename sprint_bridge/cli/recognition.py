"""The commands that deal in words: build, transcribe, wer and tune."""

import contextlib
import shlex
from argparse import Namespace
from collections.abc import Iterator

from sprint_bridge import api
from sprint_bridge.cli.output import output_lines, print_table
from sprint_bridge.corpus.problems import InputError
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.log import log, printable
from sprint_bridge.tasks.word_errors import ErrorCounts

_COUNTS_HEADER = ("words", "sub", "del", "ins", "WER")


def build(given: Namespace) -> None:
    names = ("lm", "audio_dir", "topology", "labels", "model", "skip_unknown", "jobs", "seed")
    options = {name: getattr(given, name) for name in names}
    with _problems_by_line():
        stages = api.build(given.train, given.dev, given.lexicon, given.output, **options)
    rows = [
        (
            stage.name,
            f"{stage.seconds:.0f}",
            _percent(stage.dev.rate) if stage.dev else "",
            stage.summary,
        )
        for stage in stages
    ]
    print_table([("stage", "seconds", "dev WER", ""), *rows])
    final = [stage.dev for stage in stages if stage.dev][-1]
    print(f"\nDev word error rate: {_rate(final)}")
    print(f"Try it: sprint-bridge transcribe {printable(shlex.quote(given.output))} AUDIO")


def transcribe(given: Namespace) -> None:
    if given.ctm and given.n_best > 1:
        raise ConfigError("--ctm has the best words only. Leave it or --n-best out.")
    recogniser = api.Recogniser(given.system, use_librasr=not given.no_librasr)
    results = recogniser.transcribe_all(given.data, audio_dir=given.audio_dir, n_best=given.n_best)
    with _problems_by_line(), output_lines(given) as write:
        for result in results:
            if not given.ctm:
                for text in result.n_best:
                    write(result.name, text)
                continue
            for word, (start, end) in zip(result.words, result.times, strict=True):
                fields = (result.recording, "1", f"{start:.2f}", f"{end - start:.2f}", word)
                write(" ".join("_".join(field.split()) for field in fields))


def wer(given: Namespace) -> None:
    result = api.wer(given.logs)
    total, (low, high) = result.total, result.confidence_interval()
    print(f"Word error rate: {_rate(total)}")
    print(f"95 % confidence interval: {_percent(low)} to {_percent(high)}")
    print(
        f"Substitutions: {total.substitutions}, deletions: {total.deletions}, "
        f"insertions: {total.insertions}"
    )
    if speakers := sorted(result.speakers.items()):
        print()
        print_table([("speaker", *_COUNTS_HEADER), *((name, *_cells(c)) for name, c in speakers)])
    if top := result.confusions.most_common(given.top):
        rows = [(spoken or "-", found or "-", count) for (spoken, found), count in top]
        print()
        print_table([("reference", "recognised", "count"), *rows])


def tune(given: Namespace) -> None:
    names = ("lm_scales", "prior_scales", "transition_scales", "jobs", "plot", "force")
    options = {name: getattr(given, name) for name in names}
    result = api.tune(given.config, settings=dict(given.set), **options)
    trials = sorted(result.trials, key=lambda trial: list(trial.scales.values()))
    rows = [(*(f"{v:g}" for v in trial.scales.values()), *_cells(trial.counts)) for trial in trials]
    print_table([(*result.best.scales, *_COUNTS_HEADER), *rows])
    print(f"\nBest: {_rate(result.best.counts)}, with")
    for name, value in result.best.scales.items():
        print(f"  {printable(result.keys[name])} = {value:g}")


@contextlib.contextmanager
def _problems_by_line() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if len(error.problems) == 1:
            raise
        for problem in error.problems:
            log.error("%s", problem)
        raise DataError(f"The input has the {len(error.problems)} problems above.") from error


def _percent(rate: float) -> str:
    return f"{100 * rate:.2f} %"


def _rate(counts: ErrorCounts) -> str:
    return f"{_percent(counts.rate)} ({counts.errors} errors in {counts.words} words)"


def _cells(counts: ErrorCounts) -> tuple[object, ...]:
    edits = (counts.substitutions, counts.deletions, counts.insertions)
    return (counts.words, *edits, _percent(counts.rate))
