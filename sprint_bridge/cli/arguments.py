"""How a command is declared, and the arguments that several share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypeVar

from cyclopts import App, Group, Parameter, Token

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.util.errors import ConfigError

_Command = TypeVar("_Command", bound=Callable[..., int | None])

app = App(
    name="sprint-bridge",
    help=(
        "Neural acoustic models for RASR, and speech recognition and forced alignment\n"
        "without RASR. With --debug, an error shows its traceback."
    ),
    help_epilogue="Example: sprint-bridge demo",
    help_format="plaintext",
    help_formatter="plain",
    group_commands="Options",  # Only --help and --version have no group of their own.
    # There is no `--no-force`, and a name that starts with a bracket is not JSON.
    default_parameter=Parameter(
        negative=(),
        show_default=lambda value: str(value) if value else None,
        json_list=False,
        json_dict=False,
    ),
)


def command(example: str, group: Group) -> Callable[[_Command], _Command]:
    """Registers a function as the command that `example` starts with."""
    epilogue = f"Example: sprint-bridge {example}"
    return app.command(name=example.split()[0], group=group, help_epilogue=epilogue)


def about(text: str, group: Group | None = None, several: bool = False) -> Parameter:
    """Describes an argument. A flag with `several` values is given as `--epochs 8 9 10`."""
    placed: dict[str, Any] = {"group": group} if group else {}  # None would undo its class's group.
    return Parameter(help=text, consume_multiple=(1, None) if several else False, **placed)


def _positive(_: type, tokens: Sequence[Token]) -> int:
    # Cyclopts's own conversion would round 1.5.
    if not tokens[0].value.isdecimal() or not 0 < int(tokens[0].value) < 2**31:
        raise ValueError("It must be a positive whole number.")
    return int(tokens[0].value)


def _scale(_: type, tokens: Sequence[Token]) -> float:
    if not 0 <= float(tokens[0].value) < math.inf:
        raise ValueError("A scale is finite and not negative.")
    return float(tokens[0].value)


Positive = Annotated[int, Parameter(converter=_positive)]
Scale = Annotated[float, Parameter(converter=_scale)]
AudioDir = Annotated[str, about("the folder in which relative audio paths start")]
Force = Annotated[bool, about("replace existing output", groups.OUTPUT)]
TIERS = about("the ELAN or Praat tiers that hold the speech, such as 'tx@*'; may be repeated")
Tiers = Annotated[list[str] | None, TIERS]
Language = Annotated[
    str | None, about("a code such as en, by whose rules numbers are read", groups.LANGUAGE)
]
Jobs = Annotated[Positive | None, about("parallel jobs (default: one per core)", groups.COMPUTING)]
Options = Annotated[str, about("overrides for the config, as KEY:VALUE,...")]
RasrDir = Annotated[str | None, about("the folder of RASR's programs (default: RASR_BIN, PATH)")]
Repeat = Annotated[
    bool | None,
    about(
        "repeat a subsampling network's outputs to the input's frame rate "
        "(default: only in a hybrid's cache and ONNX file)",
        groups.OUTPUT,
    ),
    Parameter(negative="--no-repeat"),
]
TextOutput = Annotated[str | None, about("a file to write (default: stdout)", groups.OUTPUT)]
SystemName = Annotated[str, about("the folder that `build` or `import` made")]
TrustCode = Annotated[bool, about("run a system's own Python code, if its network has any")]
TopConfusions = Annotated[Positive, about("the number of confusions to list", groups.OUTPUT)]


@Parameter(name="*", group=groups.MODEL)
@dataclass(frozen=True)
class Model:
    """MODEL, and the flags that say how to open it."""

    model: Annotated[str, about("a config, a checkpoint, an ONNX file or a system")]
    _: KW_ONLY
    epoch: Annotated[Positive | None, about("the config's epoch to load (default: the newest)")] = (
        None
    )
    config: Annotated[str | None, about("the config that goes with a RETURNN checkpoint")] = None
    layer: Annotated[str | None, about("the layer to take outputs from")] = None
    options: Options = ""
    trust_code: TrustCode = False

    def open(self) -> "api.AcousticModel":
        return api.AcousticModel(**vars(self))


@Parameter(name="*", group=groups.DATA)
@dataclass(frozen=True, kw_only=True)
class Data:
    """--data, and the files that go with it."""

    data: Annotated[list[str], about("HDF files, or one RASR cache or bundle", several=True)]
    alignment: Annotated[str | None, about("an alignment cache, for targets")] = None
    state_tying: Annotated[str | None, about("RASR's state tying dump, for the alignment")] = None
    allophones: Annotated[
        str | None, about("the allophone list, if the alignment cache lacks it")
    ] = None
    corpus: Annotated[str | None, about("a Bliss corpus, for transcripts and speakers")] = None
    segments: Annotated[str | None, about("a file that lists the segments to use")] = None

    def dataset(self) -> dict[str, Any]:
        from sprint_bridge.nn.config.datasets import is_cache

        listed = {"seq_list_filter_file": self.segments}
        if not any(map(is_cache, self.data)):
            if self.alignment or self.corpus:
                raise ConfigError("--alignment and --corpus go with a cache, not with HDF.")
            return {"class": "HDFDataset", "files": self.data, **listed}
        if len(self.data) > 1:
            raise ConfigError("--data takes one cache. List several in a .bundle file.")
        files = {"features": self.data[0], "alignment": self.alignment, "corpus": self.corpus}
        files |= {"state_tying": self.state_tying, "allophones": self.allophones}
        return {"class": "RasrCacheDataset", **files, **listed}
