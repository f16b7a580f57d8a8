"""Telling the project's own text in what each host compiler's preprocessor gives."""

import pytest

from cubinet_build._scan.preprocessed import ProjectText


@pytest.mark.parametrize("name", ["0/k.cu", "./0/k.cu"], ids=["gcc", "clang"])
def test_the_projects_files_are_known_by_either_compilers_name(name):
    text = f'# 1 "/usr/include/x.h" 1\nint theirs;\n# 1 "unit.cu" 2\n# 1 "{name}" 1\nint ours;\n'
    assert ProjectText(text).text.strip() == "int ours;"
