"""What `build` makes of a user's files before any work starts."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from sprint_bridge import api
from sprint_bridge.cli.main import main
from sprint_bridge.demo.speech import write_speech
from sprint_bridge.demo.task import LEXICON
from sprint_bridge.nn.io.bliss import read_corpus
from sprint_bridge.speech.building.audio_index import AudioIndex
from sprint_bridge.speech.building.data_files import DataStage
from sprint_bridge.speech.building.stage import Workspace
from sprint_bridge.speech.building.task import Sources, read_task
from sprint_bridge.speech.corpus.problems import InputError
from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.topology import HmmTopology

ARPA = "\\data\\\nngram 1=4\n\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 YES\n-1 Go\n\n\\end\\\n"


@pytest.fixture(autouse=True)
def data():
    write_speech(Path("d"), train_segments=9, dev_segments=2)


def task(train="d/train", lexicon="d/words.dic", lm=None, audio_dir="", lm_order=1, **options):
    sources = Sources(
        [Path(train)], Path("d/dev"), lexicon and Path(lexicon), lm, audio_dir, lm_order=lm_order
    )
    return read_task(sources, **{"by_characters": False, "skip_unknown": False, **options})


def write_data_files(found):
    DataStage(found, None, HmmTopology).make(Workspace(Path("out"), 1, print))
    return read_lexicon(Path("out/train.lexicon.xml")).inventory


def test_a_moved_folder_of_audio_gives_the_same_segments():
    Path("corpus/anna").mkdir(parents=True)
    for line in Path("d/train/text").read_text().splitlines():
        name, text = line.split(maxsplit=1)
        shutil.copy(f"d/wav/{name}.wav", "corpus/anna")
        Path(f"corpus/anna/{name}.lab").write_text(text)
    before = task("corpus").train
    after = task(Path("corpus").rename("moved").absolute()).train
    assert (after.segment_names, after.audio_digest) == (before.segment_names, before.audio_digest)


def test_characters_need_only_a_list_of_words_and_those_of_other_letters_are_named(capsys):
    Path("words").write_text("yes\ngoes\nb52\n")
    Path("lm").write_text(ARPA.replace("Go", "r2d2"))
    found = task(lexicon="words", lm=Path("lm"), by_characters=True)
    assert found.lexicon.words["goes"] == [tuple("goes")]
    assert re.findall("no pronunciation: '(.*)'", capsys.readouterr().err) == ["b52", "r2d2"]


def test_an_audio_folder_for_training_leaves_the_dev_sets_own_audio_alone():
    shutil.copytree("d/wav", "elsewhere", ignore=shutil.ignore_patterns("dev-*"))
    edit("d/train/wav.scp", lambda text: text.replace("../wav/", ""))
    found = task(audio_dir=str(Path("elsewhere").absolute()))
    assert (len(found.train.utterances), len(found.dev.utterances)) == (9, 2)


def edit(name, change):
    Path(name).write_text(change(Path(name).read_text()), newline="")


def append(name, lines):
    edit(name, lambda text: f"{text}{lines}\n")


def test_all_faults_are_reported_together_and_no_command_is_run():
    Path("empty.wav").touch()
    soundfile.write("mute.wav", np.zeros(800), 8000)
    soundfile.write("whole.flac", np.random.default_rng(0).uniform(-1, 1, 40000), 8000)
    Path("cut.flac").write_bytes(Path("whole.flac").read_bytes()[:20000])
    audio = {"gone": "no.wav", "empty": "empty.wav", "mute": "mute.wav", "cut": "cut.flac"}
    audio |= {"pipe": "touch ran |", "wordless": "whole.flac"}
    append("d/train/wav.scp", "\n".join(f"{name} {path}" for name, path in audio.items()))
    append("d/train/text", "gone yes\nempty maybe\nmute maybe so\ncut no\npipe no\nlost go\ncut no")
    Path("d/dev/segments").write_text("dev-00 dev-00 0 99\ndev-01 dev-01 0,5 1\n")
    with pytest.raises(InputError) as raised:
        task()
    found = {problem.partition(" (")[0]: problem for problem in raised.value.problems}
    expected = {
        "Duplicate names in d/train/text": ["cut"],
        "Transcripts without audio in d/train": ["lost"],
        "Commands in d/train/wav.scp": ["pipe", "never run"],
        "Bad lines in d/dev/segments": ["dev-01", "decimal points"],
        "Segments that d/train/text lacks": ["wordless"],
        "Missing or unreadable audio": ["no.wav", "empty.wav", "cut.flac"],
        "Empty audio": ["mute"],
        "Segments beyond their recording": ["dev-00 (0 to 99 s"],
    }
    assert found.keys() == expected.keys()
    assert [
        part for kind, parts in expected.items() for part in parts if part not in found[kind]
    ] == []
    assert not Path("ran").exists()


def test_segments_with_unknown_words_can_be_left_out():
    edit("d/train/text", lambda text: text.replace("train-03", "train-03 maybe"))
    names = [utterance.name for utterance in task(skip_unknown=True).train.utterances]
    assert names == [f"train-0{index}" for index in range(9) if index != 3]


def test_files_as_people_write_them_give_the_clean_result():
    clean = task()
    for name in ("d/train/wav.scp", "d/train/text", "d/train/utt2spk", "d/words.dic"):
        edit(
            name,
            lambda text: "\ufeff# a comment\r\n" + text.replace(" ", "\t").replace("\n", " \r\n"),
        )
    edit(
        "d/train/text",
        lambda text: text.upper().replace("TRAIN-", "train-").replace("\t", "\t<s> "),
    )
    append("d/words.dic", ";;; more\nyes(2)  y eh s # again\n<sil> SIL")
    found = task()
    assert replace(found, vocabulary=clean.vocabulary) == clean
    assert found.lexicon.words == clean.lexicon.words
    assert np.array_equal(found.language.lm.ngrams[0], clean.language.lm.ngrams[0])


def test_any_rate_and_format_gives_the_same_system_rate_and_length():
    samples, rate = soundfile.read("d/wav/train-00.wav")
    stereo = np.stack([soxr.resample(samples, rate, 44100)] * 2, axis=1)
    soundfile.write("a b.flac", stereo, 44100, "PCM_24")
    edit("d/train/wav.scp", lambda text: text.replace("../wav/train-00.wav", "a b.flac"))
    found = task()
    assert (found.sample_rate, found.train.utterances[0].rate) == (8000, 44100)
    assert found.train.utterances[0].seconds == pytest.approx(len(samples) / rate, abs=1e-3)


def test_a_bliss_corpus_with_its_audio_elsewhere_and_syntax_in_its_names():
    name, word = "a b&amp;&lt;$(X)#", "R&amp;D $(X)"
    recording = f'<recording name="{name}" audio="train-00.wav"><segment start="0.1" end="0.5">'
    Path("c.xml").write_text(
        f'<corpus name="c">{recording}<orth>{word.lower()} yes</orth>'
        "</segment></recording></corpus>"
    )
    lemmas = [f"<lemma><orth>{orth}</orth><phon>{{ @</phon></lemma>" for orth in (word, "yes")]
    Path("l.xml").write_text(f"<lexicon>{''.join(lemmas)}</lexicon>")
    inventory = write_data_files(task("c.xml", "l.xml", audio_dir="d/wav"))
    (segment,) = read_corpus("out/train.corpus.xml")
    assert (segment.name, segment.orthography) == (
        "train/c%2Fa%20b%26<$(X)%23%2F1-1.0/1",
        "R&D $(X) yes ",
    )
    assert (segment.audio, segment.start, segment.end) == (
        str(Path("d/wav/train-00.wav").absolute()),
        0.1,
        0.5,
    )
    assert inventory == ["%40", "%7B", "[silence]"]
    assert read_lexicon(Path("out/lexicon.xml")).tokens == {"R&D $(X)": ("R&D_$(X)",)}


def test_the_unigram_model_sums_to_one_and_follows_the_counts():
    found = task()
    shares = 10 ** found.language.lm.ngrams[0]["log_probability"].astype(float)
    probabilities = dict(zip(found.language.lm.tokens, shares, strict=True))
    spoken = " ".join(utterance.text for utterance in found.train.utterances).split()
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-3)
    ratio = probabilities[spoken[0]] / probabilities["</s>"]
    assert ratio == pytest.approx(spoken.count(spoken[0]) / 9, rel=1e-3)


def test_a_language_model_in_another_case_and_with_fewer_words(capsys):
    Path("lm").write_text(ARPA.replace("\n", "\r\n"), newline="")
    found = task(lm=Path("lm"))
    assert found.language.tokens == {"yes": ("YES",), "go": ("Go",)}
    assert found.language.lm.words == ["YES", "Go"]
    assert "never recognised: 'no'" in capsys.readouterr().err
    Path("lm").write_text(ARPA[:-8])
    with pytest.raises(InputError, match="not a whole ARPA file"):
        task(lm=Path("lm"))


def test_characters_need_no_lexicon():
    found = task(lexicon=None, by_characters=True)
    assert found.lexicon.words == {
        word: [tuple(word)] for words in found.train.transcripts for word in words
    }


def test_characters_keep_words_apart_and_leave_punctuation_out():
    edit(
        "d/train/text",
        lambda text: text.replace("train-03", "train-03 go Maße, “Masse” masse. <X>"),
    )
    found = task(lexicon=None, by_characters=True)
    assert found.train.transcripts[3][1:5] == ["Maße", "Masse", "Masse", "<X>"]
    assert (found.lexicon.words["Maße"], found.lexicon.words["<X>"]) == (
        [tuple("maße")],
        [("<x>",)],
    )


def test_empty_transcripts_are_not_trained_on_but_count_in_dev(capsys):
    edit("d/train/text", lambda text: re.sub("train-01.*", "train-01", text))
    edit("d/train/text", lambda text: re.sub("train-02.*", "train-02 !SIL", text))
    edit("d/dev/text", lambda text: re.sub("dev-00.*", "dev-00", text))
    found = task()
    assert (len(found.train.utterances), found.dev.transcripts[0]) == (7, [])
    assert "without words: 'train-01', 'train-02'" in capsys.readouterr().err


def test_a_spelling_that_fits_two_words_of_different_sound_is_named():
    append("d/words.dic", "Polish p ow l\npolish p aa l\nGo g ow")
    edit("d/train/text", lambda text: text.replace("train-03", "train-03 GO POLISH"))
    with pytest.raises(InputError, match=r"sound \(1\): POLISH \(Polish or polish\)"):
        task()


def test_a_recording_too_long_for_the_full_sum_is_named():
    soundfile.write("talk.wav", np.full(300 * 1000, 0.1), 1000)
    append("d/train/wav.scp", "talk talk.wav")
    append("d/train/text", "talk" + " yes" * 1000)
    with pytest.raises(InputError, match=r"talk \(300 s, 1000 words\). Check that"):
        task()


@pytest.mark.parametrize("lm", [None, Path("lm")])
def test_the_language_model_sees_a_bliss_lemma_as_its_synt_says(lm):
    syntax = {"no": "<tok>YES</tok>", "up": "", "stop": "<tok>Go</tok><tok>YES</tok>"}
    lemmas = [
        f"<lemma><orth>{word}</orth><phon>{spoken}</phon>"
        + (f"<synt>{syntax[word]}</synt></lemma>" if word in syntax else "</lemma>")
        for word, spoken in LEXICON.items()
    ]
    Path("l.xml").write_text(f"<lexicon>{''.join(lemmas)}</lexicon>")
    Path("lm").write_text(ARPA)
    write_data_files(task(lexicon="l.xml", lm=lm))
    written = read_lexicon(Path("out/lexicon.xml"))
    assert [written.tokens_of(word) for word in syntax] == [("YES",), (), ("Go", "YES")]
    assert {"YES", "Go"} <= set(Path("out/lm.arpa").read_text().split())


def test_without_the_native_library_a_build_is_refused_at_once(monkeypatch, capsys):
    monkeypatch.setenv("SPRINT_BRIDGE_KERNELS", "none")
    command = "build --train d/train --dev d/dev --lexicon d/words.dic --output s"
    assert main(command.split()) == 2
    assert "no C compiler was found" in capsys.readouterr().err
    assert not Path("s").exists()


def test_audio_given_as_data_points_to_transcribe(trained):
    shutil.copy("d/wav/dev-00.wav", "a.wav")
    with pytest.raises(api.BridgeError, match="`sprint-bridge transcribe"):
        api.forward(api.AcousticModel(trained), "a.wav", "out.hdf")


def test_a_language_model_from_text_has_its_words_and_the_order_that_suits_dev():
    texts = [line.split(None, 1)[1] for line in Path("d/dev/text").read_text().splitlines()]
    Path("text").write_text("\n".join([*texts * 5, "Blorft!"]))
    sources = Sources([Path("d/train")], Path("d/dev"), Path("d/words.dic"), None, "")
    found = read_task(replace(sources, lm_text=Path("text")), False, False)
    assert set(found.language.tokens) == set(" ".join(texts).split())
    assert found.language.lm.order > 1
    for listed in (texts, texts[1:]):
        Path("commands").write_text("\n".join(listed))
        phrases = read_task(replace(sources, lm_text=Path("commands")), False, False).phrases
        assert phrases == [tuple(text.split()) for text in texts] * (listed is texts)
    assert (
        read_task(replace(sources, lm_text=Path("text"), lm_order=1), False, False).language.order
        == 1
    )
    assert (
        read_task(replace(sources, lm_order=3), False, False).language.tokens.keys()
        == LEXICON.keys()
    )


def test_a_rerun_decodes_only_the_audio_that_has_changed(monkeypatch):
    sources = Sources([Path("d/train")], Path("d/dev"), Path("d/words.dic"), None, "")
    first = read_task(sources, False, False, index=(index := AudioIndex(Path("index"))))
    index.write()
    decoded = []
    blocks = Utterance.blocks
    monkeypatch.setattr(Utterance, "blocks", lambda one: decoded.append(one.name) or blocks(one))
    assert read_task(sources, False, False, index=AudioIndex(Path("index"))) == first
    shutil.copy("d/wav/train-01.wav", "d/wav/train-02.wav")
    changed = read_task(sources, False, False, index=AudioIndex(Path("index")))
    assert decoded == ["train-02"]
    assert changed.train.audio_digest != first.train.audio_digest


def test_without_a_lexicon_words_get_their_letters_and_their_usual_case():
    edit(
        "d/train/text", lambda text: text.replace("train-03", "train-03 Sun. Go, Ann [sighs] 北京")
    )
    found = task(lexicon=None)
    assert found.train.transcripts[3][:5] == ["sun", "go", "Ann", "北", "京"]
    assert [found.lexicon.words[word] for word in ("Ann", "北")] == [[tuple("ann")], [tuple("bei")]]


def test_a_partial_dictionary_is_filled_up_and_numbers_need_a_language(capsys):
    edit("d/train/text", lambda text: text.replace("train-03", "train-03 Thy zoo 40"))
    Path("table").write_text("th T\ny ay\n")
    sources = Sources([Path("d/train")], Path("d/dev"), Path("d/words.dic"))
    sources = replace(sources, letter_to_sound=Path("table"))
    assert len(read_task(sources, False, False).train.utterances) == 8
    assert "'40'. With --language" in capsys.readouterr().err
    words = read_task(replace(sources, language="en"), False, False).lexicon.words
    assert (words["yes"], words["thy"]) == ([("y", "eh", "s")], [("T", "ay")])
    assert (words["zoo"], words["40"]) == ([tuple("zoo")], [(*"fort", "ay")])


def test_only_the_saved_language_model_knows_the_held_out_words():
    edit(
        "d/train/text", lambda text: re.sub(r"-0(.)", lambda n: f"{n[0]} o{'n' * int(n[1])}", text)
    )
    found = read_task(Sources([Path("d/train")]), False, False)
    own = {words[0] for words in found.dev.transcripts}
    assert set(found.language.lm.words) - set(found.dev_language.lm.words) >= own != set()


def test_several_training_sets_may_use_the_same_names_but_not_the_same_audio():
    shutil.copytree("d", "e")
    sources = Sources([Path("d/train"), Path("e/train")], Path("d/dev"))
    assert len(set(read_task(sources, False, False).train.segment_names)) == 18
    with pytest.raises(InputError, match="names twice"):
        read_task(replace(sources, train=[Path("d/train")] * 2), False, False)
