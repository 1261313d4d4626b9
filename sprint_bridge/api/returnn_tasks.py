"""Runs the `task` that a config names, on the config's data, as RETURNN's rnn.py does."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sprint_bridge.api.datasets import chosen_data
from sprint_bridge.api.scoring import configured_output, evaluate, forward, priors
from sprint_bridge.api.training import train
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.config.tasks import EvalReport, check_task
from sprint_bridge.nn.scoring.evaluation import Evaluation, Score
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import log, printable


def run_task(config: str | os.PathLike[str], overrides: Mapping[str, Any]) -> None:
    settings = Settings.for_task(config, overrides, "train")
    task = settings.task.name
    check_task(task)
    if task == "train":
        train(
            config,
            options={**overrides, "save_returnn_checkpoints": settings.task.saves_for_returnn},
        )
        return
    settings.start_logging()
    options = {**overrides, "task": task}
    if task == "forward":
        model = AcousticModel(config, options=options)
        output = settings.task.output_file or f"dump-fwd-epoch-{model.epoch}.hdf"
        forward(model, output=output, force=settings.task.replaces_output)
    elif task == "compute_priors":
        model = AcousticModel(config, options=options)
        priors(model, output=configured_output(model))
    elif task == "eval":
        report = settings.eval_report
        layer = report.layer or "output"
        model = AcousticModel(config, layer=layer, options=options)
        _evaluate_all(model, list(settings.evaluation_sets()), layer, report)


def _evaluate_all(model: AcousticModel, names: list[str], layer: str, report: EvalReport) -> None:
    if not names:
        raise ConfigError("The task `eval` needs `dev`, `eval` or `eval_datasets`.")
    if report.segment_file and len(names) > 1:
        raise ConfigError(f"`eval_output_file_per_seq` holds one dataset, not {', '.join(names)}.")
    totals = {}
    for name in names:
        result = evaluate(model, chosen_data(model, None, [name]))
        score = result.total.score
        error = result.total.error_rate
        log.info("%s: score %.6f error %.6f", name, score, error)
        totals[name] = {"error": {f"error:{layer}": error}, "score": {f"cost:{layer}": score}}
        if report.segment_file:
            write_file(Path(report.segment_file), _by_segment(result, report).encode())
    if report.file:
        write_file(Path(report.file), f"{totals!r}\n".encode())


def _by_segment(result: Evaluation, report: EvalReport) -> str:
    def row(score: Score) -> dict[str, object]:
        values = {"seq_tag": score.name, "seq_len": score.count}
        values |= {"score": score.score, "error": score.error_rate}
        return {column: values[column] for column in report.columns}

    if report.as_python:
        return "{\n" + "".join(f"{s.name!r}: {row(s)!r},\n" for s in result.segments) + "}\n"
    return "".join(printable(";".join(map(str, row(s).values()))) + "\n" for s in result.segments)
