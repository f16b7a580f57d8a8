"""The modules that binding_cases.cpp makes, and the means to compare them."""

import contextlib
import copy
import functools
import gc
import io
import pickle
import re
import sys
import weakref
from pathlib import Path

import numpy
import torch

from . import support

FILES = {"cases.cpp": Path(__file__).with_name("binding_cases.cpp").read_text()}


@functools.cache
def own():
    return sys.modules.setdefault("own_cases", support.module("own_cases", FILES))


@functools.cache
def real():
    return sys.modules.setdefault("real_cases", support.real_module("real_cases", FILES))


def outcome(module, code, **names):
    """Run statements that end in an expression, with `m` and `ops`. Return its value as text, or the error's type."""
    *statements, expression = code.split("; ")
    names |= {"m": module, "ops": getattr(torch.ops, module.__name__), "x": torch.arange(3.0), "error": error}
    names |= {known.__name__: known for known in (copy, gc, numpy, pickle, sys, torch, weakref)}
    printed = io.StringIO()
    gc.collect(0)
    try:
        with contextlib.redirect_stdout(printed):
            exec("\n".join(statements), names)
            text = repr(eval(expression, names))
    except Exception as raised:
        assert not isinstance(raised, NameError | SyntaxError), raised
        text = f"raised {type(raised).__name__}"
    finally:
        names.clear()
    return re.sub(r"0x[0-9a-f]+", "address", printed.getvalue() + text).replace(module.__name__, "cases")


def error(function, *arguments, **keywords):
    """Return the type and the first line of what a call raises."""
    try:
        function(*arguments, **keywords)
    except Exception as raised:
        return type(raised).__mro__[:2], str(raised).partition("\n")[0]
    raise AssertionError("nothing was raised")
