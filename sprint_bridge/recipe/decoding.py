"""The stages that recognise the dev set, and the one that puts the recogniser together."""

import functools
import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from sprint_bridge.formats.atomic import write_file
from sprint_bridge.rasr.processes import Job
from sprint_bridge.rasr.search_files import CONFIG
from sprint_bridge.recipe.hmm import HMM, tied_by
from sprint_bridge.recipe.search_lexicon import write_state_lexicon
from sprint_bridge.recipe.stages import Result, stored_result
from sprint_bridge.recipe.training import frame_step, trained_model
from sprint_bridge.recipe.workspace import Workspace
from sprint_bridge.recogniser.recogniser import DESCRIPTION, Description
from sprint_bridge.search.tuning import descend
from sprint_bridge.tasks.forwarding import forward
from sprint_bridge.tasks.stored_recognition import errors_in_rasr
from sprint_bridge.tasks.wer import wer

_SEARCH = "flf-lattice-tool.network.search"
_TUNED = {"lm": f"{_SEARCH}.lm.scale", "prior": f"{_SEARCH}.label-scorer.priori-scale"}


@dataclass(frozen=True)
class Decoding:
    """The stage that made a model, and its kind: `monophone`, `triphone` or `ctc`."""

    model: str
    kind: str

    @property
    def model_files(self) -> list[str]:
        return [f"{self.model}/{name}" for name in ("model.config", "model.h5", "prior.xml")]

    @property
    def files(self) -> list[str]:
        """Returns all that recognition depends on."""
        tying = ["tying/cart.xml"] if self.kind == "triphone" else []
        return [*self.model_files, *tying, "data/lexicon.xml", "data/lm.arpa"]

    @property
    def default_scales(self) -> dict[str, float]:
        return {"lm": 1.0, "prior": 0.2} if self.kind == "ctc" else {"lm": 6.0, "prior": 0.4}


def recognise_dev(decoding: Decoding, space: Workspace) -> Result:
    job = _dev_job(decoding, space)
    space.run(job)
    return {"errors": asdict(wer(job.log).total)}


def tune_scales(decoding: Decoding, segments: int, space: Workspace) -> Result:
    count = functools.partial(errors_in_rasr, _dev_job(decoding, space), _TUNED, space.jobs)
    tuning = descend(count, decoding.default_scales)
    scales, untuned = tuning.best.scales, 100 * tuning.trials[0].counts.rate
    summary = f"LM scale {scales['lm']:g}, prior scale {scales['prior']:g}; {untuned:.2f} % before"
    return {"summary": summary, "errors": asdict(tuning.best.counts), "scales": scales}


def assemble(decoding: Decoding, sample_rate: int, space: Workspace) -> Result:
    """Copies all that recognition needs, so that this folder works alone."""
    for name in (*decoding.model_files, "tuning/lexicon.xml", "data/lm.arpa"):
        shutil.copyfile(space.folder.parent / name, space.folder / Path(name).name)
    scales = stored_result(space.folder.parent / "tuning")["scales"]
    job = _write_config(decoding, {"LM": "lm.arpa", "PRIOR": "prior.xml"}, scales, space)
    job.log.with_suffix(".config").rename(space.folder / CONFIG)
    is_ctc = decoding.kind == "ctc"
    step = frame_step(trained_model(space.folder)) if is_ctc else 1
    description = Description("ctc" if is_ctc else "hmm", sample_rate, step)
    write_file(space.folder / DESCRIPTION, json.dumps(asdict(description), indent=1).encode())
    return {}


def _dev_job(decoding: Decoding, space: Workspace) -> Job:
    """Runs the network once, and returns the job that searches its log posteriors."""
    system, lexicon = space.folder.parent, space.folder / "lexicon.xml"
    if decoding.kind == "ctc":
        shutil.copyfile(system / "data/lexicon.xml", lexicon)
    else:
        hmm = tied_by("../tying/cart.xml") if decoding.kind == "triphone" else HMM
        files = {"LEXICON": "../data/lexicon.xml", "TYING_DUMP": "state-tying.txt"}
        space.run(space.write_config("state-tying", files, hmm))
        classes = stored_result(system / decoding.model)["classes"]
        tying = space.folder / files["TYING_DUMP"]
        write_state_lexicon(system / "data/lexicon.xml", tying, classes, lexicon)
    model, features = (
        trained_model(system / decoding.model),
        system / "dev-features/features.bundle",
    )
    data = {"class": "RasrCacheDataset", "features": str(features)}
    forward(model, data, space.folder / "posteriors.cache", repeat=decoding.kind != "ctc")
    variables = {
        "CORPUS": "../data/dev.corpus.xml",
        "FEATURES": "posteriors.cache",
        "LM": "../data/lm.arpa",
        "PRIOR": f"../{decoding.model}/prior.xml",
    }
    return _write_config(decoding, variables, decoding.default_scales, space)


def _write_config(
    decoding: Decoding, variables: dict[str, str], scales: dict[str, float], space: Workspace
) -> Job:
    mode = "recognize-ctc-cache" if decoding.kind == "ctc" else "recognize-states"
    settings = {
        "*.lm.scale": scales["lm"],
        "*.priori-scale": scales["prior"],
        "*.prior-file": variables["PRIOR"],
    }
    return space.write_config(mode, variables | {"LEXICON": "lexicon.xml"}, settings)
