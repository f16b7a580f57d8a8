/* A call's stream. Where there is more than one to choose from or to wait for, arguments/streams.py decides. */
#pragma once

#include "values.h"

INLINE bool is_afterwards(PyObject *entry) { return (PyObject *)Py_TYPE(entry) == afterwards_type; }

/* These two take a new reference, or null from a call that failed. */
static PyObject *attribute_of(PyObject *owner, PyObject *name) {
    PyObject *value = owner ? PyObject_GetAttr(owner, name) : NULL;
    Py_XDECREF(owner);
    return value;
}

static bool read_handle(PyObject *number, void **handle) {
    long long value = 0;
    bool valid = number && PyLong_CheckExact(number) && within(number, 0, LLONG_MAX, &value);
    Py_XDECREF(number);
    *handle = (void *)(uintptr_t)value;
    return valid;
}

/* Gives PyTorch's current stream, which is null until PyTorch uses CUDA. */
static bool ask_pytorch(int device, void **handle) {
    PyObject *torch = PyDict_GetItemWithError(modules, names.torch);
    if (!torch) return true;
    PyObject *started = attribute_of(PyObject_GetAttr(torch, names.cuda), names._initialized);
    bool is_idle = started == Py_False, is_started = started == Py_True;
    Py_XDECREF(started);
    if (!is_started) return is_idle;
    if (pytorch.exchange) return !pytorch.exchange->current_stream(DEVICE_CUDA, device, handle);
    PyObject *function = attribute_of(PyObject_GetAttr(torch, names._C), names._cuda_getCurrentRawStream);
    bool valid = function && read_handle(PyObject_CallFunction(function, "i", device), handle);
    Py_XDECREF(function);
    return valid;
}

static bool cupy_is_on_default_stream(void) {
    PyObject *cupy = PyDict_GetItemWithError(modules, names.cupy);
    if (!cupy) return true;
    PyObject *function = attribute_of(PyObject_GetAttr(cupy, names.cuda), names.get_current_stream);
    void *handle;
    bool valid = function && read_handle(attribute_of(PyObject_CallNoArgs(function), names.ptr), &handle);
    Py_XDECREF(function);
    return valid && !handle;
}

/* Whether the stream is a number, PyTorch's current one or the default, with nothing to wait for. */
INLINE bool plain_stream(Call *call, void **handle) {
    for (Py_ssize_t at = 1; call->streams && at < PyList_Size(call->streams); at++) {
        PyObject *entry = PyList_GetItem(call->streams, at);
        if (entry == default_marker) call->uses_default = true;
        else if (entry == torch_marker && pytorch.exchange) call->has_tensor = true;
        else if (!is_afterwards(entry)) return false;
    }
    if (call->stream != Py_None) return read_handle(Py_NewRef(call->stream), handle);
    Target *target = call->target;
    if (call->has_tensor)
        return !pytorch.exchange->current_stream(DEVICE_CUDA, target->device, handle) &&
               !(*handle && call->uses_default);
    if (call->has_pytorch && !ask_pytorch(target->device, &call->torch_stream)) return false;
    if (!cupy_is_on_default_stream()) return false;
    *handle = call->torch_stream;
    return !*handle || (target->takes_torch_streams && !call->uses_default);
}

/* Python's choice of a stream, which it has made to wait for the arrays. */
static PyObject *settled_stream(Call *call) {
    if (unusual() == FAILED || !make_streams(call)) return NULL;
    if (call->uses_default && PyList_Append(call->streams, default_marker)) return NULL;
    return PyObject_CallFunctionObjArgs(call->target->settle, call->streams, NULL);
}

INLINE bool stream_handle(Call *call, void **handle) {
    if (plain_stream(call, handle)) return true;
    PyObject *number = settled_stream(call);
    if (!number) return false;
    *handle = PyLong_AsVoidPtr(number);
    Py_DECREF(number);
    if (*handle && *handle == call->torch_stream) call->target->takes_torch_streams = true;
    return !PyErr_Occurred();
}
