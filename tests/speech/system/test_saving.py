"""A save is all or nothing, and an open system does not depend on its folder."""

import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge import api
from sprint_bridge.speech.search.scales import Scales
from sprint_bridge.speech.system import system as system_module
from sprint_bridge.speech.system import updating
from sprint_bridge.speech.system.system import System
from sprint_bridge.speech.system.system_language import Change, changed
from tests.support import REFERENCE
from tests.synthetic_speech import spoken

OLD, NEW = {"go", "left"}, {"up", "stop", "no"}


@pytest.fixture(autouse=True)
def small_system(own_folder_and_bridge):
    shutil.copytree(REFERENCE / "recogniser-2", "system")
    Path("old.txt").write_text(" ".join(sorted(OLD)))
    Path("new.txt").write_text(" ".join(sorted(NEW)))
    api.update("system", lm_text="old.txt")


def vocabulary(folder):
    """Returns the words of a system, whose files must agree on them."""
    language = System.open(folder).language_model
    words = set(language.network.words)
    assert set(language.search_lexicon.read().words) == words
    assert set(language.ngrams.read().words) - {"<unk>"} == words
    return words


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*"))


def before_each_change(patch, action):
    """Calls `action` before each call that renames, links or removes a file."""
    busy = threading.Lock()

    def wrapped(function):
        def call(*arguments, **options):
            if busy.acquire(blocking=False):
                try:
                    action()
                finally:
                    busy.release()
            return function(*arguments, **options)

        return call

    for name in ("replace", "link", "unlink", "rmdir"):
        patch.setattr(os, name, wrapped(getattr(os, name)))


def test_a_kill_at_any_step_leaves_a_whole_system_and_no_litter_after_the_next_update(monkeypatch):
    Path("system/notes").write_text("mine")
    Path("system/previous/notes").write_text("mine too")
    expected = names("system")
    states = {}

    def note_state():
        if (state := tuple(names("system"))) not in states:
            states[state] = shutil.copytree("system", f"killed-{len(states)}")

    with monkeypatch.context() as patch:
        before_each_change(patch, note_state)
        api.update("system", lm_text="new.txt")
    found = []
    for folder in states.values():
        with monkeypatch.context() as patch:  # as a reader that may not write
            patch.setattr("sprint_bridge.nn.io.system_files.finish_save", lambda _: None)
            found.append(vocabulary(folder))
        api.update(folder, words="yes")
        assert names(folder) == expected
        assert set(System.read(folder).language_model.search_lexicon.read().words) == {
            "yes",
            *found[-1],
        }
        for name in ("lm.arpa", "lexicon.xml"):
            assert ("stop" in Path(folder, "previous", name).read_text()) == (found[-1] == NEW)
    assert found == [OLD] * found.count(OLD) + [NEW] * found.count(NEW)
    assert min(found.count(OLD), found.count(NEW)) > 5


def test_a_full_disk_changes_nothing(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path: path.read_bytes() for path in Path("system").rglob("*.*")}
    monkeypatch.setattr(system_module, "preserve", full)
    with pytest.raises(api.BridgeError, match="No space left"):
        api.update("system", lm_text="new.txt")
    assert {path: path.read_bytes() for path in Path("system").rglob("*.*")} == before


def test_of_two_updates_at_once_neither_is_lost(monkeypatch):
    both_have_read = threading.Barrier(2)

    def slowly(old, change):
        try:
            both_have_read.wait(0.2)
        except threading.BrokenBarrierError:
            both_have_read.abort()
        return changed(old, change)

    monkeypatch.setattr(updating, "changed", slowly)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda word: api.update("system", words=word), ["up", "no"]))
    assert vocabulary("system") == OLD | {"up", "no"}


def test_an_update_in_the_middle_of_opening_gives_the_new_system(monkeypatch):
    stored_network = system_module.stored_network

    def interrupted(*arguments):
        monkeypatch.setattr(system_module, "stored_network", stored_network)
        api.update("system", lm_text="new.txt")
        return stored_network(*arguments)

    monkeypatch.setattr(system_module, "stored_network", interrupted)
    assert vocabulary("system") == NEW


def test_a_manifest_cannot_reach_outside_its_folder():
    Path("system/unfinished-save").mkdir()
    Path("system/unfinished-save/manifest.json").write_text(
        '{"written": [], "removed": ["../old.txt"]}'
    )
    with pytest.raises(api.BridgeError, match=r"manifest.json is damaged"):
        api.Recogniser("system")
    assert Path("old.txt").exists()


def test_an_open_system_survives_files_that_are_overwritten_in_place(hybrid):
    audio, text = hybrid / "data/wav/dev-00.wav", spoken(hybrid)["dev-00"]
    untouched = api.Recogniser("system")
    expected = untouched.transcribe(audio), untouched.align(audio, text)
    recogniser = api.Recogniser("system")
    for path in filter(Path.is_file, Path("system").rglob("*")):
        path.write_bytes(bytes(path.stat().st_size))
    assert (recogniser.transcribe(audio), recogniser.align(audio, text)) == expected


def test_a_changed_system_works_before_it_is_saved_and_alike_after(hybrid):
    text = spoken(hybrid)["dev-00"]
    system, _ = changed(System.open("system"), Change(lm_text=[text]))
    system = replace(system, scales=Scales(lm=3, prior=0.5))
    unsaved = api.Recogniser(system).transcribe(hybrid / "data/wav/dev-00.wav")
    system.save("copy")
    saved = api.Recogniser("copy").transcribe(hybrid / "data/wav/dev-00.wav")
    assert unsaved.text == saved.text == text
    np.testing.assert_allclose(unsaved.n_best_scores, saved.n_best_scores, atol=0.01)
    assert vocabulary("system") == OLD
