"""Recognition and forced alignment of real speech. Each bound lies a little above what we get."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.far_talker import wer, with_a_far_talker, without_speech
from sprint_bridge import api
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.nn.pretrained.files import DownloadError
from sprint_bridge.speech.building.plan import Plan
from sprint_bridge.speech.building.task import Sources, read_task
from tests.support import SHARED, needs_shared

pytestmark = [needs_shared]

DIGITS = SHARED / "digits"
LIBRISPEECH = SHARED / "librispeech/dev"
TIMIT = SHARED / "timit/dev"


def utterances(folder):
    """Returns the samples and the transcript of each."""
    rows = [line.split(None, 1) for line in (folder / "text").read_text().splitlines()]
    return [(soundfile.read(folder / f"{name}.flac")[0], text) for name, text in rows]


@pytest.fixture(scope="module")
def wav2vec2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wav2vec2") / "system"
    try:
        api.import_model("facebook/wav2vec2-base-960h", folder)
    except DownloadError as error:
        pytest.skip(str(error))
    return api.Recogniser(folder)


def test_an_imported_model_transcribes_librispeech(wav2vec2):
    heard = [one.text for one in wav2vec2.transcribe_all(LIBRISPEECH)]
    # Rounding to int8 moves it by 0.3 between kernels, and so between processors.
    assert wer([text for _, text in utterances(LIBRISPEECH)], heard) < 13.3


def test_an_imported_model_hears_a_far_talker(wav2vec2):
    parts, texts = zip(*utterances(LIBRISPEECH)[1:9], strict=True)
    heard = wav2vec2.transcribe(np.concatenate(with_a_far_talker(parts)), rate=16000).text
    assert wer(texts, [heard]) < 27  # The far talker says half of the words.


def test_an_imported_model_aligns_timit(wav2vec2):
    rows = [line.split() for line in (TIMIT / "words.ctm").read_text().splitlines()]
    found = [(one.name, word) for one in wav2vec2.align_all(TIMIT) for word in one.words]
    found = [(name, word) for name, word in found if word.status != "not in transcript"]
    assert [(name, word.text) for name, word in found] == [(row[0], row[4]) for row in rows]
    true = np.cumsum([(float(row[2]), float(row[3])) for row in rows], axis=1)
    errors_ms = 1000 * abs(true - [(word.start, word.end) for _, word in found])
    assert errors_ms.mean() < 52


def test_an_interview_is_cut_by_the_default_model(wav2vec2):
    """The second of its six turns is not transcribed."""
    parts, texts = zip(*utterances(LIBRISPEECH)[:6], strict=True)
    Path("train").mkdir()
    soundfile.write("train/talk.wav", np.concatenate([*parts, np.zeros(16000 * 30)]), 16000)
    turns = {n: f"{'QA'[n % 2]}: {text}\n" for n, text in enumerate(texts) if n != 1}
    Path("train/talk.txt").write_text("".join(turns.values()))
    task = read_task(Sources([Path("train")], LIBRISPEECH), False, False, Plan(Path("system"), 1))
    ends = np.cumsum([len(part) for part in parts]) / 16000
    found = {n: [] for n in turns}
    for one, words in task.train.pairs:
        found[np.searchsorted(ends, (one.start + one.end) / 2)] += words
    assert found == {n: texts[n].split() for n in turns}


def test_a_build_from_spoken_digits_recognises_them_and_nothing_in_noise():
    """A quarter of the training set keeps it short."""
    for part, step in (("train", 4), ("dev", 1)):
        segments = list(read_corpus(DIGITS / f"{part}.corpus.xml", str(DIGITS / "audio")))[::step]
        tables = {"wav.scp": {s.speaker: s.audio for s in segments}}
        named = {f"{n:03d}": segment for n, segment in enumerate(segments)}
        tables["segments"] = {n: f"{s.speaker} {s.start} {s.end}" for n, s in named.items()}
        tables["text"] = {name: segment.orthography for name, segment in named.items()}
        Path(part).mkdir()
        for name, table in tables.items():
            Path(part, name).write_text("".join(f"{key} {table[key]}\n" for key in table))
    api.build("train", "dev", DIGITS / "lexicon.xml", encoder="none", lm_order=1, jobs=1)
    recogniser = api.Recogniser("system")
    assert api.wer("system", "dev").total.rate < 0.05
    george = [segment for segment in segments if segment.speaker == "george"]
    samples = soundfile.read(DIGITS / "audio/dev-george.wav")[0]
    parts = with_a_far_talker(
        [samples[round(8000 * s.start) : round(8000 * s.end)] for s in george]
    )
    heard = recogniser.transcribe(np.concatenate(parts), rate=8000).text
    assert wer([segment.orthography for segment in george], [heard]) < 12
    assert not any(recogniser.transcribe(x, rate=8000).words for x in without_speech(8000).values())
