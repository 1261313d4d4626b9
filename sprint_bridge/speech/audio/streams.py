"""Audio that arrives piece by piece, as arrays or as bytes, to samples between -1 and 1."""

import re
import struct

import numpy as np

from sprint_bridge.speech.audio.decoding import as_floats
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, DataError

MIN_RATE = 1000
_MAX_TRACKS = 32
_RATES = range(MIN_RATE, 768_001)
_MAGIC_BYTES = 12
_MAX_HEADER_BYTES = 2**20
_EXTENSIBLE = 0xFFFE
_WAV_TYPES = {(1, 8): "u1", (1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4"}  # by tag and bits
# FLAC, Ogg, MP3, WebM, MP4, AIFF, AU, CAF, SPHERE and WAV's relatives would pass for loud noise.
_OTHER_FORMATS = (
    b"fLaC|OggS|ID3[\2-\4]\0|\x1a\x45\xdf\xa3|....ftyp|FORM....AIF|\\.snd|caff|NIST_1A|RIF[FX]|RF64"
)
_REMEDY = "Send 16-bit PCM, as `ffmpeg -i INPUT -f wav -` writes it."


def checked_rate(rate: int | None) -> int:
    if rate is None or rate not in _RATES:
        raise ConfigError(f"`rate` is {rate}, but must be the samples a second, such as 16000.")
    return int(rate)


def as_tracks(samples: Array) -> Array:
    """Maps a caller's samples [N] or [N, tracks] to a view [N, tracks]."""
    tracks = samples.shape[1] if samples.ndim == 2 else 1
    if (
        samples.dtype.kind not in "fi"
        or samples.ndim not in (1, 2)
        or not 0 < tracks <= _MAX_TRACKS
    ):
        raise ConfigError(
            "Samples must be floats or signed integers, as [samples] or [samples, tracks], but "
            f"are {samples.dtype} of the shape {samples.shape}."
        )
    return samples.reshape(len(samples), tracks)


class SampleStream:
    """Reads one stream's pieces. Bytes are 16-bit mono, unless they start with a WAV header.

    A recorder cannot know its length, so all that follows the header counts as samples.

    Attributes:
        rate, tracks: they no longer change once samples have been returned.
    """

    def __init__(self, rate: int) -> None:
        self.rate = checked_rate(rate)
        self.tracks = 1
        self._type = np.dtype("<i2")
        self._has_begun = False
        self._unread = b""

    def samples(self, piece: object) -> Array:
        """Returns a new float32 array [N, tracks]. A piece that is refused changes nothing."""
        if isinstance(piece, bytes | bytearray) or _is_buffer_of_bytes(piece):
            return self._of_bytes(self._unread + bytes(piece))  # type: ignore[call-overload]
        samples = _finite(as_tracks(np.asarray(piece)))
        if not len(samples):
            return np.zeros((0, self.tracks), np.float32)
        if self._unread:
            raise ConfigError("An array cannot follow bytes that end within a sample or a header.")
        if self._has_begun and samples.shape[1] != self.tracks:
            raise ConfigError(
                f"The samples have {samples.shape[1]} tracks, but those before had {self.tracks}."
            )
        self.tracks, self._has_begun = samples.shape[1], True
        return samples

    def check_end(self) -> None:
        if not self._has_begun and self._unread.startswith(b"RIFF"):
            raise DataError("The audio ends within its WAV header.")

    def _of_bytes(self, data: bytes) -> Array:
        start = 0 if self._has_begun else self._read_header(data)
        if start is None:
            self._unread = data
            return np.zeros((0, self.tracks), np.float32)
        frames = (len(data) - start) // (self.tracks * self._type.itemsize)
        values = np.frombuffer(data, self._type, frames * self.tracks, start)
        samples = _finite(values.reshape(frames, self.tracks))
        self._unread, self._has_begun = data[start + values.nbytes :], True
        return samples

    def _read_header(self, data: bytes) -> int | None:
        """Returns where the samples start, or None if more bytes are needed to tell."""
        if len(data) < _MAGIC_BYTES:
            return None
        if not re.match(b"RIFF....WAVE", data, re.S):
            if re.match(_OTHER_FORMATS, data, re.S):
                raise DataError(f"Live audio cannot be compressed or in a container. {_REMEDY}")
            return 0
        place, fields = _MAGIC_BYTES, b""
        while place + 8 <= len(data):
            name, size = struct.unpack_from("<4sI", data, place)
            place += 8
            if name == b"data":
                self._take_format(fields)
                return place
            fields = data[place : place + size] if name == b"fmt " else fields
            place += size + size % 2
            if place > _MAX_HEADER_BYTES:
                raise DataError(f"The WAV header is over {_MAX_HEADER_BYTES} bytes. {_REMEDY}")
        return None

    def _take_format(self, fields: bytes) -> None:
        tag, tracks, rate, bits, inner = struct.unpack_from("<HHI6xH8xH", fields.ljust(26, b"\0"))
        kind = _WAV_TYPES.get((inner if tag == _EXTENSIBLE else tag, bits))
        if not kind or rate not in _RATES or not 0 < tracks <= _MAX_TRACKS:
            raise DataError(
                f"The WAV has the format {tag} with {bits} bits, {tracks} channels and {rate} Hz, "
                f"which cannot be read live. {_REMEDY}"
            )
        self.rate, self.tracks, self._type = rate, tracks, np.dtype(kind)


def _is_buffer_of_bytes(piece: object) -> bool:
    """Such as a memoryview, or what the callback of sounddevice's RawInputStream gets."""
    try:
        return not isinstance(piece, np.ndarray) and memoryview(piece).format in "Bc"  # type: ignore[arg-type]
    except TypeError:
        return False


def _finite(samples: Array) -> Array:
    floats = as_floats(samples)
    if not np.isfinite(floats).all():
        raise DataError("The audio has samples that are not numbers.")
    return floats
