"""Shares the real compiler's results between the tests of one run.

Hundreds of tests compile the same few sources. A shared store would spare that, but what a test found in it would
depend on the tests before. So each test has an empty store, and the sharing happens below all of cubinet's caching,
where it starts a program. cubinet runs each in a work folder that holds all of the project that the program reads.
The files that the program writes there are recorded, and are played back when another test runs the same command on
the same files. cubinet does all that it otherwise would, and counts it as a compile.

Three rules keep a recording from hiding a fault:

- Recordings last for one run of pytest.
- Nothing is recorded that names a test's own folder, as an nvcc wrapper or a copy of the toolkit does. A test can
  change what is there.
- No test gets one recording twice, and a fixture that outlives a test gets none. So two builds that a test compares
  come from two runs of the compiler.

cubinet's own CUDA runtime takes longer to compile than most tests' launchers, and is the same for them all. So the
whole run has one more store, which holds only that. A build with no store or a chosen compiler does without.

`python replay.py MODULE ...` is `python -m MODULE ...` with this sharing.
"""

import functools
import hashlib
import json
import os
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

from cubinet.compiler import Runner
from cubinet.compiler.host.cache import StepCache
from cubinet.store import LocalStore

# The folder of the test that is running, under RECORDINGS. Without it, nothing is shared.
TEST_VARIABLE = "REPLAY_TEST"
RUNTIME_VARIABLE = "REPLAY_RUNTIME"  # the store for the runtime
RECORDINGS = "recordings"  # in the folder that holds all the tests' own

_run_for_real = Runner.run
_obtain_for_real = StepCache.obtain


def install():
    """Send every program that cubinet starts in this process through the recordings."""
    Runner.run = _run
    StepCache.obtain = _obtain


def _obtain(cache, key, runner, run_step):
    """Do what `StepCache.obtain` does, but look for the runtime in the run's store before compiling it."""
    is_shared = RUNTIME_VARIABLE in os.environ and not {"CUBINET_NVCC", "CUBINET_CXX"} & os.environ.keys()
    if is_shared and cache._store and key == cache.key("runtime", []):
        store = LocalStore()
        store.root = os.environ[RUNTIME_VARIABLE]
        of_the_run = StepCache(store, cache._toolchain, cache._checker.toolkit)
        run_step = functools.partial(_obtain_for_real, of_the_run, key, runner, run_step)
    return _obtain_for_real(cache, key, runner, run_step)


def _run(runner, command, folder, environment):
    """Do what `Runner.run` does, from a recording if there is one."""
    if TEST_VARIABLE not in os.environ or "CUBINET_DEBUG" in os.environ or runner.cancelled:
        return _run_for_real(runner, command, folder, environment)
    test = Path(os.environ[TEST_VARIABLE])
    recordings = test.parent
    tests_own = os.fsencode(recordings.parent)

    inputs = _read_folder(folder)
    invocation = os.fsencode(repr([command, sorted(environment.items())]))
    is_only_a_question = "--dryrun" in command or inputs.keys().isdisjoint(command)
    if is_only_a_question or _any_mentions(tests_own, [invocation, *inputs.values()]):
        return _run_for_real(runner, command, folder, environment)

    key = _digest(invocation, inputs)
    recording = recordings / key
    if _is_first_use(test, key) and recording.exists():
        return 0, _play(recording, folder)

    status, log = _run_for_real(runner, command, folder, environment)
    outputs = {name: content for name, content in _read_folder(folder).items() if inputs.get(name) != content}
    if status == 0 and not recording.exists() and not _any_mentions(tests_own, outputs.values()):
        _record(recording, outputs, log)
    return status, log


def _read_folder(folder):
    """Return the content of each file under `folder`, and the target of each link, by relative name."""
    contents = {}
    for parent, folder_names, file_names in os.walk(folder):
        for name in folder_names + file_names:
            path = Path(parent, name)
            if path.is_symlink():
                contents[os.path.relpath(path, folder)] = os.fsencode(f"a link to {os.path.realpath(path)}")
            elif path.is_file():
                contents[os.path.relpath(path, folder)] = path.read_bytes()
    return contents


def _any_mentions(text, contents):
    return any(text in content for content in contents)


def _digest(invocation, inputs):
    digest = hashlib.sha256(invocation)
    for name, content in sorted(inputs.items()):
        digest.update(os.fsencode(f"\0{name}\0{len(content)}\0"))
        digest.update(content)
    return digest.hexdigest()


def _is_first_use(test, key):
    """Return whether none of the test's processes has run this command yet, and note that one now has."""
    try:
        (test / key).mkdir(parents=True)
    except FileExistsError:
        return False
    return True


def _record(recording, outputs, log):
    """Write a recording aside and rename it, since other workers may be looking for it or writing it too."""
    draft = Path(tempfile.mkdtemp(dir=recording.parent))
    (draft / "log.json").write_text(json.dumps(log))
    (draft / "files").mkdir()
    for name, content in outputs.items():
        (draft / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / "files" / name).write_bytes(content)
    try:
        draft.rename(recording)
    except OSError:  # another worker was first
        shutil.rmtree(draft)


def _play(recording, folder):
    """Put a recording's files in `folder`, and return what the program printed."""
    shutil.copytree(recording / "files", folder, dirs_exist_ok=True)
    return json.loads((recording / "log.json").read_text())


if __name__ == "__main__":
    install()
    del sys.argv[0]
    sys.path[0] = os.getcwd()  # as `python -m` has it
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
