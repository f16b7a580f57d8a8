"""The memo, which keeps an answer for as long as the files that it watches are unchanged."""

import os

import pytest

from cubinet.base import digest
from cubinet.compiler.toolchain import Fingerprint, fingerprint
from cubinet.store import HeaderChecker, LocalStore, Memo, SystemHeaders, WatchedFiles, memo


@pytest.fixture
def no_wait(monkeypatch):
    """Trust a file's mark at once. The tests' edits change its size or its inode, so no tick can hide them."""
    monkeypatch.setattr(memo, "_LONGEST_TICK_SECONDS", -1)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tool").write_text("1")
    return tmp_path / "tool"


def question(topic="colour", thing="sky", **more):
    return Memo(LocalStore(), topic, [("thing", thing)], shape=str, **more)


def watching(*paths):
    return WatchedFiles(map(str, paths))


def replace_keeping_times(path):
    status = path.stat()
    twin = path.with_name("twin")
    twin.write_text("2")
    os.utime(twin, ns=(status.st_atime_ns, status.st_mtime_ns))
    twin.replace(path)


def test_an_answer_belongs_to_its_question():
    assert question().recall() is None
    question().keep("blue")
    assert question().recall() == "blue"
    assert question(topic="size").recall() is None
    assert question(thing="grass").recall() is None


@pytest.mark.parametrize("change", [lambda path: path.write_text("22"), replace_keeping_times, os.unlink])
def test_an_answer_lasts_until_a_watched_file_changes(no_wait, file, change):
    watched = watching(file)
    question().keep("blue", watched)
    assert question().recall() == "blue"
    assert watched.unchanged()
    change(file)
    assert question().recall() is None
    assert not watched.unchanged()


@pytest.mark.parametrize("name", ["tool", "shadow.h"])
def test_a_process_that_has_passed_some_headers_sees_them_change(no_wait, file, name):
    os.utime(file.parent, (0, 0))  # so that a new file changes the folder's time, however soon it comes
    record = SystemHeaders(read=((str(file), digest(b"1")),), missed=(((str(file.parent),), ("shadow.h",)),))
    for _ in "read", "recalled from the store", "remembered":
        assert HeaderChecker(LocalStore(), None).changed(record) is None
    (file.parent / name).write_text("22")
    assert HeaderChecker(LocalStore(), None).changed(record) == str(file.parent / name)


def test_a_file_that_is_absent_can_be_watched(tmp_path):
    question().keep("blue", watching(tmp_path / "later"))
    assert question().recall() == "blue"
    (tmp_path / "later").touch()
    assert question().recall() is None


def test_no_answer_is_kept_about_a_file_that_could_still_change_unseen(file, monkeypatch):
    monkeypatch.setattr(memo, "_LONGEST_TICK_SECONDS", 3600)
    question().keep("blue", watching(file))
    question(inputs=watching(file)).keep("blue")
    assert LocalStore().entries() == []
    assert not watching(file).unchanged()


def test_each_state_of_the_inputs_has_its_own_answer(no_wait, file):
    before = watching(file)
    question(inputs=before).keep("blue")
    file.write_text("22")
    assert question(inputs=watching(file)).recall() is None
    question(inputs=watching(file)).keep("grey")
    assert question(inputs=before).recall() == "blue"


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        b"blue",
        b'[["/a"], "marks"]',
        b'{"answer": 7, "watched": [], "marks": ""}',
        rb'{"answer": "blue", "watched": ["\u0000", "\ud800"], "marks": ""}',
    ],
)
def test_an_entry_of_another_layout_is_a_miss(payload):
    store = LocalStore()
    question().keep("blue")
    [entry] = store.entries()
    store.put(entry.key, payload)
    assert question().recall() is None


def test_a_store_that_cannot_be_written_only_forgets(file, monkeypatch, recwarn):
    monkeypatch.setenv("CUBINET_CACHE", str(file))
    question().keep("blue")
    assert question().recall() is None
    assert not recwarn


def test_a_toolchain_is_read_again_only_after_it_changes(no_wait, file, monkeypatch):
    reads = []
    monkeypatch.setattr(fingerprint, "file_digest", lambda path: reads.append(path) or file.read_text())
    first = Fingerprint(LocalStore(), [str(file)])
    assert Fingerprint(LocalStore(), [str(file)]).programs == first.programs
    assert len(reads) == 1
    file.write_text("22")
    assert not first.unchanged()
    assert Fingerprint(LocalStore(), [str(file)]).programs != first.programs
