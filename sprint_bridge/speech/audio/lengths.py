"""Holds a file's size against its header, where FFmpeg would read too little in silence."""

import io
import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Literal

CUT_OFF = "it is cut off or damaged"
TOO_SHORT = f"{CUT_OFF}, as it is shorter than its header says"
# A recorder may stop before it has written its last buffer.
MAX_MISSING_SECONDS = 0.5
_MAX_MISSING_SHARE = 0.1

_WAV_START = b"R(IF[FX]|F64)....WAVE|riff.\x91\xcf\x11"
# FLAC, Ogg, AIFF, CAF, AU, SPHERE, AMR, FLV, WMA and MP4. FFmpeg stops or stumbles at a second one.
_OTHER_STARTS = (
    *(b"fLaC[\0\x80]\0\0\x22", b"OggS\0\2\0{8}", b"FORM....AIF[FC]", b"caff\0\1\0\0desc"),
    *(b"\\.snd\0\0\0", b"NIST_1A\n", b"#!AMR(-WB)?\n", b"FLV\1.\0\0\0\x09"),
    *(b"0&\xb2u\x8ef\xcf\x11\xa6\xd9", b"\0\0\0.ftyp(M4A |isom|mp42)"),
)
_MIN_PART_BYTES = 512  # The streams of an Ogg video start closer together.
# FFmpeg takes some 16-bit samples for AAC or MP3 in disguise, and misses the byte order of RIFX.
_RAW_FORMATS = {
    (b"RIFF", 1, 16): "s16le",
    **{(b"RIFX", 1, bits): f"s{bits}be" for bits in (16, 24, 32)},
    **{(b"RIFX", 3, bits): f"f{bits}be" for bits in (32, 64)},
}
_SEARCH_BYTES = 2**16
_PADDING_BYTES = 256  # Some writers count their header as data, or pad the file.
_MAX_OGG_PAGE_BYTES = 65307
_MAX_MP3_FRAME_BYTES = 1441


@dataclass(frozen=True, slots=True)
class RawSamples:
    """How samples without a header are stored. `format` is FFmpeg's name."""

    format: str
    rate: int
    tracks: int


@dataclass(frozen=True, slots=True)
class FilePart:
    """The bytes of a file, or of one of several that were joined, with its header."""

    start: int
    end: int
    wav_frames: int | None = None  # of a WAV, whose samples then reach to `end`
    is_longer_than_stated: bool = False
    raw: RawSamples | None = None  # If given, the bytes are just the samples.


def check_length(found_seconds: float, stated_seconds: float) -> None:
    missing = stated_seconds - found_seconds
    if missing > min(MAX_MISSING_SECONDS, _MAX_MISSING_SHARE * stated_seconds) + 1e-9:
        raise ValueError(TOO_SHORT)


def parts_of(file: IO[bytes]) -> list[FilePart]:
    """Finds the files that `cat` or a streamed download has joined. A cut one raises ValueError."""
    size = file.seek(0, io.SEEK_END)
    head = _read(file, 0, 16)
    if re.match(_WAV_START, head, re.S):
        parts = [_wav_part(file, 0, size)]
        while (start := next(_found(file, _WAV_START, parts[-1].end), None)) is not None:
            parts.append(_wav_part(file, start, size))
        if not (parts := [part for part in parts if part.wav_frames]):
            raise ValueError("it is empty")
        return parts
    if _is_cut_off(file, head, size):
        raise ValueError(TOO_SHORT)
    if head.startswith((b"fLaC", b"ID3")) and _read(file, max(size - 128, 0), 3) == b"TAG":
        size -= 128  # Older versions of FFmpeg take this tag for part of a FLAC's frame.
    pattern = next((pattern for pattern in _OTHER_STARTS if re.match(pattern, head, re.S)), None)
    found = itertools.pairwise(_found(file, pattern, 0) if pattern else [])
    seams = [start for before, start in found if start - before >= _MIN_PART_BYTES]
    return [FilePart(start, end) for start, end in itertools.pairwise([0, *seams, size])]


def _wav_part(file: IO[bytes], start: int, size: int) -> FilePart:
    kind = _read(file, start, 4)
    # Wave64 has longer names and sizes, which count the chunk's header.
    name_bytes, size_bytes, counted, padding = (16, 8, 24, 8) if kind == b"riff" else (4, 4, 0, 2)
    order: Literal["big", "little"] = "big" if kind == b"RIFX" else "little"
    header_bytes = name_bytes + size_bytes
    place = start + header_bytes + name_bytes
    fields = b""
    while len(header := _read(file, place, header_bytes)) == header_bytes:
        stated = max(int.from_bytes(header[name_bytes:], order) - counted, 0)
        place += header_bytes
        if header.startswith(b"data"):
            break
        fields = file.read(16) if header.startswith(b"fmt ") else fields
        place = min(place + stated + -stated % padding, size)
    else:
        raise ValueError(CUT_OFF)
    if len(fields) < 16:
        raise ValueError(CUT_OFF)
    mark = ">" if order == "big" else "<"
    tag, tracks, rate, byte_rate, frame_bytes, bits = struct.unpack(f"{mark}HHIIHH", fields)
    stated = int.from_bytes(_read(file, start + 28, 8), order) if kind == b"RF64" else stated
    end = place + stated
    if end > size or not stated or not _is_end_of_samples(_read(file, end, 16), size - end, order):
        end = next(_found(file, _WAV_START, place), size)
    if stated > end - place + _PADDING_BYTES and not is_placeholder(stated):
        check_length((end - place) / (byte_rate or 1), stated / (byte_rate or 1))
    form = _RAW_FORMATS.get((kind, tag, bits))
    raw = RawSamples(form, rate, tracks) if form and rate else None
    frame_bytes = (tracks * bits // 8 if raw else frame_bytes) or 1
    frames = (end - place) // frame_bytes
    end = place + frames * frame_bytes if tag in (1, 3, 0xFFFE) else end  # Whole samples only.
    return FilePart(place if raw else start, end, frames, end > place + stated, raw)


def _is_end_of_samples(following: bytes, bytes_left: int, order: Literal["big", "little"]) -> bool:
    """A recorder that was switched off leaves samples after the end that its header states."""
    if bytes_left <= _PADDING_BYTES or re.match(
        b"\0?(ID3|TAG|APETAG|RIF[FX]|RF64|riff)", following
    ):
        return True
    # Writers differ in whether they pad data of an odd length.
    chunk = re.match(b"\0{0,7}[ -~]{4}(....)", following, re.S)
    return bool(chunk and int.from_bytes(chunk[1], order) <= bytes_left)


def is_placeholder(size: int) -> bool:
    """A writer that cannot go back to its header states about 2 or 4 GiB, or more."""
    return 0x7EFF0000 <= size <= 0x8000FFFF or 0xFFFF0000 <= size < 2**32 or size >= 2**62


def _is_cut_off(file: IO[bytes], head: bytes, size: int) -> bool:
    """For Ogg, CAF and MP3, FFmpeg gives no length but that of what is there."""
    if head.startswith(b"OggS"):
        tail = _read(file, max(size - _MAX_OGG_PAGE_BYTES, 0), _MAX_OGG_PAGE_BYTES)
        page = tail[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    if head.startswith(b"caff"):
        stated = re.search(b"data(\0\0\0.....)", _read(file, 0, _SEARCH_BYTES), re.S)
    else:
        digits = head[6:10] if head.startswith(b"ID3") else b""
        tag_bytes = sum(digit << 7 * place for place, digit in enumerate(reversed(digits)))
        xing = b".{0,10}\xff.{3,5}\0+(?:Xing|Info)\0\0\0[\3\7\x0f]....(....)"
        stated = re.match(xing, _read(file, tag_bytes, 128), re.S)
        size -= tag_bytes
    return bool(stated and int.from_bytes(stated[1], "big") > size + _MAX_MP3_FRAME_BYTES)


def _found(file: IO[bytes], pattern: bytes, start: int) -> Iterator[int]:
    """Yields each place from `start` on where a short pattern matches."""
    while block := _read(file, start, _SEARCH_BYTES + 16):
        places = (match.start() for match in re.finditer(pattern, block, re.S))
        yield from [start + place for place in places if place < _SEARCH_BYTES]
        start += _SEARCH_BYTES


def _read(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)
