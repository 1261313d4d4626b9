"""The command `build`."""

from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Parameter, validators

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import TIERS, AudioDir, Jobs, Language, Positive, about, command
from sprint_bridge.cli.printing import print_next_step, print_table, problems_by_line
from sprint_bridge.cli.word_errors import percent, rate_with_counts
from sprint_bridge.util.errors import ConfigError


@Parameter(name="*")
class _Flags(TypedDict, total=False):
    """The keywords of `api.build`, which has their defaults."""

    tier: Annotated[list[str], TIERS]
    cut_with: Annotated[
        str, about("a system that cuts long recordings (default: an English wav2vec 2.0)")
    ]
    untranscribed: Annotated[
        list[str], about("more audio, which the model labels and is trained on; may be repeated")
    ]
    lexicon: Annotated[
        str,
        about(
            "a pronunciation dictionary: CMU, Kaldi or Bliss (default: phones from the spelling)",
            groups.LANGUAGE,
        ),
    ]
    letter_to_sound: Annotated[
        str, about("a table of spellings and their sounds, such as `ng ŋ`", groups.LANGUAGE)
    ]
    language: Language
    lm: Annotated[
        str, about("an ARPA model (default: estimated from the transcripts)", groups.LANGUAGE)
    ]
    lm_text: Annotated[str, about("sentences to estimate the language model from", groups.LANGUAGE)]
    lm_order: Annotated[
        Positive, about("the n-gram order to estimate (default: the best on dev)", groups.LANGUAGE)
    ]
    closed_vocabulary: Annotated[
        bool, about("never spell a word that the language model lacks", groups.LANGUAGE)
    ]
    effort: Annotated[
        Literal["quick", "normal", "best"],
        about("how long to train on an encoder (default: normal)", groups.MODEL),
    ]
    start_from: Annotated[
        str, about("a built or imported system to go on from; it stays as it is", groups.MODEL)
    ]
    encoder: Annotated[
        str,
        about(
            "a pretrained encoder: its name on huggingface.co, its folder, or none "
            "(default: openai/whisper-small)",
            groups.MODEL,
        ),
    ]
    encoder_layers: Annotated[
        Positive, about("the encoder's layers to keep (default: chosen by a trial)", groups.MODEL)
    ]
    fine_tune: Annotated[
        bool, about("fine-tune the whole encoder; this is slow without a GPU", groups.MODEL)
    ]
    audio_dir: AudioDir
    topology: Annotated[
        Literal["hmm", "ctc"],
        about("a hybrid HMM or a CTC model (default: ctc on an encoder, else hmm)", groups.MODEL),
    ]
    labels: Annotated[Literal["phonemes", "characters"], about("(default: phonemes)", groups.MODEL)]
    model: Annotated[str, about("a Python config with a `network` of your own", groups.MODEL)]
    skip_unknown: Annotated[
        bool, about("skip training segments with OOV words, and use no G2P", groups.LANGUAGE)
    ]
    seed: Annotated[
        int,
        about("the random seed of training", groups.MODEL),
        Parameter(validator=validators.Number(gte=0, lt=2**31)),
    ]
    jobs: Jobs
    keep_caches: Annotated[bool, about("keep features and other large caches", groups.OUTPUT)]


@Parameter(name="*", group=groups.SLURM)
class _SlurmFlags(TypedDict, total=False):
    """The fields of `api.Slurm`, each after `slurm_`."""

    slurm_training_partition: Annotated[str, about("for the training jobs (default: --slurm)")]
    slurm_account: Annotated[str, about("as for sbatch")]
    slurm_qos: Annotated[str, about("as for sbatch")]
    slurm_constraint: Annotated[str, about("as for sbatch")]
    slurm_minutes: Annotated[Positive, about("the time limit of a job")]
    slurm_memory: Annotated[str, about("a job's memory per node, such as 8G")]
    slurm_workers: Annotated[Positive, about("workers in each training job (default: 1)")]
    slurm_workers_a_node: Annotated[Positive, about("workers per node (default: all on one)")]
    slurm_cpus: Annotated[Positive, about("cores per worker (default: 2)")]
    slurm_gpus: Annotated[int, about("GPUs per worker (default: 0)")]


@command("build --train sessions --tier 'tx@*' --output system", groups.SPEECH)
def build(
    *,
    train: Annotated[
        list[str],
        about(
            "audio with ELAN files, TextGrids, subtitles or plain transcripts; a Kaldi data "
            "folder; a Bliss corpus; a Common Voice table; may be repeated"
        ),
    ],
    dev: Annotated[
        str | None, about("the dev set, for tuning and the WER (default: a held-out part)")
    ] = None,
    output: Annotated[str, about("the system's folder")],
    flags: _Flags | None = None,
    slurm: Annotated[
        str | None, about("run the heavy stages as jobs in this partition", groups.SLURM)
    ] = None,
    slurm_flags: _SlurmFlags | None = None,
) -> None:
    """Train a system on audio and its transcripts."""
    from sprint_bridge.nn.io.system_files import read_whole
    from sprint_bridge.speech.building.report import REPORT

    given: dict[str, Any] = {k.removeprefix("slurm_"): v for k, v in (slurm_flags or {}).items()}
    if given and not slurm:
        raise ConfigError("The --slurm-... flags need --slurm with a partition.")
    cluster = api.Slurm(slurm, **given) if slurm else None
    with problems_by_line():
        stages = api.build(train, dev, output=output, slurm=cluster, **(flags or _Flags()))
    rows = [("stage", "seconds", "dev WER", "")]
    for stage in stages:
        rate = percent(stage.dev.rate) if stage.dev else ""
        rows.append((stage.name, f"{stage.seconds:.0f}", rate, stage.summary))
    print_table(rows)
    print(f"\n{Path(output, REPORT).read_text('utf-8')}")
    words, characters = [(s.dev, s.dev_characters) for s in stages if s.dev and s.dev_characters][
        -1
    ]
    lines = [f"Dev word error rate: {rate_with_counts(words)}"]
    lines += [f"Dev character error rate: {rate_with_counts(characters, 'characters')}"]
    is_unspaced = read_whole(output, lambda folder: folder.description.is_unspaced)
    print(*(reversed(lines) if is_unspaced else lines), sep="\n")
    print_next_step(output)
