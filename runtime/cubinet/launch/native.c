/* Launches and launcher calls, for the values that are ordinary. native.py is the other side.
 *
 * No rule is decided here. Python says how each type of value is read, and is asked for the bytes of any value that
 * does not plainly fit. If it objects, the call is declined with nothing queued, and Python makes it again to say why.
 *
 * The arguments are gathered on the caller's stack, and the GIL is released while the driver or a launcher runs.
 */
#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "../compiler/include/host/call.h"
#include "native.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "values are copied as a GPU has them");

#define INLINE static inline __attribute__((always_inline))

enum { MOST_BYTES = 4096, MOST_PARAMS = 256 };

/* How a type of value is read, and the detail that comes with it. */
typedef enum {
    ASK,        /* Python packs it */
    ZERO,
    INDEX,      /* operator.index(value) */
    INTEGER,    /* int(value) */
    REAL,       /* float(value) */
    WHOLE_REAL, /* an int for a float or a double */
    STRIDED,    /* the Field for its array */
    TENSOR,     /* its class's capsule of DLPack functions, and its is_neg */
    GPU_ARRAY,
    ELEMENTS,   /* the Field of an array's element */
    ITEMS,      /* a struct's first Field; the values go by position */
    KEYS,       /* the same, by key */
    ATTRIBUTES, /* the same, by attribute */
} Way;

/* Only FAILED may leave an exception set. */
typedef enum { DONE, UNUSUAL, FAILED } Outcome;

/* What starts a Field and a Target. Their other references are borrowed from the tuple that they were made from. */
typedef struct {
    PyObject_VAR_HEAD
    PyObject *made_from;
    PyObject *kept[3]; /* a Field's last GPUArray's dtype, shape and strides; a Target's last grid and block for PyCUDA */
} Made;

/* A parameter, or a part of one. */
typedef struct Field {
    Made base;
    struct Field *next; /* in the same function or struct */
    Py_ssize_t count;   /* of itself and those that follow */
    PyObject *name;
    Py_ssize_t offset, size;
    long long low, high; /* of an integer or an address */
    Py_ssize_t align;    /* of what it points to */
    int contiguous;
    PyObject *accepted; /* Slot.accepted */
    PyObject *pack;     /* Slot.pack */
    PyObject *choose;   /* gives a value's Way and detail */
    PyObject *ways;     /* those, by type; none is ever removed */
    PyTypeObject *last_type;
    Way last_way;
    PyObject *last_detail;
    uint32_t last_dtype; /* DLPack's, of a tensor that it took */
} Field;

/* A kernel or a launcher, in one context. */
typedef struct {
    Made base;
    Field *fields; /* one for each argument */
    Py_ssize_t size, count;
    uint16_t offsets[MOST_PARAMS]; /* one for each parameter */
    int device;
    PyObject *settle; /* gives the stream for a list of streams */
    PyObject *fail;   /* raises */
    void *function;   /* a CUfunction, or an entry point */
    /* For a kernel. */
    PyObject *send; /* PyCUDA's call, or None */
    unsigned kept_extents[2][3];
    PyObject *allow_shared;
    long long shared_allowed;
    /* For a launcher. */
    void *host;
    Py_ssize_t stream_offset; /* or -1 */
    PyObject *decode;         /* gives the result for its bytes */
    PyObject *zero;           /* what that gives for zeros, or NotImplemented to ask */
} Target;

/* One call's arguments, as they are read. */
typedef struct {
    Target *target;
    PyObject *stream;        /* as it was passed */
    PyObject *streams;       /* steps.Streams, made only when Python needs it */
    const Exchange *pytorch; /* set once a tensor has been read */
    void *pointers[MOST_PARAMS];
    _Alignas(16) char bytes[MOST_BYTES];
} Call;

static ContextId context_id;
static LaunchKernel launch_kernel;
static PyObject *torch_marker, *extent_rule;
static struct {
    PyObject *__call__, *_targets, *array, *dtype, *gpudata, *is_conj, *shape, *shared, *storage_offset, *stream,
        *strides;
} names;

/* Reading values */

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
    else memcpy(to, &number, field->size);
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

static bool is_not_negated(PyObject *tensor, PyObject *is_neg) {
    PyObject *answer = PyObject_CallFunctionObjArgs(is_neg, tensor, NULL);
    Py_XDECREF(answer);
    return answer == Py_False;
}

static bool is_contiguous(const Tensor *view) {
    int64_t expected = 1;
    for (int axis = view->ndim - 1; view->strides && axis >= 0; expected *= view->shape[axis--])
        if (view->shape[axis] != 1 && view->strides[axis] != expected) return false;
    return true;
}

static Outcome read_tensor(Call *call, Field *field, PyObject *detail, PyObject *tensor, char *to) {
    const Exchange *pytorch = PyCapsule_GetPointer(PyTuple_GetItem(detail, 0), "dlpack_exchange_api");
    if (!pytorch || pytorch->major != 1 || !pytorch->view) return unusual();
    Tensor view;
    if (pytorch->view(tensor, &view) || !has_accepted_dtype(field, tensor, &view)) return unusual();
    uint64_t address = (uintptr_t)view.data + view.byte_offset;
    if (view.device_type != DEVICE_CUDA || view.device_id != call->target->device) return UNUSUAL;
    if (!view.data || address & (field->align - 1) || (field->contiguous && !is_contiguous(&view))) return UNUSUAL;
    /* A view of no storage has its offset for an address, and no storage was ever as large as 16 TiB. */
    long long item = (view.bits * view.lanes + 7) / 8;
    if (address >> 44 == 0 && !answers_within(tensor, names.storage_offset, 0, (address - 1) / item)) return unusual();
    if (view.code == TYPE_COMPLEX && !answers_within(tensor, names.is_conj, 0, 0)) return unusual();
    if (!is_not_negated(tensor, PyTuple_GetItem(detail, 1))) return unusual();
    call->pytorch = pytorch;
    memcpy(to, &address, 8);
    return call->streams && PyList_Append(call->streams, torch_marker) ? FAILED : DONE;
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
    if (!call->streams) call->streams = Py_BuildValue(call->pytorch ? "[OO]" : "[O]", call->stream, torch_marker);
    return call->streams;
}

static Outcome ask_python(Call *call, Field *field, PyObject *value, char *to) {
    PyObject *bytes = make_streams(call) ? PyObject_CallFunctionObjArgs(field->pack, value, call->streams, NULL) : NULL;
    bool fits = bytes && PyBytes_Size(bytes) == field->size;
    if (fits) memcpy(to, PyBytes_AsString(bytes), field->size);
    Py_XDECREF(bytes);
    return fits ? DONE : FAILED;
}

static bool look_up_way(Field *field, PyObject *value) {
    PyObject *type = (PyObject *)Py_TYPE(value), *found = PyDict_GetItemWithError(field->ways, type);
    if (!found) {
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
    if (Py_TYPE(value) != field->last_type && !look_up_way(field, value)) return FAILED;
    PyObject *detail = field->last_detail;
    Outcome outcome = UNUSUAL;
    switch (field->last_way) {
    case ASK: break;
    case ZERO: return DONE;
    case INDEX: outcome = read_index(field, value, to); break;
    case INTEGER: outcome = read_integer(field, value, to); break;
    case REAL: outcome = read_real(field, value, to); break;
    case WHOLE_REAL: outcome = read_whole_real(field, value, to); break;
    case STRIDED: outcome = read_new(call, (Field *)detail, PyObject_GetAttr(value, names.array), to); break;
    case TENSOR: outcome = read_tensor(call, field, detail, value, to); break;
    case GPU_ARRAY: outcome = read_gpu_array(field, value, to); break;
    case ELEMENTS: outcome = read_elements(call, field, (Field *)detail, value, to); break;
    case ITEMS:
    case ATTRIBUTES: outcome = read_members(call, field->last_way, (Field *)detail, value, to); break;
    case KEYS: outcome = read_keys(call, (Field *)detail, value, to); break;
    }
    return outcome == UNUSUAL ? ask_python(call, field, value, to) : outcome;
}

/* What kernels and launchers share */

/* Finds the current context's target, if there is one. `end` undoes it either way. */
static bool begin(Call *call, PyObject *targets, PyObject *stream) {
    unsigned long long id;
    PyObject *key = context_id && !context_id(NULL, &id) ? PyLong_FromUnsignedLongLong(id + 1) : NULL;
    call->target = key ? (Target *)PyDict_GetItemWithError(targets, key) : NULL;
    call->stream = stream, call->streams = NULL, call->pytorch = NULL;
    Py_XINCREF((PyObject *)call->target);
    Py_XDECREF(key);
    return call->target;
}

static PyObject *end(Call *call, PyObject *result) {
    Py_XDECREF(call->streams);
    Py_XDECREF((PyObject *)call->target);
    return result;
}

static PyObject *decline(void) { return unusual() == FAILED ? NULL : Py_NewRef(Py_NotImplemented); }

static bool read_arguments(Call *call, PyObject *args, Py_ssize_t first) {
    Target *target = call->target;
    if (PyTuple_Size(args) != first + count_from(target->fields)) return false;
    memset(call->bytes, 0, target->size);
    for (Py_ssize_t at = 0; at < target->count; at++) call->pointers[at] = call->bytes + target->offsets[at];
    for (Field *field = target->fields; field; field = field->next)
        if (read_value(call, field, PyTuple_GetItem(args, first++), call->bytes + field->offset) != DONE) return false;
    return true;
}

/* Whether the stream is a number, PyTorch's current one or the default, with nothing to wait for. */
static bool plain_stream(Call *call, void **handle) {
    for (Py_ssize_t at = 1; call->streams && at < PyList_Size(call->streams); at++)
        if (!call->pytorch || PyList_GetItem(call->streams, at) != torch_marker) return false;
    long long number = 0;
    if (call->stream != Py_None && !(PyLong_CheckExact(call->stream) && within(call->stream, 0, LLONG_MAX, &number)))
        return false;
    *handle = (void *)(uintptr_t)number;
    return call->stream != Py_None || !call->pytorch ||
           !call->pytorch->current_stream(DEVICE_CUDA, call->target->device, handle);
}

/* Python's choice of a stream, which it has made to wait for the arrays. */
static PyObject *settled_stream(Call *call) {
    if (unusual() == FAILED || !make_streams(call)) return NULL;
    return PyObject_CallFunctionObjArgs(call->target->settle, call->streams, NULL);
}

static bool stream_handle(Call *call, void **handle) {
    if (plain_stream(call, handle)) return true;
    PyObject *number = settled_stream(call);
    if (number) *handle = PyLong_AsVoidPtr(number);
    Py_XDECREF(number);
    return !PyErr_Occurred();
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
    return PyObject_CallFunction(target->fail, "N(III)(III)I", cause, g[0], g[1], g[2], b[0], b[1], b[2], shape->shared);
}

static PyObject *through_libcuda(Call *call, const Shape *shape) {
    const unsigned *g = shape->grid, *b = shape->block;
    void *stream, *function = call->target->function;
    if (!stream_handle(call, &stream)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int status = launch_kernel(function, g[0], g[1], g[2], b[0], b[1], b[2], shape->shared, stream, call->pointers, NULL);
    PyEval_RestoreThread(thread);
    return status ? refused(call->target, PyLong_FromLong(status), shape) : Py_NewRef(Py_None);
}

/* A grid or a block for PyCUDA, which fills up with ones, and converts each number at some cost. */
static PyObject *short_tuple(Target *target, int which, const unsigned extent[3]) {
    PyObject **kept = &target->base.kept[which];
    if (*kept && !memcmp(target->kept_extents[which], extent, sizeof *target->kept_extents)) return Py_NewRef(*kept);
    PyObject *tuple = Py_BuildValue(extent[2] > 1 ? "(III)" : extent[1] > 1 ? "(II)" : "(I)", extent[0], extent[1], extent[2]);
    PyObject *old = *kept;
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
    bool ready = grid && block && bytes && shared;
    PyObject *sent = ready ? PyObject_CallFunctionObjArgs(target->send, grid, block, bytes, shared, stream, NULL) : NULL;
    Py_XDECREF(grid);
    Py_XDECREF(block);
    Py_XDECREF(bytes);
    Py_XDECREF(shared);
    Py_DECREF(stream);
    if (sent) return Py_DECREF(sent), Py_NewRef(Py_None);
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

static PyObject *run_launcher(Call *call) {
    Target *target = call->target;
    cubinet_call record = {.host = target->host, .arguments = call->pointers};
    if (!stream_handle(call, &record.stream)) return NULL;
    if (target->stream_offset >= 0) memcpy(call->bytes + target->stream_offset, &record.stream, 8);
    PyThreadState *thread = PyEval_SaveThread();
    int ending = ((int (*)(cubinet_call *))target->function)(&record);
    PyEval_RestoreThread(thread);
    if (ending) return PyObject_CallFunction(target->fail, "iiy", ending, record.status, record.text);
    static const unsigned char zeros[sizeof record.result];
    if (target->zero != Py_NotImplemented && !memcmp(record.result, zeros, sizeof zeros)) return Py_NewRef(target->zero);
    return PyObject_CallFunction(target->decode, "y#", record.result, (Py_ssize_t)record.size);
}

static PyObject *call_with(PyObject *targets, PyObject *args, PyObject *stream) {
    Call call;
    return end(&call, begin(&call, targets, stream) && read_arguments(&call, args, 0) ? run_launcher(&call) : decline());
}

/* The ways in */

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    if (count != 6) return PyErr_Format(PyExc_TypeError, "expected targets, grid, block, args, shared and stream");
    return launch_with(given[0], given[1], given[2], given[3], 0, given[4], given[5]);
}

static PyObject *call_launcher(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    if (count != 3) return PyErr_Format(PyExc_TypeError, "expected targets, args and stream");
    return call_with(given[0], given[1], given[2]);
}

/* Fails on any other keyword. A launcher has no `shared`. */
static bool read_options(PyObject *options, PyObject **stream, PyObject **shared) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; options && PyDict_Next(options, &at, &name, &value);) {
        if (name == names.stream) *stream = value;
        else if (name == names.shared && shared) *shared = value;
        else return false;
    }
    return true;
}

static PyObject *call_directly(PyObject *self, PyObject *args, PyObject *options, bool is_kernel) {
    PyObject *stream = Py_None, *shared = NULL;
    if (read_options(options, &stream, is_kernel ? &shared : NULL) && (!is_kernel || PyTuple_Size(args) >= 2)) {
        PyObject *targets = PyObject_GetAttr(self, names._targets), *result;
        if (!targets) return NULL;
        if (!is_kernel) result = call_with(targets, args, stream);
        else result = launch_with(targets, PyTuple_GetItem(args, 0), PyTuple_GetItem(args, 1), args, 2, shared, stream);
        Py_DECREF(targets);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
    }
    PyObject *method = PyObject_GetAttr(self, names.__call__);
    PyObject *result = method ? PyObject_Call(method, args, options) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *kernel_slot(PyObject *self, PyObject *args, PyObject *options) {
    return call_directly(self, args, options, true);
}

static PyObject *launcher_slot(PyObject *self, PyObject *args, PyObject *options) {
    return call_directly(self, args, options, false);
}

/* A subclass whose calls come here, though its `__call__` is still its base's: Python's wrapper of the slot is removed. */
static PyObject *direct_class(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *base;
    int is_kernel;
    if (!PyArg_ParseTuple(args, "Op", &base, &is_kernel)) return NULL;
    PyType_Slot slots[] = {{Py_tp_call, is_kernel ? kernel_slot : launcher_slot}, {0}};
    PyType_Spec spec = {is_kernel ? "cubinet.Launch" : "cubinet.Launcher", 0, 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *made = PyType_FromSpecWithBases(&spec, base), *dict = made ? PyObject_GenericGetDict(made, NULL) : NULL;
    if (!dict || PyDict_DelItem(dict, names.__call__)) Py_CLEAR(made);
    else PyType_Modified((PyTypeObject *)made);
    Py_XDECREF(dict);
    return made;
}

/* The module */

static PyTypeObject *made_type;

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((Made *)self)->made_from);
    for (int at = 0; at < 3; at++) Py_VISIT(((Made *)self)->kept[at]);
    return 0;
}

static void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((Made *)self)->made_from);
    for (int at = 0; at < 3; at++) Py_XDECREF(((Made *)self)->kept[at]);
    PyObject_GC_Del(self);
    Py_DECREF(made_type);
}

static void *make(size_t size, PyObject *from) {
    Made *made = (Made *)PyType_GenericAlloc(made_type, size - sizeof(Made));
    if (made) made->made_from = Py_NewRef(from);
    return made;
}

static PyObject *if_valid(void *made, bool valid) {
    if (!valid) Py_XDECREF((PyObject *)made);
    return valid ? made : NULL;
}

static int to_address(PyObject *number, void *address) {
    *(void **)address = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static int to_field(PyObject *field, void *to) {
    *(PyObject **)to = field == Py_None ? NULL : field;
    return 1;
}

static int to_offsets(PyObject *tuple, void *to) {
    Target *target = to;
    target->count = PyTuple_Size(tuple);
    if (target->count > MOST_PARAMS || target->size > MOST_BYTES)
        return PyErr_SetString(PyExc_OverflowError, "the parameters are too many or too large"), 0;
    for (Py_ssize_t at = 0; at < target->count; at++) target->offsets[at] = PyLong_AsLong(PyTuple_GetItem(tuple, at));
    return !PyErr_Occurred();
}

static PyObject *new_field(PyObject *Py_UNUSED(module), PyObject *args) {
    Field *f = make(sizeof *f, args);
    bool valid = f && PyArg_ParseTuple(args, "O&UnnLLnpOOOO", to_field, &f->next, &f->name, &f->offset, &f->size, &f->low,
                                       &f->high, &f->align, &f->contiguous, &f->accepted, &f->pack, &f->choose, &f->ways);
    if (valid) f->count = 1 + count_from(f->next);
    return if_valid(f, valid);
}

static PyObject *new_kernel(PyObject *Py_UNUSED(module), PyObject *args) {
    Target *t = make(sizeof *t, args);
    return if_valid(t, t && PyArg_ParseTuple(args, "O&nO&iOOO&OO", to_field, &t->fields, &t->size, to_offsets, t,
                                             &t->device, &t->settle, &t->fail, to_address, &t->function, &t->send,
                                             &t->allow_shared));
}

static PyObject *new_launcher(PyObject *Py_UNUSED(module), PyObject *args) {
    Target *t = make(sizeof *t, args);
    return if_valid(t, t && PyArg_ParseTuple(args, "O&nO&iOOO&O&nOO", to_field, &t->fields, &t->size, to_offsets, t,
                                             &t->device, &t->settle, &t->fail, to_address, &t->function, to_address,
                                             &t->host, &t->stream_offset, &t->decode, &t->zero));
}

static PyObject *connect_driver(PyObject *Py_UNUSED(module), PyObject *args) {
    void *get_id, *launcher;
    PyObject *marker, *rule;
    if (!PyArg_ParseTuple(args, "O&O&OO", to_address, &get_id, to_address, &launcher, &marker, &rule)) return NULL;
    if (!torch_marker) torch_marker = Py_NewRef(marker), extent_rule = Py_NewRef(rule);
    context_id = (ContextId)get_id, launch_kernel = (LaunchKernel)launcher;
    Py_RETURN_NONE;
}

static PyObject *disconnect_driver(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    context_id = NULL;
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {"call", (PyCFunction)(void (*)(void))call_launcher, METH_FASTCALL, NULL},
    {"direct_class", direct_class, METH_VARARGS, NULL},
    {"field", new_field, METH_VARARGS, NULL},
    {"kernel", new_kernel, METH_VARARGS, NULL},
    {"launcher", new_launcher, METH_VARARGS, NULL},
    {"connect", connect_driver, METH_VARARGS, NULL},
    {"disconnect", disconnect_driver, METH_NOARGS, NULL},
    {0},
};

#define NAME(name) (names.name = PyUnicode_InternFromString(#name))
#define NUMBER(name) !PyModule_AddIntConstant(module, #name, name)

PyMODINIT_FUNC PyInit__native(void) {
    static PyType_Slot slots[] = {{Py_tp_traverse, traverse}, {Py_tp_dealloc, deallocate}, {0}};
    static PyType_Spec spec = {"cubinet.launch._native.Made", sizeof(Made), 1,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    return if_valid(module, module && (made_type = (PyTypeObject *)PyType_FromSpec(&spec)) &&
                    !PyModule_AddStringConstant(module, "SOURCES", SOURCES) &&
                    NAME(array) && NAME(dtype) && NAME(gpudata) && NAME(is_conj) && NAME(shape) &&
                    NAME(shared) && NAME(storage_offset) && NAME(stream) && NAME(strides) && NAME(_targets) &&
                    NAME(__call__) &&
                    NUMBER(ASK) && NUMBER(ZERO) && NUMBER(INDEX) && NUMBER(INTEGER) && NUMBER(REAL) &&
                    NUMBER(WHOLE_REAL) && NUMBER(STRIDED) && NUMBER(TENSOR) && NUMBER(GPU_ARRAY) && NUMBER(ELEMENTS) &&
                    NUMBER(ITEMS) && NUMBER(KEYS) && NUMBER(ATTRIBUTES) &&
                    NUMBER(MOST_BYTES) && NUMBER(MOST_PARAMS));
}
