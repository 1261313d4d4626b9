"""The command `align`."""

from typing import Annotated, Literal, get_args

from sprint_bridge import api
from sprint_bridge.cli.arguments import AudioDir, Force, TrustCode, about, command
from sprint_bridge.cli.endings import chosen_format

Format = Literal["textgrid", "ctm", "json"]


@command("align system interviews --output textgrids")
def align(
    system: Annotated[str, about("the --output of `build` or `import`")],
    data: Annotated[list[str], about("audio with .lab or .txt beside it, or Kaldi or Bliss data")],
    /,
    *,
    audio_dir: AudioDir = "",
    format: Annotated[Format | None, about("(default: textgrid, or as --output ends)")] = None,
    ctm: Annotated[bool, about("print each word with its times")] = False,
    trust_code: TrustCode = False,
    output: Annotated[str | None, about("a folder for TextGrids, or a file")] = None,
    force: Force = False,
) -> None:
    """Find the times of a transcript's words and phones."""
    kind = chosen_format(format, ctm, output, get_args(Format))
    from sprint_bridge.cli.batch.aligning import write_alignments

    recogniser = api.Recogniser(system, trust_code=trust_code)
    write_alignments(recogniser, data, audio_dir, kind=kind, output=output, force=force)
