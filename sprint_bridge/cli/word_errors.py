"""The commands that count word errors: `wer` and `tune`."""

import os
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import (
    AudioDir,
    Force,
    Jobs,
    Scale,
    Tiers,
    TopConfusions,
    TrustCode,
    about,
    command,
)
from sprint_bridge.cli.printing import print_table
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable

if TYPE_CHECKING:
    from sprint_bridge.speech.evaluation.word_errors import ErrorCounts, WordErrors

_SIGNIFICANCE = 0.05
_COUNTS_HEADER = ("words", "sub", "del", "ins", "WER")
_Scales = Annotated[list[Scale], about("values for a grid search", groups.SEARCH, several=True)]


@Parameter(name="*")
class _Flags(TypedDict, total=False):
    """The keywords of `api.tune`."""

    lm_scales: _Scales
    prior_scales: _Scales
    transition_scales: _Scales
    plot: Annotated[str, about("draw the WER against each scale as PNG", groups.OUTPUT)]
    jobs: Jobs
    force: Force


@command("wer system dev", groups.SPEECH)
def wer(
    files: Annotated[
        list[str], about("SYSTEM DATA, or REFERENCE HYPOTHESIS as text or CTM, or RASR's logs")
    ],
    /,
    *,
    lexicon: Annotated[
        str | None, about("for logs and files, the lexicon that normalises their words")
    ] = None,
    compare: Annotated[
        str | None, about("a second system, hypothesis file or log, for a paired bootstrap")
    ] = None,
    audio_dir: AudioDir = "",
    tier: Tiers = None,
    trust_code: TrustCode = False,
    top: TopConfusions = 10,
) -> None:
    """Compute error rates (WER, CER) of a system, a file or RASR's logs."""
    count = partial(
        api.wer, lexicon=lexicon, audio_dir=audio_dir, tier=tier or (), trust_code=trust_code
    )
    other = count(_with_other(files, compare)) if compare else None
    result = count(files)
    lines = [f"Word error rate: {rate_with_counts(result.total)}"]
    lines += [f"Character error rate: {rate_with_counts(result.characters, 'characters')}"]
    first, second = reversed(lines) if result.is_unspaced else lines
    total = result.characters if result.is_unspaced else result.total
    low, high = result.confidence_interval(of_characters=result.is_unspaced)
    print(first)
    print(f"95 % confidence interval: {percent(low)} to {percent(high)}")
    print(
        f"Substitutions: {total.substitutions}, deletions: {total.deletions}, "
        f"insertions: {total.insertions}"
    )
    print(second)
    if other:
        print(f"\nCompared with {printable(compare or '')}, by a paired bootstrap:")
        _print_comparison(result, other)
    if speakers := sorted(result.speakers.items()):
        print()
        print_table([("speaker", *_COUNTS_HEADER), *((name, *_cells(c)) for name, c in speakers)])
    if confusions := result.confusions.most_common(top):
        rows = [(spoken or "-", found or "-", count) for (spoken, found), count in confusions]
        print()
        print_table([("reference", "recognised", "count"), *rows])


@command("tune recognize.config --set '*.CORPUS=dev.xml' --plot scales.png", groups.RASR)
def tune(
    rasr_config: Annotated[str, about("for speech-recognizer or flf-tool")],
    /,
    *,
    set: Annotated[list[str] | None, about("KEY=VALUE, where RASR gets --KEY=VALUE")] = None,
    flags: _Flags | None = None,
) -> None:
    """Tune a RASR config's LM, prior and transition scales for the lowest WER."""
    result = api.tune(rasr_config, settings=dict(map(_setting, set or [])), **(flags or _Flags()))
    trials = sorted(result.trials, key=lambda trial: list(trial.scales.values()))
    rows = [(*(f"{v:g}" for v in trial.scales.values()), *_cells(trial.counts)) for trial in trials]
    print_table([(*result.best.scales, *_COUNTS_HEADER), *rows])
    print(f"\nBest: {rate_with_counts(result.best.counts)}, with")
    for name, value in result.best.scales.items():
        print(f"  {printable(result.keys[name])} = {value:g}")


def percent(rate: float) -> str:
    return f"{100 * rate:.2f} %"


def rate_with_counts(counts: "ErrorCounts", unit: str = "words") -> str:
    return f"{percent(counts.rate)} ({counts.errors} errors in {counts.words} {unit})"


def _with_other(files: list[str], other: str) -> list[str]:
    """Puts it in the place of the system, of the hypotheses, or of the logs."""
    from sprint_bridge.api.word_errors import is_log

    if os.path.isdir(files[0]) != os.path.isdir(other):
        raise ConfigError("--compare takes a system for a system, and a file for a file.")
    if os.path.isdir(other):
        return [other, *files[1:]]
    return [other] if is_log(other) else [files[0], other]


def _print_comparison(first: "WordErrors", second: "WordErrors") -> None:
    rows = []
    for name, one, other in (
        ("WER", first.total, second.total),
        ("CER", first.characters, second.characters),
    ):
        found = first.compare(second, of_characters=name == "CER")
        better = "the second is better" if found.difference < 0 else "the first is better"
        points = [f"{100 * value:+.2f}" for value in (found.difference, found.low, found.high)]
        rates = (percent(one.rate), percent(other.rate))
        p_value = "< 0.001" if found.p_value < 0.001 else f"{found.p_value:.3f}"
        verdict = better if found.p_value < _SIGNIFICANCE else "may be chance"
        rows.append((name, *rates, points[0], " to ".join(points[1:]), p_value, verdict))
    header = ("", "first", "second", "difference", "95 % interval", "p", "")
    print_table([header, *(reversed(rows) if first.is_unspaced else rows)])


def _cells(counts: "ErrorCounts") -> tuple[object, ...]:
    edits = (counts.substitutions, counts.deletions, counts.insertions)
    return (counts.words, *edits, percent(counts.rate))


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set takes KEY=VALUE, not {text!r}.")
    return key.removeprefix("--"), value
