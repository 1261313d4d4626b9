"""The commands that hand on a model's outputs: `forward`, `priors` and `serve`."""

import os
from dataclasses import replace
from typing import Annotated, Literal

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Data, Force, Model, Positive, Repeat, about, command
from sprint_bridge.cli.endings import check_ending


@command("forward am.config --epoch 5 --data dev.cache --output dev.hdf", groups.MODELS)
def forward(
    model: Model,
    *,
    data: Data | None = None,
    output: Annotated[
        str | None, about("an HDF file, or a .cache of log posteriors for RASR", groups.OUTPUT)
    ] = None,
    gzip: Annotated[bool, about("compress the output", groups.OUTPUT)] = False,
    repeat: Repeat = None,
    force: Force = False,
) -> None:
    """Write posteriors, or a layer's outputs, to HDF or a RASR cache.

    Without --data, it uses the config's `eval` dataset.
    """
    check_ending(output, [".hdf", ".hdf5", ".h5", ".cache", *([".gz"] if gzip else [])])
    dataset = data.dataset() if data else None
    api.forward(model.open(), dataset, output, compress=gzip, repeat=repeat, force=force)


@command("priors am.config --output prior.xml", groups.MODELS)
def priors(
    model: Model,
    *,
    data: Data | None = None,
    output: Annotated[
        str | None, about("a text file, or .xml for RASR's format", groups.OUTPUT)
    ] = None,
    method: Annotated[
        Literal["mean", "log-mean", "counts"],
        about("from posteriors, or from label counts", groups.DATA),
    ] = "mean",
    force: Force = False,
) -> None:
    """Write the state prior: the checkpoint's, or one estimated on data."""
    from sprint_bridge.api.scoring import configured_output

    check_ending(output, [".txt", ".xml"])
    if method == "counts":  # They need no weights, so there need be no checkpoint yet.
        model = replace(model, options=f"allow_random_model_init:true,{model.options}".rstrip(","))
    opened = model.open()
    dataset = data.dataset() if data else None
    api.priors(opened, dataset, output or configured_output(opened), method=method, force=force)


@command("serve am.config --port 8000", groups.SPEECH)
def serve(
    model: Model,
    *,
    host: Annotated[str, about("any but loopback needs SPRINT_BRIDGE_TOKEN")] = "127.0.0.1",
    port: Annotated[int, about("0 picks a free one")] = 8000,
    max_audio_bytes: Annotated[Positive | None, about("of a transcription", groups.LIMITS)] = None,
    max_audio_seconds: Annotated[
        Positive | None, about("of a transcription", groups.LIMITS)
    ] = None,
    max_live_sessions: Annotated[Positive | None, about("open at once", groups.LIMITS)] = None,
    max_body_bytes: Annotated[Positive | None, about("of any other request", groups.LIMITS)] = None,
    max_frames: Annotated[
        Positive | None, about("of the features in one request", groups.LIMITS)
    ] = None,
    max_queue: Annotated[
        Positive | None, about("the number of jobs that may wait", groups.LIMITS)
    ] = None,
    result_seconds: Annotated[
        Positive | None, about("until a result expires", groups.LIMITS)
    ] = None,
) -> None:
    """Serve transcriptions (OpenAI's API), live speech and network outputs."""
    from sprint_bridge.server.serving import TOKEN_VARIABLE

    chosen = {"body_bytes": max_body_bytes, "frames": max_frames}
    chosen |= {"queue": max_queue, "result_seconds": result_seconds}
    chosen |= {"audio_bytes": max_audio_bytes, "audio_seconds": max_audio_seconds}
    chosen |= {"live_sessions": max_live_sessions}
    limits = api.ServerLimits(**{name: value for name, value in chosen.items() if value})
    token = os.environ.get(TOKEN_VARIABLE)
    api.serve(model.open(), host=host, port=port, token=token, limits=limits)
