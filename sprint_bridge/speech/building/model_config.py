"""The config with which a build trains one of its own networks, or a user's."""

from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from sprint_bridge.nn.config.files import read_config
from sprint_bridge.nn.config.network import Preprocessing
from sprint_bridge.nn.models.config_check import check
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.networks import NetworkDict, Regimen
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import BridgeError, ConfigError
from sprint_bridge.util.text import read_text

# One of ours, or the Python config of --model.
NetworkSource: TypeAlias = NetworkDict | Path


def training_config(
    source: NetworkSource, regimen: Regimen, loss: str, inputs: int, classes: int
) -> dict[str, Any]:
    """A user's config may change the first settings, but not the later ones."""
    is_chunked = regimen.chunking != "0"
    config: dict[str, Any] = {
        "window": 1,
        "chunking": regimen.chunking,
        # Whole segments of about one length waste little on padding.
        "batching": "random" if is_chunked else "laplace:.100",
        "shuffle_batches": is_chunked,
        "batch_size": regimen.batch_frames,
        "optimizer": {"class": "adam", "epsilon": 1e-8},
        "learning_rate": regimen.learning_rate,
    }
    if regimen.warm_up_steps:
        config["dynamic_learning_rate"] = partial(_warming_up, regimen.warm_up_steps)
    if isinstance(source, Path):
        config |= read_config(str(source), {"task": "train"})
        output = config["network"]["output"] | {"loss_opts": config.get("loss_opts", {})}
    else:
        config["network"] = source
        output = source["output"]
    output = {key: value for key, value in output.items() if key != "n_out"}
    # The rate holds for a third of the epochs, and then falls evenly.
    shares = [min(1.5 * (1 - epoch / regimen.sub_epochs), 1) for epoch in range(regimen.sub_epochs)]
    return config | {
        **dict.fromkeys(("train", "dev", "eval", "extern_data", "load", "pretrain")),
        "network": config["network"] | {"output": output | {"target": "classes", "loss": loss}},
        "num_inputs": inputs * config["window"],
        "num_outputs": classes,
        "partition_epoch": regimen.partition_epoch,
        "num_epochs": regimen.sub_epochs,
        "learning_rates": [config["learning_rate"] * share for share in shares],
        "learning_rate_control": "constant",
        "cleanup_old_models": {"keep_last_n": 1, "keep_best_n": 0, "keep": []},
        "save_interval": 1,
        "buffer_megabytes": 2,  # What waits there counts as done.
        "on_bad_segment": "skip",
        "subsample_alignment": True,
        "bfloat16_products": regimen.has_bfloat16_products,
    }


def _warming_up(steps: int, global_train_step: Any, learning_rate: Any, **_: Any) -> float:
    return float(learning_rate) * min((int(global_train_step) + 1) / steps, 1)


def check_own_network(path: Path, regimen: Regimen, inputs: int, is_head: bool = False) -> None:
    """Works out the shapes of a user's network, so that a mistake shows before any training."""
    try:
        config = training_config(path, regimen, "ce", inputs, classes=2) | {"model": "unused"}
        check(config)
        model = AcousticModel(config | {"allow_random_model_init": True})
        if is_head and (model.needs_code or model.graph.preprocessing != Preprocessing()):
            raise ConfigError("On an encoder it can have no code of its own, and no `window`.")
    except (BridgeError, LookupError, TypeError) as error:
        raise ConfigError(
            f"--model {path} must be a Python config that defines `network` with a softmax "
            f"`output`, on {inputs} inputs. It gives: {error}"
        ) from error


def write_code(path: Path, own: Path, config: dict[str, Any]) -> None:
    """Copies a user's config, with the sizes that make it the trained network's."""
    sizes = [f"{key} = {config[key]}" for key in ("num_inputs", "num_outputs")]
    added = ["extern_data = pretrain = None", 'network["output"].pop("n_out", None)', *sizes]
    write_file(path, "\n".join(["#!returnn", read_text(own, "config file"), *added, ""]).encode())
