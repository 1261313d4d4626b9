"""The commands on checkpoints: `info`, `export` and `average`."""

from dataclasses import replace
from typing import Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli.arguments import Force, Model, Options, Positive, Repeat, about, command
from sprint_bridge.cli.model_tables import print_comparison, print_model
from sprint_bridge.util.log import printable


@Parameter(name="*")
class _AverageFlags(TypedDict, total=False):
    """The keywords of `api.average`."""

    epochs: Annotated[list[Positive], about("with a config", several=True)]
    best: Annotated[Positive, about("so many with the lowest score")]
    score: Annotated[str, about("for --best (default: dev_score)")]
    config: Annotated[str, about("the config that goes with RETURNN's checkpoints")]
    options: Options
    force: Force


@command("info am.config deeper.config --plot curves.png")
def info(
    model: Model,
    /,
    *others: Annotated[str, about("further models to compare it with")],
    plot: Annotated[str | None, about("draw the learning curves as PNG")] = None,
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


@command("export am.config --output am.onnx")
def export(
    model: Model,
    *,
    output: Annotated[str, about(".onnx, .h5, .index for RETURNN, or no ending for a SavedModel")],
    repeat: Repeat = None,
    force: Force = False,
) -> None:
    """Write the model in another form."""
    difference = api.export(model.open(), output, repeat=repeat, force=force)
    print(f"Wrote {printable(output)}; it is within {difference:.1e} of the live model.")


@command("average am.config --best 3 --output average.h5")
def average(
    models: Annotated[list[str], about("a config, or checkpoints")],
    /,
    *,
    output: Annotated[str, about(".h5, or .index for RETURNN's form")],
    flags: _AverageFlags | None = None,
) -> None:
    """Write the mean of several checkpoints."""
    from sprint_bridge.nn.scoring.naming import is_checkpoint

    is_config = len(models) == 1 and not is_checkpoint(models[0])
    paths = api.average(models[0] if is_config else models, output, **(flags or _AverageFlags()))
    print(printable(f"Wrote {output}, the mean of {', '.join(map(str, paths))}."))
