/* Calls of operators and helpers. ../callees.py finds them. */
#pragma once

#include "values.h"

/* What a `cubinet_callee` is resolved to: a `Target` of ../callees.py. It is never freed. */
typedef struct {
    PyObject *function;
    Py_ssize_t positional; /* the most arguments that go by position */
    PyObject *keywords;    /* a tuple: the names of the others */
    int skips_none;        /* a keyword that is None need not be passed */
    int changes_tensors;
    int is_empty;
} Target;

static PyCFunction ask_for_mode; /* the C behind `python.mode_is_enabled`, if it can be called as it is */

static int overrides_are_active(void) {
    PyObject *answer = ask_for_mode ? ask_for_mode(PyCFunction_GetSelf(python.mode_is_enabled), NULL)
                                    : PyObject_CallNoArgs(python.mode_is_enabled);
    if (!answer) return -1;
    int active = answer == Py_True;
    Py_DECREF(answer);
    return active;
}

/* Calls a function as C++ would, unseen by any `__torch_function__`. Turning that off is slow, and seldom needed. */
static PyObject *call_plainly(PyObject *function, PyObject *arguments, PyObject *keywords, bool has_subclass) {
    int active = has_subclass ? 1 : overrides_are_active();
    if (active < 0) return NULL;
    if (!active) return PyObject_Call(function, arguments, keywords);
    return PyObject_CallFunctionObjArgs(python.without_overrides, function, arguments, keywords, NULL);
}

static const Target *resolve(cubinet_callee *callee, PyObject *find) {
    if (callee->resolved) return callee->resolved;
    PyObject *found = PyObject_CallFunction(find, "sz", callee->name, callee->parameters);
    if (!found) return NULL;
    Target *target = malloc(sizeof *target);
    if (!target) PyErr_NoMemory();
    else if (PyArg_ParseTuple(found, "OnOppp", &target->function, &target->positional, &target->keywords,
                              &target->skips_none, &target->changes_tensors, &target->is_empty))
        return callee->resolved = target;
    free(target);
    Py_DECREF(found);
    return NULL;
}

/* Gives a dict of the arguments that go by name, or leaves null if there are none. */
static int gather_keywords(const Target *target, const cubinet_value *values, int64_t count, PyObject **keywords,
                           bool *has_subclass) {
    for (int64_t at = target->positional; at < count; at++) {
        if (target->skips_none && values[at].kind == CUBINET_NONE) continue;
        PyObject *name = PyTuple_GetItem(target->keywords, at - target->positional);
        if (!name || (!*keywords && !(*keywords = PyDict_New()))) return -1;
        PyObject *item = to_python(values + at, has_subclass);
        int status = item ? PyDict_SetItem(*keywords, name, item) : -1;
        Py_XDECREF(item);
        if (status) return -1;
    }
    return 0;
}

static void read_again(const cubinet_value *values, int64_t count); /* in views.h */

/* Python's functions take an undefined tensor for an argument of the wrong type, and PyTorch's C++ does not. */
static void blame_undefined_subject(const cubinet_value *values, int64_t count) {
    if (count && values[0].kind == CUBINET_TENSOR && !values[0].pointer && PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_SetString(PyExc_RuntimeError, "Expected a proper Tensor but got None (or an undefined Tensor in C++)");
}

static PyObject *call_target(const Target *target, const cubinet_value *values, int64_t count) {
    if (!target) return NULL;
    bool has_subclass = false;
    PyObject *keywords = NULL, *result = NULL;
    int64_t positional = count < target->positional ? count : target->positional;
    PyObject *arguments = tuple_to_python(values, positional, &has_subclass);
    if (arguments && !gather_keywords(target, values, count, &keywords, &has_subclass))
        result = call_plainly(target->function, arguments, keywords, has_subclass);
    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    if (target->changes_tensors) raise_epoch(); /* even one that failed may have resized its output */
    if (!result) blame_undefined_subject(values, count);
    else if (target->changes_tensors) read_again(values, count);
    return result;
}

static PyObject *allocate(const Target *empty, const cubinet_value *values, int64_t count); /* in allocation.h */

static cubinet_object *call_operator(cubinet_callee *callee, const cubinet_value *values, int64_t count) {
    VISIT(NULL);
    const Target *target = resolve(callee, python.find_operator);
    if (target && target->is_empty) return leave_with_object(&visit, allocate(target, values, count));
    return leave_with_object(&visit, call_target(target, values, count));
}

static cubinet_object *call_helper(cubinet_callee *callee, const cubinet_value *values, int64_t count) {
    VISIT(NULL);
    return leave_with_object(&visit, call_target(resolve(callee, python.find_helper), values, count));
}
