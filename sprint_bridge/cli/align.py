"""The command `align`."""

from typing import Annotated, Literal, get_args

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import AudioDir, Force, SystemName, TrustCode, about, command
from sprint_bridge.cli.endings import chosen_format

Format = Literal["textgrid", "ctm", "json"]


@command("align system interviews --output textgrids", groups.SPEECH)
def align(
    system: SystemName,
    data: Annotated[
        list[str], about("audio with .lab or .txt files, Kaldi folders or Bliss corpora")
    ],
    /,
    *,
    audio_dir: AudioDir = "",
    format: Annotated[
        Format | None, about("(default: by --output's extension, or textgrid)", groups.OUTPUT)
    ] = None,
    ctm: Annotated[bool, about("the same as --format ctm", groups.OUTPUT)] = False,
    trust_code: TrustCode = False,
    output: Annotated[
        str | None, about("a folder for TextGrids, or a file (default: stdout)", groups.OUTPUT)
    ] = None,
    force: Force = False,
) -> None:
    """Forced alignment: find the times of a transcript's words and phones."""
    kind = chosen_format(format, ctm, output, get_args(Format))
    from sprint_bridge.cli.batch.aligning import write_alignments

    recogniser = api.Recogniser(system, trust_code=trust_code)
    write_alignments(recogniser, data, audio_dir, kind=kind, output=output, force=force)
