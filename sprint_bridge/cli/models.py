"""The commands on checkpoints: `info`, `export` and `average`."""

from typing import Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli.arguments import Force, Model, Options, Positive, Repeat, about, command
from sprint_bridge.cli.printing import print_table
from sprint_bridge.log import printable


@Parameter(name="*")
class _AverageFlags(TypedDict, total=False):
    """The keywords of `api.average`."""

    epochs: Annotated[list[Positive], about("with a config", several=True)]
    best: Annotated[Positive, about("so many with the lowest score")]
    score: Annotated[str, about("for --best (default: dev_score)")]
    config: Annotated[str, about("the config that goes with RETURNN's checkpoints")]
    options: Options
    force: Force


@command("info models/am.005.h5")
def info(model: Model) -> None:
    """Print layers, sizes, epoch and scores."""
    found = api.info(model.open())
    print(f"Checkpoint: {printable(str(found.checkpoint))}")
    if found.onnx:
        print(f"ONNX: {printable(found.onnx)}")
    else:
        print(f"Epoch: {found.epoch}{'' if found.finished else ' (unfinished)'}")
    print(f"Inputs: {found.input_dim}")
    print(f"Parameters: {sum(layer.parameters for layer in found.layers):,}")
    print(f"Prior: {'stored' if found.has_prior else 'none'}\n")
    layers = [
        (x.name, x.kind, x.outputs or "", f"{x.parameters:,}", ", ".join(x.sources))
        for x in found.layers
    ]
    print_table([("layer", "class", "outputs", "parameters", "from"), *layers])
    if history := sorted(found.history.items()):
        keys = sorted({key for _, record in history for key in record.scores if key[0] != ":"})
        rows = [("epoch", "learning_rate", *keys)]
        for epoch, record in history:
            scores = (f"{record.scores[key]:.4f}" if key in record.scores else "" for key in keys)
            rows.append((str(epoch), f"{record.learning_rate:.3g}", *scores))
        print()
        print_table(rows)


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
    from sprint_bridge.scoring.naming import is_checkpoint

    is_config = len(models) == 1 and not is_checkpoint(models[0])
    paths = api.average(models[0] if is_config else models, output, **(flags or _AverageFlags()))
    print(printable(f"Wrote {output}, the mean of {', '.join(map(str, paths))}."))
