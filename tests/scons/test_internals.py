"""What `_scons/internals.py` assumes of SCons. After an upgrade, a failure here names the part that changed."""

import inspect
import re

import pytest
import SCons.Node.Alias

from cubinet_build._scons import internals
from workspace import ROOT


@pytest.mark.parametrize(
    "name", ["set_state", "is_up_to_date", "build", "explain", "children", "all_children", "get_csig"]
)
def test_the_methods_that_a_step_overrides_are_still_scons_own(name):
    assert name in vars(internals.Step)

    def parameter_kinds(node_class):
        signature = inspect.signature(getattr(node_class, name))
        return [parameter.kind for parameter in signature.parameters.values()]

    assert parameter_kinds(internals.Step) == parameter_kinds(SCons.Node.Alias.Alias)


def test_a_step_can_find_children_late_and_force_a_rebuild(ws):
    script = """
        from cubinet_build._scons.internals import *
        from SCons.Script import Environment
        env = Environment(tools=[])
        first, second = (env.Command(name, [], Touch("$TARGET"))[0] for name in ("first", "second"))
        out = env.Command("out", [], unsigned_action(lambda: open("out", "w").close() or print("wrote")))[0]

        class Late(Step):
            def find_children(self):
                self.known_children = [first, second] if is_ready(first) else [first]
            def is_done(self):
                print("ready", is_ready(first), is_ready(second))
                if "force" in ARGUMENTS:
                    rebuild(out)
                return True

        env.Depends(out, step := Late(env, "late"))
        env.Requires(out, first)
        assert ordered_before(out) == [step, first]
    """
    ws.write({"SConstruct": script})
    assert "ready True True\nwrite out\nwrote" in ws.scons("out").stdout
    assert "wrote" not in ws.scons("out").stdout
    assert "wrote" in ws.scons("out", "force=1").stdout


def test_the_node_tree_can_be_read(ws):
    script = """
        from cubinet_build._scons.internals import *
        from SCons.Script import Environment
        env = Environment(tools=[])
        VariantDir("build", "src")
        [made] = env.Command("build/deep/made", [], Touch("$TARGET"))
        plain = literal_file(env, "a$b")
        print(has_builder(made), has_builder(plain), plain.name, made in declared_nodes(plain))
        print(source_folder(Dir("build")), source_folder(made), is_under(made, literal_folder(env, "build")))
        Exit()
    """
    assert ws.write({"SConstruct": script}).scons().stdout == "True False a$b True\nsrc None True\n"


def test_a_target_can_be_renamed_while_the_build_runs(ws):
    script = """
        from cubinet_build._scons.internals import *
        from SCons.Script import Environment
        env = Environment(tools=[])
        out = env.Command("dist/guess", [], Touch("$TARGET"))[0]
        env.Requires(out, env.Command("first", [], unsigned_action(lambda: rename(out, "known"))))
        env.Command("copy", out, Copy("$TARGET", "$SOURCE"))
    """
    assert 'Copy("copy", "dist/known")' in ws.write({"SConstruct": script}).scons("copy").stdout
    assert [path.name for path in (ws / "dist").iterdir()] == ["known"]


def test_no_other_module_reaches_into_scons():
    inside = r"SCons\.Node|\.fs\b|\.(set_always_build|get_state|has_explicit_builder|srcdir|prerequisites|gc)\b"
    users = [path.name for path in ROOT.glob("site_scons/**/*.py") if re.search(inside, path.read_text())]
    assert users == ["internals.py"]
