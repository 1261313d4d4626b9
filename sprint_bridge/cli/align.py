"""The command `align`."""

from typing import Annotated, Literal, get_args

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import (
    AudioDir,
    Force,
    Language,
    SystemName,
    Tiers,
    TrustCode,
    about,
    command,
)
from sprint_bridge.cli.endings import chosen_format

Format = Literal["textgrid", "eaf", "ctm", "json", "srt", "vtt"]


@command("align system interviews --output textgrids", groups.SPEECH)
def align(
    system: SystemName,
    data: Annotated[
        list[str],
        about("audio with transcripts, annotations or subtitles; Kaldi folders; Bliss corpora"),
    ],
    /,
    *,
    audio_dir: AudioDir = "",
    tier: Tiers = None,
    language: Language = None,
    format: Annotated[
        Format | None,
        about(
            "(default: by --output's extension, or eaf for ELAN files, or textgrid)", groups.OUTPUT
        ),
    ] = None,
    ctm: Annotated[bool, about("the same as --format ctm", groups.OUTPUT)] = False,
    trust_code: TrustCode = False,
    output: Annotated[
        str | None,
        about("a file, or a folder for several recordings (default: stdout)", groups.OUTPUT),
    ] = None,
    force: Force = False,
) -> None:
    """Forced alignment: find the times of a transcript's words and phones."""
    kind = chosen_format(format, ctm, output, get_args(Format))
    from sprint_bridge.cli.batch.aligning import write_alignments
    from sprint_bridge.cli.batch.recordings import Batch

    aligner = api.Recogniser(system, trust_code=trust_code).aligner(language)
    batch = Batch(data, audio_dir, with_text=True, tiers=tier or ())
    if kind == "textgrid" and batch.is_from_elan:
        kind = chosen_format(format, ctm, output, ("eaf", kind))
    write_alignments(aligner, batch, kind=kind, output=output, force=force)
