/* Between `cubinet_value` and Python's objects. */
#pragma once

#include "threads.h"

/* What ../loading.py gives to `set_up`. */
static struct {
    PyObject *tensor_type, *parameter_type;
    PyObject *constants;      /* a mapping to each dtype, device and so on, from its key */
    PyObject *constant_types; /* a tuple */
    PyObject *key_of;         /* the reverse of `constants`, as a function */
    PyObject *describe;       /* reads a tensor by its attributes */
    PyObject *find_operator, *find_helper, *maker_like;
    PyObject *mode_is_enabled, *without_overrides; /* of `__torch_function__` */
} python;

/* A constant's key has its kind, its number and its index + 1, in 16 bits each. */
static PyObject *constant(int kind, int64_t number, int64_t index) {
    if (number < 0 || number > 0xffff || index < -1 || index >= 0xffff)
        return PyErr_Format(PyExc_ValueError, "PyTorch has no type, layout or device %lld:%lld", (long long)number,
                            (long long)index);
    PyObject *key = PyLong_FromLongLong((int64_t)kind << 32 | number << 16 | (index + 1));
    PyObject *found = key ? PyObject_GetItem(python.constants, key) : NULL;
    Py_XDECREF(key);
    return found;
}

static int read_constant(PyObject *object, cubinet_value *value) {
    PyObject *key = PyObject_CallFunctionObjArgs(python.key_of, object, NULL);
    if (!key) return -1;
    int64_t bits = PyLong_AsLongLong(key);
    Py_DECREF(key);
    *value = (cubinet_value){.kind = bits >> 32, .integer = bits >> 16 & 0xffff, .index = (bits & 0xffff) - 1};
    return 0;
}

/* Whether a tensor's class is one that cannot have a `__torch_function__`. */
static inline bool is_plain(PyObject *tensor) {
    PyObject *type = (PyObject *)Py_TYPE(tensor);
    return type == python.tensor_type || type == python.parameter_type;
}

/* Making objects. `has_subclass` is set if any tensor is not plain. */

static PyObject *to_python(const cubinet_value *value, bool *has_subclass);

static inline PyObject *tensor_to_python(const cubinet_tensor *view, bool *has_subclass) {
    if (!view) return Py_NewRef(Py_None);
    *has_subclass |= !is_plain(OBJECT(view->object));
    return Py_NewRef(OBJECT(view->object));
}

static PyObject *item_to_python(const cubinet_value *array, int64_t at, bool *has_subclass) {
    switch (array->kind) {
    case CUBINET_BOOLS: return PyBool_FromLong(((const unsigned char *)array->pointer)[at]);
    case CUBINET_INTS: return PyLong_FromLongLong(((const int64_t *)array->pointer)[at]);
    case CUBINET_FLOATS: return PyFloat_FromDouble(((const double *)array->pointer)[at]);
    case CUBINET_TENSORS: return tensor_to_python(((cubinet_tensor *const *)array->pointer)[at], has_subclass);
    default: return to_python((const cubinet_value *)array->pointer + at, has_subclass);
    }
}

static PyObject *sequence_to_python(const cubinet_value *array, bool *has_subclass) {
    bool is_tuple = array->kind == CUBINET_TUPLE;
    PyObject *sequence = is_tuple ? PyTuple_New(array->count) : PyList_New(array->count);
    for (int64_t at = 0; sequence && at < array->count; at++) {
        PyObject *item = item_to_python(array, at, has_subclass);
        if (!item) Py_CLEAR(sequence);
        else if (is_tuple) PyTuple_SetItem(sequence, at, item);
        else PyList_SetItem(sequence, at, item);
    }
    return sequence;
}

static PyObject *tuple_to_python(const cubinet_value *values, int64_t count, bool *has_subclass) {
    cubinet_value array = {.kind = CUBINET_TUPLE, .pointer = values, .count = count};
    return sequence_to_python(&array, has_subclass);
}

static PyObject *dict_to_python(const cubinet_value *array, bool *has_subclass) {
    PyObject *dict = PyDict_New();
    for (int64_t at = 0; dict && at + 1 < array->count; at += 2) {
        PyObject *key = item_to_python(array, at, has_subclass);
        PyObject *item = key ? item_to_python(array, at + 1, has_subclass) : NULL;
        if (!item || PyDict_SetItem(dict, key, item)) Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *to_python(const cubinet_value *value, bool *has_subclass) {
    switch (value->kind) {
    case CUBINET_NONE: return Py_NewRef(Py_None);
    case CUBINET_BOOL: return PyBool_FromLong(value->integer != 0);
    case CUBINET_INT: return PyLong_FromLongLong(value->integer);
    case CUBINET_UNSIGNED: return PyLong_FromUnsignedLongLong((uint64_t)value->integer);
    case CUBINET_FLOAT: return PyFloat_FromDouble(value->real);
    case CUBINET_COMPLEX: return PyComplex_FromDoubles(value->real, value->imaginary);
    case CUBINET_TEXT: return PyUnicode_FromStringAndSize(value->count ? value->pointer : "", value->count);
    case CUBINET_BYTES: return PyBytes_FromStringAndSize(value->pointer, value->count);
    case CUBINET_DEVICE: return constant(value->kind, value->integer, value->index);
    case CUBINET_DTYPE:
    case CUBINET_LAYOUT:
    case CUBINET_MEMORY_FORMAT:
    case CUBINET_QSCHEME: return constant(value->kind, value->integer, -1);
    case CUBINET_OBJECT: return Py_NewRef(value->pointer ? OBJECT(value->pointer) : Py_None);
    case CUBINET_TENSOR: return tensor_to_python(value->pointer, has_subclass);
    case CUBINET_BOOLS:
    case CUBINET_INTS:
    case CUBINET_FLOATS:
    case CUBINET_TENSORS:
    case CUBINET_LIST:
    case CUBINET_TUPLE: return sequence_to_python(value, has_subclass);
    case CUBINET_DICT: return dict_to_python(value, has_subclass);
    default: return PyErr_Format(PyExc_SystemError, "an extension gave a value of the unknown kind %d", value->kind);
    }
}

static PyObject *new_object(const cubinet_value *value) {
    bool has_subclass = false;
    return to_python(value, &has_subclass);
}

/* Reading objects. One that fits no kind, such as a huge integer, is left as it is. */

static void read_integer(PyObject *object, cubinet_value *value) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (!overflow) {
        *value = (cubinet_value){.kind = PyBool_Check(object) ? CUBINET_BOOL : CUBINET_INT, .integer = number};
        return;
    }
    unsigned long long large = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred()) PyErr_Clear();
    else *value = (cubinet_value){.kind = CUBINET_UNSIGNED, .integer = (int64_t)large};
}

static void read_text(PyObject *object, cubinet_value *value) {
    Py_ssize_t size;
    const char *text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text) *value = (cubinet_value){.kind = CUBINET_TEXT, .pointer = text, .count = size};
    else PyErr_Clear();
}

static int from_python(PyObject *object, cubinet_value *value) {
    *value = (cubinet_value){.kind = CUBINET_OBJECT, .pointer = object};
    if (object == Py_None) {
        *value = (cubinet_value){.kind = CUBINET_NONE};
    } else if (PyLong_Check(object)) {
        read_integer(object, value);
    } else if (PyFloat_Check(object)) {
        *value = (cubinet_value){.kind = CUBINET_FLOAT, .real = PyFloat_AsDouble(object)};
    } else if (PyUnicode_Check(object)) {
        read_text(object, value);
    } else if (PyBytes_Check(object)) {
        *value = (cubinet_value){.kind = CUBINET_BYTES, .pointer = PyBytes_AsString(object)};
        value->count = PyBytes_Size(object);
    } else if (PyComplex_Check(object)) {
        *value = (cubinet_value){.kind = CUBINET_COMPLEX, .real = PyComplex_RealAsDouble(object)};
        value->imaginary = PyComplex_ImagAsDouble(object);
    } else {
        for (Py_ssize_t at = PyTuple_Size(python.constant_types); at--;)
            if (PyTuple_GetItem(python.constant_types, at) == (PyObject *)Py_TYPE(object))
                return read_constant(object, value);
    }
    return 0;
}
