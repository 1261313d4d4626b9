import math
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from sprint_bridge.speech.language import native as kernel
from sprint_bridge.speech.search import network
from sprint_bridge.speech.search.beam import BeamSearch, WordSpan
from sprint_bridge.speech.search.scales import Beam, Scales
from sprint_bridge.util.errors import ConfigError, DataError
from tests.speech.search.exhaustive import CLASSES, Task, random_task

NO_PRUNING = Beam(math.inf, 10**6)
UNIGRAMS = {(token,): (-1, 0) for token in ("<s>", "</s>", "a", "b")}


def plain_task(is_ctc=False):
    words = {"a": [(1, 2)], "b": [(2, 3)], "[noise]": [(3, 1)]}
    return Task(is_ctc, 0, words, {"[noise]": ()}, 1, dict(UNIGRAMS))


def costs_of(labels):
    return 20 * (1 - np.eye(CLASSES, dtype=np.float32)[labels])


def random_costs(frames, seed=0):
    return np.random.default_rng(seed).uniform(-2, 6, (frames, CLASSES)).astype(np.float32)


def said(hypothesis):
    return tuple(span.word for span in hypothesis.words)


def heard(search, labels=(1, 2, 0, 2, 3)):
    return said(search.search(costs_of(list(labels)), Scales(), NO_PRUNING)[0])


def reopened(folder=Path()):
    return BeamSearch.of_files(folder / "lexicon.xml", folder / "lm.arpa", folder)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("is_ctc", [False, True])
def test_an_exhaustive_search_finds_the_same_best_sequences(is_ctc, order):
    for seed in range(10):
        task = random_task(seed, is_ctc, order)
        search = task.open()
        scales = Scales(lm=[0.2, 1, 3][seed % 3], word_penalty=[0, 1.5, -2, -5][seed % 4])
        costs = random_costs([4, 4, 3, 4, 1, 0, 4][seed % 7] * (4 + is_ctc) // 4, seed)
        expected = task.solve(costs, scales)
        for n_best in (1, 20):
            found = search.search(costs, scales, NO_PRUNING, n_best)
            found_costs = [hypothesis.cost for hypothesis in found]
            assert found_costs == pytest.approx(sorted(expected.values())[:n_best], abs=1e-3)
            assert found_costs == pytest.approx([expected[said(one)] for one in found], abs=1e-3)
            assert len(set(map(said, found))) == len(found)


@pytest.mark.parametrize("is_ctc", [False, True])
def test_word_times_leave_out_pauses_and_noises(is_ctc):
    costs = costs_of([0, 0, 1, 1, 2, 0, 3, 1, 2, 3, 3, 1, 2, 2, 0])
    [best] = plain_task(is_ctc).open().search(costs, Scales(), Beam(30, 100))
    assert best.words == [WordSpan("a", 2, 5), WordSpan("b", 8, 11), WordSpan("a", 11, 14)]
    assert best.cost == pytest.approx(4 * math.log(10))


@pytest.mark.parametrize("word_penalty", [-100, 100])
def test_a_word_penalty_beyond_the_beam_still_gives_the_best_path(word_penalty):
    search = plain_task().open()
    costs = costs_of(np.repeat([0, 1, 2, 0, 2, 3, 0], 8))
    scales = Scales(word_penalty=word_penalty)
    narrow, exact = (search.search(costs, scales, b)[0] for b in (Beam(30, 100), NO_PRUNING))
    assert narrow.cost == pytest.approx(exact.cost)
    assert len(narrow.words) >= 2


def test_ctc_needs_a_blank_between_equal_labels_of_two_words():
    assert heard(plain_task().open(), [1, 2, 2, 3]) == ("a", "b")
    search = plain_task(is_ctc=True).open()
    assert len(heard(search, [1, 2, 2, 3])) == 1
    assert heard(search, [1, 0, 2, 0, 2, 3]) == ("a", "b")


def test_a_narrow_beam_that_ends_within_a_word_gives_the_words_before():
    [best] = plain_task().open().search(costs_of([1, 2, 0, 2]), Scales(), Beam(5, 1))
    assert said(best) == ("a",)


@pytest.mark.parametrize("n_best", [1, 3])
def test_a_long_input_gives_every_word_and_its_exact_cost(n_best):
    repeats = 30_000
    costs = costs_of([1, 2, 0, 2, 3] * repeats) + 1000
    found = plain_task().open().search(costs, Scales(), Beam(50, 100), n_best)
    assert said(found[0]) == ("a", "b") * repeats
    assert found[0].words[-1] == WordSpan("b", len(costs) - 2, len(costs))
    expected = 1000 * len(costs) + (2 * repeats + 1) * math.log(10)
    assert found[0].cost == pytest.approx(expected, abs=10)
    assert len(set(map(said, found))) == n_best


def test_infinite_costs_are_avoided_and_bad_arguments_refused():
    search = plain_task().open()
    costs = np.where(costs_of([1, 2]), np.inf, 0)
    assert said(search.search(costs, Scales(), NO_PRUNING)[0]) == ("a",)
    assert search.search(np.full((3, CLASSES), np.inf), Scales(), Beam(1, 1))
    with pytest.raises(DataError, match="not numbers"):
        search.search(costs_of([1]) * np.nan, Scales(), NO_PRUNING)
    with pytest.raises(DataError, match=r"has 4 classes.*\(2, 5\)"):
        search.search(np.zeros((2, 5)), Scales(), NO_PRUNING)
    for make in (lambda: Beam(0, 1), lambda: Beam(1, 0), lambda: Scales(lm=math.nan)):
        with pytest.raises(ConfigError):
            make()


def test_threads_and_forked_processes_share_a_search():
    search = random_task(2, False, 3).open()

    def run(seed):
        return search.search(random_costs(300, seed), Scales(), Beam(15, 200), 3)

    expected = [run(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == expected
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(run(1) != expected[1])
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_signal_interrupts_a_long_search(monkeypatch):
    search = random_task(2, False, 4).open()
    native = kernel.search_library()
    go_on = native.sb_continue_search
    statuses = []

    def interrupted(*arguments):
        statuses.append(go_on(*arguments))
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(native, "sb_continue_search", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        search.search(random_costs(100_000), Scales(), NO_PRUNING)
    signal.signal(signal.SIGINT, handler)
    assert statuses == [1]


@pytest.fixture
def compilations(monkeypatch):
    calls = []
    compile_network = network.compile_network
    monkeypatch.setattr(
        network, "compile_network", lambda *paths: calls.append(paths) or compile_network(*paths)
    )
    return calls


def test_the_network_is_made_again_only_when_a_source_changes(compilations):
    task = plain_task()
    first = task.open()
    shutil.copytree(".", "../copy", copy_function=shutil.copyfile)
    assert heard(reopened()) == heard(reopened(Path("../copy"))) == ("a", "b")
    assert len(compilations) == 1
    task.words = {"a": task.words["b"], "b": task.words["a"]}
    assert heard(task.open()) == ("b", "a")
    task.ngrams["a",] = (-99, 0)
    assert "a" not in heard(task.open())
    assert len(compilations) == 3
    assert heard(first) == ("a", "b")


def test_a_large_source_is_not_read_at_the_next_start(monkeypatch):
    plain_task().write()
    with open("lm.arpa", "a") as file:
        file.write("\n" * 2**21)
    reopened()
    opened = []
    real_open = Path.open
    monkeypatch.setattr(Path, "open", lambda *a, **k: opened.append(a[0]) or real_open(*a, **k))
    assert heard(reopened()) == ("a", "b")
    assert Path("lexicon.xml") in opened
    assert Path("lm.arpa") not in opened


def test_without_a_place_to_store_it_the_network_stays_in_memory():
    plain_task().write()
    assert heard(BeamSearch.of_files(Path("lexicon.xml"), Path("lm.arpa"), Path("lm.arpa/x"))) == (
        "a",
        "b",
    )


@pytest.mark.parametrize("name", [network.NETWORK_FILE, network.STAMP_FILE])
def test_a_damaged_file_is_made_again(name):
    plain_task().open()
    whole = Path(name).read_bytes()
    for content in (b"", b"[1]", b'{"a": []}', whole[:-9], whole[:99] + b"\x7f" + whole[100:]):
        Path(name).write_bytes(content)
        assert heard(reopened()) == ("a", "b")
    assert Path(network.NETWORK_FILE).stat().st_size > 200


@pytest.mark.parametrize("is_ctc", [False, True])
def test_a_forged_network_does_not_crash_the_search(is_ctc):
    search = random_task(2, is_ctc, 3).open()
    whole = Path(network.NETWORK_FILE).read_bytes()
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        cells = np.frombuffer(whole, np.int32, len(whole) // 4).copy()
        values = [-1, 0, 1, 2, 7, 40, 1000, 2**31 - 1, -(2**31), 0x7F800000, -0x800000]
        cells[random.integers(len(cells), size=3)] = random.choice(values, 3)
        try:
            search._network = network.SearchNetwork(cells.tobytes() + whole[cells.nbytes :])
            search.search(random_costs(8), Scales(), Beam(20, 30), 3)
        except (ValueError, DataError):
            refused += 1
    assert 100 < refused < 1400


def test_sources_that_do_not_fit_are_named():
    task = plain_task()
    task.words = {"c": [(1,)]}
    with pytest.raises(DataError, match=r"lm\.arpa has no word of the lexicon"):
        task.open()
    task.words = {"a": [(9,)]}
    with pytest.raises(DataError, match=r"lexicon\.xml lacks '9'"):
        task.open()
    os.remove("lm.arpa")
    with pytest.raises(DataError, match=r"Cannot read the language model lm\.arpa"):
        reopened()


def test_without_the_native_library_one_error_says_so(monkeypatch):
    monkeypatch.setattr(kernel, "library_path", lambda: None)
    kernel.search_library.cache_clear()
    with pytest.raises(ConfigError, match="C compiler"):
        plain_task().open()
