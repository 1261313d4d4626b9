"""`POST /v1/audio/transcriptions`, in the form of OpenAI's API. It knows no sockets."""

import json
import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import python_multipart

from sprint_bridge.nn.frontends.front_end import FRAMES_PER_SECOND
from sprint_bridge.server.limits import Refusal, ServerLimits
from sprint_bridge.speech.annotations.subtitles import cues
from sprint_bridge.speech.annotations.textgrid import Interval
from sprint_bridge.speech.audio.decoding import AudioDecoder
from sprint_bridge.speech.recognition.recogniser import Recogniser
from sprint_bridge.speech.recognition.results import Transcript, joined
from sprint_bridge.speech.recognition.writing import subtitle_lines
from sprint_bridge.util.arrays import Array

_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_MAX_FIELDS = 64
_SAMPLES_PER_SECOND = 2 * 48_000  # Audio with more reaches the limit sooner.


@dataclass(frozen=True)
class Answer:
    """A response's type and body."""

    content_type: str
    text: str


def transcription(
    recogniser: Recogniser,
    content_type: str,
    body: bytearray,
    limits: ServerLimits,
    is_unwanted: threading.Event,
) -> Answer:
    fields, audio = _form(content_type, body)
    kind = fields.get("response_format", ["json"])[-1]
    if kind not in _FORMATS:
        raise Refusal(400, f"`response_format` must be one of {', '.join(_FORMATS)}.")
    samples, rate = _samples(audio, limits.frames / FRAMES_PER_SECOND)
    pieces = []
    for piece in recogniser.stream(samples, rate=rate):
        if is_unwanted.is_set():
            raise Refusal(408, "The client has left.")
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


def _form(content_type: str, body: bytearray) -> tuple[dict[str, list[str]], bytes]:
    """Returns the text fields, and the content of `file`."""
    fields: dict[str, list[str]] = {}
    files: dict[bytes, bytes] = {}
    count = 0

    def add(part: Any) -> None:
        nonlocal count
        if (count := count + 1) > _MAX_FIELDS:
            raise Refusal(413, f"The form has more than the limit of {_MAX_FIELDS} fields.")
        if isinstance(part, python_multipart.multipart.File):
            part.file_object.seek(0)
            files[part.field_name or b""] = part.file_object.read()
        else:
            name = part.field_name.decode(errors="replace").removesuffix("[]")
            fields.setdefault(name, []).append((part.value or b"").decode(errors="replace"))

    try:
        if content_type.lower().startswith("multipart/form-data"):
            headers = {"Content-Type": content_type.encode(errors="replace")}
            in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
            parser = python_multipart.create_form_parser(headers, add, add, in_memory)
            parser.write(bytes(body))
            parser.finalize()
    except ValueError as error:
        raise Refusal(400, f"The form cannot be read: {error}.") from None
    if b"file" not in files:
        raise Refusal(400, "The body must be multipart/form-data, with the audio as `file`.")
    return fields, files[b"file"]


def _samples(audio: bytes, max_seconds: float) -> tuple[Array, int]:
    """Returns [N, tracks]. It stops decoding at the limit, as a small file can unpack to hours."""
    blocks = []
    seconds = 0.0
    try:
        decoder = AudioDecoder(audio)
        rate = decoder.header.rate
        for block in decoder.blocks():
            seconds += max(len(block) / rate, block.size / _SAMPLES_PER_SECOND)
            if round(seconds, 6) > max_seconds:
                raise Refusal(413, f"The audio is over the limit of {max_seconds:g} s.")
            blocks.append(block)
    except ValueError as error:
        raise Refusal(400, f"The audio cannot be read: {error}.") from None
    if not blocks:
        raise Refusal(400, "The audio cannot be read: it is empty.")
    return np.concatenate(blocks), rate


def _details(transcript: Transcript, fields: dict[str, list[str]]) -> dict[str, Any]:
    """A segment is a cue. What only Whisper's decoder knows is given as zero or empty."""
    words = transcript.timed_words
    segments = []
    for number, cue in enumerate(cues(Interval(w.start, w.end, w.text) for w in words)):
        logs = [math.log(max(w.confidence, 0.001)) for w in words if cue.start <= w.start < cue.end]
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
