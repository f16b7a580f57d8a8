/* Views of tensors. Ordinary ones are read through DLPack's exchange API, and all others by ../views.py. */
#pragma once

#include "operators.h" /* first, since Python.h must precede the standard headers */

#include "../../../launch/c/foreign.h"

enum { INLINE_DIMENSIONS = 6 };
enum { DLPACK_CPU = 1, TORCH_CPU = 0, TORCH_CUDA = 1, TORCH_BYTE = 0, TORCH_CHAR = 1 };

typedef struct View {
    cubinet_tensor tensor;
    struct View *next_retired;
    int64_t capacity;
    int64_t *numbers; /* room for `capacity` sizes, and as many strides */
    int64_t inline_numbers[2 * INLINE_DIMENSIONS];
} View;

static const Exchange *exchange; /* null if PyTorch has none */
static PyObject *dtype_name, *use_count_name;
static View *spare_views[16]; /* freed, and kept for reuse */
static size_t spare_count;

static int new_view(cubinet_object *object, cubinet_tensor **made) {
    VISIT(-1);
    if (!PyObject_TypeCheck(OBJECT(object), (PyTypeObject *)python.tensor_type)) return leave_with_status(&visit, 0);
    View *view = spare_count ? spare_views[--spare_count] : PyMem_Malloc(sizeof *view);
    if (!view) {
        PyErr_NoMemory();
        return leave_with_status(&visit, -1);
    }
    view->capacity = INLINE_DIMENSIONS;
    view->numbers = view->inline_numbers;
    view->tensor = (cubinet_tensor){.references = 1, .object = HANDLE(Py_NewRef(OBJECT(object)))};
    *made = &view->tensor;
    return leave_with_status(&visit, 1);
}

static void recycle_view(View *view) {
    if (view->numbers != view->inline_numbers) PyMem_Free(view->numbers);
    if (spare_count < sizeof spare_views / sizeof *spare_views) spare_views[spare_count++] = view;
    else PyMem_Free(view);
}

/* Whether anything but one reference keeps a tensor alive. Older PyTorch counts its own uses apart from Python's. */
static bool has_other_owners(PyObject *tensor) {
    if (Py_REFCNT(tensor) > 1) return true;
    PyObject *count = PyObject_CallMethodObjArgs(tensor, use_count_name, NULL);
    bool is_alone = count && PyLong_AsLong(count) == 1;
    Py_XDECREF(count);
    PyErr_Clear();
    return !is_alone;
}

/* PyTorch's `sizes()` and `strides()` are good while the tensor lives, as in `s = x.sizes(); x = x.reshape(-1);`. So the
 * view of a tensor that lives on keeps its numbers until the thread's outermost callback returns. */
static void free_view(cubinet_tensor *tensor) {
    VISIT();
    View *view = (View *)tensor;
    Thread *thread = visit.thread;
    bool must_last = thread->frame.library && tensor->sizes && has_other_owners(OBJECT(tensor->object));
    Py_DECREF(OBJECT(tensor->object));
    if (must_last) {
        view->next_retired = thread->retired_views;
        thread->retired_views = view;
    } else {
        recycle_view(view);
    }
    end_visit(&visit);
}

static void recycle_retired_views(Thread *thread) {
    while (thread->retired_views) {
        View *view = thread->retired_views;
        thread->retired_views = view->next_retired;
        recycle_view(view);
    }
}

/* Other threads may be using a view while it is read again, so each field is only ever given its right value. */
static int set_dimensions(View *view, int dimensions) {
    if (dimensions > view->capacity) {
        int64_t *numbers = PyMem_Malloc(2 * dimensions * sizeof *numbers);
        if (!numbers) {
            PyErr_NoMemory();
            return -1;
        }
        if (view->numbers != view->inline_numbers) PyMem_Free(view->numbers);
        view->numbers = numbers;
        view->capacity = dimensions;
    }
    view->tensor.dimensions = dimensions;
    view->tensor.sizes = view->numbers;
    view->tensor.strides = view->numbers + view->capacity;
    return 0;
}

/* PyTorch's number for one of DLPack's types, or -1. */
static int dtype_of(const Tensor *source) {
    enum { INT, UNSIGNED, FLOAT, BFLOAT = 4, COMPLEX, BOOL, E4M3FN = 10, E4M3FNUZ, E5M2, E5M2FNUZ, E8M0FNU };
#define TYPE(code, bits) ((code) << 8 | (bits))
    switch (source->lanes == 1 ? TYPE(source->code, source->bits) : -1) {
    case TYPE(UNSIGNED, 8): return TORCH_BYTE;
    case TYPE(INT, 8): return TORCH_CHAR;
    case TYPE(INT, 16): return 2;
    case TYPE(INT, 32): return 3;
    case TYPE(INT, 64): return 4;
    case TYPE(FLOAT, 16): return 5;
    case TYPE(FLOAT, 32): return 6;
    case TYPE(FLOAT, 64): return 7;
    case TYPE(COMPLEX, 64): return 9;
    case TYPE(COMPLEX, 128): return 10;
    case TYPE(BOOL, 8): return 11;
    case TYPE(BFLOAT, 16): return 15;
    case TYPE(E5M2, 8): return 23;
    case TYPE(E4M3FN, 8): return 24;
    case TYPE(E5M2FNUZ, 8): return 25;
    case TYPE(E4M3FNUZ, 8): return 26;
    case TYPE(UNSIGNED, 16): return 27;
    case TYPE(UNSIGNED, 32): return 28;
    case TYPE(UNSIGNED, 64): return 29;
    case TYPE(E8M0FNU, 8): return 44;
    default: return -1;
    }
#undef TYPE
}

/* DLPack also calls PyTorch's integers of 1 to 7 bits bytes. If this cannot tell, it says no. */
static bool surely_has_dtype(PyObject *tensor, int dtype) {
    PyObject *actual = overrides_are_active() ? NULL : PyObject_GetAttr(tensor, dtype_name);
    PyObject *expected = actual ? constant(CUBINET_DTYPE, dtype, -1) : NULL;
    bool same = expected && actual == expected;
    Py_XDECREF(actual);
    Py_XDECREF(expected);
    return same;
}

static bool has_elements(const Tensor *source) {
    for (int at = 0; at < source->ndim; at++)
        if (!source->shape[at]) return false;
    return true;
}

/* Returns whether it could, and may leave an exception if not. */
static bool read_by_exchange(View *view) {
    cubinet_tensor *tensor = &view->tensor;
    Tensor source;
    if (!exchange || !is_plain(OBJECT(tensor->object)) || exchange->view(tensor->object, &source)) return false;
    bool is_cuda = source.device_type == DEVICE_CUDA;
    int dtype = dtype_of(&source);
    if (dtype < 0 || (!is_cuda && source.device_type != DLPACK_CPU)) return false;
    if ((!source.data && has_elements(&source)) || (source.ndim && !source.strides)) return false;
    if (dtype <= TORCH_CHAR && !surely_has_dtype(OBJECT(tensor->object), dtype)) return false;
    if (set_dimensions(view, source.ndim)) return false;
    for (int at = 0; at < source.ndim; at++) {
        view->numbers[at] = source.shape[at];
        view->numbers[view->capacity + at] = source.strides[at];
    }
    tensor->data = (void *)((uintptr_t)source.data + source.byte_offset);
    tensor->dtype = dtype;
    tensor->device_type = is_cuda ? TORCH_CUDA : TORCH_CPU;
    tensor->device_index = is_cuda ? source.device_id : -1;
    tensor->layout = 0;
    tensor->missing = 0;
    return true;
}

/* `numbers` is a tuple of integers, or None. */
static void copy_numbers(PyObject *numbers, int64_t *to, int count) {
    if (numbers == Py_None) return;
    for (int at = 0; at < count; at++) to[at] = PyLong_AsLongLong(PyTuple_GetItem(numbers, at));
}

static int read_by_attributes(View *view, int needed) {
    cubinet_tensor *tensor = &view->tensor;
    PyObject *arguments = Py_BuildValue("Oi", tensor->object, needed);
    if (!arguments) return -1;
    PyObject *description = call_plainly(python.describe, arguments, NULL, !is_plain(OBJECT(tensor->object)));
    Py_DECREF(arguments);
    if (!description) return -1;
    PyObject *sizes, *strides, *data;
    int dimensions;
    bool is_read = PyArg_ParseTuple(description, "iiiiiOOO", &tensor->dtype, &tensor->device_type,
                                    &tensor->device_index, &tensor->layout, &dimensions, &sizes, &strides, &data) &&
                   !set_dimensions(view, dimensions);
    if (is_read) {
        copy_numbers(sizes, view->numbers, dimensions);
        copy_numbers(strides, view->numbers + view->capacity, dimensions);
        tensor->data = data == Py_None ? NULL : PyLong_AsVoidPtr(data);
        tensor->missing = (sizes == Py_None ? CUBINET_SIZES : 0) | (strides == Py_None ? CUBINET_STRIDES : 0) |
                          (data == Py_None ? CUBINET_DATA : 0);
    }
    Py_DECREF(description);
    return PyErr_Occurred() ? -1 : 0;
}

static int read_now(cubinet_tensor *tensor, int needed) {
    uint64_t now = epoch; /* Python may let other threads run before this is done */
    int status = 0;
    if (!read_by_exchange((View *)tensor)) {
        PyErr_Clear();
        status = read_by_attributes((View *)tensor, needed);
    }
    if (!status) __atomic_store_n(&tensor->epoch, now, __ATOMIC_RELEASE);
    return status;
}

static int read_view(cubinet_tensor *tensor, int needed) {
    VISIT(-1);
    return leave_with_status(&visit, read_now(tensor, needed));
}

/* What `sizes()` and `strides()` gave earlier follows a change such as `t_()` at once, as under PyTorch. */
static void read_again(const cubinet_value *values, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        cubinet_tensor *tensor = values[at].kind == CUBINET_TENSOR ? (cubinet_tensor *)values[at].pointer : NULL;
        if (tensor && tensor->sizes && read_now(tensor, 0)) PyErr_Clear(); /* whoever next needs it will hear why */
    }
}
