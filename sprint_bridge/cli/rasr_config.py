"""The command `rasr-config`."""

import shlex
from typing import Annotated, TypedDict

from cyclopts import Parameter

from sprint_bridge import api
from sprint_bridge.cli.arguments import Force, Options, Positive, Scale, TrustCode, about, command
from sprint_bridge.rasr.configs.templates import MODES, tool_of
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.log import printable


@Parameter(name="*")
class _Flags(TypedDict, total=False):
    """The keywords of `api.rasr_config`, which has their defaults."""

    model: Annotated[str, about("a config, a checkpoint, an ONNX file or a system")]
    options: Options
    corpus: Annotated[str, about("the Bliss corpus")]
    lexicon: Annotated[str, about("the Bliss lexicon")]
    features: Annotated[str, about("the feature cache or bundle")]
    alignment: Annotated[str, about("the alignment cache or bundle")]
    lm: Annotated[str, about("an ARPA language model")]
    prior: Annotated[str, about("the prior as XML, where RASR applies it")]
    onnx: Annotated[str, about("the model that RASR itself runs (default: --model)")]
    state_tying: Annotated[str, about("a CART or a dump (default: monophones)")]
    tying_dump: Annotated[str, about("what the mode state-tying writes")]
    audio_dir: Annotated[str, about("the folder of the corpus's audio")]
    lattices: Annotated[str, about("the lattice archive to write, or for mmi and smbr to read")]
    lm_scale: Annotated[Scale, about("of the language model")]
    prior_scale: Annotated[Scale, about("of the prior")]
    transition_scale: Annotated[Scale, about("of the HMM's transition costs")]
    beam: Annotated[Scale, about("the search's pruning threshold")]
    sample_rate: Annotated[Positive, about("for the mode features (default: 16000)")]
    input_dim: Annotated[Positive, about("if the model does not give it")]
    classes: Annotated[Positive, about("if the model does not give it")]
    trust_code: TrustCode
    force: Force


@command("rasr-config recognize --model am.config --corpus dev.xml")
def rasr_config(
    mode: Annotated[str, Parameter(choices=sorted(MODES))],
    /,
    *,
    output: Annotated[str | None, about("(default: MODE.config)")] = None,
    extra_input: Annotated[
        list[str] | None, about("KEY=FILE: a cache or HDF file for an input such as an i-vector")
    ] = None,
    flags: _Flags | None = None,
) -> None:
    """Write a RASR config."""
    output = output or f"{mode}.config"
    files = dict(pair.partition("=")[::2] for pair in extra_input or ())
    if len(files) < len(extra_input or ()) or not all([*files, *files.values()]):
        raise ConfigError("--extra-input takes KEY=FILE, once for each key of `extern_data`.")
    unset = api.rasr_config(mode, output, extra_inputs=files, **(flags or _Flags()))
    words = [
        tool_of(mode, bool(flags and flags.get("lattices"))),
        f"--config={output}",
        *(f"--*.{name}=..." for name in unset),
    ]
    print(f"Wrote {printable(output)}. Run it with: {printable(shlex.join(words))}")
