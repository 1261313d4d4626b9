"""Whether an audio file's header is true. libsndfile reads a cut or overlong file in silence."""

import os
import re
import struct
from pathlib import Path

import soundfile

CUT_OFF = "it is cut off or damaged"
UNKNOWN_LENGTH = 2**63 - 1  # as libsndfile reports it

_SEEKABLE_SUBTYPES = ("PCM_", "ULAW", "ALAW")
# Some writers count their header as data, or pad the file.
_SLACK_BYTES = 256
_LOGGED_SIZES = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)")
_LONGEST_OGG_PAGE = 65307


def can_read_in_place(path: Path) -> bool:
    """Says whether any stretch can be read alone. A file that is cut off raises ValueError."""
    # Python's error says why a file cannot be opened, which libsndfile's does not.
    with path.open("rb", buffering=0) as raw:
        try:
            file = soundfile.SoundFile(raw.fileno(), closefd=False)
        except soundfile.LibsndfileError:
            return False
        with file:
            if _is_cut_off(file, os.pread(raw.fileno(), 1024, 0)):
                raise ValueError(f"{CUT_OFF}, as it is shorter than its header says")
            is_plain = file.subtype.startswith(_SEEKABLE_SUBTYPES) and file.seekable()
            has_length = 0 < file.frames < UNKNOWN_LENGTH
    return is_plain and has_length and understated_wav_data(path) is None


def understated_wav_data(path: Path) -> int | None:
    """Returns where a WAV's samples start, if they go on past the length in its header.

    A stream or a recorder that was switched off leaves such a file.
    """
    with path.open("rb") as file:
        if not re.fullmatch(b"RIFF....WAVE", file.read(12), re.S):
            return None
        while len(header := file.read(8)) == 8:
            name, size = struct.unpack("<4sI", header)
            start = file.tell()
            file.seek(start + size + size % 2)
            if name == b"data":
                break
        else:
            return None
        left = path.stat().st_size - start - size
        file.seek(start + size)
        following = file.read(9)
    if left <= _SLACK_BYTES or re.match(b"\0?(ID3|TAG|APETAG)", following):
        return None
    # Writers differ in whether they pad data of an odd length.
    chunk = re.match(b"\0?[ -~]{4}(....)", following, re.S)
    return None if chunk and int.from_bytes(chunk[1], "little") <= left else start


def is_chained_ogg(path: Path) -> bool:
    """libsndfile stops after the first of several streams. A cut file raises ValueError."""
    with path.open("rb") as file:
        first_serial = file.read(18)[14:]
        file.seek(max(path.stat().st_size - _LONGEST_OGG_PAGE, 0))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
        raise ValueError(CUT_OFF)
    return page[14:18] != first_serial


def _is_cut_off(file: soundfile.SoundFile, head: bytes) -> bool:
    if file.format == "NIST":
        count = re.search(rb"sample_count -i (\d+)", head)
        # Some old corpora count the samples of all tracks.
        return bool(count and file.frames < int(count[1]) != file.frames * file.channels)
    sizes = [map(int, pair) for pair in _LOGGED_SIZES.findall(file.extra_info)]
    return any(stated > found + _SLACK_BYTES and _is_meant(stated) for stated, found in sizes)


def _is_meant(size: int) -> bool:
    """A writer that cannot go back to its header states about 2 or 4 GiB, or more."""
    return not (0x7EFF0000 <= size <= 0x8000FFFF or 0xFFFF0000 <= size < 2**32 or size >= 2**62)
