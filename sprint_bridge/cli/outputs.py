"""The commands that hand on a model's outputs: `forward`, `priors` and `serve`."""

import os
from dataclasses import replace
from typing import Annotated, Literal

from sprint_bridge import api
from sprint_bridge.cli.arguments import Data, Force, Model, Positive, Repeat, about, command
from sprint_bridge.cli.endings import check_ending


@command("forward am.config --epoch 5 --data dev.cache --output dev.hdf")
def forward(
    model: Model,
    *,
    data: Data | None = None,
    output: Annotated[str | None, about("HDF, or log posteriors for RASR as .cache")] = None,
    gzip: Annotated[bool, about("compress the output")] = False,
    repeat: Repeat = None,
    force: Force = False,
) -> None:
    """Write posteriors or a layer's output, by default for the config's `eval`."""
    check_ending(output, [".hdf", ".hdf5", ".h5", ".cache", *([".gz"] if gzip else [])])
    dataset = data.dataset() if data else None
    api.forward(model.open(), dataset, output, compress=gzip, repeat=repeat, force=force)


@command("priors am.config --output prior.xml")
def priors(
    model: Model,
    *,
    data: Data | None = None,
    output: Annotated[str | None, about("text, or RASR's form if it ends in .xml")] = None,
    method: Literal["mean", "log-mean", "counts"] = "mean",
    force: Force = False,
) -> None:
    """Write the class prior, by default the checkpoint's own."""
    from sprint_bridge.api.scoring import configured_output

    check_ending(output, [".txt", ".xml"])
    if method == "counts":  # They need no weights, so there need be no checkpoint yet.
        model = replace(model, options=f"allow_random_model_init:true,{model.options}".rstrip(","))
    opened = model.open()
    dataset = data.dataset() if data else None
    api.priors(opened, dataset, output or configured_output(opened), method=method, force=force)


@command("serve am.config --port 8000")
def serve(
    model: Model,
    *,
    host: Annotated[str, about("others need SPRINT_BRIDGE_TOKEN set")] = "127.0.0.1",
    port: Annotated[int, about("0 picks a free one")] = 8000,
    max_body_bytes: Annotated[Positive | None, about("of one request")] = None,
    max_frames: Annotated[Positive | None, about("of one request")] = None,
    max_queue: Annotated[Positive | None, about("jobs that wait")] = None,
    result_seconds: Annotated[Positive | None, about("until a result expires")] = None,
) -> None:
    """Score over HTTP."""
    from sprint_bridge.server.serving import TOKEN_VARIABLE

    chosen = {"body_bytes": max_body_bytes, "frames": max_frames}
    chosen |= {"queue": max_queue, "result_seconds": result_seconds}
    limits = api.ServerLimits(**{name: value for name, value in chosen.items() if value})
    token = os.environ.get(TOKEN_VARIABLE)
    api.serve(model.open(), host=host, port=port, token=token, limits=limits)
