"""Makes cubinet's own wheel, with the manylinux tag that its C modules allow. `./dev wheel [FOLDER]` runs it.

A plain `pip wheel .` gives the tag `linux`, which no index takes, or a wheel without the C modules.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from cubinet_build._pack import platform_tag

ROOT = Path(__file__).resolve().parent.parent
_BUILD = "import hatchling.build, sys; hatchling.build.build_wheel(sys.argv[1])"


def with_manylinux_tag(wheel: Path) -> Path:
    """Replace a wheel with one that has the widest tag, and return that. Exit if it can have none."""
    with zipfile.ZipFile(wheel) as archive:
        platform = platform_tag(archive.read(name) for name in archive.namelist() if name.endswith(".so"))
    if platform == "any":
        sys.exit("the C modules were not built, and the warning above says why")
    if not platform.startswith("manylinux"):
        sys.exit("the C modules need a newer glibc than any manylinux tag that cubinet knows; build on an older system")
    command = [sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", platform, wheel]
    name = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    return wheel.with_name(name)


def main() -> None:
    """Build the wheel, and print its path."""
    parser = argparse.ArgumentParser(prog="./dev wheel", description="Make cubinet's own manylinux wheel.")
    parser.add_argument("folder", nargs="?", type=Path, default="dist", help="where to write it (default: dist)")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", _BUILD, scratch]
        subprocess.run(command, cwd=ROOT, check=True)
        [built] = Path(scratch).glob("*.whl")
        wheel = with_manylinux_tag(built)
        folder.mkdir(parents=True, exist_ok=True)
        print(shutil.copyfile(wheel, folder / wheel.name))


if __name__ == "__main__":
    main()
