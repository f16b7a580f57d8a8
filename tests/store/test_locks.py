"""File locks, which save work where they can, and never hold it up for long."""

import errno
import fcntl
import threading

import pytest

from cubinet.base import locks
from cubinet.store import LocalStore


@pytest.fixture
def files(tmp_path):
    """One file, opened twice."""
    with open(tmp_path / "lock", "w") as first, open(tmp_path / "lock", "w") as second:
        yield first, second


def test_a_lock_keeps_others_out_until_its_file_is_closed(files):
    first, second = files
    assert locks.try_lock(first.fileno())
    assert not locks.try_lock(second.fileno())
    first.close()
    assert locks.try_lock(second.fileno())


def test_a_lock_on_a_file_that_was_deleted_or_replaced_does_not_count(files, tmp_path):
    file, _ = files
    assert locks.try_lock(file.fileno(), file.name)
    (tmp_path / "lock").unlink()
    assert not locks.try_lock(file.fileno(), file.name)
    (tmp_path / "lock").touch()
    assert not locks.try_lock(file.fileno(), file.name)


def test_a_wait_ends_with_the_lock_or_with_its_time(files):
    first, second = files
    locks.try_lock(first.fileno())
    locks.wait_for_lock(second.fileno(), 0.01)
    threading.Timer(0.05, first.close).start()
    locks.wait_for_lock(second.fileno(), 60)
    with open(second.name) as third:
        assert not locks.try_lock(third.fileno())


def test_where_locks_are_refused_nobody_waits_and_no_lock_file_is_left(store, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with LocalStore().lock("0" * 64), LocalStore().lock("0" * 64, cancelled=pytest.fail):
        pass
    assert not list(store.glob("v1/*/*"))
