/* The fast way to `empty`. Most of the time of `torch.empty` goes to its keywords. A tensor's method `new` calls the
 * same operator and needs none, so one tensor with no elements is kept for each type and device that is used. */
#pragma once

#include "views.h"

enum { KEPT_DTYPES = 48, KEPT_GPUS = 16 };
enum { SIZE, DTYPE, LAYOUT, DEVICE, PIN_MEMORY, MEMORY_FORMAT, PARAMETER_COUNT };

static PyObject *makers[1 + KEPT_GPUS][KEPT_DTYPES]; /* those methods; the first row is the CPU's */

/* Returns where the method that serves these arguments is kept, or null if none can. */
static PyObject **maker_for(const cubinet_value *values, int64_t count) {
    if (count <= DEVICE || count > PARAMETER_COUNT) return NULL;
    if (values[SIZE].kind != CUBINET_INTS || !values[SIZE].count) return NULL; /* `new()` gives no scalar */
    if (values[DTYPE].kind != CUBINET_DTYPE || values[DEVICE].kind != CUBINET_DEVICE) return NULL;
    /* Strided, not pinned and contiguous are each 0. */
    for (int at = LAYOUT; at < count; at++)
        if (at != DEVICE && values[at].kind != CUBINET_NONE && values[at].integer) return NULL;
    int64_t dtype = values[DTYPE].integer, type = values[DEVICE].integer, index = values[DEVICE].index;
    bool is_kept = type == TORCH_CPU ? index == -1 : type == TORCH_CUDA && 0 <= index && index < KEPT_GPUS;
    return is_kept && 0 <= dtype && dtype < KEPT_DTYPES ? &makers[1 + index][dtype] : NULL;
}

/* Keeps the method of a tensor like this one, unless a mode or a transform has made this one unusual. */
static void keep_maker(PyObject **maker, PyObject *tensor) {
    PyObject *arguments = PyTuple_Pack(1, tensor);
    PyObject *method = arguments ? call_plainly(python.maker_like, arguments, NULL, !is_plain(tensor)) : NULL;
    Py_XDECREF(arguments);
    if (!method) PyErr_Clear();
    else if (method == Py_None || *maker) Py_DECREF(method);
    else *maker = method;
}

/* Returns a tuple of these sizes. The last one is kept, since a function's outputs often have the same shape. */
static PyObject *tuple_of_sizes(const int64_t *sizes, int64_t count) {
    static PyObject *last;
    static int64_t last_sizes[INLINE_DIMENSIONS], last_count;
    bool is_same = count == last_count;
    for (int64_t at = 0; is_same && at < count; at++) is_same = sizes[at] == last_sizes[at];
    if (is_same) return Py_NewRef(last);

    PyObject *tuple = PyTuple_New(count);
    for (int64_t at = 0; tuple && at < count; at++) {
        PyObject *size = PyLong_FromLongLong(sizes[at]);
        if (size) PyTuple_SetItem(tuple, at, size);
        else Py_CLEAR(tuple);
    }
    if (tuple && count <= INLINE_DIMENSIONS) {
        Py_XDECREF(last);
        last = Py_NewRef(tuple);
        last_count = count;
        memcpy(last_sizes, sizes, count * sizeof *sizes);
    }
    return tuple;
}

static PyObject *allocate(const Target *empty, const cubinet_value *values, int64_t count) {
    PyObject **maker = maker_for(values, count);
    if (!maker || !*maker) {
        PyObject *tensor = call_target(empty, values, count);
        if (maker && tensor) keep_maker(maker, tensor);
        return tensor;
    }
    PyObject *arguments = tuple_of_sizes(values[SIZE].pointer, values[SIZE].count);
    PyObject *tensor = arguments ? call_plainly(*maker, arguments, NULL, false) : NULL;
    Py_XDECREF(arguments);
    return tensor;
}
