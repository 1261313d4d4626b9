"""The commands' arguments. It imports nothing heavy, so that --help is quick and always works."""

import argparse
from importlib.metadata import version
from typing import Any, NoReturn

from sprint_bridge.cli.arguments import add_output, positive, scale
from sprint_bridge.cli.recognition_parser import add_recognition_commands
from sprint_bridge.log import printable
from sprint_bridge.rasr.templates import MODES

RASR_PATHS = {
    "corpus": "the Bliss corpus",
    "lexicon": "the Bliss lexicon",
    "features": "the feature cache or bundle",
    "alignment": "the alignment cache or bundle",
    "lm": "an ARPA language model",
    "prior": "the prior as XML, where RASR applies it",
    "onnx": "the exported model",
    "state_tying": "a CART, or a list of allophone states and classes (default: monophones)",
    "tying_dump": "where the mode state-tying writes that list",
    "audio_dir": "the folder of the corpus's audio",
    "lattices": "the lattice archive; its two parts get this name with an ending",
}
RASR_SCALES = {
    "lm_scale": "of the language model",
    "prior_scale": "of the prior",
    "transition_scale": "of the HMM's transition costs",
    "beam": "the search's pruning threshold",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)}. See --help.\n")


def _add_options(parser: Any) -> None:
    parser.add_argument("--options", default="", metavar="K:V,...", help="overrides for the config")


def _add_model(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="a config or a checkpoint")
    parser.add_argument("--epoch", type=positive, help="with a config (default: the newest)")
    parser.add_argument("--config", help="the config that goes with a RETURNN checkpoint")
    parser.add_argument("--layer", help="the layer to take outputs from")
    _add_options(parser)


def _add_data(parser: Any, required: bool = True) -> None:
    parser.add_argument(
        "--data", nargs="+", required=required, help="HDF files, a cache or a bundle"
    )
    parser.add_argument("--alignment", help="an alignment cache, for targets")
    parser.add_argument("--state-tying", help="RASR's dumped state tying, for the alignment")
    parser.add_argument("--allophones", help="the allophone list, for alignments that lack theirs")
    parser.add_argument("--corpus", help="a Bliss corpus, for transcripts and speakers")
    parser.add_argument("--segments", help="a file that lists the segments to use")


def build_parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="sprint-bridge",
        description="Neural acoustic models for RASR.",
        epilog="example: sprint-bridge demo",
    )
    root.add_argument("--version", action="version", version=version("sprint_bridge"))
    root.add_argument("--debug", action="store_true", help="show tracebacks")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, example: str, *parts: Any) -> argparse.ArgumentParser:
        parser = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  sprint-bridge {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument(
            "--debug", action="store_true", default=argparse.SUPPRESS, help="show tracebacks"
        )
        for add in parts:
            add(parser)
        return parser

    aligned = "am.config --data dev.cache --alignment dev.align.cache --state-tying tying.txt"
    scoring = (_add_model, _add_data)

    add_recognition_commands(command)
    parser = command("demo", "train and recognise a small synthetic task", "--output demo")
    parser.add_argument(
        "--output", metavar="DIR", help="a new folder (default: sprint-bridge-demo)"
    )
    host = parser.add_mutually_exclusive_group()
    host.add_argument("--rasr", metavar="DIR", help="RASR's programs (default: RASR_BIN, the PATH)")
    host.add_argument("--no-rasr", action="store_true", help="use the replay host in any case")
    host.add_argument("--audio", action="store_true", help="only write synthetic data for `build`")

    parser = command("train", "train on stored data or RASR children", "am.config", _add_options)
    parser.add_argument("config", metavar="CONFIG")
    _add_data(parser, required=False)

    example = "am.config --epoch 5 --data dev.cache --output dev.hdf"
    parser = command("forward", "write posteriors or a layer's output", example, _add_model)
    _add_data(parser, required=False)
    add_output(parser, "HDF, or log posteriors for RASR if it ends in .cache", required=False)
    parser.add_argument("--gzip", action="store_true", help="compress the output")
    parser.add_argument("--repeat", action="store_true", help="give each input frame an output")

    parser = command("priors", "write the class prior", "am.config --output prior.xml", _add_model)
    _add_data(parser, required=False)
    add_output(parser, "text, or RASR's form if it ends in .xml", required=False)
    parser.add_argument("--method", choices=("mean", "log-mean", "counts"), default="mean")

    parser = command("eval", "print score and frame error", aligned, _add_model)
    _add_data(parser, required=False)
    parser.add_argument("--by-segment", action="store_true", help="add a line for each segment")
    add_output(parser, "instead of stdout", required=False)

    parser = command("classify", "print the best labels", "am.config --data dev.cache", *scoring)
    add_output(parser, "instead of stdout", required=False)

    parser = command(
        "analyze", "show which classes are confused", f"{aligned} --phonemes", *scoring
    )
    parser.add_argument("--phonemes", action="store_true", help="merge states by --state-tying")
    parser.add_argument("--top", type=positive, default=10, help="confusions to list (default: 10)")
    parser.add_argument("--table", metavar="CSV", help="write the confusion matrix")
    parser.add_argument("--plot", metavar="PNG", help="draw the confusion matrix")
    add_output(parser, None)

    parser = command(
        "export", "write the model in another form", "am.config --output am.onnx", _add_model
    )
    add_output(parser, ".onnx, .h5, .index for RETURNN, or no ending for a SavedModel")
    parser.add_argument("--repeat", action="store_true", help="give each input frame an output")

    example = "am.config --best 3 --output average.h5"
    parser = command("average", "write the mean of several checkpoints", example, _add_options)
    parser.add_argument("models", metavar="MODEL", nargs="+", help="a config, or checkpoints")
    parser.add_argument("--epochs", type=positive, nargs="+", default=[], help="with a config")
    parser.add_argument("--best", type=positive, metavar="N", help="the N with the lowest score")
    parser.add_argument("--score", metavar="KEY", help="for --best (default: dev_score)")
    parser.add_argument("--config", help="the config that goes with RETURNN's checkpoints")
    add_output(parser, ".h5, or .index for RETURNN's form")

    parser = command("run", "run a config's task, as rnn.py does", "am.config ++task forward")
    parser.add_argument("config", metavar="CONFIG")
    parser.add_argument("overrides", metavar="++KEY VALUE", nargs=argparse.REMAINDER)

    command("returnn-root", "print the folder that recipes use in RETURNN's place", "")

    parser = command("serve", "score over HTTP", "am.config --port 8000", _add_model)
    parser.add_argument("--host", default="127.0.0.1", help="others need SPRINT_BRIDGE_TOKEN set")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")
    for name, text in (
        ("max-body-bytes", "of one request"),
        ("max-frames", "of one request"),
        ("max-queue", "jobs that wait"),
        ("result-seconds", "until a result expires"),
    ):
        parser.add_argument(f"--{name}", type=positive, metavar="N", help=text)

    example = "recognize --model am.config --corpus dev.xml --lexicon lexicon.xml --lm lm.arpa"
    parser = command("rasr-config", "write a RASR config", example, _add_options)
    parser.add_argument(
        "mode", metavar="MODE", choices=sorted(MODES), help=", ".join(sorted(MODES))
    )
    parser.add_argument("--model", help="the config or checkpoint that the plugin gets")
    for name, text in RASR_PATHS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar="FILE", help=text)
    for name, text in RASR_SCALES.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=scale, metavar="X", help=text)
    parser.add_argument("--sample-rate", type=positive, default=16000, help="for the mode features")
    parser.add_argument("--input-dim", type=positive, help="if the model does not give it")
    parser.add_argument("--classes", type=positive, help="if the model does not give it")
    add_output(parser, "default: MODE.config", required=False)

    parser = command(
        "doctor", "check the installation, RASR and a config", "--rasr rasr/bin am.config"
    )
    parser.add_argument("config", metavar="CONFIG", nargs="?")
    parser.add_argument("--device", help="compare training steps there with the CPU's, as in gpu:0")
    parser.add_argument(
        "--rasr", metavar="DIR", help="RASR's programs (default: RASR_BIN, the PATH)"
    )

    command("info", "print layers, sizes, epoch and scores", "models/am.005.h5", _add_model)
    return root
