"""The commands that judge a model's frames: `eval`, `classify` and `analyze`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import (
    Data,
    Force,
    Model,
    TextOutput,
    TopConfusions,
    about,
    command,
)
from sprint_bridge.cli.endings import TABLE_ENDINGS, check_ending
from sprint_bridge.cli.printing import output_lines, print_table
from sprint_bridge.util.errors import ConfigError


@command("eval am.config --data dev.hdf", groups.MODELS)
def evaluate(
    model: Model,
    *,
    data: Data | None = None,
    by_segment: Annotated[bool, about("add a line for each segment", groups.OUTPUT)] = False,
    output: TextOutput = None,
    force: Force = False,
) -> None:
    """Print the loss and the frame error rate.

    Without --data, it uses the config's `dev` dataset.
    """
    check_ending(output, TABLE_ENDINGS)
    with output_lines(output, force) as write:
        result = api.evaluate(model.open(), data.dataset() if data else None)
        write("segment", "count", "score", "error")
        for row in [*result.segments, result.total] if by_segment else [result.total]:
            write(row.name, row.count, f"{row.score:.6f}", f"{row.error_rate:.6f}")


@command("classify am.config --data dev.cache", groups.MODELS)
def classify(model: Model, *, data: Data, output: TextOutput = None, force: Force = False) -> None:
    """Print each segment's most likely labels."""
    check_ending(output, TABLE_ENDINGS)
    with output_lines(output, force) as write:
        for name, labels in api.classify(model.open(), data.dataset()):
            write(name, " ".join(labels))


@command("analyze am.config --data dev.hdf --state-tying tying.txt --phonemes", groups.MODELS)
def analyze(
    model: Model,
    *,
    data: Data,
    phonemes: Annotated[
        bool, about("merge each phoneme's states, by --state-tying", groups.OUTPUT)
    ] = False,
    top: TopConfusions = 10,
    table: Annotated[str | None, about("write the confusion matrix as CSV", groups.OUTPUT)] = None,
    plot: Annotated[str | None, about("draw the confusion matrix as PNG", groups.OUTPUT)] = None,
    force: Force = False,
) -> None:
    """Show the most frequent confusions, or the confusion matrix."""
    if phonemes and not data.state_tying:
        raise ConfigError("--phonemes needs --state-tying.")
    tying = data.state_tying if phonemes else None
    result = api.analyze(
        model.open(), data.dataset(), phonemes=tying, table=table, plot=plot, force=force
    )
    print(f"Frame error: {result.error_rate:.2%} of {result.counts.total()} frames\n")
    rows = [(*pair, count) for pair, count in result.confusions()[:top]]
    print_table([("reference", "best", "frames"), *rows])
