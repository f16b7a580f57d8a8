/* The functions that an extension's library calls, as abi.h declares them. ../loading.py is the way in.
 *
 * It uses Python's limited API, and no header or symbol of PyTorch's.
 */
#include "allocation.h"
#include "callbacks.h"
#include "objects.h"

static const cubinet_api api = {
    .version = CUBINET_ABI_VERSION,
    .epoch = &epoch,
    .take_error = take_error,
    .retain = retain,
    .release = release,
    .make = make,
    .read = read_object,
    .import_module = import_module,
    .type_of = type_of,
    .is_instance = is_instance,
    .get_attribute = get_attribute,
    .set_attribute = set_attribute,
    .length = length,
    .get_item = get_item,
    .set_item = set_item,
    .call = call,
    .new_function = new_function,
    .new_capsule = new_capsule,
    .capsule_pointer = capsule_pointer,
    .set_exclusive = set_exclusive,
    .new_view = new_view,
    .read_view = read_view,
    .free_view = free_view,
    .call_operator = call_operator,
    .call_helper = call_helper,
};

static PyObject *set_up(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(given, "OOOOOOOOOOOO", &python.tensor_type, &python.parameter_type, &python.constants,
                          &python.constant_types, &python.key_of, &python.describe, &python.find_operator,
                          &python.find_helper, &python.maker_like, &python.mode_is_enabled,
                          &python.without_overrides, &capsule))
        return NULL;
    Py_INCREF(given); /* for good, since destructors may need all that until Python's very end */
    if (PyCFunction_Check(python.mode_is_enabled) && PyCFunction_GetFlags(python.mode_is_enabled) == METH_NOARGS)
        ask_for_mode = PyCFunction_GetFunction(python.mode_is_enabled);
    const char *name = "dlpack_exchange_api";
    const Exchange *offered = PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    exchange = offered && offered->major == 1 && offered->view ? offered : NULL;
    Py_RETURN_NONE;
}

static PyObject *initialise(PyObject *Py_UNUSED(module), PyObject *given) {
    unsigned long long entry, host;
    PyObject *fail, *extension;
    const char *name;
    int is_concurrent;
    if (!PyArg_ParseTuple(given, "KKOpOs", &entry, &host, &fail, &is_concurrent, &extension, &name)) return NULL;
    cubinet_library *library = malloc(sizeof *library);
    if (!library) return PyErr_NoMemory();
    *library = (cubinet_library){(int (*)(cubinet_call *))entry, (cubinet_host *)host, Py_NewRef(fail), is_concurrent};
    cubinet_object *objects[] = {HANDLE(extension)};
    cubinet_request request = {.api = &api, .library = library, .arguments = {objects, 1, NULL}};
    PyObject *result = run(&request, true, name);
    if (!result) return NULL;
    Py_DECREF(result);
    return PyLong_FromLong(request.version_needed);
}

static PyMethodDef functions[] = {
    {"set_up", set_up, METH_VARARGS, "Take what is needed of PyTorch and of cubinet's Python."},
    {"initialise", initialise, METH_VARARGS, "Have a library fill in its module. Return 0, or the ABI that it needs."},
    {0},
};

PyMODINIT_FUNC PyInit__bridge(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_bridge", .m_size = -1, .m_methods = functions};
    dtype_name = PyUnicode_InternFromString("dtype");
    use_count_name = dtype_name ? PyUnicode_InternFromString("_use_count") : NULL;
    PyObject *module = use_count_name ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddStringConstant(module, "SOURCES", SOURCES)) Py_CLEAR(module);
    renew_turn();
    pthread_atfork(NULL, NULL, renew_turn);
    return module;
}
