"""The stages from audio to a recogniser, and what each of them depends on."""

import os
from dataclasses import replace
from pathlib import Path

from sprint_bridge.audio.log_mel import LogMel
from sprint_bridge.config.runtime import cpu_threads
from sprint_bridge.errors import ConfigError
from sprint_bridge.formats.system import FOLDER
from sprint_bridge.kernels.library import isa_number
from sprint_bridge.log import ensure_logging
from sprint_bridge.recipe.alignment import AlignmentStage
from sprint_bridge.recipe.assembly import AssemblyStage
from sprint_bridge.recipe.data_files import DataStage
from sprint_bridge.recipe.decoding import DevStage
from sprint_bridge.recipe.features import FeatureStage
from sprint_bridge.recipe.guesses import GUESSES
from sprint_bridge.recipe.model_config import NetworkSource, check_own_network
from sprint_bridge.recipe.networks import Sizes, blstm_network, flat_start_network
from sprint_bridge.recipe.plan import Plan, StageReport
from sprint_bridge.recipe.results import Labelling, Speech, TrainedModel
from sprint_bridge.recipe.task import Part, Sources, Task, read_task
from sprint_bridge.recipe.training import CrossEntropyStage, FullSumStage
from sprint_bridge.recipe.tying import TyingStage

_SPEEDS = (0.9, 1.0, 1.1)
_FIRST_SHARE = 0.25  # of the passes, for the model that realigns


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
        skip_unknown: whether to leave out training segments with unknown words, or to guess those.
        jobs: how many threads compute features and search; by default one for each core.
    """
    ensure_logging()
    _check_choices(topology, labels, lexicon is not None)
    isa_number()  # The aligner and the search need the native library.
    sources = Sources(
        train=Path(train),
        dev=Path(dev),
        lexicon=Path(lexicon) if lexicon else None,
        lm=Path(lm) if lm else None,
        audio_dir=os.fspath(audio_dir or ""),
        guesses=Path(output, "data", GUESSES),
    )
    task = read_task(sources, labels == "characters", skip_unknown)
    plan = Plan(Path(output).absolute(), max(jobs or cpu_threads(), 1))
    stage = DataStage(task, sources.lm, is_ctc=topology == "ctc")
    _Recipe(plan, stage, Path(model) if model else None, seed).add_stages()
    return plan.run()


def _check_choices(topology: str, labels: str, has_lexicon: bool) -> None:
    if topology not in ("hmm", "ctc") or labels not in ("phonemes", "characters"):
        raise ConfigError("The topology must be hmm or ctc, and the labels phonemes or characters.")
    if labels == "characters" and topology != "ctc":
        raise ConfigError("--labels characters needs --topology ctc.")
    if labels == "phonemes" and not has_lexicon:
        raise ConfigError("Give --lexicon, or do without by --topology ctc --labels characters.")


class _Recipe:
    """Adds the stages of a hybrid or a CTC system to a plan."""

    def __init__(self, plan: Plan, data: DataStage, own_network: Path | None, seed: int) -> None:
        task: Task = data.task
        self._plan = plan
        self._seed = seed
        self._is_ctc = data.is_ctc
        self._sizes = sizes = Sizes(task.train.hours)
        self._front_end = LogMel(task.sample_rate)
        self._network: NetworkSource = own_network or blstm_network(sizes.levels, sizes.units)
        if own_network:
            check_own_network(own_network, sizes.cross_entropy(1), self._front_end.dimension)
        self._data = plan.add("data", data)
        self._train = self._add_features(task.train, _SPEEDS)
        self._dev = self._add_features(task.dev, (1.0,))

    def add_stages(self) -> None:
        labelling = Labelling(self._data.train_lexicon)
        if self._is_ctc:
            stage = FullSumStage(
                self._network, self._sizes.ctc(), self._train, labelling, self._seed
            )
            model = self._plan.add("training", stage)
            cart = None
        else:
            model, cart = self._add_hybrid(labelling)
        search = self._plan.add("tuning", replace(self._dev_stage(model, cart), tunes=True))
        self._plan.add(FOLDER, AssemblyStage(model, search))

    def _add_features(self, part: Part, speeds: tuple[float, ...]) -> Speech:
        utterances = dict(zip(part.segment_names, part.utterances, strict=True))
        stage = FeatureStage(utterances, part.audio_digest, self._front_end, speeds)
        features = self._plan.add(f"{part.name}-features", stage)
        return Speech(features, dict(zip(part.segment_names, part.transcripts, strict=True)))

    def _add_hybrid(self, monophones: Labelling) -> tuple[TrainedModel, Path]:
        """Returns the last model, and its decision tree."""
        add = self._plan.add
        sizes = self._sizes
        train = self._train
        unchanged = replace(train, features=replace(train.features, speeds=(1.0,)))
        flat = FullSumStage(
            flat_start_network(), sizes.flat_start(), unchanged, monophones, self._seed
        )
        model = add("flat-start", flat)
        add("flat-start-dev", self._dev_stage(model, None))
        alignment = add("alignment", AlignmentStage(model, train, monophones))
        tying = add("tying", TyingStage(train.features, alignment, monophones, sizes.most_states))
        triphones = replace(monophones, cart=tying.cart)
        first = CrossEntropyStage(
            network=self._network,
            regimen=sizes.cross_entropy(_FIRST_SHARE),
            speech=train,
            labelling=triphones,
            seed=self._seed,
            alignment=alignment,
            tying=tying,
            start=None,
        )
        model = add("training", first)
        add("training-dev", self._dev_stage(model, tying.cart))
        alignment = add("realignment", AlignmentStage(model, train, triphones))
        regimen = sizes.cross_entropy(1 - _FIRST_SHARE)
        second = replace(first, regimen=regimen, alignment=alignment, start=model)
        return add("retraining", second), tying.cart

    def _dev_stage(self, model: TrainedModel, cart: Path | None) -> DevStage:
        return DevStage(model, Labelling(self._data.lexicon, cart), self._data.lm, self._dev)
