"""What `info` prints of one model, and of several."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sprint_bridge.cli.printing import print_table
from sprint_bridge.nn.io.learning_rates import History, score_keys
from sprint_bridge.util.log import printable

if TYPE_CHECKING:  # `--help` must work without NumPy.
    from sprint_bridge.nn.models.info import ModelInfo


def print_model(found: "ModelInfo") -> None:
    print(f"Checkpoint: {printable(str(found.checkpoint))}")
    if found.onnx:
        print(f"ONNX: {printable(found.onnx)}")
    else:
        print(f"Epoch: {_epoch(found)}")
    print(f"Inputs: {found.input_dim}")
    print(f"Parameters: {found.parameters:,}")
    print(f"Prior: {'stored' if found.has_prior else 'none'}\n")
    layers = [
        (x.name, x.kind, x.outputs or "", f"{x.parameters:,}", ", ".join(x.sources))
        for x in found.layers
    ]
    print_table([("layer", "class", "outputs", "parameters", "from"), *layers])
    if history := found.history:
        keys = score_keys([history])
        rows = [("epoch", "learning_rate", *keys)]
        for epoch, record in sorted(history.items()):
            scores = (_score(history, epoch, key) for key in keys)
            rows.append((str(epoch), f"{record.learning_rate:.3g}", *scores))
        print()
        print_table(rows)


def print_comparison(models: Mapping[str, "ModelInfo"]) -> None:
    """Prints each model's scores in its epoch, and then its main score in every epoch."""
    keys = score_keys(found.history for found in models.values())
    measures = {name: _main_score(found.history) for name, found in models.items()}
    rows = [("model", "epoch", "parameters", *keys, "best_epoch")]
    for name, found in models.items():
        scores = (_score(found.history, found.epoch, key) for key in keys)
        best = _best_epoch(found.history, measures[name])
        rows.append((name, _epoch(found), f"{found.parameters:,}", *scores, best))
    print_table(rows)
    histories = {name: found.history for name, found in models.items() if measures[name]}
    if histories:
        rows = [("", *histories), ("epoch", *(measures[name] for name in histories))]
        for epoch in sorted({e for h in histories.values() for e in h if h[e].scores}):
            scores = (_score(history, epoch, measures[name]) for name, history in histories.items())
            rows.append((str(epoch), *scores))
        print()
        print_table(rows)


def _epoch(found: "ModelInfo") -> str:
    return f"{found.epoch}{'' if found.finished else ' (unfinished)'}"


def _score(history: History, epoch: int, key: str) -> str:
    scores = history[epoch].scores if epoch in history else {}
    return f"{scores[key]:.4f}" if key in scores else ""


def _main_score(history: History) -> str:
    """Returns the name of the output's dev score, or of what comes closest."""
    keys = score_keys([history])
    starts = ("dev_score_output", "dev_score", "train_score_output", "train_score")
    return next((key for start in starts for key in keys if key.startswith(start)), "")


def _best_epoch(history: History, key: str) -> str:
    values = {epoch: record.scores.get(key, math.nan) for epoch, record in history.items()}
    ranked = sorted((value, epoch) for epoch, value in values.items() if math.isfinite(value))
    return str(ranked[0][1]) if ranked else ""
