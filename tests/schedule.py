"""Which tests `./dev test` leaves to `./dev test --full`, besides those marked slow, and which tests start first.

Files and tests are named as pytest names them, relative to this folder.
"""

# A test that uses one of these fixtures is slow. The quick tests need no server.
SERVER_FIXTURES = {"nginx", "seaweed"}

SLOW_FILES = {
    "compiler/test_host_variables.py",
    "engine/test_extensions.py",
    "engine/test_farm.py",
    "project/test_results.py",
}

# Random searches, long series of like cases, and rare situations that take many compiles. Each is slow, but for the
# cases that are listed, which stay quick.
SLOW_BUT_FOR = {
    "compiler/test_cccl.py::test_a_copy_of_the_toolkits": ["flat"],
    "compiler/test_headers.py::test_random_projects_read_the_same_headers_as_under_nvcc": ["0", "1"],
    "compiler/test_host.py::test_an_unoptimised_build_gives_the_same_kernels": [],
    "compiler/test_jit.py::test_nvrtc_is_the_last_resort_and_is_keyed_apart": [],
    "compiler/test_jit.py::test_on_a_poor_file_system": ["locks do nothing"],
    "compiler/test_link.py::test_the_machine_code_is_plain_nvccs": ["options0"],
    "compiler/test_nvrtc.py::test_device_code_compiles": ["1", "2"],
    "compiler/test_nvrtc.py::test_each_header_compiles_alone_and_first": [],
    "compiler/test_recipe.py::test_machine_code_equals_plain_nvccs": ["scan-sm_80-options2"],
    "compiler/test_recipe.py::test_the_same_bytes_from_anywhere": ["lineinfo"],
    "engine/test_faults.py::test_an_interrupt_leaves_the_old_bundle_and_no_compiler": ["kill", "scons-ctrl-c"],
    "engine/test_faults.py::test_awkward_folders": ["c$d"],
    "engine/test_faults.py::test_the_store_can_be_cleared_under_a_running_build": [],
    "engine/test_freshness.py::test_after_any_edits_an_incremental_build_equals_a_clean_one": [],
    "engine/test_reuse.py::test_random_edits_give_what_a_clean_build_does": [],
    "project/test_manual.py::test_examples_run": ["../README.md", "tutorials/first-kernel.md"],
    "scan/test_scan.py::test_linked_files_bring_their_kernels_templates_and_settings": [],
    "scons/test_tool.py::test_generated_headers_in_a_variant_dir": ["1"],
}

# The files that take longest, quick or slow. They start first, so that the workers finish together.
LONGEST_FILES = [
    "project/test_installed.py",
    "engine/test_farm.py",
    "project/test_hopper.py",
    "project/test_cutlass.py",
    "store/test_shared.py",
    "compiler/test_jit.py",
    "scons/test_tool.py",
    "compiler/test_recipe.py",
    "test_launchers.py",
    "engine/test_freshness.py",
    "engine/test_faults.py",
    "scan/test_scan.py",
    "compiler/test_host.py",
    "test_parsers.py",
    "project/test_manual.py",
    "compiler/test_link.py",
    "engine/test_reuse.py",
    "compiler/test_nvrtc.py",
    "compiler/test_headers.py",
]


def is_slow(item):
    """Return whether one of the tables above makes a pytest item slow."""
    file = _file_of(item)
    if file in SLOW_FILES or _needs_a_server(item):
        return True
    quick_cases = SLOW_BUT_FOR.get(f"{file}::{item.originalname}")
    if quick_cases is None:
        return False
    return item.name not in [f"{item.originalname}[{case}]" for case in quick_cases]


def start_rank(item):
    """Return a number that sorts the items of the longest files first, and leaves the others in their order."""
    file = _file_of(item)
    if file in LONGEST_FILES:
        return LONGEST_FILES.index(file)
    return len(LONGEST_FILES)


def _file_of(item):
    return item.nodeid.partition("::")[0].removeprefix("tests/")


def _needs_a_server(item):
    """Return whether the test takes a server's fixture, or has its name as a parameter so as to ask for it."""
    names = set(item.fixturenames)
    if hasattr(item, "callspec"):
        names.update(value for value in item.callspec.params.values() if isinstance(value, str))
    return not names.isdisjoint(SERVER_FIXTURES)
