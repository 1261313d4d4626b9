"""The commands that score data with a model. The data may come from a RASR child."""

import os
from collections.abc import Iterator

from sprint_bridge.api.datasets import Data, chosen_data, open_data
from sprint_bridge.nn.io.prior import floored, write_log_prior
from sprint_bridge.nn.scoring import analysis, evaluation
from sprint_bridge.nn.scoring.analysis import Analysis
from sprint_bridge.nn.scoring.evaluation import Evaluation
from sprint_bridge.nn.scoring.forwarding import write_outputs
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.priors import METHODS, estimated_prior
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.outputs import new_output


def evaluate(model: AcousticModel, data: Data | None = None) -> Evaluation:
    """Returns cross-entropy and frame error; for a CTC model, its loss and label error.

    Without `data` it takes the config's `dev`, or else its `eval`.
    """
    return evaluation.evaluate(model, chosen_data(model, data, ("dev", "eval")))


def classify(model: AcousticModel, data: Data) -> Iterator[tuple[str, list[str]]]:
    """Yields each segment's name and best labels."""
    yield from evaluation.classify(model, open_data(data, "data", model.settings))


def analyze(
    model: AcousticModel,
    data: Data,
    *,
    phonemes: str | os.PathLike[str] | None = None,
    table: str | os.PathLike[str] | None = None,
    plot: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Analysis:
    """Counts frames by reference and best class.

    Args:
        phonemes: a state tying, by which states are merged into their phonemes.
        table, plot: where to write the confusion matrix, as CSV and as PNG.
    """
    dataset = open_data(data, "data", model.settings)
    return analysis.analyze(model, dataset, phonemes, table, plot, force)


def forward(
    model: AcousticModel,
    data: Data | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    compress: bool = False,
    repeat: bool | None = None,
    force: bool = False,
) -> None:
    """Writes the layer's outputs as HDF, or as a RASR cache if the name ends in `.cache`.

    A cache gets the logarithm of a softmax, which is what `nn-precomputed-hybrid` decodes.
    `data` and `output` default to the config's `eval` and `output_file`.
    With `repeat`, the outputs of a network that shortens time are repeated to the input's rate.
    That is the default for a hybrid's cache, as RASR's HMM counts frames.
    """
    if output is None:
        task = model.settings.task
        output = configured_output(model)
        force = force or task.replaces_output
    path = new_output(output, force)
    write_outputs(model, chosen_data(model, data, ["eval"]), path, compress, repeat)


def priors(
    model: AcousticModel,
    data: Data | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    method: str = "mean",
    force: bool = False,
) -> Array:
    """Returns floored log priors [C], and writes them as text or, for `.xml`, in RASR's form.

    `method` is the mean posterior, the normalised mean of its logarithm, or the alignment's
    counts. Without `data`, the result is the prior that training stored. If there is none, or if
    the config's task is `compute_priors`, it is estimated on the config's `train`.
    """
    path = None if output is None else new_output(output, force)
    if method not in METHODS:
        raise ConfigError(f"The method is {method!r}, but must be one of {', '.join(METHODS)}.")
    stored = None
    if data is None and method == "mean":
        # `prior_file` may well name the file that is about to be written.
        source = model.source
        stored = model.log_prior if source.system else source.stored_log_prior(model.classes)
    if stored is not None and model.settings.task.name != "compute_priors":
        log_prior = stored
    elif data is None and not model.settings.named_set("train"):
        raise ConfigError(
            f"{model} holds no prior for this output by the method `{method}`. Give --data."
        )
    else:
        estimate = estimated_prior(model, chosen_data(model, data, ["train"]), method)
        log_prior = floored(estimate, "The prior")
    if path is not None:
        write_log_prior(path, log_prior)
    return log_prior


def configured_output(model: AcousticModel) -> str:
    if not (name := model.settings.task.output_file):
        raise ConfigError("A file to write is required: --output, or `output_file` in the config.")
    return name
