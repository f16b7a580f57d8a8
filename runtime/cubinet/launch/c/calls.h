/* One launch, or one call of a launcher: its context, arguments, stream and result. */
#pragma once

#include "streams.h" /* first, for Python.h */
#include "tracers.h"

#include "../../compiler/host/runtime/call.h"

/* What kernels and launchers share */

/* Gives the current context's target, or null. The newest comes first, since older contexts may be gone. */
INLINE Target *current_target(PyObject *targets) {
    unsigned long long id;
    if (!context_id || context_id(NULL, &id)) return NULL;
    for (Py_ssize_t at = Py_SIZE(targets) - 1; at >= 0; at--) {
        Target *target = (Target *)PyList_GetItem(targets, at);
        if (target->context == id + 1) return target;
    }
    return NULL;
}

/* Finds the call's target, if it has one. `end` undoes it either way. */
INLINE bool begin(Call *call, PyObject *targets, PyObject *stream) {
    call->has_pytorch = has_pytorch();
    call->target = call->has_pytorch && may_be_traced() ? NULL : current_target(targets);
    call->stream = stream, call->streams = NULL, call->torch_stream = NULL;
    call->has_tensor = call->uses_default = false;
    call->written_count = 0;
    Py_XINCREF((PyObject *)call->target);
    return call->target;
}

INLINE PyObject *end(Call *call, PyObject *result) {
    forget_written(call, 0);
    Py_XDECREF(call->streams);
    Py_XDECREF((PyObject *)call->target);
    return result;
}

static PyObject *decline(void) { return unusual() == FAILED ? NULL : Py_NewRef(Py_NotImplemented); }

INLINE bool read_arguments(Call *call, PyObject *args, Py_ssize_t first) {
    Target *target = call->target;
    if (Py_SIZE(args) != first + count_from(target->fields)) return false;
    memset(call->bytes, 0, target->size);
    for (Py_ssize_t at = 0; at < target->count; at++) call->pointers[at] = call->bytes + target->offsets[at];
    for (Field *field = target->fields; field; field = field->next)
        if (read_value(call, field, PyTuple_GetItem(args, first++), call->bytes + field->offset) != DONE) return false;
    return true;
}

/* Follows a launch that was queued, or a launcher that ran. */
INLINE bool finish(Call *call) {
    raise_versions(call);
    for (Py_ssize_t at = 1; call->streams && at < PyList_Size(call->streams); at++) {
        if (!is_afterwards(PyList_GetItem(call->streams, at))) continue;
        PyObject *none = PyObject_CallFunctionObjArgs(finish_rule, call->streams, NULL);
        Py_XDECREF(none);
        return none;
    }
    return true;
}

/* Kernels */

typedef struct { unsigned grid[3], block[3], shared; } Shape;

static bool plain_extent(PyObject *size, unsigned extent[3]) {
    bool several = PyTuple_CheckExact(size);
    Py_ssize_t count = several ? PyTuple_Size(size) : 1;
    extent[1] = extent[2] = 1;
    for (Py_ssize_t axis = 0; axis < count; axis++) {
        long long length;
        PyObject *part = several ? PyTuple_GetItem(size, axis) : size;
        if (axis == 3 || !PyLong_CheckExact(part) || !within(part, 1, INT32_MAX, &length)) return false;
        extent[axis] = (unsigned)length;
    }
    return count > 0;
}

static bool read_extent(PyObject *size, unsigned extent[3]) {
    if (plain_extent(size, extent)) return true;
    PyObject *plain = PyObject_CallFunction(extent_rule, "Os", size, "");
    bool valid = plain && plain_extent(plain, extent);
    Py_XDECREF(plain);
    return valid;
}

static bool read_shared(Target *target, PyObject *shared, unsigned *size) {
    long long bytes;
    if (!within(shared, 0, INT32_MAX, &bytes)) return false;
    if (bytes > target->shared_allowed) {
        PyObject *allowed = PyObject_CallFunction(target->allow_shared, "L", bytes);
        if (!allowed) return false;
        Py_DECREF(allowed);
        target->shared_allowed = bytes;
    }
    *size = (unsigned)bytes;
    return true;
}

/* Takes a new reference to the cause, which is a CUresult or PyCUDA's exception. */
static PyObject *refused(Target *target, PyObject *cause, const Shape *shape) {
    const unsigned *g = shape->grid, *b = shape->block;
    return PyObject_CallFunction(target->fail, "N(III)(III)I", cause, g[0], g[1], g[2], b[0], b[1], b[2],
                                 shape->shared);
}

static PyObject *through_libcuda(Call *call, const Shape *shape) {
    const unsigned *g = shape->grid, *b = shape->block;
    void *stream, *function = call->target->function;
    if (!stream_handle(call, &stream)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status =
        launch_kernel(function, g[0], g[1], g[2], b[0], b[1], b[2], shape->shared, stream, call->pointers, NULL);
    PyEval_RestoreThread(thread);
    if (status) return refused(call->target, PyLong_FromLong(status), shape);
    return finish(call) ? Py_NewRef(Py_None) : NULL;
}

/* A grid or a block for PyCUDA, which fills up with ones, and converts each number at some cost. */
static PyObject *short_tuple(Target *target, int which, const unsigned extent[3]) {
    PyObject **kept = &target->base.kept[which];
    if (*kept && !memcmp(target->kept_extents[which], extent, sizeof *target->kept_extents)) return Py_NewRef(*kept);
    const char *format = extent[2] > 1 ? "(III)" : extent[1] > 1 ? "(II)" : "(I)";
    PyObject *tuple = Py_BuildValue(format, extent[0], extent[1], extent[2]), *old = *kept;
    *kept = Py_XNewRef(tuple);
    memcpy(target->kept_extents[which], extent, sizeof *target->kept_extents);
    Py_XDECREF(old);
    return tuple;
}

static PyObject *through_pycuda(Call *call, const Shape *shape) {
    Target *target = call->target;
    void *handle;
    PyObject *stream = plain_stream(call, &handle) && !handle ? Py_NewRef(Py_None) : settled_stream(call);
    if (!stream || stream == Py_NotImplemented) return stream;
    PyObject *grid = short_tuple(target, 0, shape->grid), *block = grid ? short_tuple(target, 1, shape->block) : NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(call->bytes, target->size), *shared = PyLong_FromLong(shape->shared);
    PyObject *sent = NULL;
    if (block && bytes && shared)
        sent = PyObject_CallFunctionObjArgs(target->send, grid, block, bytes, shared, stream, NULL);
    Py_XDECREF(grid);
    Py_XDECREF(block);
    Py_XDECREF(bytes);
    Py_XDECREF(shared);
    Py_DECREF(stream);
    Py_XDECREF(sent);
    if (sent) return finish(call) ? Py_NewRef(Py_None) : NULL;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return refused(target, error, shape);
}

/* Gives None, or NotImplemented. The kernel's own arguments start at `first`. */
static PyObject *launch_with(PyObject *targets, PyObject *grid, PyObject *block, PyObject *args, Py_ssize_t first,
                             PyObject *shared, PyObject *stream) {
    Call call;
    Shape shape = {0};
    if (!begin(&call, targets, stream) || !read_extent(grid, shape.grid) || !read_extent(block, shape.block) ||
        (shared && !read_shared(call.target, shared, &shape.shared)) || !read_arguments(&call, args, first))
        return end(&call, decline());
    return end(&call, call.target->send == Py_None ? through_libcuda(&call, &shape) : through_pycuda(&call, &shape));
}

/* Launchers */

INLINE PyObject *run_launcher(Call *call) {
    Target *target = call->target;
    cubinet_call record = {.host = target->host, .arguments = call->pointers, .context = target->context};
    if (!stream_handle(call, &record.stream)) return NULL;
    if (target->stream_offset >= 0) memcpy(call->bytes + target->stream_offset, &record.stream, 8);
    PyThreadState *thread = PyEval_SaveThread();
    int ending = ((int (*)(cubinet_call *))target->function)(&record);
    PyEval_RestoreThread(thread);
    if (!finish(call)) return NULL;
    if (ending) return PyObject_CallFunction(target->fail, "iiy", ending, record.status, record.text);
    static const unsigned char zeros[sizeof record.result];
    if (target->zero != Py_NotImplemented && !memcmp(record.result, zeros, sizeof zeros))
        return Py_NewRef(target->zero);
    return PyObject_CallFunction(target->decode, "N", PyBytes_FromStringAndSize((char *)record.result, record.size));
}

static PyObject *call_with(PyObject *targets, PyObject *args, PyObject *stream) {
    Call call;
    bool ready = begin(&call, targets, stream) && read_arguments(&call, args, 0);
    return end(&call, ready ? run_launcher(&call) : decline());
}
