"""Audio files as recorders, pipes and interrupted copies leave them."""

import re
import shutil
import struct
import subprocess
from math import inf
from pathlib import Path

import numpy as np
import pytest
import soundfile

from sprint_bridge.audio import files
from sprint_bridge.audio.files import audio_size, read_audio, resampled
from sprint_bridge.errors import DataError

RATE = 8000
TIMES = np.arange(6 * RATE) / RATE
# Noise first, so that a variable bit rate starts high and suggests too short a length.
SOUND = np.where(TIMES < 1, np.random.default_rng(0).normal(0, 0.1, len(TIMES)), 0)
SOUND = np.rint(32768 * (SOUND + 0.3 * np.sin(2000 * TIMES + 100 * TIMES**2))) / 32768
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


def encoded(kind, subtype=None, samples=SOUND, **options):
    soundfile.write("clean", samples, RATE, subtype, format=kind, **options)
    return Path("clean").read_bytes()


def heard(content):
    Path("audio").write_bytes(content)
    samples, rate = read_audio(Path("audio"), 0, inf, None)
    assert (rate, audio_size(Path("audio")).seconds) == (RATE, len(samples) / RATE)
    return samples


def without_length(mp3):
    kilobits = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)[mp3[2] >> 4]
    size = 9 * kilobits + (mp3[2] >> 1 & 1)
    return mp3[size:] if re.search(b"Xing|Info", mp3[:size]) else mp3


@pytest.mark.parametrize("stated", [0, 4000, 0x7FFFF000, 0xFFFFFFFF, 2 * len(SOUND) + 44])
def test_a_wav_is_read_to_its_end_whatever_a_streams_header_says(stated):
    content = bytearray(encoded("WAV"))
    struct.pack_into("<I", content, 4, min(stated + 36, 0xFFFFFFFF))
    struct.pack_into("<I", content, 40, stated)
    assert np.array_equal(heard(content), SOUND)


@pytest.mark.parametrize("tail", [b"LIST" + struct.pack("<I", 999), b"ID3\4\0\0\0\0"])
def test_tags_after_a_wavs_samples_are_no_sound(tail):
    assert np.array_equal(heard(encoded("WAV") + tail + b"a" * 999), SOUND)


def test_a_flac_without_its_length():
    content = bytearray(encoded("FLAC"))
    content[22:26] = bytes(4)
    assert np.array_equal(heard(content), SOUND)


@pytest.mark.parametrize("kind", "WAV WAVEX AIFF AU RF64 W64 NIST CAF FLAC MP3 OGG".split())
def test_a_whole_file_is_read_and_a_cut_one_is_refused(kind, monkeypatch):
    monkeypatch.setenv("PATH", "")
    content = encoded(kind)
    assert np.corrcoef(heard(content), SOUND)[0, 1] > 0.98
    with pytest.raises(DataError, match=r"audio audio: .*(cut off|damaged)"):
        heard(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
@pytest.mark.parametrize("tail", [b"", b"TAG" + bytes(125), bytes(9000)], ids=len)
def test_an_mp3_that_does_not_state_its_length_is_read_whole(mode, tail):
    tag = b"ID3\4\0\0\0\x08\0\0" + bytes(8 << 14)
    mp3 = without_length(encoded("MP3", bitrate_mode=mode, compression_level=0.5))
    assert 0 <= len(heard(tag + mp3 + tail)) - len(SOUND) < 2000


def test_joined_mp3s_are_read_whole():
    one = heard(mp3 := encoded("MP3"))
    assert np.array_equal(heard(mp3 + mp3), np.tile(one, 2))


@pytest.mark.parametrize("scale", [1, 2**15, 2**23, 2**31])
def test_floats_on_an_integer_scale_are_scaled_alike_in_every_segment(scale):
    samples = np.concatenate([SOUND, np.full(RATE, 2**-15)])
    assert np.array_equal(heard(encoded("WAV", "FLOAT", samples * scale)), samples)
    assert np.array_equal(read_audio(Path("audio"), 6, 7, None)[0], samples[-RATE:])


def test_an_overshoot_is_not_clipped_and_a_nan_is_refused():
    assert resampled(heard(encoded("WAV", "FLOAT", 5 * SOUND)), RATE, 16000).max() > 1.5
    with pytest.raises(DataError, match="not numbers"):
        heard(encoded("WAV", "FLOAT", np.append(SOUND, np.nan)))


@pytest.mark.parametrize(("kind", "subtype"), [("MP3", None), ("OGG", "OPUS"), ("WAV", "GSM610")])
def test_the_segments_of_a_compressed_file_cost_one_decoding(kind, subtype, monkeypatch):
    whole = heard(encoded(kind, subtype))
    monkeypatch.setattr(files, "decoded_blocks", None)
    for start in (4, 1, 3):
        part, _ = read_audio(Path("audio"), start, start + 1, 0)
        assert np.array_equal(part, whole[start * RATE :][:RATE])


@needs_ffmpeg
def test_m4a_is_read_by_ffmpeg_under_any_name(monkeypatch):
    encoded("WAV", samples=np.stack([SOUND, -SOUND], axis=1))
    command = "ffmpeg -v error -i clean -c:a alac -movflags faststart a.m4a"
    subprocess.run(command.split(), check=True)
    content = Path("a.m4a").read_bytes()
    path = Path("a.m4a").rename("-y concat:%d $(x).m4a")
    assert np.array_equal(read_audio(path, 1, 2, 1)[0], -SOUND[RATE : 2 * RATE])
    with pytest.raises(DataError, match="damaged"):
        heard(content[: len(content) // 2])
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DataError, match="install ffmpeg"):
        heard(content)


@needs_ffmpeg
def test_a_playlist_opens_no_other_file():
    encoded("WAV")
    with pytest.raises(DataError, match="no audio"):
        heard(b"ffconcat version 1.0\nfile clean\n")


@needs_ffmpeg
def test_joined_ogg_streams_are_read_whole():
    assert len(heard(encoded("OGG") + encoded("OGG"))) == pytest.approx(2 * len(SOUND), abs=1000)
