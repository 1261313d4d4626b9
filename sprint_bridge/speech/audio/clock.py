"""Decodes a sound track to its end, on the clock that a player shows."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import av

from sprint_bridge.speech.audio.lengths import (
    CUT_OFF,
    MAX_MISSING_SECONDS,
    TOO_SHORT,
    check_length,
    is_placeholder,
)

Warn: TypeAlias = Callable[[str], None]

# These are FFmpeg's names. The first hold only samples, and have no time stamps of their own.
UNTIMED_FORMATS = ("aiff", "au", "caf", "nistsphere", "w64", "wav")
# A recording of these may start and end within a frame, and its clock may jump.
_BROADCAST_FORMATS = ("aac", "ac3", "eac3", "mp3", "mpeg", "mpegts")
_MAX_CLOCK_STEP_SECONDS = 10  # as in the program ffmpeg
_MAX_LEAD_SECONDS = 5  # by which one stream is stored ahead of another
_MAX_JUNK_BYTES = 4096
_MAX_JITTER_SECONDS = 0.05
_MAX_GAP_SECONDS = 6 * 3600


def on_the_clock(stream: av.AudioStream, warn: Warn) -> Iterator[av.AudioFrame | float]:
    """Yields all frames, and the seconds for which their time stamps leave gaps."""
    container, kind = container_of(stream), format_of(stream)
    is_video = bool(container.streams.video) and container.start_time is not None
    due = container.start_time / av.time_base if is_video else None
    missing_seconds = 0.0
    for number, frame in enumerate(_frames(stream, warn)):
        if kind not in UNTIMED_FORMATS and frame.time is not None:
            gap = 0.0 if due is None else frame.time - due
            if due is None or gap < -MAX_MISSING_SECONDS:
                due = frame.time
            elif gap > _MAX_JITTER_SECONDS:
                if kind == "flac" or gap > _MAX_GAP_SECONDS:
                    raise ValueError(CUT_OFF)
                yield gap
                missing_seconds += gap if number else 0
                due = frame.time
        yield frame
        due = None if due is None else due + frame.samples / frame.rate
    if missing_seconds > MAX_MISSING_SECONDS:
        warn(f"has gaps of {missing_seconds:.1f} s in all, which count as silence")


def _frames(stream: av.AudioStream, warn: Warn) -> Iterator[av.AudioFrame]:
    container, kind = container_of(stream), format_of(stream)
    seconds = latest_seconds = 0.0
    damaged = 0
    # Matroska and FLV state only the length of their longest stream.
    for packet in _without_jumps(stream) if kind in _BROADCAST_FORMATS else container.demux():
        is_ours = packet.stream.index == stream.index
        if packet.pts is not None and (is_ours or kind != "mov"):
            end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
            latest_seconds = max(latest_seconds, end)
        if not is_ours:
            continue
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            if kind not in _BROADCAST_FORMATS:
                raise
            if not re.match(b"ID3|TAG|APETAG|LYRICS|\0{8}", bytes(packet)):
                if packet.size > _MAX_JUNK_BYTES:
                    raise
                damaged += 1
            continue
        for frame in frames:
            seconds += frame.samples / frame.rate
            yield frame
    _check_end(stream, seconds, latest_seconds)
    if damaged > 2:  # The first and the last may be incomplete.
        warn(f"has {damaged} damaged frames, which are left out")


def _without_jumps(stream: av.AudioStream) -> Iterator["av.Packet[Any]"]:
    """Yields its packets. A long step is a pause if the picture went on, and else a new clock."""
    container = container_of(stream)
    start = (container.start_time or 0) / av.time_base
    previous: dict[int, float] = {}
    played: dict[int, float] = {}
    skipped = 0
    for packet in container.demux():
        index = packet.stream.index
        if packet.pts is not None:
            time = float(packet.pts * packet.time_base)
            step = time - previous.get(index, start)
            previous[index] = time
            reached = played.get(index, 0) + step
            is_pause = step > 0 and reached < max(played.values(), default=0) + _MAX_LEAD_SECONDS
            if abs(step) <= _MAX_CLOCK_STEP_SECONDS or is_pause:
                played[index] = reached
            elif index == stream.index:
                skipped += round(step / packet.time_base)
            packet.pts -= skipped
        if index == stream.index:
            yield packet


def _check_end(stream: av.AudioStream, seconds: float, latest_seconds: float) -> None:
    """Takes how much was decoded, and the latest time stamp. Other formats state no length."""
    kind = format_of(stream)
    stated = float((stream.duration or 0) * (stream.time_base or 0))
    if kind == "flac" and seconds < stated - 1e-6:
        raise ValueError(TOO_SHORT)
    if kind in ("aiff", "ape", "au", "nistsphere", "tta", "wv"):
        # Some old corpora count the samples of all tracks.
        counts_tracks = kind == "nistsphere" and abs(stated - seconds * stream.channels) < 0.001
        if not counts_tracks and not is_placeholder(round(stated * (stream.bit_rate or 0) / 8)):
            check_length(seconds, stated)
    # In Matroska, a stream has a length only if FFmpeg has guessed it.
    elif kind == "mov" or (kind in ("flv", "matroska") and not stated):
        stated = stated or (container_of(stream).duration or 0) / av.time_base
        if latest_seconds < stated - MAX_MISSING_SECONDS:
            raise ValueError(TOO_SHORT)


def container_of(stream: av.AudioStream) -> av.container.InputContainer:
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container


def format_of(stream: av.AudioStream) -> str:
    """Raw samples count as WAV, as only those of a WAV are opened without their header."""
    name = stream.container.format.name.partition(",")[0]
    return "wav" if re.fullmatch(r"[sf]\d\d[bl]e", name) else name
