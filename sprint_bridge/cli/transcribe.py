"""The command `transcribe`."""

from typing import Annotated, Literal, get_args

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import (
    AudioDir,
    Force,
    Positive,
    SystemName,
    Tiers,
    TrustCode,
    about,
    command,
)
from sprint_bridge.cli.call_words import WordFlags
from sprint_bridge.cli.endings import chosen_format
from sprint_bridge.cli.live import StdinReader, check_live_flags, write_live
from sprint_bridge.util.errors import ConfigError

Format = Literal["text", "ctm", "json", "srt", "vtt", "textgrid", "eaf"]


@command("transcribe system hello.wav", groups.SPEECH)
def transcribe(
    system: SystemName,
    audio_or_data: Annotated[
        list[str],
        about("audio files or folders, Kaldi folders or Bliss corpora; with --live, - for stdin"),
    ],
    /,
    *,
    audio_dir: AudioDir = "",
    tier: Tiers = None,
    live: Annotated[bool, about("recognise WAV or 16-bit samples while they arrive")] = False,
    rate: Annotated[
        Positive | None, about("of --live samples without a WAV header (default: 16000)")
    ] = None,
    format: Annotated[
        Format | None, about("(default: by --output's extension, or text)", groups.OUTPUT)
    ] = None,
    ctm: Annotated[
        bool, about("the same as --format ctm: words with times and confidences", groups.OUTPUT)
    ] = False,
    n_best: Annotated[
        Positive, about("the maximum number of hypotheses per utterance", groups.OUTPUT)
    ] = 1,
    words: WordFlags | None = None,
    trust_code: TrustCode = False,
    output: Annotated[
        str | None, about("a file, or a folder for several recordings", groups.OUTPUT)
    ] = None,
    force: Force = False,
) -> None:
    """Speech recognition: turn audio into text or subtitles."""
    kind = chosen_format(format, ctm, output, get_args(Format))
    if n_best > 1 and kind not in ("text", "json"):
        raise ConfigError(f"The format {kind} holds only one hypothesis. Leave --n-best out.")
    check_live_flags(audio_or_data, live, rate, kind, n_best)
    lists = (words or WordFlags()).lists()
    stdin = StdinReader() if live else None  # It must not wait for the system to load.
    recogniser = api.Recogniser(system, trust_code=trust_code).with_words(**lists)
    if stdin:
        session = recogniser.listen(rate=rate or 16000, n_best=n_best)
        return write_live(session, stdin, kind=kind, output=output, force=force)
    from sprint_bridge.cli.batch.recordings import Batch
    from sprint_bridge.cli.batch.transcribing import write_transcripts

    batch = Batch(audio_or_data, audio_dir, with_text=False, tiers=tier or ())
    write_transcripts(recogniser, batch, kind=kind, n_best=n_best, output=output, force=force)
