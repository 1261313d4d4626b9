"""The stages from audio to a recogniser, and what each of them depends on."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.frontends.whisper_mel import WhisperMel
from sprint_bridge.nn.io.system_files import FOLDER
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.parts import depth_of
from sprint_bridge.speech.building.alignment import AlignmentStage
from sprint_bridge.speech.building.assembly import AssemblyStage
from sprint_bridge.speech.building.augmentation import Augmentation
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.decoding import DevScoring, DevStage
from sprint_bridge.speech.building.depth import (
    HELD_OUT_EVERY,
    DepthStage,
    candidate_depths,
    probe_sample,
)
from sprint_bridge.speech.building.earlier_system import EarlierSystem
from sprint_bridge.speech.building.encoder import EncoderStage
from sprint_bridge.speech.building.features import FeatureStage
from sprint_bridge.speech.building.model_config import NetworkSource, check_own_network
from sprint_bridge.speech.building.networks import (
    EFFORTS,
    Effort,
    Regimen,
    Sizes,
    flat_start_network,
    is_trial,
    probe_network,
)
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.results import (
    AlignmentCache,
    Encoder,
    Features,
    Labelling,
    Speech,
    TrainedModel,
    TunedSearch,
)
from sprint_bridge.speech.building.training import TrainingStage
from sprint_bridge.speech.building.tying import TyingStage
from sprint_bridge.speech.building.untranscribed import LabellingStage
from sprint_bridge.speech.search.topology import CtcTopology, HmmTopology, Topology

_FIRST_SHARE = 0.25  # of the passes, for the model that realigns


class _Share(NamedTuple):
    """How much of the usual a CTC training gets. A short one cannot recover from a high rate."""

    effort: float
    learning_rate: float


_FROM_THE_START = _Share(1, 1)
_FROM_EARLIER_SYSTEM = _Share(0.5, 0.7)
_SELF_TRAINING = _Share(0.4, 0.4)


@dataclass(frozen=True)
class ModelChoices:
    """What a user has chosen of the model, after the defaults are filled in.

    Args:
        depth: the encoder's transformer layers; None to choose them on held-out data.
        fine_tunes: whether the whole encoder is trained at the end.
        may_spell: whether the search may spell OOV words, if the dev set shows a gain.
    """

    pretrained: Pretrained | None
    own_network: Path | None = None
    effort: Effort = EFFORTS["normal"]
    depth: int | None = None
    fine_tunes: bool = False
    earlier: EarlierSystem | None = None
    seed: int = 0
    may_spell: bool = True


class Recipe:
    """Adds the stages of a hybrid or a CTC system to a plan."""

    def __init__(self, plan: Plan, data: DataStage, choices: ModelChoices) -> None:
        self._plan = plan
        self._task = task = data.task
        pretrained, own_network = choices.pretrained, choices.own_network
        if pretrained and isinstance(pretrained.front_end, WhisperMel):
            # Whisper hears the level, and a head learns only that of its own corpus.
            front_end = replace(pretrained.front_end, normalised=True)
            pretrained = replace(pretrained, front_end=front_end)
        self._encoder = EncoderStage.of(pretrained) if pretrained else None
        self._choices = choices
        self._sizes = sizes = Sizes(task.train.hours, has_encoder=pretrained is not None)
        self._earlier = choices.earlier if choices.earlier and choices.earlier.head else None
        self._network: NetworkSource = own_network or sizes.network(data.topology.has_blank)
        if self._earlier and self._earlier.head:
            self._network = self._earlier.head
        bands = LogMel(task.sample_rate, normalised=True)
        if own_network:
            inputs = pretrained.output_dim if pretrained else bands.dimension
            check_own_network(own_network, sizes.cross_entropy(1), inputs, sizes.has_encoder)
        self._data = plan.add("data", data)
        self._labelling = Labelling(data.topology, self._data.train_lexicon)
        self._alignment: AlignmentCache | None = None
        self._upper: Path | None = None
        self._train = self._add_speech(task.train, bands)
        self._dev = self._add_speech(task.dev, bands)

    def add_stages(self) -> None:
        task, whole = self._task, self._encoder
        is_hybrid = self._labelling.kind.has_tied_states
        aligner = None
        if is_hybrid or (whole and not task.vocabulary.by_letters):
            aligner = self._add_flat_start()
        depth = self._choices.depth
        may_choose = depth is None and not self._choices.earlier
        if whole and may_choose and (chosen := self._add_probe(whole)):
            later = copy.copy(self)
            self._plan.revise_after(
                "depth", lambda: later._add_model(aligner, int(chosen.read_text()))
            )
            depth = candidate_depths(depth_of(whole.encoder))[-2]  # the slowest, for the estimate
        self._add_model(aligner, depth)

    def _add_model(self, aligner: TrainedModel | None, depth: int | None) -> None:
        task = self._task
        if self._encoder:
            self._add_encoder(self._encoder, depth)
        model = self._add_hybrid() if self._labelling.kind.has_tied_states else self._add_ctc()
        if task.untranscribed:
            model = self._add_self_training(model, task.untranscribed)
        if self._encoder and self._choices.fine_tunes:
            pretrained = self._encoder.encoder
            self._plan.add("frozen-dev", self._dev_stage(model))
            self._add_inputs("inputs", pretrained.front_end, None)
            regimen = self._sizes.fine_tuning(pretrained.parameters)
            stage = replace(self._training(regimen, model), network=None, upper=None)
            model = self._plan.add("fine-tuning", stage)
        search = self._add_tuning("tuning", model)
        assembly = AssemblyStage(
            model, search, self._data, self._labelling, aligner, task.is_unspaced, task.phrases
        )
        self._plan.add(FOLDER, assembly)

    def _labelling_for(self, kind: type[Topology]) -> Labelling:
        is_own = kind is self._labelling.kind
        return self._labelling if is_own else Labelling(kind, self._data.other_train_lexicon)

    def _add_flat_start(self) -> TrainedModel:
        """Returns the model that aligns best. A hybrid also gets an alignment and a tree."""
        train, labelling = self._train, self._labelling_for(HmmTopology)
        regimen = self._sizes.flat_start()
        one_speed = train.with_copies(Augmentation(has_noise=True))
        network = flat_start_network(self._sizes.hours)
        stage = TrainingStage(network, regimen, one_speed, labelling, self._choices.seed)
        model = self._plan.add("flat-start", stage)
        if not self._labelling.kind.has_tied_states:  # It only finds the worst transcripts.
            originals = train.with_copies(Augmentation())
            self._plan.add("alignment", AlignmentStage(model, originals, labelling))
            return model
        self._alignment = self._plan.add("alignment", AlignmentStage(model, train, labelling))
        tying = TyingStage(train.features, self._alignment, labelling, self._sizes.most_states)
        self._labelling = replace(labelling, cart=self._plan.add("tying", tying).cart)
        self._plan.add("flat-start-dev", replace(self._dev_stage(model), has_monophones=True))
        return model

    def _tuned_layers(self, depth: int, full_depth: int) -> int:
        choices = self._choices
        # A hybrid is trained on short chunks, which the encoder's layers would never see in use.
        if choices.own_network or self._labelling.kind.has_tied_states or depth < 2:
            return 0
        if choices.earlier:  # In a short time, a trained head learns more on a frozen encoder.
            return 0 if self._earlier else choices.effort.tuned_layers
        # Where its last layer serves best, the encoder knows the language, and would only forget.
        return 0 if depth == full_depth else choices.effort.tuned_layers

    def _add_encoder(self, whole: EncoderStage, depth: int | None) -> None:
        pretrained = whole.encoder
        tuned_layers = self._tuned_layers(depth or depth_of(pretrained), depth_of(pretrained))
        stage = replace(whole, depth=depth, tuned_layers=tuned_layers)
        stage = replace(stage, adds_fillers=self._earlier is None)
        lower, self._upper = self._plan.add("encoder", stage)
        self._add_inputs("encoded", pretrained.front_end, lower)

    def _add_probe(self, whole: EncoderStage) -> Path | None:
        """Returns the file of the best depth, or None if there is nothing to choose by."""
        pretrained = whole.encoder
        sample = replace(probe_sample(self._task.train), name="probe")
        depths = candidate_depths(depth_of(pretrained))
        if len(depths) < 2 or len(sample.utterances) < HELD_OUT_EVERY or is_trial(sample.hours):
            return None
        joined = self._plan.add("probe-encoder", replace(whole, side_by_side=tuple(depths)))
        inputs = self._add_features(sample, "encoded", pretrained.front_end, joined.lower)
        trained = dict(zip(sample.segment_names, sample.transcripts, strict=True))
        held_out = {name: trained.pop(name) for name in sample.segment_names[::HELD_OUT_EVERY]}
        labelling = self._labelling_for(CtcTopology)
        network = probe_network(depths, pretrained.output_dim)
        speech = Speech(inputs, inputs, trained)
        stage = TrainingStage(network, self._sizes.probe(), speech, labelling, self._choices.seed)
        probe = self._plan.add("probe", stage)
        choice = DepthStage(probe, replace(speech, transcripts=held_out), labelling, depths)
        return self._plan.add("depth", choice)

    def _add_hybrid(self) -> TrainedModel:
        regimen = self._sizes.cross_entropy(_FIRST_SHARE)
        model = self._plan.add("training", self._training(regimen))
        self._plan.add("training-dev", self._dev_stage(model))
        realignment = AlignmentStage(model, self._train, self._labelling)
        self._alignment = self._plan.add("realignment", realignment)
        regimen = self._sizes.cross_entropy(1 - _FIRST_SHARE)
        return self._plan.add("retraining", self._training(regimen, model))

    def _add_ctc(self) -> TrainedModel:
        regimen = self._ctc_regimen(_FROM_EARLIER_SYSTEM if self._earlier else _FROM_THE_START)
        return self._plan.add("training", self._training(regimen))

    def _add_self_training(self, model: TrainedModel, audio: DataSet) -> TrainedModel:
        search = self._add_tuning("first-tuning", model)
        like = self._train.inputs
        inputs = self._add_features(audio, "inputs", like.front_end, like.encoder)
        utterances = dict(zip(audio.segment_names, audio.utterances, strict=True))
        stage = LabellingStage(model, search, self._labelling, self._data.words, inputs, utterances)
        labelled = self._plan.add("model-labels", stage)
        training = self._training(self._ctc_regimen(_SELF_TRAINING, labelled.hours), model)
        return self._plan.add("self-training", replace(training, model_labelled=labelled))

    def _ctc_regimen(self, share: _Share, model_labelled_hours: float = 0) -> Regimen:
        sizes = replace(self._sizes, hours=self._sizes.hours + model_labelled_hours)
        if not self._encoder:
            return sizes.ctc(share.effort)
        effort = self._choices.effort if self._upper else EFFORTS["quick"]
        own = self._train.inputs
        epoch_hours = own.hours * own.augmentation.growth + model_labelled_hours
        regimen = sizes.ctc_on_encoder(effort.scaled(share.effort), epoch_hours, own.dimension)
        return replace(regimen, learning_rate=regimen.learning_rate * share.learning_rate)

    def _training(self, regimen: Regimen, start: TrainedModel | None = None) -> TrainingStage:
        return TrainingStage(
            network=self._network,
            regimen=regimen,
            speech=self._train,
            labelling=self._labelling,
            seed=self._choices.seed,
            alignment=self._alignment,
            start=start,
            upper=self._upper,
            earlier=None if start else self._earlier,
        )

    def _add_tuning(self, name: str, model: TrainedModel) -> TunedSearch:
        may_spell = self._choices.may_spell and not self._task.phrases
        stage = replace(self._dev_stage(model), tunes=True, may_spell=may_spell)
        return self._plan.add(name, stage)

    def _dev_stage(self, model: TrainedModel) -> DevStage:
        labelling = replace(self._labelling, lexicon=self._data.dev_lexicon)
        scoring = DevScoring.of(self._task.dev, self._task.lexicon)
        return DevStage(model, labelling, self._data.dev_lm, self._dev, scoring)

    def _add_speech(self, data_set: DataSet, bands: LogMel) -> Speech:
        features = self._add_features(data_set, "features", bands, None)
        transcripts = dict(zip(data_set.segment_names, data_set.transcripts, strict=True))
        return Speech(features, features, transcripts)

    def _add_inputs(self, name: str, front_end: FrontEnd, encoder: Encoder | None) -> None:
        """Changes what the networks of the later stages read."""
        train = self._add_features(self._task.train, name, front_end, encoder)
        dev = self._add_features(self._task.dev, name, front_end, encoder)
        self._train = replace(self._train, inputs=train)
        self._dev = replace(self._dev, inputs=dev)

    def _add_features(
        self, data_set: DataSet, name: str, front_end: FrontEnd, encoder: Encoder | None
    ) -> Features:
        utterances = dict(zip(data_set.segment_names, data_set.utterances, strict=True))
        is_train = data_set is self._task.train
        copies = Augmentation(self._sizes.speeds, has_noise=True) if is_train else Augmentation()
        stage = FeatureStage(utterances, data_set.audio_digest, front_end, copies, encoder)
        return self._plan.add(f"{data_set.name}-{name}", stage)
