/* Reads a Python value into the bytes of a parameter. Python is asked about any that does not plainly fit. */
#pragma once

#include "plan.h"

static Outcome read_any(Call *call, Field *field, PyObject *value, char *to);

static Py_ssize_t count_from(const Field *field) { return field ? field->count : 0; }

/* After a failed look at a value. Python may know a way, but an interrupt must get through. */
static Outcome unusual(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return FAILED;
    PyErr_Clear();
    return UNUSUAL;
}

INLINE bool within(PyObject *value, long long low, long long high, long long *number) {
    int overflow;
    *number = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow && !(*number == -1 && PyErr_Occurred()) && low <= *number && *number <= high;
}

INLINE Outcome read_index(Field *field, PyObject *value, char *to) {
    long long number;
    if (!within(value, field->low, field->high, &number)) return unusual();
    if (field->size == 8) memcpy(to, &number, 8);
    else if (field->size == 4) memcpy(to, &number, 4);
    else if (field->size < 8) memcpy(to, &number, field->size);
    else return UNUSUAL;
    return DONE;
}

static Outcome read_integer(Field *field, PyObject *value, char *to) {
    PyObject *number = PyNumber_Long(value);
    Outcome outcome = number ? read_index(field, number, to) : unusual();
    Py_XDECREF(number);
    return outcome;
}

INLINE Outcome put_real(Field *field, double wide, char *to) {
    float narrow = (float)wide;
    if (field->size == 8) memcpy(to, &wide, 8);
    else if (isfinite(narrow) || isinf(wide)) memcpy(to, &narrow, 4);
    else return UNUSUAL;
    return DONE;
}

INLINE Outcome read_real(Field *field, PyObject *value, char *to) {
    double number = PyFloat_AsDouble(value);
    return number == -1 && PyErr_Occurred() ? unusual() : put_real(field, number, to);
}

static Outcome read_whole_real(Field *field, PyObject *value, char *to) {
    long long number, exact = 1LL << 53;
    return within(value, -exact, exact, &number) ? put_real(field, (double)number, to) : unusual();
}

/* Most values are numbers, which are spared the cost of entering `read_any`. */
INLINE Outcome read_value(Call *call, Field *field, PyObject *value, char *to) {
    Way way = Py_TYPE(value) == field->last_type ? field->last_way : ASK;
    Outcome outcome = way == INDEX ? read_index(field, value, to) : way == REAL ? read_real(field, value, to) : UNUSUAL;
    return outcome == UNUSUAL ? read_any(call, field, value, to) : outcome;
}

/* Takes a new reference, or null from a call that failed. */
INLINE Outcome read_new(Call *call, Field *field, PyObject *value, char *to) {
    if (!value) return unusual();
    Outcome outcome = read_value(call, field, value, to);
    Py_DECREF(value);
    return outcome;
}

/* DLPack does not tell PyTorch's narrower integers from bytes, so for those PyTorch is asked each time. */
static bool has_accepted_dtype(Field *field, PyObject *tensor, const Tensor *view) {
    uint32_t code = view->code | view->bits << 8 | (uint32_t)view->lanes << 16;
    if (view->bits > 8 && code == field->last_dtype) return true;
    PyObject *dtype = PyObject_GetAttr(tensor, names.dtype);
    bool accepted = dtype && PySet_Contains(field->accepted, dtype) == 1;
    if (accepted) field->last_dtype = code;
    Py_XDECREF(dtype);
    return accepted;
}

static bool answers_within(PyObject *tensor, PyObject *method, long long low, long long high) {
    long long number;
    PyObject *answer = PyObject_CallMethodObjArgs(tensor, method, NULL);
    bool fits = answer && within(answer, low, high, &number);
    Py_XDECREF(answer);
    return fits;
}

static bool is_contiguous(const Tensor *view) {
    int64_t expected = 1;
    for (int axis = view->ndim - 1; view->strides && axis >= 0; expected *= view->shape[axis--])
        if (view->shape[axis] != 1 && view->strides[axis] != expected) return false;
    return true;
}

INLINE const void *cxx_tensor(PyObject *tensor) { return (char *)tensor + pytorch.offset; }

static Outcome read_tensor(Call *call, Field *field, PyObject *tensor, char *to) {
    Tensor view;
    if (pytorch.exchange->view(tensor, &view) || !has_accepted_dtype(field, tensor, &view)) return unusual();
    uint64_t address = (uintptr_t)view.data + view.byte_offset;
    if (view.device_type != DEVICE_CUDA || view.device_id != call->target->device) return UNUSUAL;
    if (!view.data || address & (field->align - 1) || (field->contiguous && !is_contiguous(&view))) return UNUSUAL;
    /* A view of no storage has its offset for an address, and no storage was ever as large as 16 TiB. */
    long long item = (view.bits * view.lanes + 7) / 8;
    if (address >> 44 == 0 && !answers_within(tensor, names.storage_offset, 0, (address - 1) / item)) return unusual();
    if (view.code == TYPE_COMPLEX && !answers_within(tensor, names.is_conj, 0, 0)) return unusual();
    if (pytorch.functions.is_neg(cxx_tensor(tensor))) return UNUSUAL;
    if (field->writes) {
        if (call->written_count == MOST_WRITTEN) return UNUSUAL;
        call->written[call->written_count++] = Py_NewRef(tensor);
    }
    call->has_tensor = true;
    memcpy(to, &address, 8);
    return call->streams && PyList_Append(call->streams, torch_marker) ? FAILED : DONE;
}

/* A tensor that was made in inference mode has no version. */
static void raise_versions(Call *call) {
    for (int at = 0; at < call->written_count; at++) {
        const void *tensor = cxx_tensor(call->written[at]);
        if (*pytorch.functions.version_counter(tensor)) pytorch.functions.bump_version(tensor);
    }
}

static void forget_written(Call *call, int kept) {
    while (call->written_count > kept) Py_DECREF(call->written[--call->written_count]);
}

static bool has_accepted_layout(Field *field, PyObject *array) {
    PyObject *facts[3], **kept = field->base.kept;
    facts[0] = PyObject_GetAttr(array, names.dtype);
    facts[1] = facts[0] ? PyObject_GetAttr(array, names.shape) : NULL;
    facts[2] = facts[1] ? PyObject_GetAttr(array, names.strides) : NULL;
    bool accepted = facts[2] && !memcmp(facts, kept, sizeof facts);
    if (facts[2] && !accepted) {
        PyObject *layout = PyTuple_Pack(3, facts[0], facts[1], facts[2]);
        accepted = layout && PySet_Contains(field->accepted, layout) == 1;
        Py_XDECREF(layout);
        for (int at = 0; at < 3 && accepted; at++) {
            PyObject *old = kept[at];
            kept[at] = facts[at], facts[at] = old;
        }
    }
    for (int at = 0; at < 3; at++) Py_XDECREF(facts[at]);
    return accepted;
}

static Outcome read_gpu_array(Field *field, PyObject *array, char *to) {
    PyObject *memory = has_accepted_layout(field, array) ? PyObject_GetAttr(array, names.gpudata) : NULL;
    Outcome outcome = memory ? read_integer(field, memory, to) : unusual();
    Py_XDECREF(memory);
    uint64_t address;
    memcpy(&address, to, 8);
    return outcome == DONE && address & (field->align - 1) ? UNUSUAL : outcome;
}

static Outcome read_elements(Call *call, Field *field, Field *element, PyObject *values, char *to) {
    Py_ssize_t count = field->size / element->size;
    Outcome outcome = PySequence_Size(values) == count ? DONE : unusual();
    for (Py_ssize_t at = 0; at < count && outcome == DONE; at++)
        outcome = read_new(call, element, PySequence_GetItem(values, at), to + at * element->size);
    return outcome;
}

static Outcome read_members(Call *call, Way way, Field *member, PyObject *values, char *to) {
    Outcome outcome = way != ITEMS || PySequence_Size(values) == count_from(member) ? DONE : unusual();
    for (Py_ssize_t at = 0; member && outcome == DONE; member = member->next, at++) {
        PyObject *value = way == ITEMS ? PySequence_GetItem(values, at) : PyObject_GetAttr(values, member->name);
        outcome = read_new(call, member, value, to + member->offset);
    }
    return outcome;
}

/* Keys that come in the members' order need no look-up. The bytes start as zeros, which `...: 0` leaves. */
static Outcome read_keys(Call *call, Field *first, PyObject *dict, char *to) {
    Py_ssize_t position = 0, found = 0;
    for (Field *member = first; member; member = member->next) {
        PyObject *key, *value;
        if (!PyDict_Next(dict, &position, &key, &value) || key != member->name)
            value = PyDict_GetItemWithError(dict, member->name);
        if (!value && !PyErr_Occurred()) continue;
        Py_XINCREF(value);
        Outcome outcome = read_new(call, member, value, to + member->offset);
        if (outcome != DONE) return outcome;
        found++;
    }
    if (found == count_from(first) && found == PyDict_Size(dict)) return DONE;
    PyObject *rest = found + 1 == PyDict_Size(dict) ? PyDict_GetItemWithError(dict, Py_Ellipsis) : NULL;
    return rest && PyLong_CheckExact(rest) && PyObject_Not(rest) ? DONE : unusual();
}

static bool make_streams(Call *call) {
    if (!call->streams) call->streams = Py_BuildValue(call->has_tensor ? "[OO]" : "[O]", call->stream, torch_marker);
    return call->streams;
}

static Outcome ask_python(Call *call, Field *field, PyObject *value, char *to) {
    PyObject *bytes = make_streams(call) ? PyObject_CallFunctionObjArgs(field->pack, value, call->streams, NULL) : NULL;
    bool fits = bytes && PyBytes_Size(bytes) == field->size;
    if (fits) memcpy(to, PyBytes_AsString(bytes), field->size);
    Py_XDECREF(bytes);
    return fits ? DONE : FAILED;
}

/* Fails with no exception for a type that is one too many, since a program may make types without end. */
static bool look_up_way(Field *field, PyObject *value) {
    PyObject *type = (PyObject *)Py_TYPE(value), *found = PyDict_GetItemWithError(field->ways, type);
    if (!found) {
        if (PyDict_Size(field->ways) >= MOST_TYPES) return false;
        PyObject *chosen = PyErr_Occurred() ? NULL : PyObject_CallFunctionObjArgs(field->choose, value, NULL);
        Py_XDECREF(chosen ? PyObject_CallMethod(field->ways, "setdefault", "OO", type, chosen) : NULL);
        Py_XDECREF(chosen);
        if (PyErr_Occurred() || !(found = PyDict_GetItemWithError(field->ways, type))) return false;
    }
    field->last_type = (PyTypeObject *)type;
    field->last_way = (Way)PyLong_AsLong(PyTuple_GetItem(found, 0));
    field->last_detail = PyTuple_GetItem(found, 1);
    return true;
}

static Outcome read_any(Call *call, Field *field, PyObject *value, char *to) {
    if (Py_TYPE(value) != field->last_type && !look_up_way(field, value))
        return PyErr_Occurred() ? FAILED : ask_python(call, field, value, to);
    PyObject *detail = field->last_detail;
    int written_before = call->written_count;
    Outcome outcome = UNUSUAL;
    switch (field->last_way) {
    case ASK: break;
    case ZERO: return DONE;
    case INDEX: outcome = read_index(field, value, to); break;
    case INTEGER: outcome = read_integer(field, value, to); break;
    case REAL: outcome = read_real(field, value, to); break;
    case WHOLE_REAL: outcome = read_whole_real(field, value, to); break;
    case STRIDED: outcome = read_new(call, (Field *)detail, PyObject_GetAttr(value, names.array), to); break;
    case TENSOR: outcome = read_tensor(call, field, value, to); break;
    case ALLOCATION: call->uses_default = true, outcome = read_integer(field, value, to); break;
    case GPU_ARRAY: call->uses_default = true, outcome = read_gpu_array(field, value, to); break;
    case ELEMENTS: outcome = read_elements(call, field, (Field *)detail, value, to); break;
    case ITEMS:
    case ATTRIBUTES: outcome = read_members(call, field->last_way, (Field *)detail, value, to); break;
    case KEYS: outcome = read_keys(call, (Field *)detail, value, to); break;
    }
    if (outcome != UNUSUAL) return outcome;
    forget_written(call, written_before); /* Python reads the whole value again, and notes its tensors itself */
    return ask_python(call, field, value, to);
}
