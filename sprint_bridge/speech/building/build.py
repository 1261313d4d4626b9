"""`build`: checks a user's choices and data, and runs the recipe."""

import os
from pathlib import Path

from sprint_bridge.nn.config.runtime import cpu_threads
from sprint_bridge.nn.kernels.library import isa_number
from sprint_bridge.speech.building.audio_index import AUDIO_INDEX, AudioIndex
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.encoder import chosen_encoder
from sprint_bridge.speech.building.oov_words import OOV_DICTIONARY
from sprint_bridge.speech.building.plan import Plan, StageReport
from sprint_bridge.speech.building.recipe import Recipe
from sprint_bridge.speech.building.slurm import Slurm, SlurmRunner
from sprint_bridge.speech.building.task import Sources, read_task
from sprint_bridge.speech.search.topology import TOPOLOGIES
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.extras import require_tensorflow
from sprint_bridge.util.log import ensure_logging


def build(
    train: str | os.PathLike[str],
    dev: str | os.PathLike[str],
    lexicon: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "system",
    *,
    lm: str | os.PathLike[str] | None = None,
    lm_text: str | os.PathLike[str] | None = None,
    lm_order: int | None = None,
    audio_dir: str | os.PathLike[str] | None = None,
    topology: str = "hmm",
    labels: str = "phonemes",
    encoder: str | os.PathLike[str] | None = None,
    fine_tune: bool = False,
    model: str | os.PathLike[str] | None = None,
    skip_unknown: bool = False,
    jobs: int | None = None,
    seed: int = 0,
    slurm: str | Slurm | None = None,
    keep_caches: bool = False,
) -> list[StageReport]:
    """Builds a system for `Recogniser` in the folder `output`, or brings that up to date.

    >>> build("data/train", "data/dev", "words.dic", "system")

    Args:
        train, dev: Kaldi data folders, or Bliss corpora whose audio is in `audio_dir`.
        lexicon: a CMU, Kaldi or Bliss lexicon. Characters as `labels` need none.
        lm: an ARPA language model. Without one, it is estimated from the sentences in the
            file `lm_text`, or else from the training transcripts.
        lm_order: of an estimated model; by default the one that predicts dev's words best.
        topology, labels: `hmm` or `ctc`; `phonemes`, or for CTC `characters`.
        encoder: a pretrained model's name on huggingface.co or its folder, or `none`. The
            default is whisper-small, unless `model` is given.
        fine_tune: whether to train the encoder too, which takes a GPU to be quick.
        model: a Python config whose `network` replaces the BLSTM.
        skip_unknown: whether to leave out training segments with OOV words, and use no G2P.
        jobs: how many threads compute features and search; by default one for each core.
        slurm: a partition, or all settings, to send features, alignments and trainings there.
        keep_caches: whether to keep the features and other large files that can be made again.
    """
    ensure_logging()
    _check_choices(topology, labels, lexicon is not None)
    if lm and (lm_text or lm_order):
        raise ConfigError("--lm is a finished model. Leave it out, or --lm-text and --lm-order.")
    require_tensorflow("`build`")
    isa_number()  # The aligner and the search need the native library.
    sources = Sources(
        train=Path(train),
        dev=Path(dev),
        lexicon=Path(lexicon) if lexicon else None,
        lm=Path(lm) if lm else None,
        lm_text=Path(lm_text) if lm_text else None,
        lm_order=lm_order,
        audio_dir=os.fspath(audio_dir or ""),
        oov_dictionary=Path(output, "data", OOV_DICTIONARY),
    )
    system = Path(output).absolute()
    threads = max(jobs or cpu_threads(), 1)
    cluster = Slurm(slurm) if isinstance(slurm, str) else slurm
    runner = SlurmRunner(cluster, system) if cluster else None
    index = AudioIndex(system / AUDIO_INDEX)
    task = read_task(sources, labels == "characters", skip_unknown, Plan(system, threads), index)
    plan = Plan(system, threads, runner)
    name = os.fspath(encoder) if encoder else None
    pretrained = chosen_encoder(name, bool(model), task.train.hours)
    if fine_tune and not pretrained:
        raise ConfigError("--fine-tune needs an encoder. Name one with --encoder.")
    data = DataStage(task, sources.lm or sources.lm_text, TOPOLOGIES[topology])
    own_network = Path(model) if model else None
    recipe = Recipe(plan, data, pretrained=pretrained, own_network=own_network, seed=seed)
    recipe.add_stages(fine_tune)
    with plan.claimed():
        index.write()
    return plan.run(keep_caches)


def _check_choices(topology: str, labels: str, has_lexicon: bool) -> None:
    if topology not in TOPOLOGIES or labels not in ("phonemes", "characters"):
        raise ConfigError("The topology must be hmm or ctc, and the labels phonemes or characters.")
    if labels == "characters" and TOPOLOGIES[topology].has_tied_states:
        raise ConfigError("--labels characters needs --topology ctc.")
    if labels == "phonemes" and not has_lexicon:
        raise ConfigError("Give --lexicon, or do without by --topology ctc --labels characters.")
