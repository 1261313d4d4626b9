"""Decodes an audio file from its start to its true end, by libsndfile or else by ffmpeg."""

import os
import re
import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

import soundfile

from sprint_bridge import processes
from sprint_bridge.arrays import Array
from sprint_bridge.audio.headers import (
    CUT_OFF,
    UNKNOWN_LENGTH,
    is_chained_ogg,
    understated_wav_data,
)

Blocks: TypeAlias = Iterator[tuple[Array, int]]

_BLOCK_SAMPLES = 2**16
_AU_HEADER_BYTES = 1024  # at most
_MP3_FRAME_SAMPLES = 1152
_MP3_SLACK_BYTES = 4096
# Playlists are not among them, as those make ffmpeg open further files.
_FFMPEG_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,avi,caf,dss,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,rm,shn,tta,w64,wav,wv"
)


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    """Reads straight on. Its base seeks after each block, which fails without a true length."""

    def seekable(self) -> bool:
        return False

    def blocks_to_end(self, size: int = _BLOCK_SAMPLES) -> Blocks:
        while len(block := self.read(size, "float32", always_2d=True)):
            yield block, self.samplerate


class TooLongError(Exception):
    """The audio is longer than its reader allows."""


def decoded_blocks(path: Path, most_values: float | None = None) -> Blocks:
    """Yields samples [N, tracks] with their rate. An unusable file raises ValueError.

    `most_values` bounds what ffmpeg decodes before the first block, by a TooLongError.
    """
    if not path.stat().st_size:
        return
    with path.open("rb", buffering=0) as raw:
        try:
            file = _Stream(raw.fileno(), closefd=False)
        except soundfile.LibsndfileError:
            yield from _by_ffmpeg(path, most_values)
            return
        with file:
            if file.format == "MP3":
                yield from _mp3(path.read_bytes())
            elif file.format == "OGG" and is_chained_ogg(path):
                yield from _by_ffmpeg(path, most_values)
            elif start := understated_wav_data(path):
                yield from _wav_to_its_end(path, start)
            else:
                yield from file.blocks_to_end()


def _blocks_of(copy: IO[bytes]) -> Blocks:
    copy.flush()
    os.lseek(copy.fileno(), 0, os.SEEK_SET)
    with _Stream(copy.fileno(), closefd=False) as file:
        yield from file.blocks_to_end()


def _wav_to_its_end(path: Path, data_start: int) -> Blocks:
    if path.stat().st_size >= 2**32:
        raise ValueError("its header cannot describe more than 4 GiB; convert it to FLAC")
    with path.open("rb") as original, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(original, copy)
        for size_field in (4, data_start - 4):
            copy.seek(size_field)
            copy.write(b"\xff" * 4)
        yield from _blocks_of(copy)


def _mp3(content: bytes) -> Blocks:
    """Given a file, libsndfile guesses a length that no frame states, and stops there.

    Given a pipe it does not. It still stops at a stated length, where a further MP3 may follow.
    """
    while content:
        while tag := re.match(b"ID3...(....)", content, re.S):
            size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[1])))
            content = content[tag.end() + size :].lstrip(b"\0")
        reading, writing = os.pipe()
        threading.Thread(target=_send, args=(content, writing), daemon=True).start()
        with open(reading, "rb") as pipe:
            try:
                yield from _one_mp3(pipe)
            finally:
                content = pipe.read()
        following = re.match(b"(TAG.{125})?(?=ID3|\xff[\xe0-\xff])", content, re.S)
        content = content[following.end() :] if following else b""
        if len(content) < _MP3_SLACK_BYTES:
            return


def _one_mp3(pipe: IO[bytes]) -> Blocks:
    length = 0
    with _Stream(pipe.fileno(), closefd=False) as file:
        try:
            for block, rate in file.blocks_to_end(_MP3_FRAME_SAMPLES):
                length += len(block)
                yield block, rate
        except soundfile.LibsndfileError:
            # A recorded broadcast ends within a frame.
            if len(pipe.read().strip(b"\0")) > _MP3_SLACK_BYTES:
                raise
        if length + 2 * _MP3_FRAME_SAMPLES < file.frames < UNKNOWN_LENGTH:
            raise ValueError(f"{CUT_OFF}, as it is shorter than its header says")


def _send(content: bytes, descriptor: int) -> None:
    with open(descriptor, "wb") as pipe:
        pipe.write(content)


def _by_ffmpeg(path: Path, most_values: float | None) -> Blocks:
    if (ffmpeg := shutil.which("ffmpeg")) is None:
        raise ValueError(
            "it is damaged, or libsndfile does not know its format. For m4a, video and compressed "
            "SPHERE, install ffmpeg or convert the file to FLAC"
        )
    command = [ffmpeg, "-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file"]
    command += ["-format_whitelist", _FFMPEG_FORMATS, "-i", f"file:{path}"]
    command += ["-map", "0:a:0", "-map_metadata", "-1", "-c:a", "pcm_f32be", "-f", "au"]
    most_bytes = 4 * round(most_values or 0) + _AU_HEADER_BYTES
    command += ["-fs", str(most_bytes), "-"] if most_values else ["-"]
    with tempfile.TemporaryFile() as output:
        done = processes.run(command, stdout=output)
        if most_values and os.fstat(output.fileno()).st_size >= most_bytes:
            raise TooLongError
        said = done.stderr.decode(errors="replace").strip()
        # After some kinds of cut it only complains.
        if done.returncode or re.search("partial file|ended prematurely", said):
            reason = re.sub(r"^\[.*?\] ", "", said.partition("\n")[0]).rstrip(". ")
            raise ValueError(f"it is no audio, or damaged (ffmpeg: {reason})")
        yield from _blocks_of(output)
