"""The stages from audio to a recogniser, and what each of them depends on."""

from dataclasses import replace
from pathlib import Path

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.frontends.log_mel import LogMel
from sprint_bridge.nn.frontends.whisper_mel import WhisperMel
from sprint_bridge.nn.io.system_files import FOLDER
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.speech.building.alignment import AlignmentStage
from sprint_bridge.speech.building.assembly import AssemblyStage
from sprint_bridge.speech.building.augmentation import Augmentation
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.data_sets import DataSet
from sprint_bridge.speech.building.decoding import DevScoring, DevStage
from sprint_bridge.speech.building.encoder import EncoderStage
from sprint_bridge.speech.building.features import FeatureStage
from sprint_bridge.speech.building.model_config import NetworkSource, check_own_network
from sprint_bridge.speech.building.networks import Regimen, Sizes, flat_start_network
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.results import (
    AlignmentCache,
    Encoder,
    Features,
    Labelling,
    Speech,
    TrainedModel,
)
from sprint_bridge.speech.building.training import TrainingStage
from sprint_bridge.speech.building.tying import TyingStage

_FIRST_SHARE = 0.25  # of the passes, for the model that realigns


class Recipe:
    """Adds the stages of a hybrid or a CTC system to a plan."""

    def __init__(
        self,
        plan: Plan,
        data: DataStage,
        *,
        pretrained: Pretrained | None,
        own_network: Path | None,
        seed: int,
    ) -> None:
        self._plan = plan
        self._task = task = data.task
        if pretrained and isinstance(pretrained.front_end, WhisperMel):
            # Whisper hears the level, and a head learns only that of its own corpus.
            front_end = replace(pretrained.front_end, normalised=True)
            pretrained = replace(pretrained, front_end=front_end)
        self._pretrained = pretrained
        self._seed = seed
        self._sizes = sizes = Sizes(task.train.hours, has_encoder=pretrained is not None)
        self._network: NetworkSource = own_network or sizes.network()
        bands = LogMel(task.sample_rate, normalised=True)
        if own_network:
            inputs = pretrained.output_dim if pretrained else bands.dimension
            check_own_network(own_network, sizes.cross_entropy(1), inputs, sizes.has_encoder)
        self._data = plan.add("data", data)
        self._labelling = Labelling(data.topology, self._data.train_lexicon)
        self._alignment: AlignmentCache | None = None
        self._train = self._add_speech(task.train, bands)
        self._dev = self._add_speech(task.dev, bands)

    def add_stages(self, fine_tunes: bool) -> None:
        needs_alignment = self._labelling.kind.has_tied_states
        aligner = self._add_flat_start() if needs_alignment else None
        if pretrained := self._pretrained:
            checkpoint = self._plan.add("encoder", EncoderStage.of(pretrained))
            encoder = Encoder(checkpoint, pretrained.output_dim, pretrained.parameters)
            self._add_inputs("encoded", pretrained.front_end, encoder)
        if needs_alignment:
            model = self._add_hybrid()
        else:
            model = self._add_training("training", self._network, self._sizes.ctc())
        if pretrained and fine_tunes:
            self._plan.add("frozen-dev", self._dev_stage(model))
            self._add_inputs("inputs", pretrained.front_end, None)
            regimen = self._sizes.fine_tuning(pretrained.parameters)
            model = self._add_training("fine-tuning", None, regimen, model)
        search = self._plan.add("tuning", replace(self._dev_stage(model), tunes=True))
        task = self._task
        assembly = AssemblyStage(
            model, search, self._data, self._labelling, aligner, task.is_unspaced, task.phrases
        )
        self._plan.add(FOLDER, assembly)

    def _add_flat_start(self) -> TrainedModel:
        """Ends with an alignment and the decision tree, and returns the model that aligns best."""
        train = self._train
        one_speed = Augmentation(has_noise=True)
        unchanged = replace(train, features=replace(train.features, augmentation=one_speed))
        regimen = self._sizes.flat_start()
        stage = TrainingStage(flat_start_network(), regimen, unchanged, self._labelling, self._seed)
        model = self._plan.add("flat-start", stage)
        self._alignment = self._plan.add("alignment", AlignmentStage(model, train, self._labelling))
        tying = TyingStage(
            train.features, self._alignment, self._labelling, self._sizes.most_states
        )
        self._labelling = replace(self._labelling, cart=self._plan.add("tying", tying).cart)
        self._plan.add("flat-start-dev", replace(self._dev_stage(model), has_monophones=True))
        return model

    def _add_hybrid(self) -> TrainedModel:
        regimen = self._sizes.cross_entropy(_FIRST_SHARE)
        model = self._add_training("training", self._network, regimen)
        self._plan.add("training-dev", self._dev_stage(model))
        realignment = AlignmentStage(model, self._train, self._labelling)
        self._alignment = self._plan.add("realignment", realignment)
        regimen = self._sizes.cross_entropy(1 - _FIRST_SHARE)
        return self._add_training("retraining", self._network, regimen, model)

    def _add_training(
        self,
        name: str,
        network: NetworkSource | None,
        regimen: Regimen,
        start: TrainedModel | None = None,
    ) -> TrainedModel:
        stage = TrainingStage(
            network=network,
            regimen=regimen,
            speech=self._train,
            labelling=self._labelling,
            seed=self._seed,
            alignment=self._alignment,
            start=start,
        )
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
