"""The command `build`."""

from typing import Annotated, Any, Literal, TypedDict

from cyclopts import Parameter, validators

from sprint_bridge import api
from sprint_bridge.cli.arguments import AudioDir, Jobs, Positive, about, command
from sprint_bridge.cli.printing import print_next_step, print_table, problems_by_line
from sprint_bridge.cli.word_errors import percent, rate_with_counts
from sprint_bridge.util.errors import ConfigError


@Parameter(name="*")
class _Flags(TypedDict, total=False):
    """The keywords of `api.build`, which has their defaults."""

    lexicon: Annotated[str, about("a CMU, Kaldi or Bliss lexicon")]
    lm: Annotated[str, about("ARPA (default: estimated from the transcripts)")]
    lm_text: Annotated[str, about("sentences to estimate the language model from")]
    lm_order: Annotated[Positive, about("of an estimated model (default: the best on dev)")]
    encoder: Annotated[str, about("a hub's name, a folder or none (default: whisper-small)")]
    fine_tune: Annotated[bool, about("train the encoder too; this wants a GPU")]
    audio_dir: AudioDir
    topology: Annotated[Literal["hmm", "ctc"], about("(default: hmm)")]
    labels: Annotated[Literal["phonemes", "characters"], about("(default: phonemes)")]
    model: Annotated[str, about("a Python config with another `network`")]
    skip_unknown: Annotated[bool, about("leave out segments with OOV words: no G2P")]
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**31))]
    jobs: Jobs


@Parameter(name="*")
class _SlurmFlags(TypedDict, total=False):
    """The fields of `api.Slurm`, each after `slurm_`."""

    slurm_training_partition: Annotated[str, about("if it is another than --slurm")]
    slurm_account: str
    slurm_qos: str
    slurm_constraint: str
    slurm_minutes: Annotated[Positive, about("the time limit of a job")]
    slurm_memory: Annotated[str, about("of a job's node, such as 8G")]
    slurm_workers: Annotated[Positive, about("of a training (default: 1)")]
    slurm_workers_a_node: Annotated[Positive, about("(default: all)")]
    slurm_cpus: Annotated[Positive, about("for each worker (default: 2)")]
    slurm_gpus: Annotated[int, about("for each worker (default: 0)")]


@command("build --train train --dev dev --lexicon words.dic --output system")
def build(
    *,
    train: Annotated[str, about("a Kaldi data folder or a Bliss corpus")],
    dev: Annotated[str, about("the same, for tuning")],
    output: Annotated[str, about("the system's folder")],
    flags: _Flags | None = None,
    slurm: Annotated[str | None, about("a partition, to run the work there")] = None,
    slurm_flags: _SlurmFlags | None = None,
) -> None:
    """Build a recogniser from audio and transcripts."""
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
    final = [stage.dev for stage in stages if stage.dev][-1]
    print(f"\nDev word error rate: {rate_with_counts(final)}")
    print_next_step(output)
