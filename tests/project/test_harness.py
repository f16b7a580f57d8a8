"""What makes the tests quick hides nothing from them."""

import os
import subprocess

import pytest

import replay
import schedule
from workspace import ROOT, SCALE, Workspace


@pytest.fixture
def front_ends(monkeypatch):
    """The commands of the front ends that really run in this process."""
    commands = []

    class Noted(subprocess.Popen):
        def __init__(self, command, **options):
            if "front.ptx" in command and "--dryrun" not in command:
                commands.append(command)
            super().__init__(command, **options)

    monkeypatch.setattr(subprocess, "Popen", Noted)
    return commands


@pytest.fixture
def build_as(tmp_path, recordings, monkeypatch, request):
    """A function that builds a source with an empty store, as the test that it names would, and returns the bundle."""

    def build(test, source):
        monkeypatch.setenv(replay.TEST_VARIABLE, str(recordings / f"{request.node.name}-{test}"))
        folder = tmp_path / str(len(os.listdir(tmp_path)))
        ws = Workspace(folder, {"k.cu": f"// {request.node.name}\n{source}"})
        assert ws.build(env={"CUBINET_CACHE": folder / "store"})["compiled"] == 1
        return ws.bundle.read_bytes()

    return build


def test_another_test_gets_a_recording_once_and_only_for_the_same_source(build_as, front_ends):
    bundle = build_as("first", SCALE)
    assert build_as("second", SCALE) == bundle
    assert len(front_ends) == 1
    assert build_as("second", SCALE) == bundle
    assert len(front_ends) == 2
    build_as("third", SCALE.replace("*=", "+="))
    assert len(front_ends) == 3


def test_a_compiler_in_a_tests_own_folder_always_runs(ws, build_as, front_ends, monkeypatch):
    monkeypatch.setenv("CUBINET_CXX", ws.script("bin/cxx", 'exec g++ "$@"'))
    build_as("first", SCALE)
    build_as("second", SCALE)
    assert len(front_ends) == 2


def test_the_command_says_the_same_in_this_process_as_in_its_own(ws):
    before = (os.getcwd(), dict(os.environ))
    for arguments, status in (["plan", "kernels.yaml"], 0), (["plan", "missing.yaml"], 2), (["no-such-command"], 2):
        here = ws.cli(*arguments, status=status, env={"CUBINET_NVCC": "none"})
        apart = ws.cli(*arguments, status=status, env={"CUBINET_NVCC": "none"}, new_process=True)
        assert (here.stdout, here.stderr) == (apart.stdout, apart.stderr)
    assert (os.getcwd(), dict(os.environ)) == before


def test_the_schedule_names_only_tests_that_exist():
    for file in *schedule.SLOW_FILES, *schedule.LONGEST_FILES:
        assert (ROOT / "tests" / file).exists()
    for name in schedule.SLOW_BUT_FOR:
        file, _, test = name.partition("::")
        assert f"def {test}(" in (ROOT / "tests" / file).read_text(), name
