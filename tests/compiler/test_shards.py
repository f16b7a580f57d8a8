"""The shards of entries that give no `shard`."""

import pytest

from cubinet.compiler import plan_shards
from cubinet.formats import BundleReader
from cubinet_build._manifest import load_plan


def shards(ws, count, headers=0):
    files = {f"h{number}.h": "" for number in range(headers)}
    source = "".join(f'#include "{name}"\n' for name in files) + "template <int N> __global__ void k() {}\n"
    manifest = f"archs: [sm_80]\nkernels: {{k: {{source: k.cu, template: {{N: {list(range(count))}}}}}}}"
    plan = load_plan([str(ws.write({**files, "k.cu": source, "kernels.yaml": manifest}) / "kernels.yaml")])
    return plan_shards(plan.variants, plan.snapshots.__getitem__, "release")


@pytest.mark.parametrize(
    "count, headers, least, most",
    [(192, 0, 1, 1), (2500, 0, 4, 4), (10_000, 0, 16, 16), (3, 200, 1, 1), (100, 200, 7, 12), (2500, 200, 20, 40)],
)
def test_their_number_grows_slower_than_the_work(ws, count, headers, least, most):
    found = shards(ws, count, headers)
    assert least <= len(found) <= most and sum(len(shard.variants) for shard in found) == count


def test_a_few_of_a_librarys_variants_are_split_evenly_and_start_first(ws):
    heavy, [light] = shards(ws, 8, 200), shards(ws, 192)
    assert [len(shard.variants) for shard in heavy] == [4, 4] and heavy[0].effort > light.effort


@pytest.mark.parametrize("count, headers", [(2500, 0), (100, 200)])
def test_an_added_variant_disturbs_at_most_two(ws, count, headers):
    before, after = ({shard.job.instances for shard in shards(ws, size, headers)} for size in (count, count + 1))
    assert 1 <= len(after - before) <= 2


def test_a_bundle_remembers_that_none_was_given(ws):
    ws.build()
    assert BundleReader(str(ws.bundle), "out").entry("scale").shard == 0
