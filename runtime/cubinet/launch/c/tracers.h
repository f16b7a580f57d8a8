/* Notices that one of PyTorch's tracers may be at work. pytorch/other_tracers.py then decides, and refuses the call. */
#pragma once

#include "plan.h"

static struct {
    PyObject *patcher_name, *in_mode_name;
    PyObject *fx, *modes; /* the globals of two modules */
    PyObject *is_tracing; /* which is set last */
} tracers;

/* Returns a new reference to an attribute of a module that has been imported, or NULL. */
static PyObject *attribute_if_imported(const char *module_name, const char *name) {
    PyObject *module = PyDict_GetItemString(modules, module_name);
    PyObject *attribute = module ? PyObject_GetAttrString(module, name) : NULL;
    PyErr_Clear();
    return attribute;
}

/* Whether PyTorch has been imported, or is being. Once its tracers have been found, that takes no look-up. */
INLINE bool has_pytorch(void) { return tracers.is_tracing || PyDict_GetItemWithError(modules, names.torch); }

/* Whether what tells of PyTorch's tracers has been found. */
static bool find_tracers(void) {
    if (!tracers.patcher_name) tracers.patcher_name = PyUnicode_InternFromString("CURRENT_PATCHER");
    if (!tracers.in_mode_name) tracers.in_mode_name = PyUnicode_InternFromString("_is_in_torch_dispatch_mode");
    if (!tracers.fx) tracers.fx = attribute_if_imported("torch.fx._symbolic_trace", "__dict__");
    if (!tracers.fx) return false;
    if (!tracers.modes) tracers.modes = attribute_if_imported("torch.utils._python_dispatch", "__dict__");
    if (tracers.patcher_name && tracers.in_mode_name && tracers.modes)
        tracers.is_tracing = attribute_if_imported("torch._C", "_is_tracing");
    PyErr_Clear();
    return tracers.is_tracing;
}

static bool may_be_traced(void) {
    if (!tracers.is_tracing && !find_tracers()) return false;
    PyObject *patcher = PyDict_GetItemWithError(tracers.fx, tracers.patcher_name);
    if (patcher && patcher != Py_None) return true;
    if (PyDict_GetItemWithError(tracers.modes, tracers.in_mode_name) == Py_True) return true;
    if (pytorch.exchange) return *pytorch.functions.tracing_state(); /* the same answer, in far less time */
    PyObject *answer = PyObject_CallNoArgs(tracers.is_tracing);
    bool is_traced = answer != Py_False;
    if (!answer) PyErr_Clear();
    Py_XDECREF(answer);
    return is_traced;
}
