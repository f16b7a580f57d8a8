/* Launches and launcher calls, for the values that are ordinary. ../native.py is the other side.
 *
 * No rule is decided here. Python says how each type of value is read, and is asked for the bytes of any value that
 * does not plainly fit. If it objects, the call is declined with nothing queued, and Python makes it again to say why.
 *
 * The arguments are gathered on the caller's stack, and the GIL is released while the driver or a launcher runs.
 */
#include "calls.h"

#include <structmember.h>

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
INLINE bool read_options(PyObject *options, PyObject **stream, PyObject **shared) {
    PyObject *name, *value;
    for (Py_ssize_t at = 0; options && PyDict_Next(options, &at, &name, &value);) {
        if (name == names.stream) *stream = value;
        else if (name == names.shared && shared) *shared = value;
        else return false;
    }
    return true;
}

/* Where a launcher has its slot `_targets`, and where a kernel's `launch` has. It spares each call a look-up. */
static Py_ssize_t targets_offset[2];

INLINE PyObject *call_directly(PyObject *self, PyObject *args, PyObject *options, bool is_kernel) {
    PyObject *stream = Py_None, *shared = NULL;
    PyObject *targets = *(PyObject **)((char *)self + targets_offset[is_kernel]), *result;
    bool is_usual = targets && read_options(options, &stream, is_kernel ? &shared : NULL);
    if (is_usual && (!is_kernel || Py_SIZE(args) >= 2)) {
        if (!is_kernel) result = call_with(targets, args, stream);
        else result = launch_with(targets, PyTuple_GetItem(args, 0), PyTuple_GetItem(args, 1), args, 2, shared, stream);
        if (result != Py_NotImplemented) return result;
        Py_DECREF(result);
    }
    PyObject *method = PyObject_GetAttr(self, names.__call__);
    result = method ? PyObject_Call(method, args, options) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *kernel_slot(PyObject *self, PyObject *args, PyObject *options) {
    return call_directly(self, args, options, true);
}

static PyObject *launcher_slot(PyObject *self, PyObject *args, PyObject *options) {
    return call_directly(self, args, options, false);
}

/* A subclass whose calls come here. Python's wrapper of the slot is removed, so its `__call__` is its base's. */
static PyObject *direct_class(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *base;
    int is_kernel;
    if (!PyArg_ParseTuple(args, "Op", &base, &is_kernel)) return NULL;
    const PyMemberDef *slot = PyType_GetSlot((PyTypeObject *)base, Py_tp_members);
    if (!slot || !slot->name || strcmp(slot->name, "_targets"))
        return PyErr_Format(PyExc_TypeError, "the first slot of %R must be _targets", base);
    targets_offset[is_kernel] = slot->offset;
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
    if (target->count > MOST_PARAMS || target->size > MOST_BYTES) {
        PyErr_SetString(PyExc_ValueError, "the parameters are too many or too large");
        return 0;
    }
    for (Py_ssize_t at = 0; at < target->count; at++) target->offsets[at] = PyLong_AsLong(PyTuple_GetItem(tuple, at));
    return !PyErr_Occurred();
}

static PyObject *new_field(PyObject *Py_UNUSED(module), PyObject *args) {
    Field *f = make(sizeof *f, args);
    bool valid = f && PyArg_ParseTuple(args, "O&UnnLLnppOOOO", to_field, &f->next, &f->name, &f->offset, &f->size,
                                       &f->low, &f->high, &f->align, &f->contiguous, &f->writes, &f->accepted,
                                       &f->pack, &f->choose, &f->ways);
    if (valid) f->count = 1 + count_from(f->next);
    return if_valid(f, valid);
}

static PyObject *new_kernel(PyObject *Py_UNUSED(module), PyObject *args) {
    Target *t = make(sizeof *t, args);
    return if_valid(t, t && PyArg_ParseTuple(args, "KO&nO&iOOO&OO", &t->context, to_field, &t->fields, &t->size,
                                             to_offsets, t, &t->device, &t->settle, &t->fail, to_address, &t->function,
                                             &t->send, &t->allow_shared));
}

static PyObject *new_launcher(PyObject *Py_UNUSED(module), PyObject *args) {
    Target *t = make(sizeof *t, args);
    return if_valid(t, t && PyArg_ParseTuple(args, "KO&nO&iOOO&O&nOO", &t->context, to_field, &t->fields, &t->size,
                                             to_offsets, t, &t->device, &t->settle, &t->fail, to_address, &t->function,
                                             to_address, &t->host, &t->stream_offset, &t->decode, &t->zero));
}

static PyObject *connect_driver(PyObject *Py_UNUSED(module), PyObject *args) {
    void *get_id, *launcher;
    if (!PyArg_ParseTuple(args, "O&O&OOOOO", to_address, &get_id, to_address, &launcher, &torch_marker,
                          &default_marker, &afterwards_type, &finish_rule, &extent_rule))
        return NULL;
    Py_INCREF(args); /* which keeps those objects for good */
    context_id = (ContextId)get_id, launch_kernel = (LaunchKernel)launcher;
    return Py_NewRef(Py_None);
}

/* Gives whether this PyTorch's functions of DLPack are known ones. */
static PyObject *connect_pytorch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    void *is_neg, *version_counter, *bump_version, *tracing_state;
    if (!PyArg_ParseTuple(args, "OO&O&O&O&", &capsule, to_address, &is_neg, to_address, &version_counter,
                          to_address, &bump_version, to_address, &tracing_state))
        return NULL;
    const Exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    PyErr_Clear();
    if (!exchange || exchange->major != 1 || !exchange->view) return Py_NewRef(Py_False);
    pytorch.exchange = exchange;
    pytorch.functions.is_neg = (bool (*)(const void *))is_neg;
    pytorch.functions.version_counter = (void *const *(*)(const void *))version_counter;
    pytorch.functions.bump_version = (void (*)(const void *))bump_version;
    pytorch.functions.tracing_state = (void *const *(*)(void))tracing_state;
    return Py_NewRef(Py_True);
}

static PyObject *set_tensor_offset(PyObject *Py_UNUSED(module), PyObject *args) {
    return PyArg_ParseTuple(args, "n", &pytorch.offset) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *disconnect_driver(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    context_id = NULL;
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL, NULL},
    {"call", (PyCFunction)(void (*)(void))call_launcher, METH_FASTCALL, NULL},
    {"direct_class", direct_class, METH_VARARGS, NULL},
    {"field", new_field, METH_VARARGS, NULL},
    {"kernel", new_kernel, METH_VARARGS, NULL},
    {"launcher", new_launcher, METH_VARARGS, NULL},
    {"connect", connect_driver, METH_VARARGS, NULL},
    {"connect_pytorch", connect_pytorch, METH_VARARGS, NULL},
    {"set_tensor_offset", set_tensor_offset, METH_VARARGS, NULL},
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
    bool valid = module && (made_type = (PyTypeObject *)PyType_FromSpec(&spec)) &&
                 !PyModule_AddStringConstant(module, "SOURCES", SOURCES);
    valid = valid && NAME(__call__) && NAME(array) && NAME(dtype) && NAME(gpudata) && NAME(is_conj) &&
            NAME(shape) && NAME(shared) && NAME(storage_offset) && NAME(stream) && NAME(strides);
    valid = valid && NAME(_C) && NAME(_cuda_getCurrentRawStream) && NAME(_initialized) && NAME(cuda) && NAME(cupy) &&
            NAME(get_current_stream) && NAME(ptr) && NAME(torch);
    modules = Py_NewRef(PyImport_GetModuleDict());
    valid = valid && NUMBER(ASK) && NUMBER(ZERO) && NUMBER(INDEX) && NUMBER(INTEGER) && NUMBER(REAL) &&
            NUMBER(WHOLE_REAL) && NUMBER(STRIDED) && NUMBER(TENSOR) && NUMBER(GPU_ARRAY) && NUMBER(ELEMENTS) &&
            NUMBER(ITEMS) && NUMBER(KEYS) && NUMBER(ATTRIBUTES) && NUMBER(ALLOCATION) && NUMBER(MOST_BYTES) &&
            NUMBER(MOST_PARAMS);
    return if_valid(module, valid);
}
