"""`POST /v1/audio/transcriptions`, in the form of OpenAI's API. It knows no sockets."""

import bisect
import contextlib
import functools
import json
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sprint_bridge.server.forms import AudioForm
from sprint_bridge.server.limits import MAX_AUDIO_RATE, MAX_AUDIO_SAMPLE_RATE, Refusal, ServerLimits
from sprint_bridge.speech.annotations.subtitles import cues
from sprint_bridge.speech.audio.files import AudioFile, AudioSize
from sprint_bridge.speech.audio.streams import MIN_RATE
from sprint_bridge.speech.corpus.utterances import Borrowed, Utterance
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import Transcript, joined
from sprint_bridge.speech.recognition.writing import subtitle_lines, timed_words
from sprint_bridge.util.errors import DataError

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")


@dataclass(frozen=True)
class Answer:
    """A response's type and body."""

    content_type: str
    text: str


def transcription(
    recogniser: Recogniser, form: AudioForm, limits: ServerLimits, is_unwanted: threading.Event
) -> Answer:
    fields = form.fields
    kind = fields.get("response_format", ["json"])[-1]
    if kind not in _FORMATS:
        raise Refusal(400, f"`response_format` must be one of {', '.join(_FORMATS)}.")
    recogniser = recogniser.with_words(
        hotwords=fields.get("hotwords"), phrases=fields.get("phrases")
    )
    pieces = []
    with form.audio() as content, _reading():
        audio = AudioFile(content, functools.partial(_check_size, limits, is_unwanted))
        end, rate = audio.size.seconds, audio.size.rate
        utterance = Utterance("file", "file", "file", end=end, rate=rate, borrowed=Borrowed(audio))
        for piece in recogniser.pieces(utterance):
            _check_wanted(is_unwanted)
            pieces.append(piece)
    transcript = joined(pieces, 1)
    if fields.get("stream", [""])[-1].lower() == "true":
        events = (("delta", "delta"), ("done", "text"))
        sent = ({"type": f"transcript.text.{end}", key: transcript.text} for end, key in events)
        return Answer("text/event-stream", "".join(f"data: {json.dumps(one)}\n\n" for one in sent))
    if kind in ("json", "verbose_json"):
        more = _details(transcript, fields) if kind == "verbose_json" else {}
        return Answer("application/json", json.dumps({"text": transcript.text, **more}))
    lines = [transcript.text] if kind == "text" else subtitle_lines([transcript], kind)
    return Answer("text/plain", "".join(f"{line}\n" for line in lines))


def _check_size(limits: ServerLimits, is_unwanted: threading.Event, size: AudioSize) -> None:
    """Stops decoding at the limit, as a small file can unpack to days."""
    _check_wanted(is_unwanted)
    if round(size.seconds, 6) > limits.audio_seconds:
        raise Refusal(413, f"The audio is over the limit of {limits.audio_seconds:g} s.")
    if (
        not MIN_RATE <= size.rate <= MAX_AUDIO_RATE
        or size.rate * size.tracks > MAX_AUDIO_SAMPLE_RATE
    ):
        raise Refusal(
            400,
            f"The audio has {size.tracks} channels at {size.rate} Hz. The limits are {MIN_RATE} to "
            f"{MAX_AUDIO_RATE} Hz, and {MAX_AUDIO_SAMPLE_RATE} samples a second in all.",
        )


def _check_wanted(is_unwanted: threading.Event) -> None:
    if is_unwanted.is_set():
        raise Refusal(408, "The client has left.")


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """Leaves out the name that the upload has on the server."""
    try:
        yield
    except DataError as error:
        if isinstance(error.__cause__, ValueError):
            raise Refusal(400, f"The audio cannot be read: {error.__cause__}.") from None
        raise


def _details(transcript: Transcript, fields: dict[str, list[str]]) -> dict[str, Any]:
    """A segment is a cue. What only Whisper's decoder knows is given as zero or empty."""
    words = transcript.timed_words
    starts = [word.start for word in words]
    segments = []
    for number, cue in enumerate(cues(timed_words(transcript))):
        own = words[bisect.bisect_left(starts, cue.start) : bisect.bisect_left(starts, cue.end)]
        logs = [math.log(max(word.confidence, 0.001)) for word in own]
        segments.append(
            {"id": number, "start": cue.start, "end": cue.end, "text": cue.text.replace("\n", " ")}
            | {"avg_logprob": sum(logs) / max(len(logs), 1), "seek": 0, "tokens": []}
            | dict.fromkeys(("temperature", "compression_ratio", "no_speech_prob"), 0.0)
        )
    details = {"task": "transcribe", "language": fields.get("language", [""])[-1]}
    timed = [
        {"word": w.text, "start": w.start, "end": w.end, "probability": w.confidence} for w in words
    ]
    has_words = "word" in fields.get("timestamp_granularities", [])
    return (
        details
        | {"duration": transcript.end, "segments": segments}
        | ({"words": timed} if has_words else {})
    )
