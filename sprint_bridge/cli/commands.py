"""Each command as one call of the API, and its result as text."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sprint_bridge import api
from sprint_bridge.cli import recognition
from sprint_bridge.cli.output import output_lines, print_table
from sprint_bridge.cli.parser import RASR_PATHS, RASR_SCALES
from sprint_bridge.config.datasets import is_cache
from sprint_bridge.config.options import parse_override_arguments
from sprint_bridge.demo.run import run_demo, write_demo_audio
from sprint_bridge.errors import ConfigError
from sprint_bridge.log import printable
from sprint_bridge.rasr.templates import MODES
from sprint_bridge.server.serving import TOKEN_VARIABLE
from sprint_bridge.tasks.inputs import is_checkpoint
from sprint_bridge.tasks.running import run_task
from sprint_bridge.tasks.scored_data import configured_output

# i6_core's scorer puts the root's parent on the path and imports `returnn`, hence the name.
_RETURNN_ROOT = Path(__file__).absolute().parents[1] / "drop_in" / "returnn"


def _model(given: Namespace) -> api.AcousticModel:
    return api.AcousticModel(
        given.model,
        epoch=given.epoch,
        config=given.config,
        layer=given.layer,
        options=given.options,
    )


def _optional_data(given: Namespace) -> dict[str, Any] | None:
    """None leaves it to the config."""
    if given.data:
        return _data(given)
    if given.segments or given.alignment or given.corpus:
        raise ConfigError("--segments, --alignment and --corpus go with --data.")
    return None


def _data(given: Namespace) -> dict[str, Any]:
    listed = {"seq_list_filter_file": given.segments}
    if not any(map(is_cache, given.data)):
        if given.alignment or given.corpus:
            raise ConfigError("--alignment and --corpus go with a cache; HDF has its own targets.")
        return {"class": "HDFDataset", "files": given.data, **listed}
    if len(given.data) > 1:
        raise ConfigError("--data takes one cache. List several in a .bundle file.")
    files = {
        key: getattr(given, key) for key in ("alignment", "state_tying", "allophones", "corpus")
    }
    return {"class": "RasrCacheDataset", "features": given.data[0], **files, **listed}


def _demo(given: Namespace) -> None:
    if given.audio:
        write_demo_audio(given.output)
    else:
        run_demo(given.output, given.rasr, use_rasr=not given.no_rasr)


def _train(given: Namespace) -> None:
    api.train(given.config, data=_optional_data(given), options=given.options)


def _forward(given: Namespace) -> None:
    data = _optional_data(given)
    api.forward(
        _model(given),
        data,
        given.output,
        compress=given.gzip,
        repeat=given.repeat,
        force=given.force,
    )


def _priors(given: Namespace) -> None:
    if given.method == "counts":  # They need no weights, so there need be no checkpoint yet.
        given.options = f"allow_random_model_init:true,{given.options}".rstrip(",")
    model, data = _model(given), _optional_data(given)
    output = given.output or configured_output(model)
    api.priors(model, data, output, method=given.method, force=given.force)


def _run_task(given: Namespace) -> None:
    run_task(given.config, parse_override_arguments(given.overrides))


def _eval(given: Namespace) -> None:
    with output_lines(given) as write:
        result = api.evaluate(_model(given), _optional_data(given))
        write("segment", "count", "score", "error")
        for row in [*result.segments * given.by_segment, result.total]:
            write(row.name, row.count, f"{row.score:.6f}", f"{row.error_rate:.6f}")


def _classify(given: Namespace) -> None:
    with output_lines(given) as write:
        for name, labels in api.classify(_model(given), _data(given)):
            write(name, " ".join(labels))


def _analyze(given: Namespace) -> None:
    if given.phonemes and not given.state_tying:
        raise ConfigError("--phonemes needs --state-tying.")
    result = api.analyze(
        _model(given),
        _data(given),
        phonemes=given.state_tying if given.phonemes else None,
        table=given.table,
        plot=given.plot,
        force=given.force,
    )
    print(f"Frame error: {result.error_rate:.2%} of {result.counts.total()} frames\n")
    top = [(*pair, count) for pair, count in result.confusions()[: given.top]]
    print_table([("reference", "best", "frames"), *top])


def _export(given: Namespace) -> None:
    difference = api.export(_model(given), given.output, repeat=given.repeat, force=given.force)
    print(f"Wrote {printable(given.output)}; it is within {difference:.1e} of the live model.")


def _average(given: Namespace) -> None:
    is_config = len(given.models) == 1 and not is_checkpoint(given.models[0])
    names = ("epochs", "best", "score", "config", "options", "force")
    model = given.models[0] if is_config else given.models
    paths = api.average(model, given.output, **{name: getattr(given, name) for name in names})
    print(printable(f"Wrote {given.output}, the mean of {', '.join(map(str, paths))}."))


def _serve(given: Namespace) -> None:
    chosen = {"body_bytes": given.max_body_bytes, "frames": given.max_frames}
    chosen |= {"queue": given.max_queue, "result_seconds": given.result_seconds}
    limits = api.ServerLimits(**{name: value for name, value in chosen.items() if value})
    token = os.environ.get(TOKEN_VARIABLE)
    api.serve(_model(given), host=given.host, port=given.port, token=token, limits=limits)


def _rasr_config(given: Namespace) -> None:
    output = given.output or f"{given.mode}.config"
    names = ["model", "options", "input_dim", "classes", "sample_rate", "force"]
    names += [*RASR_PATHS, *RASR_SCALES]
    unset = api.rasr_config(given.mode, output, **{name: getattr(given, name) for name in names})
    command = [MODES[given.mode], f"--config={output}", *(f"--*.{name}=..." for name in unset)]
    print(f"Wrote {printable(output)}. Run it with: {printable(shlex.join(command))}")


def _info(given: Namespace) -> None:
    found = api.info(_model(given))
    print(f"Checkpoint: {printable(str(found.checkpoint))}")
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
        rows = [
            (
                epoch,
                f"{r.learning_rate:.3g}",
                *(f"{r.scores[k]:.4f}" if k in r.scores else "" for k in keys),
            )
            for epoch, r in history
        ]
        print()
        print_table([("epoch", "learning_rate", *keys), *rows])


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "build": recognition.build,
    "transcribe": recognition.transcribe,
    "wer": recognition.wer,
    "tune": recognition.tune,
    "demo": _demo,
    "train": _train,
    "forward": _forward,
    "priors": _priors,
    "eval": _eval,
    "classify": _classify,
    "analyze": _analyze,
    "export": _export,
    "average": _average,
    "run": _run_task,
    "returnn-root": lambda _: print(_RETURNN_ROOT),
    "serve": _serve,
    "rasr-config": _rasr_config,
    "info": _info,
}
