"""`build`: checks a user's choices and data, and runs the recipe."""

import os
from pathlib import Path

from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.nn.io.system_files import system_folder
from sprint_bridge.nn.kernels.library import isa_number
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.parts import depth_of
from sprint_bridge.speech.building.audio_index import AUDIO_INDEX, AudioIndex
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.earlier_system import EarlierSystem
from sprint_bridge.speech.building.encoder import chosen_encoder
from sprint_bridge.speech.building.networks import EFFORTS
from sprint_bridge.speech.building.oov_words import OOV_DICTIONARY
from sprint_bridge.speech.building.plan import Plan, StageReport
from sprint_bridge.speech.building.recipe import ModelChoices, Recipe
from sprint_bridge.speech.building.report import write_report
from sprint_bridge.speech.building.slurm import Slurm, SlurmRunner
from sprint_bridge.speech.building.task import Sources, read_task
from sprint_bridge.speech.corpus.sources import Paths, Patterns, as_paths
from sprint_bridge.speech.language.numbers import checked_language
from sprint_bridge.speech.search.topology import TOPOLOGIES
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import require_tensorflow
from sprint_bridge.util.log import ensure_logging


def build(
    train: Paths,
    dev: str | os.PathLike[str] | None = None,
    lexicon: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "system",
    *,
    tier: Patterns = (),
    letter_to_sound: str | os.PathLike[str] | None = None,
    language: str | None = None,
    cut_with: str | os.PathLike[str] | None = None,
    lm: str | os.PathLike[str] | None = None,
    lm_text: str | os.PathLike[str] | None = None,
    lm_order: int | None = None,
    audio_dir: str | os.PathLike[str] | None = None,
    topology: str | None = None,
    labels: str = "phonemes",
    encoder: str | os.PathLike[str] | None = None,
    fine_tune: bool = False,
    model: str | os.PathLike[str] | None = None,
    skip_unknown: bool = False,
    jobs: int | None = None,
    seed: int = 0,
    slurm: str | Slurm | None = None,
    keep_caches: bool = False,
    effort: str = "normal",
    encoder_layers: int | None = None,
    start_from: str | os.PathLike[str] | None = None,
    untranscribed: Paths = (),
    closed_vocabulary: bool = False,
) -> list[StageReport]:
    """Builds a system for `Recogniser` in the folder `output`, or brings that up to date.

    >>> build("sessions", output="system", tier="tx@*")
    >>> build("data/train", "data/dev", "words.dic", "system")

    Args:
        train: one or several folders of audio with transcripts, Kaldi data folders, Bliss
            corpora or Common Voice tables. Relative audio paths start in `audio_dir`.
        dev: the like. By default, a part of `train` is held out.
        lexicon: a CMU, Kaldi or Bliss lexicon. Without one, the phones come from the spelling.
        tier: patterns for the names of the ELAN or Praat tiers that hold the speech.
        letter_to_sound: a table of spellings and their sounds, for words that no lexicon has.
        language: a code such as `en`, by whose rules numbers are read.
        cut_with: a system that cuts long recordings, in place of the English wav2vec 2.0.
        lm: an ARPA language model. Without one, it is estimated from the sentences in the
            file `lm_text`, or else from the training transcripts.
        lm_order: of an estimated model; by default the one that predicts dev's words best.
        topology: `hmm` or `ctc`. The default is CTC on an encoder, and else the hybrid.
        labels: `phonemes`, or for CTC `characters`.
        encoder: a pretrained model's name on huggingface.co or its folder, or `none`. The
            default is whisper-small, unless `model` is given.
        fine_tune: whether to train the whole encoder, which takes a GPU to be quick.
        model: a Python config whose `network` replaces the BLSTM.
        skip_unknown: whether to leave out training segments with OOV words, and use no G2P.
        jobs: how many threads compute features and search; by default one for each core.
        slurm: a partition, or all settings, to send features, alignments and trainings there.
        keep_caches: whether to keep the features and other large files that can be made again.
        effort: `quick`, `normal` or `best`: how long CTC on an encoder is trained.
        encoder_layers: how many transformer layers to keep; by default the best on held-out data.
        start_from: a built or imported system whose network is trained further, as a copy.
        untranscribed: more audio, which the model labels and is then trained on.
        closed_vocabulary: whether the search must never spell an OOV word.
    """
    ensure_logging()
    if labels == "characters" or untranscribed:
        topology = topology or "ctc"
    _check_choices(topology, labels, letter_to_sound is not None, bool(untranscribed))
    if effort not in EFFORTS:
        raise ConfigError(f"--effort is {effort!r}, but must be one of {', '.join(EFFORTS)}.")
    if start_from and (encoder or model or encoder_layers):
        raise ConfigError(
            "--start-from has its own network. Leave --encoder, --encoder-layers and --model out."
        )
    if skip_unknown and (letter_to_sound or not lexicon) and labels == "phonemes":
        raise ConfigError(
            "--skip-unknown trains only on the words of a --lexicon. Give one and no "
            "--letter-to-sound, or leave it out."
        )
    if lm and (lm_text or lm_order):
        raise ConfigError("--lm is a finished model. Leave it out, or --lm-text and --lm-order.")
    require_tensorflow("`build`")
    isa_number()  # The aligner and the search need the native library.
    sources = Sources(
        train=list(map(Path, as_paths(train))),
        dev=Path(dev) if dev else None,
        lexicon=Path(lexicon) if lexicon else None,
        lm=Path(lm) if lm else None,
        lm_text=Path(lm_text) if lm_text else None,
        lm_order=lm_order,
        audio_dir=os.fspath(audio_dir or ""),
        oov_dictionary=Path(output, "data", OOV_DICTIONARY),
        tiers=tier,
        letter_to_sound=Path(letter_to_sound) if letter_to_sound else None,
        language=checked_language(language),
        cut_with=system_folder(cut_with) if cut_with else None,
        untranscribed=list(map(Path, as_paths(untranscribed))),
    )
    system = Path(output).absolute()
    earlier = EarlierSystem.read(start_from, system) if start_from else None
    threads = max(jobs or cpu_threads(), 1)
    cluster = Slurm(slurm) if isinstance(slurm, str) else slurm
    runner = SlurmRunner(cluster, system) if cluster else None
    index = AudioIndex(system / AUDIO_INDEX)
    task = read_task(sources, labels == "characters", skip_unknown, Plan(system, threads), index)
    plan = Plan(system, threads, runner)
    name = os.fspath(encoder) if encoder else None
    pretrained = earlier.encoder if earlier else chosen_encoder(name, bool(model), task.train.hours)
    _check_encoder(pretrained, fine_tune, encoder_layers)
    usual = "ctc" if pretrained and not model else earlier.topology if earlier else "hmm"
    data = DataStage(task, sources.lm or sources.lm_text, TOPOLOGIES[topology or usual])
    choices = ModelChoices(
        pretrained=pretrained,
        own_network=Path(model) if model else None,
        effort=EFFORTS[effort],
        depth=encoder_layers,
        fine_tunes=fine_tune,
        earlier=earlier,
        seed=seed,
        may_spell=not closed_vocabulary,
    )
    Recipe(plan, data, choices).add_stages()
    with plan.claimed():
        index.write()
    stages = plan.run(keep_caches)
    write_report(system, task, stages)
    return stages


def _check_encoder(pretrained: Pretrained | None, fine_tune: bool, layers: int | None) -> None:
    if (fine_tune or layers is not None) and not pretrained:
        flag = "--fine-tune" if fine_tune else "--encoder-layers"
        raise ConfigError(f"{flag} needs an encoder. Name one with --encoder.")
    if pretrained and layers is not None and not 1 <= layers <= depth_of(pretrained):
        raise ConfigError(
            f"--encoder-layers is {layers}, but must be 1 to {depth_of(pretrained)} for "
            f"{pretrained.name}."
        )


def _check_choices(topology: str | None, labels: str, has_table: bool, has_audio: bool) -> None:
    if topology not in (None, *TOPOLOGIES) or labels not in ("phonemes", "characters"):
        raise ConfigError("The topology must be hmm or ctc, and the labels phonemes or characters.")
    if topology == "hmm" and (labels == "characters" or has_audio):
        flag = "--untranscribed" if has_audio else "--labels characters"
        raise ConfigError(f"{flag} needs --topology ctc.")
    if labels == "characters" and has_table:
        raise ConfigError("--letter-to-sound gives phonemes. Leave --labels characters out.")
