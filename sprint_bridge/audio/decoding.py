"""Decodes audio and video files through PyAV, on the clock that a player shows."""

import contextlib
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import av
import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.audio.lengths import (
    CUT_OFF,
    MAX_MISSING_SECONDS,
    TOO_SHORT,
    Part,
    check_length,
    is_placeholder,
    parts_of,
)

Content: TypeAlias = Path | bytes
Warn: TypeAlias = Callable[[str], None]

# These are FFmpeg's names. Playlists are not among them, as those open further files.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,"
    "mpegts,mxf,nistsphere,ogg,rm,shn,tta,voc,w64,wav,wtv,wv"
)
_PLAIN_FORMATS = ("aiff", "au", "caf", "flac", "nistsphere", "w64", "wav")
# A recording of these may start and end within a frame, and its clock may jump.
_BROADCAST_FORMATS = ("aac", "ac3", "eac3", "mp3", "mpeg", "mpegts")
_MAX_CLOCK_JUMP_SECONDS = 10  # as in the program ffmpeg
_SEEK_MARGIN_FRAMES = 2**17
_MAX_JUNK_BYTES = 4096
_MAX_JITTER_SECONDS = 0.05
_MAX_GAP_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Header:
    """What is known without decoding. `frames` is given only where the header can be trusted."""

    format: str
    codec: str
    rate: int
    tracks: int
    bits: int  # of a decoded sample
    frames: int | None
    is_seekable: bool  # to the sample
    is_as_stated: bool  # so that a reader who believes the header gets all of it


class Decoder:
    """One file's sound as float32 blocks [N, tracks]. An unusable file raises ValueError."""

    def __init__(self, content: Content) -> None:
        self._content = content
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            if not file.read(1):
                raise ValueError("it is empty")
            self._parts = parts_of(file)
        with self._opened(self._parts[0]) as stream:
            self._layout = stream.layout.name
            self.header = self._header_of(stream)

    def blocks(self, warn: Warn = lambda _: None) -> Iterator[Array]:
        """Yields all of it, with the rate and the tracks that it starts with."""
        for part in self._parts:
            with self._opened(part) as stream:
                tracks = _container_of(stream).streams.audio
                if part is self._parts[0] and len(tracks) > 1:
                    number = tracks.index(stream) + 1
                    warn(f"has {len(tracks)} sound tracks, of which number {number} is read")
                yield from self._uniform(_on_the_clock(stream, warn))

    def blocks_from(self, first: int) -> Iterator[Array]:
        """Yields a seekable file from that sample on."""
        # FFmpeg's search fails in the last frames of a FLAC.
        for target in (first, max(first - _SEEK_MARGIN_FRAMES, 0), 0):
            with self._opened(self._parts[0]) as stream:
                if not target or _seek(stream, target):
                    yield from self._samples_from(stream, first)
                    return

    def _samples_from(self, stream: av.AudioStream, first: int) -> Iterator[Array]:
        for frame in _container_of(stream).decode(stream):
            if frame.pts is None or frame.pts > first:
                raise ValueError(CUT_OFF)
            end = frame.pts + frame.samples
            if self.header.format == "flac" and end > (self.header.frames or end):
                raise ValueError("it is longer than its header says; encode it again")
            if end > first:
                yield _samples_of(frame)[first - frame.pts :]
                first = end

    def _header_of(self, stream: av.AudioStream) -> Header:
        kind, codec = _format_of(stream), stream.codec_context.name
        if not stream.rate or not stream.channels or not stream.format:
            raise ValueError("it is no audio, or damaged")
        is_seekable = len(self._parts) == 1 and kind in _PLAIN_FORMATS and not stream.start_time
        is_seekable &= codec.startswith("pcm_") or (codec == kind and bool(stream.duration))
        first = self._parts[0]
        frames = stream.duration if kind == "flac" else first.wav_frames
        is_trusted = is_seekable and not codec.startswith("pcm_f")
        return Header(
            format=kind,
            codec=codec,
            rate=stream.rate,
            tracks=stream.channels,
            bits=stream.format.bits,
            frames=frames if is_trusted else None,
            is_seekable=is_seekable,
            is_as_stated=is_seekable and not first.is_longer_than_stated,
        )

    @contextlib.contextmanager
    def _opened(self, part: Part) -> Iterator[av.AudioStream]:
        """Yields the sound track that a player would choose."""
        options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file,subfile"}
        form = None
        if raw := part.raw:
            options["format_whitelist"] = form = raw.format
            options |= {"sample_rate": str(raw.rate), "ch_layout": f"{raw.tracks}C"}
        elif part.wav_frames:
            options["ignore_length"] = "1"
        # FFmpeg must not read through Python code, where it would swallow a KeyboardInterrupt.
        source: str | io.BytesIO
        if isinstance(self._content, Path):
            source = f"subfile,,start,{part.start},end,{part.end},,:file:{self._content}"
        else:
            source = io.BytesIO(self._content[part.start : part.end])
        is_open = False
        try:
            with av.open(
                source, "r", form, container_options=options, metadata_errors="ignore"
            ) as file:
                is_open = True
                if not (streams := [one for one in file.streams.audio if one.codec_context]):
                    raise ValueError("it has no sound track that can be decoded")
                stream = max(
                    streams, key=lambda one: bool(one.disposition & one.disposition.default)
                )
                stream.codec_context.thread_count = 1
                if stream.codec_context.name == "flac":
                    stream.codec_context.options = {"err_detect": "crccheck+explode"}
                yield stream
        except av.FFmpegError as error:
            reason = CUT_OFF if is_open else "it is no audio, or damaged"
            raise ValueError(f"{reason} ({error.strerror})") from error

    def _uniform(self, sounds: Iterable[av.AudioFrame | float]) -> Iterator[Array]:
        """Takes frames, and seconds of silence. A broadcast may change from stereo to 5.1."""
        rate, tracks = self.header.rate, self.header.tracks
        for form, run in itertools.groupby(sounds, _form_of):
            is_other = form and form[:2] != (rate, tracks)
            resampler = av.AudioResampler("flt", self._layout, rate) if is_other else None
            for sound in run:
                if isinstance(sound, float):
                    count = round(sound * rate)
                    for start in range(0, count, rate):
                        yield np.zeros((min(rate, count - start), tracks), np.float32)
                else:
                    yield from map(_samples_of, resampler.resample(sound) if resampler else [sound])
            yield from map(_samples_of, resampler.resample(None) if resampler else [])


def as_floats(samples: Array) -> Array:
    """Returns float32, in which the full scale of an integer type is 1."""
    floats = samples.astype(np.float32)
    if samples.dtype == np.uint8:
        return floats / 128 - 1
    is_pcm = samples.dtype.kind == "i" and samples.itemsize <= 4
    return floats / np.float32(2 ** (8 * samples.itemsize - 1)) if is_pcm else floats


def _on_the_clock(stream: av.AudioStream, warn: Warn) -> Iterator[av.AudioFrame | float]:
    """Yields all frames, and the seconds for which their time stamps leave gaps."""
    container, kind = _container_of(stream), _format_of(stream)
    has_clock = kind not in _PLAIN_FORMATS or kind == "flac"
    is_video = bool(container.streams.video) and container.start_time is not None
    due = container.start_time / av.time_base if is_video else None
    missing_seconds = 0.0
    for number, frame in enumerate(_frames(stream, warn)):
        if has_clock and frame.time is not None:
            gap = 0.0 if due is None else frame.time - due
            is_jump = kind in _BROADCAST_FORMATS and number and gap > _MAX_CLOCK_JUMP_SECONDS
            if due is None or is_jump or gap < -MAX_MISSING_SECONDS:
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
    container, kind = _container_of(stream), _format_of(stream)
    seconds = latest_seconds = 0.0
    damaged = 0
    # Matroska and FLV state only the length of their longest stream.
    for packet in container.demux():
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


def _check_end(stream: av.AudioStream, seconds: float, latest_seconds: float) -> None:
    """Takes how much was decoded, and the latest time stamp. Other formats state no length."""
    kind = _format_of(stream)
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
        stated = stated or (_container_of(stream).duration or 0) / av.time_base
        if latest_seconds < stated - MAX_MISSING_SECONDS:
            raise ValueError(TOO_SHORT)


def _seek(stream: av.AudioStream, sample: int) -> bool:
    try:
        _container_of(stream).seek(sample, stream=stream)
    except av.FFmpegError:
        return False
    return True


def _samples_of(frame: av.AudioFrame) -> Array:
    """Returns [N, tracks]."""
    values = frame.to_ndarray()
    return as_floats(values.T if frame.format.is_planar else values.reshape(frame.samples, -1))


def _form_of(sound: av.AudioFrame | float) -> tuple[int, int, str, str] | None:
    if isinstance(sound, float):
        return None
    return sound.rate, sound.layout.nb_channels, sound.layout.name, sound.format.name


def _container_of(stream: av.AudioStream) -> av.container.InputContainer:
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container


def _format_of(stream: av.AudioStream) -> str:
    name = stream.container.format.name.partition(",")[0]
    return "wav" if re.fullmatch(r"[sf]\d\d[bl]e", name) else name
