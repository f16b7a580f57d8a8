"""PYBIND11_MODULE and Python.h. Each case is run on cubinet's headers and on the real pybind11."""

import gc
import pickle
import sys

import pytest
import torch

from . import support
from .binding_support import outcome, own, real

# The compiler and `opcheck` start CUDA, so the stand-in must be configured first.
pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("machine")]

CASES = """
m.plain(3), m.plain.__name__, m.plain.__module__, m.__doc__, m.LIMIT, m.ALIAS is m.plain
m.inner.plain(1), m.inner.__name__, m.inner.__doc__, m.inner.plain.__module__, m.inner.__name__ in sys.modules
m.plain()
m.plain(1, 2)
m.plain(arg0=1)
int(m.captured()[40:]) - int(m.captured()[40:])
m.pick(1), m.pick("a"), m.pick(x), m.pick(torch.tensor(1)), m.first(0)
m.pick(1.5)
m.passes(True), m.passes(1), m.passes(1.5), m.passes(None), m.passes(numpy.float32(2))
m.named(1), m.named(1, 5), m.named(c="x", a=4)
m.named(1, a=1)
m.named(1, d=1)
m.named(b=1)
m.marked(1), m.marked(1, 4, c=5), m.marked(1, b=6)
m.marked(a=1)
m.marked(1, 2, 3)
m.strict(True), m.strict(numpy.bool_(False))
m.strict(1)
m.never_none(None)
m.rest(1), m.rest(1, 2, 3, k=4), m.rest(k=1, a=2), m.after_rest(1, 2), m.after_rest(b=5)
m.defaults(), m.defaults(x, v=(4,))
m.on_thread(lambda n: n * 2)
[error(m.fail, kind, x) for kind in "check index invalid range value key type stop refusal code set".split()]
error(m.plain, "a"), error(m.Point, "a")
m.same_generator(torch.Generator().manual_seed(5)).initial_seed(), m.same_tensor(x) is x, m.undefined(), m.sizes_of(x)
m.same_stream(torch.Stream("cpu")) == torch.Stream("cpu")
m.number_at(m.address()), m.number_at(None)
m.apply(lambda t, n: t * n, x), m.apply(None, x), m.adder(2)(3)
m.apply(lambda t, n: 1 / 0, x)
m.apply(lambda t, n: "text", x)
m.walk({"a": 1, "b": 2}, (n for n in "xy")), m.assemble(), m.say()
m.walk({}, (1 / n for n in (1, 0)))
m.forward(lambda *a, **k: (a, k), 1, 2, y=3)
m.forward(print, z=3)
m.caught(lambda: {}["k"]), m.caught(int)
m.caught(lambda: 1 / 0)
[m.kinds(value) for value in (None, "a", 1, True, (), 2j)]
m.as_int(4), error(m.as_int, "a")[0]
m.One, str(m.Two), m.Plain(7), m.Two.name, m.Two.value, int(m.Two), m.Plain.__members__, hash(m.Two)
m.One == 1, m.One != m.Two, m.One < m.Two, m.One | m.Two, 4 ^ m.One, ~m.One, m.One == None
m.Scoped.Red == 0, m.Scoped.Red == m.Scoped(0), m.same_scoped(), m.Scoped.__doc__, hasattr(m, "Red")
m.Scoped.Red < m.Scoped.Green
m.same_scoped(0)
pickle.loads(pickle.dumps(m.Scoped.Green))
c = m.Counter(start=2); c.add(), c.add(step=3), c.count, c.twice, c.itself() is c, m.Counter("12"), m.Counter()
c = m.Counter(); c.count = 4; c.level += 1; c.kept = x; c.fixed, c.kept is x, m.Counter.level.__doc__
c = m.Counter(); c.fixed = 1; c
c = m.Counter(); c.other = 1; c
c = m.Counter(); c.count = "a"; c
c = m.Counter(1); c.__init__(2); c
m.Counter("a")
m.Counter.add(None)
m.Counter.make(3), m.Counter().make(), m.Counter.__doc__, m.Counter, m.Counter.add.__name__
m.Counter.shared = 6; a = m.shared(); m.Counter().shared = 5; a, m.Counter.shared
a = b = m.Counter(2); a *= 3; a is b, a + a, -a, 2 * a, a == m.Counter(6), a == "a", m.Counter.__hash__
m.Counter() + "a"
pickle.loads(pickle.dumps(m.Counter(3))), copy.deepcopy(m.Counter(4))
copy.copy(m.Point(1, 2))
m.count_of(5), m.counts_of([m.Counter(1), 2])
m.count_of(None)
m.count_of("1")
t = m.timer(); type(t), t.kind(), t.get(), t.itself() is t, isinstance(t, m.Counter)
D = type("D", (m.Counter,), {}); d = D(3); d.more = 1; m.count_of(d), d.itself() is d
m.Padding()
m.unbound()
b = m.Box(); b.more = 1; b.inside.add(); b.copy().add(); b.inside, b.inside is b.inside, list(b), m.Point(1, 2).y
n = m.alive(); i = m.Box().inside; gc.collect(); a = m.alive() - n, i.count; del i; a, m.alive() - n
n = m.alive(); b = m.Box(); b.hold(m.Counter(3)); a = m.alive() - n, b.held().count; del b; a, m.alive() - n
b = m.Box(); b.hold(None); b.held(), list(iter(m.Box()))
n = m.alive(); m.timer(), m.Counter.make(), m.counts_of([1, 2]); m.alive() - n
s = m.Shared(); m.remember(s); m.recall() is s
m.remember(m.Shared()); m.recall_pointer(); n = m.alive(); m.remember(None); n - m.alive()
""".strip().splitlines()

VALUES = """
None True 1 -1 200 2**63 2**70 1.5 2j 'a' 'é' 'ab' '' b'a' bytearray(b'ab') [1,2] (1,'a') [] [1.5] ['a'] [True] {1,2}
{1:2} {'a':[1]} range(2) iter([1]) map(abs,[1]) [x,None] x torch.tensor(2) torch.tensor([1,2]) torch.Size([2,3])
numpy.int32(3) numpy.float32(2.5) numpy.bool_(1) torch.half torch.device('cuda:1') torch.strided torch.channels_last
"""
CONVERSIONS = """
int8 int64 uint64 float bool char complex string view text bytes tensor symint dtype device format
optional variant pair array vector flags tensors list set map hashed metres py_int py_str py_list py_dict py_sequence
sizes
"""


@pytest.mark.parametrize("code", CASES)
def test_behaves_as_pybind11(code):
    assert outcome(own(), code) == outcome(real(), code)


@pytest.mark.parametrize("kind", [*CONVERSIONS.split(), pytest.param("layout", marks=support.on_that_release)])
def test_converts_as_pybind11(kind):
    def outcomes(module):
        texts = {value: outcome(module, f"m.same_{kind}({value})") for value in VALUES.split()}
        if kind in ("symint", "sizes"):  # PyTorch refuses some values with other errors than TypeError
            return {value: "raised" if text.startswith("raised") else text for value, text in texts.items()}
        return texts

    expected = outcomes(real())
    assert outcomes(own()) == expected
    assert not all(text.startswith("raised") for text in expected.values())


def test_any_number_is_a_scalar():
    """PyTorch's own conversion refuses them all."""
    assert outcome(own(), "[m.same_scalar(n) for n in (True, 1, 0.5, 2j, numpy.int8(3))]") == "[True, 1, 0.5, 2j, 3]"
    assert outcome(own(), "m.same_scalar('a')") == "raised TypeError"


def test_a_base_need_not_be_at_the_start_of_its_class():
    """The real pybind11 must be told so."""
    assert own().count_of(own().Timer(6)) == 6
    assert own().timer().add() == 5


def test_docstrings_and_errors_show_signatures():
    module = own()
    assert module.plain.__doc__ == "plain(arg0: int) -> int\n\nGives it back.\n"
    assert module.marked.__doc__ == "marked(a: int, /, b: int = 2, *, c: int = 3) -> int\n"
    assert module.Counter.add.__doc__ == "add(self: own_cases.Counter, step: int = 1) -> int\n"
    assert module.pick.__doc__.startswith("pick(*args, **kwargs)\nOverloaded function.\n\n1. pick(arg0: int) -> int\n")
    with pytest.raises(TypeError) as raised:
        module.named(1.5, b=2)
    assert str(raised.value) == (
        "named(): incompatible function arguments. The following argument types are supported:\n"
        "    1. (a: int, b: int = 2, c: str = 'three') -> tuple[int, int, str]\n\nInvoked with: 1.5; kwargs: b=2"
    )


def test_functions_pickle_by_name():
    for function in (own().pick, own().inner.plain):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "code",
    [
        "m.same_tensors([t, None]), m.pick(t), m.defaults(x=t), m.rest(1, t, k=t), m.apply(lambda a, n: a, t)",
        "m.same_tensors([t, 1])",
        "m.rank_sum(t, 1)",
        "m.named(t, d=t)",
        "m.fail('check', t)",
        "m.fail('refusal', t)",
        "m.apply(lambda a, n: 1 / 0, t)",
        "m.walk({'a': t}, [t]), m.forward(lambda *a, **k: a, t, k=t)",
        "c = m.Counter(); c.kept = t; b = m.Box(); b.hold(c); b.inside = c; b.inside.kept",
        "ops.gather([t], [t, None], t), ops.scale(t), ops.twice(t), ops.scale_out(t, 1, out=t)",
        "ops.fail('check', t)",
    ],
)
def test_no_reference_leaks(code):
    tensor = torch.ones(2)
    before = sys.getrefcount(tensor)
    outcome(own(), code, t=tensor)
    gc.collect()
    assert sys.getrefcount(tensor) == before


def test_compiled_code_sees_each_call():
    module = own()

    def work(tensor, counter):
        counter.add(module.Counter(2).twice)
        return module.scale(tensor + 1, 2) * counter.count

    compiled = torch.compile(work, backend="aot_eager")
    counter = module.Counter()
    assert [compiled(torch.ones(1), counter).item() for _ in range(3)] == [16, 32, 48]


def test_python_h_defines_an_empty_module():
    source = """
        #include <Python.h>
        extern "C" {
        PyObject* PyInit__C(void) {
            static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", "Empty.", -1, NULL};
            return PyModule_Create(&definition);
        }
        }
    """
    assert support.module("_C", {"empty.cpp": source}).__doc__ == "Empty."


def test_an_error_in_the_module_is_an_import_error():
    source = '#include <pybind11/pybind11.h>\nPYBIND11_MODULE(broken, m) { throw std::runtime_error("no luck"); }'
    with pytest.raises(ImportError, match="no luck"):
        support.module("broken", {"broken.cpp": source})
