"""The arguments of build, transcribe, wer and tune."""

import argparse
from collections.abc import Callable

from sprint_bridge.cli.arguments import add_output, positive, scale


def add_recognition_commands(command: Callable[..., argparse.ArgumentParser]) -> None:
    example = "--train data/train --dev data/dev --lexicon words.dic --output system"
    command("build", "build a recogniser from audio and transcripts", example, _add_build)
    command("transcribe", "print the words in audio", "system hello.wav", _add_transcribe)
    command("wer", "count the word errors in RASR's logs", "recognize.log", _add_wer)
    example = "recognize.config --plot scales.png"
    command("tune", "find the best scales for a RASR config", example, _add_tune)


def _add_build(parser: argparse.ArgumentParser) -> None:
    for name in ("--train", "--dev"):
        parser.add_argument(
            name, required=True, metavar="DATA", help="a Kaldi data folder or a Bliss corpus"
        )
    parser.add_argument("--lexicon", metavar="FILE", help="a CMU, Kaldi or Bliss lexicon")
    parser.add_argument("--lm", metavar="FILE", help="ARPA (default: the transcripts' unigrams)")
    parser.add_argument("--output", required=True, metavar="SYSTEM", help="a folder")
    _add_audio_dir(parser)
    parser.add_argument("--topology", choices=("hmm", "ctc"), default="hmm")
    parser.add_argument("--labels", choices=("phonemes", "characters"), default="phonemes")
    parser.add_argument("--model", metavar="CONFIG", help="a Python config with another `network`")
    parser.add_argument(
        "--skip-unknown",
        action="store_true",
        help="leave out segments with unknown words",
    )
    parser.add_argument("--seed", type=_seed, default=0, help="for training (default: 0)")
    _add_jobs(parser)


def _add_transcribe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("system", metavar="SYSTEM", help="the --output of `build`")
    parser.add_argument(
        "data", nargs="+", metavar="AUDIO_OR_DATA", help="WAV, FLAC, Kaldi folders or Bliss corpora"
    )
    _add_audio_dir(parser)
    parser.add_argument("--ctm", action="store_true", help="print each word with its times")
    parser.add_argument(
        "--n-best", type=positive, default=1, metavar="N", help="print up to N texts"
    )
    parser.add_argument("--no-librasr", action="store_true", help="search in flf-tool in any case")
    add_output(parser, "instead of stdout", required=False)


def _add_wer(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="of one run, or of its parts")
    parser.add_argument("--top", type=positive, default=10, help="confusions to list (default: 10)")


def _add_tune(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="RASR_CONFIG", help="for speech-recognizer or flf-tool")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="what you give RASR as --KEY=VALUE, such as '*.CORPUS=dev.xml'",
    )
    for name in ("lm", "prior", "transition"):
        parser.add_argument(
            f"--{name}-scales", type=scale, nargs="+", metavar="X", help="try just these values"
        )
    parser.add_argument("--plot", metavar="PNG", help="draw the errors against each scale")
    _add_jobs(parser)
    add_output(parser, None)


def _add_audio_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--audio-dir", default="", metavar="DIR", help="for relative audio paths")


def _add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=positive, help="RASR processes at once (default: the cores)")


def _seed(text: str) -> int:
    return 0 if text == "0" else positive(text)


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.removeprefix("--"), value
