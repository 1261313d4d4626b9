"""The commands on checkpoints: `info`, `export` and `average`."""

from dataclasses import replace
from typing import Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Force, Model, Options, Positive, Repeat, about, command
from sprint_bridge.cli.model_tables import print_comparison, print_model
from sprint_bridge.util.log import printable


@Parameter(name="*")
class _AverageFlags(TypedDict, total=False):
    """The keywords of `api.average`."""

    epochs: Annotated[list[Positive], about("with a config, the epochs to average", several=True)]
    best: Annotated[Positive, about("with a config, average this many best epochs")]
    score: Annotated[str, about("the score that --best ranks by (default: dev_score)")]
    config: Annotated[str, about("the config that goes with RETURNN's checkpoints")]
    options: Options
    force: Force


@command("info am.config deeper.config --plot curves.png", groups.MODELS)
def info(
    model: Model,
    *others: Annotated[str, about("further models to compare it with", groups.MODEL)],
    plot: Annotated[str | None, about("draw the learning curves as PNG", groups.OUTPUT)] = None,
    force: Force = False,
) -> None:
    """Print a model's layers, sizes, epoch and scores, or compare several."""
    models = {name: replace(model, model=name).open() for name in (model.model, *others)}
    if plot:
        api.plot_curves(models, plot, force=force)
    if others:
        print_comparison({name: api.info(each) for name, each in models.items()})
    else:
        print_model(api.info(models[model.model]))


@command("export am.config --output am.onnx", groups.MODELS)
def export(
    model: Model,
    *,
    output: Annotated[
        str,
        about(".onnx, .h5, .index for RETURNN, or no extension for a SavedModel", groups.OUTPUT),
    ],
    repeat: Repeat = None,
    force: Force = False,
) -> None:
    """Export a model to ONNX, a SavedModel or a RETURNN checkpoint."""
    difference = api.export(model.open(), output, repeat=repeat, force=force)
    print(f"Wrote {printable(output)}; it is within {difference:.1e} of the live model.")


@command("average am.config --best 3 --output average.h5", groups.MODELS)
def average(
    models: Annotated[list[str], about("a config, or checkpoints")],
    /,
    *,
    output: Annotated[str, about(".h5, or .index for RETURNN's format", groups.OUTPUT)],
    flags: _AverageFlags | None = None,
) -> None:
    """Average the weights of several checkpoints."""
    from sprint_bridge.nn.scoring.naming import is_checkpoint

    is_config = len(models) == 1 and not is_checkpoint(models[0])
    paths = api.average(models[0] if is_config else models, output, **(flags or _AverageFlags()))
    print(printable(f"Wrote {output}, the mean of {', '.join(map(str, paths))}."))
