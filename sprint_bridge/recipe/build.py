"""The stages from audio to a recogniser, and what each of them depends on."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sprint_bridge.config.runtime import cpu_threads
from sprint_bridge.errors import ConfigError
from sprint_bridge.log import ensure_logging
from sprint_bridge.rasr.tools import require_tools
from sprint_bridge.recipe import networks, training
from sprint_bridge.recipe.alignment import align
from sprint_bridge.recipe.data_files import SPEEDS, write_data_files
from sprint_bridge.recipe.decoding import Decoding, assemble, recognise_dev, tune_scales
from sprint_bridge.recipe.features import extract_features
from sprint_bridge.recipe.hmm import HMM, tied_by
from sprint_bridge.recipe.stages import Stage, StageRunner, claimed
from sprint_bridge.recipe.task import Sources, Task, read_task
from sprint_bridge.recipe.tying import tie_states
from sprint_bridge.recogniser.recogniser import FOLDER
from sprint_bridge.search.word_errors import ErrorCounts

_TOOLS = {
    "ctc": ("feature-extraction", "nn-trainer", "flf-tool"),
    "hmm": (
        *("feature-extraction", "nn-trainer", "flf-tool"),
        *("acoustic-model-trainer", "allophone-tool"),
    ),
}
_TRAIN_DATA = ("data/train.corpus.xml", "data/train.lexicon.xml", "train-features/*.cache")
_DEV_DATA = ("data/dev.corpus.xml", "dev-features/*.cache")
_FIRST_SHARE = 0.25  # of the passes, for the model that realigns


@dataclass(frozen=True)
class StageReport:
    """A row of the table that `build` ends with. `dev` is set if the stage recognises that set."""

    name: str
    seconds: float
    summary: str
    dev: ErrorCounts | None


def build(
    train: str | os.PathLike[str],
    dev: str | os.PathLike[str],
    lexicon: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "system",
    *,
    lm: str | os.PathLike[str] | None = None,
    audio_dir: str | os.PathLike[str] | None = None,
    topology: str = "hmm",
    labels: str = "phonemes",
    model: str | os.PathLike[str] | None = None,
    skip_unknown: bool = False,
    jobs: int | None = None,
    seed: int = 0,
) -> list[StageReport]:
    """Builds a system for `Recogniser` in the folder `output`, or brings that up to date.

    >>> build("data/train", "data/dev", "words.dic", "system")

    Args:
        train, dev: Kaldi data folders, or Bliss corpora whose audio is in `audio_dir`.
        lexicon: a CMU, Kaldi or Bliss lexicon. Characters as `labels` need none.
        lm: an ARPA language model; by default the unigram model of the training transcripts.
        topology, labels: `hmm` or `ctc`; `phonemes`, or for CTC `characters`.
        model: a Python config whose `network` replaces the BLSTM.
        skip_unknown: whether to leave out training segments with words that the lexicon lacks.
        jobs: how many of RASR's processes run at once; by default one for each core.
    """
    ensure_logging()
    _check_choices(topology, labels, lexicon is not None)
    require_tools(_TOOLS[topology], "`build`")
    lexicon_path, lm_path, own = (Path(path) if path else None for path in (lexicon, lm, model))
    sources = Sources(Path(train), Path(dev), lexicon_path, lm_path, os.fspath(audio_dir or ""))
    task = read_task(sources, labels == "characters", skip_unknown)
    sizes, system = networks.Sizes(task.train.hours), Path(output).absolute()
    network = networks.main_network(sizes, own)
    with claimed(system):
        if own:
            training.check_own_network(
                own, network, sizes.cross_entropy(1), system / "check.config"
            )
        inventory = write_data_files(system / "data", task, topology == "ctc")
        plan = _Plan(task, sizes, network, len(inventory), seed)
        stages = [*plan.features(), *(plan.ctc() if topology == "ctc" else plan.hybrid())]
        results = StageRunner(system, stages, max(jobs or cpu_threads(), 1)).run()
    return [
        StageReport(
            name,
            result["seconds"],
            result.get("summary", ""),
            ErrorCounts(**result["errors"]) if "errors" in result else None,
        )
        for name, result in results.items()
    ]


def _check_choices(topology: str, labels: str, has_lexicon: bool) -> None:
    if topology not in _TOOLS or labels not in ("phonemes", "characters"):
        raise ConfigError("The topology must be hmm or ctc, and the labels phonemes or characters.")
    if labels == "characters" and topology != "ctc":
        raise ConfigError("--labels characters needs --topology ctc.")
    if labels == "phonemes" and not has_lexicon:
        raise ConfigError("Give --lexicon, or do without by --topology ctc --labels characters.")


@dataclass(frozen=True)
class _Plan:
    """Makes the stages. Their costs are seconds measured for an hour of audio."""

    task: Task
    sizes: networks.Sizes
    network: str
    phonemes: int  # with silence or blank
    seed: int

    def features(self) -> Iterator[Stage]:
        rate = self.task.sample_rate
        for name, part in (("train", self.task.train), ("dev", self.task.dev)):
            make = partial(extract_features, name, part, rate)
            cost = 8 * part.hours * len(SPEEDS[name])
            yield Stage(f"{name}-features", make, (), (part.audio_digest, rate), cost)

    def ctc(self) -> Iterator[Stage]:
        schedule = self.sizes.ctc()
        given = (self.network, schedule, self.phonemes, True, self.seed)
        make = partial(training.train_by_full_sum, *given)
        yield Stage("training", make, _TRAIN_DATA, given, self._cost_of(schedule), resumes=True)
        yield from self._last_stages(Decoding("training", "ctc"))

    def hybrid(self) -> Iterator[Stage]:
        schedule, monophones = self.sizes.flat_start(), 3 * self.phonemes - 2
        given = (networks.FLAT_START, schedule, monophones, False, self.seed)
        cost = 10 + 10 * self.sizes.hours * schedule.epochs / schedule.parts
        make = partial(training.train_by_full_sum, *given)
        yield Stage("flat-start", make, _TRAIN_DATA, given, cost, resumes=True)
        yield self._dev_stage(Decoding("flat-start", "monophone"))
        yield self._alignment("alignment", "flat-start", HMM)
        most, inputs = self.sizes.most_states, (*_TRAIN_DATA, "alignment/*.cache")
        yield Stage("tying", partial(tie_states, "alignment", most), inputs, most, 3)
        yield self._training("training", _FIRST_SHARE, "alignment", None)
        yield self._dev_stage(Decoding("training", "triphone"))
        yield self._alignment("realignment", "training", tied_by("../tying/cart.xml"))
        yield self._training("retraining", 1 - _FIRST_SHARE, "realignment", "training")
        yield from self._last_stages(Decoding("retraining", "triphone"))

    def _alignment(self, name: str, model: str, hmm: dict[str, str]) -> Stage:
        segments = len(self.task.train.utterances) * len(SPEEDS["train"])
        inputs = (*_TRAIN_DATA, f"{model}/model.h5", f"{model}/prior.xml")
        return Stage(name, partial(align, model, hmm, segments), inputs, hmm, 50 * self.sizes.hours)

    def _training(self, name: str, share: float, alignment: str, start: str | None) -> Stage:
        schedule = self.sizes.cross_entropy(share)
        given = (self.network, schedule, alignment, start, self.seed)
        inputs = [*_TRAIN_DATA, f"{alignment}/*.cache", "tying/state-tying.txt"]
        inputs += [f"{start}/model.h5"] if start else []
        make = partial(training.train_on_alignment, *given)
        return Stage(name, make, inputs, given, self._cost_of(schedule), resumes=True)

    def _cost_of(self, schedule: networks.Schedule) -> float:
        size = self.sizes.levels / 2 * (self.sizes.units / 128) ** 2
        overlap = 1 if schedule.chunking == "0" else 2
        return 10 + 32 * overlap * size * self.sizes.hours * schedule.epochs / schedule.parts

    def _dev_stage(self, decoding: Decoding) -> Stage:
        make, inputs = partial(recognise_dev, decoding), (*decoding.files, *_DEV_DATA)
        return Stage(f"{decoding.model}-dev", make, inputs, decoding, 40 * self.task.dev.hours)

    def _last_stages(self, decoding: Decoding) -> Iterator[Stage]:
        make = partial(tune_scales, decoding, len(self.task.dev.utterances))
        inputs = (*decoding.files, *_DEV_DATA)
        yield Stage("tuning", make, inputs, decoding, 400 * self.task.dev.hours)
        rate, inputs = self.task.sample_rate, (*decoding.files, "tuning/stage.json")
        yield Stage(FOLDER, partial(assemble, decoding, rate), inputs, (decoding, rate), 1)
