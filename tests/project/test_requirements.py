"""What is installed before a project's `setup.py` runs."""

import pytest

from cubinet_build._setup.folder.requirements import declared_requirements


@pytest.mark.parametrize(
    ("declared", "is_older"),
    [
        ("setuptools>=62,<75", True),
        ("Setuptools == 70.0", True),
        ("setuptools>=62,!=70.0", False),
        ("setuptools<60; python_version < '3'", False),
        ("setuptools-scm<8", False),
    ],
)
def test_a_recent_setuptools_is_asked_for_unless_the_project_wants_an_older(tmp_path, declared, is_older):
    (tmp_path / "setup.py").touch()
    (tmp_path / "pyproject.toml").write_text(f'[build-system]\nrequires = ["{declared}"]\n')
    added = [] if is_older else ["setuptools>=77"]
    assert declared_requirements(str(tmp_path)) == [declared, *added]
