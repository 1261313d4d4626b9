"""The stages that train a network. Each leaves model.config, model.h5 and prior.xml."""

import re
import shutil
from pathlib import Path

import numpy as np

from sprint_bridge.errors import BridgeError, ConfigError
from sprint_bridge.formats.atomic import write_file
from sprint_bridge.rasr.filterbank import BANDS
from sprint_bridge.recipe.hmm import HMM
from sprint_bridge.recipe.networks import Schedule, model_config
from sprint_bridge.recipe.stages import Result, stored_result
from sprint_bridge.recipe.workspace import Workspace
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.tasks.info import info
from sprint_bridge.tasks.priors import priors

TRAIN_FEATURES = "../train-features/features.bundle"
_CROSS_ENTROPY = 'loss="ce", loss_opts=loss_opts'
_FULL_SUM = 'loss="fast_bw", loss_opts={**loss_opts, "sprint_opts": automata}'
_PROBE_FRAMES = 1200


def trained_model(folder: Path) -> AcousticModel:
    return AcousticModel(folder / "model.h5", config=folder / "model.config")


def frame_step(model: AcousticModel) -> int:
    """Returns the number of input frames for which the network gives one output."""
    return round(_PROBE_FRAMES / len(model.log_posteriors(np.zeros((_PROBE_FRAMES, BANDS)))))


def check_own_network(path: Path, network: str, schedule: Schedule, scratch: Path) -> None:
    """Works out the shapes of a user's network, so that a mistake shows before any training."""
    options: dict[str, object] = {"num_outputs": 2, "model": "", "allow_random_model_init": True}
    write_file(scratch, model_config(network, schedule, _CROSS_ENTROPY, options).encode())
    try:
        _ = AcousticModel(scratch).computation
    except BridgeError as error:
        raise ConfigError(
            f"--model {path} must define `network` with a softmax `output`, on {BANDS} inputs. "
            f"As part of {scratch} it gives: {error}"
        ) from error
    scratch.unlink()


def train_by_full_sum(
    network: str, schedule: Schedule, classes: int, is_ctc: bool, seed: int, space: Workspace
) -> Result:
    """Sums over the paths of RASR's automata: those of CTC, or the HMM's for the flat start."""
    corpus = "../data/train.corpus.xml" if is_ctc else "../data/train-1.0.corpus.xml"
    variables = {"CORPUS": corpus, "LEXICON": "../data/train.lexicon.xml"}
    mode, settings = ("automata-ctc", {}) if is_ctc else ("automata", HMM)
    space.write_config(mode, variables, settings)
    options = {
        "num_outputs": classes,
        "random_seed": seed,
        "chunking": 0,
        "train": {"class": "RasrCacheDataset", "features": TRAIN_FEATURES, "corpus": corpus},
        "automata": {"sprintExecPath": "nn-trainer", "sprintConfigStr": f"--config={mode}.config"},
    }
    return _train(model_config(network, schedule, _FULL_SUM, options), schedule, space)


def train_on_alignment(
    network: str, schedule: Schedule, alignment: str, start: str | None, seed: int, space: Workspace
) -> Result:
    """`alignment` and `start` are stages; the weights of the second are the initial ones."""
    options = {
        "num_outputs": stored_result(space.folder.parent / "tying")["classes"],
        "random_seed": seed,
        "import_model_train_epoch1": start and f"../{start}/model.h5",
        "train": {
            "class": "RasrCacheDataset",
            "features": TRAIN_FEATURES,
            "corpus": "../data/train.corpus.xml",
            "alignment": f"../{alignment}/alignment.bundle",
            "state_tying": "../tying/state-tying.txt",
        },
    }
    return _train(model_config(network, schedule, _CROSS_ENTROPY, options), schedule, space)


def _train(config: str, schedule: Schedule, space: Workspace) -> Result:
    write_file(space.folder / "model.config", config.encode())
    space.train(schedule.epochs)
    shutil.copyfile(space.folder / f"models/am.{schedule.epochs:03d}.h5", space.folder / "model.h5")
    model = trained_model(space.folder)
    classes = len(priors(model, output=space.folder / "prior.xml", force=True))
    parameters = sum(layer.parameters for layer in info(model).layers)
    summary = f"{parameters:,} parameters, {classes} classes, {schedule.epochs} epochs"
    printed = (space.folder / "train.log").read_text("utf-8", "replace")
    skips = re.findall(r"Epoch \d+ skipped.*", printed)
    return {"summary": summary, "classes": classes, "warnings": skips[-1:]}
