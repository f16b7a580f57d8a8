"""Command lines that argparse alone would refuse."""

from cubinet_build._cli import make_parser


def test_nvccs_options_may_follow_a_space():
    words = ["scan", "--options", "-O3", "a.cu", "--options=-Ia", "-o", "m.yaml", "--options", "-DA -DB"]
    arguments = make_parser().parse_args(words)
    assert (arguments.sources, arguments.options) == (["a.cu"], ["-O3", "-Ia", "-DA -DB"])
