"""The bundle file: damage, limits, hostile names, and being replaced while open."""

import struct
import zipfile
import zlib

import pytest

import cubinet
from cubinet.formats import BundleReader, ZipReader, write_zip
from cubinet_build._cli.verify import check_bundle
from forgery import Forgery
from workspace import MANIFEST, Workspace


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("bundle"))
    ws.build()
    return ws


def image(source, n=1):
    return cubinet.open(source, jit="on").kernel("scale", T="int", N=n).image("sm_80")


class Resource:
    """What `importlib.resources` gives for a file that is not on disk."""

    def __init__(self, data):
        self.read_bytes = lambda: data


def test_a_damaged_member_is_named_and_never_reaches_the_driver(built, driver, tmp_path):
    driver.configure(gpus=["8.0"])
    data = built.bundle.read_bytes()
    with zipfile.ZipFile(built.bundle) as archive:
        members = archive.infolist()
    assert len(members) == 7
    for member in members:
        damaged = bytearray(data)
        damaged[member.header_offset + 30 + len(member.filename) + member.file_size // 2] ^= 1
        (tmp_path / "damaged").write_bytes(damaged)
        n = 9 if member.filename.startswith(("snapshots", "sources")) else 1  # only a miss reads those
        with pytest.raises(cubinet.BundleError, match=f"member {member.filename} is damaged"):
            cubinet.open(tmp_path / "damaged", jit="on").kernel("scale", T="int", N=n).function()
    assert driver.load_attempts == 0


def test_cut_or_flipped_at_any_byte_it_is_right_or_refused_and_verify_always_notices(built):
    data = built.bundle.read_bytes()
    good = image(built.bundle)
    assert check_bundle(BundleReader(data, "whole")) == 7
    for position in range(len(data)):
        with pytest.raises(cubinet.BundleError):
            image(Resource(data[:position]))
        flipped = bytearray(data)
        flipped[position] ^= 1 << (position % 8)
        with pytest.raises(cubinet.BundleError):
            check_bundle(BundleReader(bytes(flipped), "flipped"))
        try:
            read = image(Resource(bytes(flipped)))
        except cubinet.BundleError:
            continue
        assert (read.fatbin, read.symbol, read.params) == (good.fatbin, good.symbol, good.params)


def test_a_build_writes_the_newest_format_and_a_hit_imports_only_its_reader(built):
    assert Forgery(built.bundle).root["format"] == 3
    code = """
        import sys, cubinet
        cubinet.open("out.cubinet").kernel("scale", T="int", N=1).image(80)
        print(*sorted(name for name in sys.modules if name.startswith("cubinet.formats.")))
    """
    assert built.python(code).stdout.split() == ["cubinet.formats.bundle_reader", "cubinet.formats.zip"]


def test_an_open_bundle_survives_being_replaced(ws):
    ws.build()
    bundle = ws.open()
    expected = image(ws.bundle).fatbin
    ws.edit("k.cu", "*=", "+=")
    ws.build()
    assert bundle.kernel("scale", T="int", N=1).image("sm_80").fatbin == expected != image(ws.bundle).fatbin


def test_a_resource_inside_a_zip_opens(built, tmp_path):
    with zipfile.ZipFile(tmp_path / "app.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(built.bundle, "app/k.cubinet")
    assert image(zipfile.Path(tmp_path / "app.zip") / "app" / "k.cubinet").origin == "bundle"
    for missing in zipfile.Path(tmp_path / "app.zip") / "nothing", tmp_path / "nothing", tmp_path:
        with pytest.raises(cubinet.BundleError):
            cubinet.open(missing)


def test_a_look_up_reads_one_bucket(ws, monkeypatch):
    copies = "".join(f"  copy{n}: *k\n" for n in range(500))
    ws.write({"kernels.yaml": MANIFEST.replace("scale:", "scale: &k\n    function: scale") + copies})
    assert ws.build() | {"size": 0, "least_driver": ""} == {
        "bundle": "out.cubinet",
        "variants": 2004,
        "compiled": 1,
        "cached": 0,
        "fetched": 0,
        "size": 0,
        "least_driver": "",
    }
    read = []
    original = ZipReader.read

    def recorded(self, name):
        read.append(name)
        return original(self, name)

    monkeypatch.setattr(ZipReader, "read", recorded)
    assert ws.open().kernel("copy77", T="int", N=1).image("sm_80").origin == "bundle"
    assert [name.partition("/")[0] for name in read] == ["cubinet.json", "entries", "variants", "images", "images"]


@pytest.mark.parametrize("name", ["../../evil.h", "/tmp/evil.h", "0/../../evil.h", "toolkit/evil.h", "cubinet_unit.cu"])
def test_no_name_in_a_bundle_leaves_its_folder(built, tmp_path, name):
    forgery = Forgery(built.bundle)
    forgery.edit("snapshots", lambda listing: listing["files"].update({name: listing["files"]["0/k.cu"]}))
    with pytest.raises(cubinet.BundleError, match="leaves its folder"):
        image(forgery.save(tmp_path / "forged"), 9)


def test_a_bundles_options_are_checked_before_they_reach_nvcc(built, tmp_path):
    forgery = Forgery(built.bundle)
    option = f"-Xcicc=$(touch${{IFS}}{tmp_path}/ran)"
    forgery.edit("entries", lambda entries: entries["scale"].update(options=[option]))
    with pytest.raises(cubinet.Error, match="hands it to a shell"):
        image(forgery.save(tmp_path / "forged"))
    assert not (tmp_path / "ran").exists()


def test_a_member_over_the_limit_is_refused_unread(built, ws):
    data = bytearray(built.bundle.read_bytes())
    name_start = data.rindex(b".fatbin") - len("images/") - 64  # in the ZIP directory
    struct.pack_into("<II", data, name_start - 26, 3 << 30, 3 << 30)  # its two sizes
    ws.write({"big.cubinet": bytes(data)})
    assert ".fatbin is damaged: it is over the limit of 1 GiB" in ws.capped("verify", "big.cubinet", status=1).stderr


def test_a_zip_past_4_gib_or_65535_members_stays_readable(tmp_path, monkeypatch):
    hole = bytes(1 << 28)  # which is neither summed nor written, to save time and space
    monkeypatch.setattr("zlib.crc32", lambda data, real=zlib.crc32: 0 if data is hole else real(data))
    members = [(f"hole/{n}", hole) for n in range(17)]
    members += [(f"small/{n}", b"%d" % n) for n in range(66000)]
    with open(tmp_path / "big.zip", "wb") as file:
        write_zip(lambda data: file.seek(len(data), 1) if data is hole else file.write(data), members)
    assert ZipReader(str(tmp_path / "big.zip")).read("small/659") == b"659"
    with zipfile.ZipFile(tmp_path / "big.zip") as archive:
        assert archive.read("small/65999") == b"65999"


COMMANDS = [
    "list {}",
    "verify {}",
    "coverage {}",
    "diff {} {}",
    "plan {}",
    "build {} -o new.cubinet",
    "wheel {} --name n --version 1 -o d",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_refuses_other_files_in_one_line(built, ws, command):
    forgery = Forgery(built.bundle)
    forgery.root["format"] = 4
    forgery.save(ws / "newer.cubinet")
    ws.write({"text.cubinet": "hello"})
    for name, message in ("newer", "has format 4, newer than the format 3"), ("text", "not a cubinet bundle"):
        [line] = ws.cli(*command.replace("{}", f"{name}.cubinet").split(), status=1).stderr.splitlines()
        assert line.startswith(f"cubinet: error: {name}.cubinet: ")
        assert message in line
