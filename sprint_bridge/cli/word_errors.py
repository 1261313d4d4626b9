"""The commands that count word errors: `wer` and `tune`."""

from typing import TYPE_CHECKING, Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import (
    AudioDir,
    Force,
    Jobs,
    Scale,
    TopConfusions,
    TrustCode,
    about,
    command,
)
from sprint_bridge.cli.printing import print_table
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable

if TYPE_CHECKING:
    from sprint_bridge.speech.evaluation.word_errors import ErrorCounts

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
    audio_dir: AudioDir = "",
    trust_code: TrustCode = False,
    top: TopConfusions = 10,
) -> None:
    """Compute the word error rate (WER) of a system, a file or RASR's logs."""
    result = api.wer(files, lexicon=lexicon, audio_dir=audio_dir, trust_code=trust_code)
    total = result.total
    low, high = result.confidence_interval()
    print(f"Word error rate: {rate_with_counts(total)}")
    print(f"95 % confidence interval: {percent(low)} to {percent(high)}")
    print(
        f"Substitutions: {total.substitutions}, deletions: {total.deletions}, "
        f"insertions: {total.insertions}"
    )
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


def rate_with_counts(counts: "ErrorCounts") -> str:
    return f"{percent(counts.rate)} ({counts.errors} errors in {counts.words} words)"


def _cells(counts: "ErrorCounts") -> tuple[object, ...]:
    edits = (counts.substitutions, counts.deletions, counts.insertions)
    return (counts.words, *edits, percent(counts.rate))


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ConfigError(f"--set takes KEY=VALUE, not {text!r}.")
    return key.removeprefix("--"), value
