"""The command `transcribe`."""

from typing import Annotated, Literal, get_args

from sprint_bridge import api
from sprint_bridge.cli.arguments import AudioDir, Force, Positive, TrustCode, about, command
from sprint_bridge.cli.endings import chosen_format
from sprint_bridge.util.errors import ConfigError

Format = Literal["text", "ctm", "json", "srt", "vtt", "textgrid"]


@command("transcribe system hello.wav")
def transcribe(
    system: Annotated[str, about("the --output of `build` or `import`")],
    audio_or_data: Annotated[list[str], about("audio, its folders, Kaldi folders, Bliss corpora")],
    /,
    *,
    audio_dir: AudioDir = "",
    format: Annotated[Format | None, about("(default: text, or as --output ends)")] = None,
    ctm: Annotated[bool, about("print each word with its times and confidence")] = False,
    n_best: Annotated[Positive, about("give up to so many texts")] = 1,
    trust_code: TrustCode = False,
    output: Annotated[
        str | None, about("a file; for subtitles and TextGrids also a folder")
    ] = None,
    force: Force = False,
) -> None:
    """Print the words in audio, or write subtitles."""
    kind = chosen_format(format, ctm, output, get_args(Format))
    if n_best > 1 and kind not in ("text", "json"):
        raise ConfigError(f"The format {kind} has the best words only. Leave --n-best out.")
    from sprint_bridge.cli.batch.transcribing import write_transcripts

    recogniser = api.Recogniser(system, trust_code=trust_code)
    write_transcripts(
        recogniser, audio_or_data, audio_dir, kind=kind, n_best=n_best, output=output, force=force
    )
