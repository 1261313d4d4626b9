"""The mean of several checkpoints, which usually recognises better than any of them."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sprint_bridge.nn.config.settings import ConfigSource, Settings
from sprint_bridge.nn.engine.returnn_copy import returnn_checkpoint, write_returnn_checkpoint
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.weights import in_our_layout, open_checkpoint, stored_graph
from sprint_bridge.nn.io.checkpoint import Checkpoint, write_checkpoint
from sprint_bridge.nn.io.learning_rates import read_history
from sprint_bridge.nn.io.model_files import ModelFiles, epoch_in_name, named_checkpoint
from sprint_bridge.nn.io.onnx_file import refuse_onnx
from sprint_bridge.nn.scoring.loading import find_model
from sprint_bridge.nn.scoring.naming import Overrides, model_settings
from sprint_bridge.util.arrays import Weights
from sprint_bridge.util.errors import ConfigError, DataError, some_of
from sprint_bridge.util.outputs import new_output


def average(
    model: ConfigSource | Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    epochs: Sequence[int] = (),
    best: int | None = None,
    score: str | None = None,
    config: ConfigSource | None = None,
    options: Overrides = None,
    force: bool = False,
) -> list[Path]:
    """Writes the mean weights as our `.h5`, or for `.index` as RETURNN's files.

    Args:
        model: a list of checkpoints, or a config together with `epochs` or `best`.
        best, score: take that many epochs with the lowest `score`, by default the dev score.
        config: with a list, the config that turns RETURNN's files into ours.

    Returns:
        The checkpoints that were averaged.
    """
    path = new_output(output, force)
    if path.suffix not in (".h5", ".index"):
        raise ConfigError(f"{path} must end in .h5, or in .index for RETURNN's form.")
    if isinstance(model, str | os.PathLike | Mapping):
        paths = _chosen_epochs(model_settings(model, None, config, options), epochs, best, score)
        config = model
    elif epochs or best or score or not model:
        raise ConfigError("Give either checkpoints, or a config with --epochs or --best.")
    else:
        paths = [named_checkpoint(os.fspath(name), "MODEL") for name in model]
    for source in paths:
        refuse_onnx(source)
    paths.sort(key=lambda path: epoch_in_name(path) or 0)
    graph = None
    if {source.suffix for source in paths} != {path.suffix}:
        graph = find_model(model_settings(paths[-1], None, config, options)).graph
    mean = _mean(paths, graph)
    if path.suffix == ".index":
        write_returnn_checkpoint(path, returnn_checkpoint(mean, graph) if graph else mean)
    else:
        write_checkpoint(path, mean)
    return paths


def _chosen_epochs(
    settings: Settings, epochs: Sequence[int], best: int | None, score: str | None
) -> list[Path]:
    if bool(epochs) == bool(best) or (score and not best) or not settings.loading.model:
        raise ConfigError(
            "Give several checkpoints, or a config with `model` and --epochs or --best."
        )
    files = ModelFiles(Path(settings.loading.model))
    if not best:
        return [files.existing(epoch) for epoch in epochs]
    if Path(settings.rates.file).is_file():
        history = read_history(Path(settings.rates.file))
    else:
        history = open_checkpoint(files.existing(None), training_state=False).history
    existing = files.epochs()
    scores = {epoch: record.scores for epoch, record in history.items() if epoch in existing}
    known = sorted({key for by_key in scores.values() for key in by_key})
    key = score or next((k for k in ("dev_score", "dev_score_output") if k in known), "dev_score")
    ranked = sorted((s[key], e) for e, s in scores.items() if math.isfinite(s.get(key, math.nan)))
    if not 0 < best <= len(ranked):
        raise ConfigError(
            f"{len(ranked)} checkpoints of {files.prefix} have the score `{key}`, but --best is "
            f"{best}. Change it, or --score to one of: {', '.join(known) or '(none is recorded)'}."
        )
    return [existing[epoch] for _, epoch in ranked[:best]]


def _mean(paths: Sequence[Path], graph: Graph | None) -> Checkpoint:
    """Holds one checkpoint at a time. With a `graph`, the result has our layout."""
    last = open_checkpoint(paths[-1], training_state=False)
    newest = in_our_layout(last, graph) if graph else last.weights
    # Counters, such as a step, stay those of the newest.
    sums = {name: np.zeros(a.shape) for name, a in newest.items() if a.dtype.kind == "f"}
    priors = []
    for path in paths:
        checkpoint = open_checkpoint(path, training_state=False)
        weights = in_our_layout(checkpoint, graph) if graph else checkpoint.weights
        if different := _differences(weights, newest) or _different_inputs(checkpoint, last):
            raise DataError(
                f"{path} and {paths[-1]} differ in {some_of(different)}. Only checkpoints of one "
                "network can be averaged."
            )
        for name, total in sums.items():
            total += weights[name]
        if checkpoint.log_prior is not None:
            priors.append(checkpoint.log_prior)
    means = {name: np.asarray(s / len(paths), newest[name].dtype) for name, s in sums.items()}
    has_prior = len(priors) == len(paths)
    return Checkpoint(
        description=last.description or (graph.describe() if graph else None),
        weights=dict(newest) | means,
        position=replace(last.position, finished=True),
        log_prior=np.logaddexp.reduce(priors) - math.log(len(priors)) if has_prior else None,
    )


def _differences(first: Weights, second: Weights) -> list[str]:
    shapes = [{(name, a.shape) for name, a in weights.items()} for weights in (first, second)]
    return sorted(name for name, _ in shapes[0] ^ shapes[1])


def _different_inputs(first: Checkpoint, second: Checkpoint) -> list[str]:
    graphs = [graph for graph in map(stored_graph, (first, second)) if graph]
    keys = ("preprocessing", "vocabularies", "front_end", "labels", "blank")
    return [key for key in keys if any(getattr(g, key) != getattr(graphs[0], key) for g in graphs)]
