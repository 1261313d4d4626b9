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

from sprint_bridge.speech.audio.decoding import AudioDecoder
from sprint_bridge.speech.audio.files import (
    AudioArray,
    AudioFile,
    audio_size,
    open_audio,
    resampled,
)
from sprint_bridge.util.errors import DataError

RATE = 8000
TIMES = np.arange(6 * RATE) / RATE
# Noise first, so that a variable bit rate starts high and suggests too short a length.
SOUND = np.where(TIMES < 1, np.random.default_rng(0).normal(0, 0.1, len(TIMES)), 0)
SOUND = np.rint(32768 * (SOUND + 0.3 * np.sin(2000 * TIMES + 100 * TIMES**2))) / 32768
PICTURE = ("-f", "lavfi", "-i", "color=s=32x32:r=5:d=17")


def encoded(kind, subtype=None, samples=SOUND, **options):
    soundfile.write("clean", samples, RATE, subtype, format=kind, **options)
    return Path("clean").read_bytes()


def read(path, start=0, end=inf, track=None):
    return np.concatenate(list(open_audio(Path(path)).blocks(start, end, track)))


def heard(content):
    """Reads it as a file and as an upload."""
    Path("audio").unlink(missing_ok=True)
    Path("audio").write_bytes(content)
    samples, size = read("audio"), audio_size(Path("audio"))
    assert (size.rate, size.frames, samples.dtype) == (RATE, len(samples), np.float32)
    assert np.array_equal(samples, np.concatenate(list(AudioFile(content).blocks())))
    return samples


def converted(name, *arguments, before=()):
    """The program ffmpeg makes what libsndfile cannot."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    soundfile.write("sound.wav", SOUND, RATE)
    command = ["ffmpeg", "-nostdin", "-y", "-v", "error", *before, "-i", "sound.wav", *arguments]
    subprocess.run([*command, name], check=True)
    return Path(name).read_bytes()


def start_of(samples, sound=SOUND[:RATE]):
    """Returns the second at which the sound fits best."""
    spectrum = np.fft.rfft(samples) * np.fft.rfft(sound, len(samples)).conj()
    return np.fft.irfft(spectrum).argmax() / RATE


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


@pytest.mark.parametrize("kind", "WAV RF64 AIFF AU NIST CAF FLAC OGG".split())
def test_joined_files_are_read_whole(kind):
    one = heard(content := encoded(kind))
    assert np.array_equal(heard(3 * content), np.tile(one, 3))


def test_a_streams_chunks_each_with_a_header_are_read_whole():
    chunk = bytearray(encoded("WAV"))
    chunk[4:8] = chunk[40:44] = b"\xff" * 4
    assert np.array_equal(heard(bytes(2 * chunk)), np.tile(SOUND, 2))


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.m4a", "a.mka", "a.wma", "a.ts"])
def test_joined_lossy_files_are_read_whole(name):
    samples = heard(2 * converted(name, *(["-c:a", "aac"] if name == "a.ts" else [])))
    assert start_of(samples[5 * RATE :]) == pytest.approx(1.1, abs=0.25)
    assert len(samples) / RATE == pytest.approx(12.2, abs=0.4)


@pytest.mark.parametrize("kind", ["WAV", "OGG", "MP3"])
def test_a_change_of_rate_and_tracks_midway_is_followed(kind):
    other = np.tile(resampled(SOUND, RATE, 16000)[:, None], 2)
    soundfile.write("other", other, 16000, format=kind)
    samples = heard(encoded(kind) + Path("other").read_bytes())
    assert start_of(samples[5 * RATE :]) == pytest.approx(1.15, abs=0.16)
    assert len(samples) / RATE == pytest.approx(12.2, abs=0.21)


@pytest.mark.parametrize("kind", ["WAV", "W64", "RF64", "AIFF", "NIST"])
def test_a_file_may_lack_half_a_second_and_a_tenth(kind):
    content = encoded(kind)
    assert np.array_equal(heard(content[:-RATE]), SOUND[: -RATE // 2])
    for short in (content[: -RATE - 16], encoded(kind, samples=SOUND[:RATE])[: -RATE // 4]):
        with pytest.raises(DataError, match="shorter than its header"):
            heard(short)


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", name) for name in "PCM_U8 PCM_16 PCM_24 PCM_32 FLOAT DOUBLE ULAW ALAW".split()]
    + [("FLAC", "PCM_S8"), ("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("W64", "PCM_16")]
    + [("AIFF", "PCM_24"), ("AU", "ULAW"), ("CAF", "PCM_16"), ("NIST", "PCM_16")],
)
def test_any_stretch_has_the_samples_that_libsndfile_reads(kind, subtype, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    encoded(kind, subtype, np.stack([0.7 * SOUND, 0.3 * SOUND], axis=1))
    expected = soundfile.read("clean", dtype="float32")[0]
    assert np.array_equal(read("clean"), expected.mean(axis=1))
    for first, last in np.sort(np.random.default_rng(0).choice(len(SOUND), (8, 2), False)):
        assert np.array_equal(read("clean", first / RATE, last / RATE, 1), expected[first:last, 1])


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_big_endian_wav(subtype):
    assert np.array_equal(heard(encoded("WAV", subtype, endian="BIG")), SOUND)


def test_samples_that_look_like_aac_are_samples():
    frame = np.frombuffer(b"\xff\xf1\x50\x80\x02\x1f\xfc".ljust(16, b"\0"), "<i2") / 32768
    samples = np.tile(frame, 1000)
    assert np.array_equal(heard(encoded("WAV", samples=samples)), samples)


def test_a_wav_may_end_within_a_sample():
    content = encoded("WAV", samples=np.stack([SOUND, SOUND], axis=1)[:8193])
    assert np.array_equal(heard(content[:-1]), SOUND[:8192])


def test_a_flac_with_tags_around_it():
    tag = b"ID3\4\0\0\0\0\0\x40" + bytes(64)
    assert np.array_equal(heard(tag + encoded("FLAC") + b"TAG" + bytes(125)), SOUND)


@pytest.mark.parametrize("kind", ["FLAC", "MP3"])
def test_damage_in_the_middle_is_refused(kind):
    content = bytearray(encoded(kind, compression_level=0))
    content[5000:10000] = b"\x55" * 5000
    with pytest.raises(DataError, match="damaged"):
        heard(bytes(content))


@pytest.mark.parametrize("scale", [1, 2**15, 2**23, 2**31])
def test_floats_on_an_integer_scale_are_scaled_alike_in_every_segment(scale):
    samples = np.concatenate([SOUND, np.full(RATE, 2**-15)])
    assert np.array_equal(heard(encoded("WAV", "FLOAT", samples * scale)), samples)
    assert np.array_equal(read("audio", 6, 7), samples[-RATE:])


def test_a_wav_in_g721_is_refused_and_one_in_g726_is_read():
    with pytest.raises(DataError, match=r"G\.721.*save it as PCM"):
        heard(encoded("WAV", "G721_32"))
    assert np.corrcoef(heard(converted("a.wav", "-c:a", "g726")), SOUND)[0, 1] > 0.98


def test_an_overshoot_is_not_clipped_and_a_nan_is_refused():
    assert resampled(heard(encoded("WAV", "FLOAT", 5 * SOUND)), RATE, 16000).max() > 1.5
    with pytest.raises(DataError, match="not numbers"):
        heard(encoded("WAV", "FLOAT", np.append(SOUND, np.nan)))


@pytest.mark.parametrize(("kind", "subtype"), [("MP3", None), ("OGG", "VORBIS"), ("WAV", "GSM610")])
def test_the_segments_of_a_compressed_file_cost_one_decoding(kind, subtype, monkeypatch):
    whole = heard(encoded(kind, subtype))[: len(SOUND)]
    read("audio", 2, 3)
    monkeypatch.setattr(AudioDecoder, "blocks", None)
    for start in (4, 1, 3):
        assert np.array_equal(read("audio", start, start + 1), whole[start * RATE :][:RATE])


def test_m4a_is_read_under_any_name_and_without_a_program(monkeypatch):
    converted("a.m4a", "-c:a", "alac")
    monkeypatch.setenv("PATH", "")
    path = Path("a.m4a").rename("-y concat:%d,, $(x)\udcff.m4a")
    assert np.array_equal(read(path, 1, 2), SOUND[RATE : 2 * RATE])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
def test_a_cut_video_is_refused(name):
    content = converted(name, "-c:a", "aac", "-movflags", "faststart", before=PICTURE)
    assert len(heard(content)) >= len(SOUND)
    with pytest.raises(DataError, match="cut off"):
        heard(content[: len(content) // 2])


def test_a_playlist_opens_no_other_file():
    encoded("WAV")
    with pytest.raises(DataError, match="no audio"):
        heard(b"ffconcat version 1.0\nfile clean\n")


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv"])
def test_sound_that_starts_late_is_on_the_pictures_clock(name):
    content = converted(name, "-c:a", "aac", before=(*PICTURE, "-itsoffset", "11"))
    assert start_of(heard(content)) == pytest.approx(11, abs=0.06)


def test_a_broadcasts_pause_counts_but_a_jump_of_its_clock_does_not():
    pause = ("-c:a", "aac", "-af", "asetpts='PTS+gte(T,2)*11/TB'")
    first = converted("a.ts", *pause, before=PICTURE)
    assert start_of(heard(first), SOUND[-RATE:]) == pytest.approx(16, abs=0.2)
    later = converted("a.ts", *pause, "-output_ts_offset", "9000", before=PICTURE)
    assert len(heard(first + later)) / RATE == pytest.approx(34, abs=0.6)


def test_a_gap_in_the_time_stamps_is_silence():
    content = converted("a.mka", "-af", "asetpts='PTS+gte(T,2)*3/TB'", "-c:a", "pcm_s16le")
    samples = heard(content)
    assert len(samples) / RATE == pytest.approx(9, abs=0.002)
    assert not samples[3 * RATE : 5 * RATE].any()
    assert np.array_equal(samples[-RATE:], SOUND[-RATE:])


@pytest.mark.parametrize(("flags", "sign"), [(("0", "default"), -1), (("0", "0"), 1)])
def test_the_default_track_is_read_or_else_the_first(flags, sign):
    soundfile.write("other.wav", -SOUND, RATE)
    tracks = ("-i", "other.wav", "-map", "0", "-map", "1", "-c:a", "flac")
    marks = ("-disposition:a:0", flags[0], "-disposition:a:1", flags[1])
    assert np.array_equal(heard(converted("a.mka", *tracks, *marks)), sign * SOUND)


@pytest.mark.parametrize("gains", [(1, -1), (0.5, -1), (0, 1, -1), (1, 1, -1, -1)])
def test_channels_out_of_phase_do_not_cancel_under_a_hum_that_they_share(gains):
    hum = 0.2 + 0.5 * np.sin(2 * np.pi * 50 * TIMES)
    samples = SOUND[:, None] * gains + hum[:, None]
    mix = np.concatenate(list(AudioArray(samples, RATE).blocks()))
    assert mix @ SOUND / (SOUND @ SOUND) == pytest.approx(np.abs(gains).mean(), abs=0.01)


def test_only_the_stretch_that_is_out_of_phase_is_inverted():
    samples = np.stack([SOUND, np.where(TIMES < 4, SOUND, -SOUND)], axis=1)
    assert np.array_equal(np.concatenate(list(AudioArray(samples, RATE).blocks())), SOUND)


@pytest.mark.parametrize("dtype", ["<i2", ">i2", "i4", "i8", "f4", "f8"])
def test_an_array_of_any_type_gives_the_files_samples(dtype):
    samples = (SOUND * (2**31 if dtype == "i4" else 2**15)).astype(dtype)[:, None]
    assert np.array_equal(np.concatenate(list(AudioArray(samples, RATE).blocks())), SOUND)
