"""Time and memory grow no faster than the job."""

import gc
import io
import tracemalloc

import pytest

import cubinet
from cubinet.formats import ZipReader, write_zip
from cubinet.store import LocalStore


def test_reading_every_member_searches_the_directory_only_a_few_times():
    searches = []

    class Counted(bytes):
        """Bytes that count the searches in them, and in their slices."""

        def __getitem__(self, span):
            return Counted(super().__getitem__(span))

        def find(self, *arguments):
            searches.append(arguments)
            return super().find(*arguments)

    members = {f"images/{number}": str(number).encode() for number in range(3000)}
    buffer = io.BytesIO()
    write_zip(buffer.write, members.items())
    reader = ZipReader(Counted(buffer.getvalue()))
    assert {name: reader.read(name) for name in reader.names()} == members
    assert 0 < len(searches) < 50


@pytest.mark.parametrize("given", ["by -I", "as text"])
def test_jit_kernels_share_the_headers_that_they_have_in_common(tmp_path, given):
    def make(number):
        header = "// " + "x" * 300_000 + "\n#define VALUE 1\n"
        how = {"options": [f"-I{tmp_path}"]} if given == "by -I" else {"headers": {"lib.h": header}}
        (tmp_path / "lib.h").write_text(header)
        return cubinet.jit(f"#include <lib.h>\n__global__ void k(int* x) {{ *x = VALUE + {number}; }}", "k", **how)

    make(-1)
    tracemalloc.start()
    try:
        kernels = [make(number) for number in range(20)]
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 600_000
    finally:
        tracemalloc.stop()
    (tmp_path / "lib.h").write_text("#error a later edit")
    assert kernels[3].image(80).symbol == "_Z1kPi"


def test_a_jit_trims_the_store(monkeypatch):
    store = LocalStore()
    for number in range(20):
        store.put(f"{number:064x}", bytes(100_000))
    monkeypatch.setenv("CUBINET_CACHE_SIZE", "500K")
    assert cubinet.jit("__global__ void trims() {}", "trims").image(80).origin == "jit"
    assert 300_000 < sum(entry.size for entry in store.entries()) <= 500 << 10


def test_a_full_store_is_seldom_listed_and_never_over_its_cap(monkeypatch):
    store = LocalStore()
    listings = []
    entries = LocalStore.entries

    def counted(self):
        listings.append(self)
        return entries(self)

    monkeypatch.setattr(LocalStore, "entries", counted)
    for number in range(300):
        store.put(f"{number:064x}", bytes(920))
        store.keep_within(100_000)
        assert sum(entry.size for entry in entries(store)) <= 100_000
    assert len(listings) < 30


def test_a_trim_deletes_only_the_locks_that_nobody_holds(store):
    local = LocalStore()
    with local.lock("0" * 64):
        (store / f"v1/00/{'0' * 63}1.lock").touch()
        local.trim(0)
        assert [path.name for path in store.glob("v1/*/*")] == ["0" * 64 + ".lock"]
