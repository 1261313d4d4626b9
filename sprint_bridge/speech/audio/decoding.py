"""Decodes audio and video files through PyAV."""

import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import av
import numpy as np

from sprint_bridge.speech.audio.clock import (
    UNTIMED_FORMATS,
    Warn,
    container_of,
    format_of,
    on_the_clock,
)
from sprint_bridge.speech.audio.lengths import CUT_OFF, FilePart, parts_of
from sprint_bridge.util.arrays import Array

AudioContent: TypeAlias = Path | bytes

# These are FFmpeg's names. Playlists are not among them, as those open further files.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,dv,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,"
    "mpegts,mxf,nistsphere,ogg,rm,shn,tta,voc,w64,wav,wtv,wv"
)
_SEEKABLE_FORMATS = (*UNTIMED_FORMATS, "flac")
_SEEK_MARGIN_FRAMES = 2**17
_G721_TAG = "\x40\0\0\0"  # FFmpeg reads the other bit order than libsndfile writes, and gets noise.
# By default, FFmpeg looks for the sound of a broadcast only in its first seconds.
_LONG_SEARCH = {"probesize": str(2**28), "analyzeduration": str(3600 * av.time_base)}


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


class AudioDecoder:
    """One file's sound as float32 blocks [N, tracks]. An unusable file raises ValueError."""

    def __init__(self, content: AudioContent) -> None:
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
                tracks = container_of(stream).streams.audio
                if part is self._parts[0] and len(tracks) > 1:
                    number = tracks.index(stream) + 1
                    warn(f"has {len(tracks)} sound tracks, of which number {number} is read")
                yield from self._uniform(on_the_clock(stream, warn))

    def blocks_from(self, first: int) -> Iterator[Array]:
        """Yields a seekable file from that sample on."""
        # FFmpeg's search fails in the last frames of a FLAC.
        for target in (first, max(first - _SEEK_MARGIN_FRAMES, 0), 0):
            with self._opened(self._parts[0]) as stream:
                if not target or _seek(stream, target):
                    yield from self._samples_from(stream, first)
                    return

    def _samples_from(self, stream: av.AudioStream, first: int) -> Iterator[Array]:
        for frame in container_of(stream).decode(stream):
            if frame.pts is None or frame.pts > first:
                raise ValueError(CUT_OFF)
            end = frame.pts + frame.samples
            if self.header.format == "flac" and end > (self.header.frames or end):
                raise ValueError("it is longer than its header says; encode it again")
            if end > first:
                yield _samples_of(frame)[first - frame.pts :]
                first = end

    def _header_of(self, stream: av.AudioStream) -> Header:
        kind, codec = format_of(stream), stream.codec_context.name
        if codec == "g726" and stream.codec_context.codec_tag == _G721_TAG:
            raise ValueError("it is G.721, whose bit order a WAV does not state; save it as PCM")
        is_seekable = len(self._parts) == 1 and kind in _SEEKABLE_FORMATS and not stream.start_time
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
    def _opened(self, part: FilePart) -> Iterator[av.AudioStream]:
        """Yields the sound track that a player would choose."""
        options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file,subfile"}
        form = None
        if raw := part.raw:
            options["format_whitelist"] = form = raw.format
            options |= {"sample_rate": str(raw.rate), "ch_layout": f"{raw.tracks}C"}
        elif part.wav_frames:
            options["ignore_length"] = "1"
        is_open = False
        try:
            with contextlib.ExitStack() as stack:
                for search in ({}, _LONG_SEARCH):
                    file = av.open(
                        self._source(part),
                        "r",
                        form,
                        container_options=options | search,
                        metadata_errors="ignore",
                    )
                    stack.enter_context(file)
                    if (stream := _default_track(file)) and stream.format and stream.rate:
                        break
                else:
                    raise ValueError("it is damaged, or has no sound that can be decoded")
                is_open = True
                stream.codec_context.thread_count = 1
                if stream.codec_context.name == "flac":
                    stream.codec_context.options = {"err_detect": "crccheck+explode"}
                yield stream
        except av.FFmpegError as error:
            reason = CUT_OFF if is_open else "it is no audio, or damaged"
            raise ValueError(f"{reason} ({error.strerror})") from error

    def _source(self, part: FilePart) -> str | io.BytesIO:
        """FFmpeg must not read through Python code, where it would swallow a KeyboardInterrupt."""
        if isinstance(self._content, Path):
            return f"subfile,,start,{part.start},end,{part.end},,:file:{self._content}"
        return io.BytesIO(self._content[part.start : part.end])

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


def _default_track(file: av.container.InputContainer) -> av.AudioStream | None:
    """Returns the first that is marked as the default, or else the first."""
    tracks = [track for track in file.streams.audio if track.codec_context]
    marked = [track for track in tracks if track.disposition & track.disposition.default]
    return next(iter(marked or tracks), None)


def _seek(stream: av.AudioStream, sample: int) -> bool:
    try:
        container_of(stream).seek(sample, stream=stream)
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
