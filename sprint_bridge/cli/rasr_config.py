"""The command `rasr-config`."""

import shlex
from typing import Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Force, Options, Positive, Scale, TrustCode, about, command
from sprint_bridge.rasr.configs.templates import MODES, tool_of
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable


@Parameter(name="*")
class _Flags(TypedDict, total=False):
    """The keywords of `api.rasr_config`, which has their defaults."""

    model: Annotated[str, about("a config, a checkpoint, an ONNX file or a system", groups.MODEL)]
    options: Annotated[Options, Parameter(group=groups.MODEL)]
    corpus: Annotated[str, about("the Bliss corpus", groups.DATA)]
    lexicon: Annotated[str, about("the Bliss lexicon", groups.LANGUAGE)]
    features: Annotated[str, about("the feature cache or bundle", groups.DATA)]
    alignment: Annotated[str, about("the alignment cache or bundle", groups.DATA)]
    lm: Annotated[str, about("an ARPA language model", groups.LANGUAGE)]
    prior: Annotated[str, about("the prior as XML, where RASR applies it", groups.MODEL)]
    onnx: Annotated[str, about("the model that RASR itself runs (default: --model)", groups.MODEL)]
    state_tying: Annotated[
        str, about("a CART or a state tying dump (default: monophones)", groups.MODEL)
    ]
    tying_dump: Annotated[str, about("the file that the mode state-tying writes", groups.OUTPUT)]
    audio_dir: Annotated[str, about("the folder of the corpus's audio", groups.DATA)]
    lattices: Annotated[
        str, about("the lattice archive to write, or for mmi and smbr to read", groups.DATA)
    ]
    lm_scale: Annotated[Scale, about("the language model scale", groups.SEARCH)]
    prior_scale: Annotated[Scale, about("the prior scale", groups.SEARCH)]
    transition_scale: Annotated[
        Scale, about("the scale of the HMM's transition costs", groups.SEARCH)
    ]
    beam: Annotated[Scale, about("the pruning threshold", groups.SEARCH)]
    sample_rate: Annotated[Positive, about("for the mode features (default: 16000)", groups.DATA)]
    input_dim: Annotated[
        Positive, about("the feature dimension (default: the model's)", groups.MODEL)
    ]
    classes: Annotated[
        Positive, about("the number of tied states (default: the model's)", groups.MODEL)
    ]
    trust_code: Annotated[TrustCode, Parameter(group=groups.MODEL)]
    force: Force


@command("rasr-config recognize --model am.config --corpus dev.xml", groups.RASR)
def rasr_config(
    mode: Annotated[str, Parameter(choices=sorted(MODES))],
    /,
    *,
    output: Annotated[
        str | None, about("the config to write (default: MODE.config)", groups.OUTPUT)
    ] = None,
    extra_input: Annotated[
        list[str] | None,
        about("KEY=FILE: a cache or HDF file for an input such as an i-vector", groups.DATA),
    ] = None,
    flags: _Flags | None = None,
) -> None:
    """Write a RASR config for training, recognition or alignment."""
    output = output or f"{mode}.config"
    files = dict(pair.partition("=")[::2] for pair in extra_input or ())
    if len(files) < len(extra_input or ()) or not all([*files, *files.values()]):
        raise ConfigError("--extra-input takes KEY=FILE, once for each key of `extern_data`.")
    unset = api.rasr_config(mode, output, extra_inputs=files, **(flags or _Flags()))
    if mode == "librasr":
        settings = "".join(f" Set {name} in it." for name in unset)
        print(
            f"Wrote {printable(output)}.{settings} In Python, call "
            "sprint_bridge.register_label_scorer(), and then give it to librasr.SearchAlgorithm."
        )
        return
    words = [
        tool_of(mode, bool(flags and flags.get("lattices"))),
        f"--config={output}",
        *(f"--*.{name}=..." for name in unset),
    ]
    print(f"Wrote {printable(output)}. Run it with: {printable(shlex.join(words))}")
