/* The ways into a library: its functions, and the destructors of those and of its capsules. */
#pragma once

#include "views.h"

static const cubinet_api api;

/* Makes the call, and returns its `cubinet_ending`. That puts right what a jump out of the library left undone. */
static int enter(cubinet_library *library, cubinet_call *call, bool exclusive) {
    Thread *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* as in `begin_visit` */
    Frame outer = thread->frame;
    bool had_turn = thread->has_turn;
    if (exclusive && !thread->is_guest) take_turn(thread);
    raise_epoch();
    bool keeps_gil = !library->is_concurrent || !Py_IsInitialized();
    thread->frame = (Frame){library, keeps_gil, keeps_gil ? NULL : PyEval_SaveThread()};
    int ending = library->entry(call);
    if (thread->frame.parked) PyEval_RestoreThread(thread->frame.parked);
    thread->frame = outer;
    if (!outer.library) recycle_retired_views(thread);
    set_turn(thread, had_turn);
    return ending;
}

/* Serves a request, and returns its result. `name` is for errors. */
static PyObject *run(cubinet_request *request, bool exclusive, const char *name) {
    cubinet_library *library = request->library;
    void *arguments[] = {request};
    cubinet_call call = {.host = library->host, .arguments = arguments};
    int ending = enter(library, &call, exclusive);
    PyObject *result = OBJECT(request->result), *error = OBJECT(request->error);
    if (!ending && !error) return result ? result : Py_NewRef(Py_None);

    // A failed launch that nobody looked at matters less than an exception. The reason for a missing image matters more.
    if (error && (!ending || ending == CUBINET_LAUNCH_FAILED)) {
        PyErr_Restore(Py_NewRef((PyObject *)Py_TYPE(error)), error, PyException_GetTraceback(error));
        return NULL;
    }
    // The text lasts only until the next call, which a destructor could make.
    PyObject *details = Py_BuildValue("iiys", ending, call.status, call.text, name);
    Py_XDECREF(result);
    Py_XDECREF(error);
    if (details) Py_XDECREF(PyObject_CallObject(library->fail, details));
    Py_XDECREF(details);
    return NULL;
}

static void run_destructor(cubinet_library *library, cubinet_callback destroy, void *data) {
    if (!destroy) return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    cubinet_request request = {.api = &api, .library = library, .callback = destroy, .data = data};
    PyObject *result = run(&request, true, "a destructor in an extension");
    if (result) Py_DECREF(result);
    else PyErr_WriteUnraisable(NULL);
    PyErr_Restore(type, error, traceback);
}

/* Functions. Each is a builtin whose `self` is a module with this state, so it prints and pickles by its own name. */

typedef struct {
    PyMethodDef method;
    cubinet_library *library;
    cubinet_callback call, destroy;
    void *data;
    bool exclusive;
} Function;

static PyObject *call_function(PyObject *self, PyObject *const *objects, Py_ssize_t count, PyObject *keywords) {
    const Function *function = PyModule_GetState(self);
    cubinet_request request = {
        .api = &api,
        .library = function->library,
        .callback = function->call,
        .data = function->data,
        .arguments = {(cubinet_object *const *)objects, count, HANDLE(keywords)},
    };
    return run(&request, function->exclusive, function->method.ml_name);
}

static void free_function(void *self) {
    Function *function = PyModule_GetState(self);
    run_destructor(function->library, function->destroy, function->data);
    free((char *)function->method.ml_name);
    free((char *)function->method.ml_doc);
}

static PyModuleDef function_state = {
    PyModuleDef_HEAD_INIT, .m_name = "cubinet_function", .m_size = sizeof(Function), .m_free = free_function,
};

static PyObject *function_in(PyObject *self, cubinet_library *library, const cubinet_function *wanted) {
    Function *function = PyModule_GetState(self);
    *function = (Function){
        .method = {strdup(wanted->name), (PyCFunction)(void (*)(void))call_function, METH_FASTCALL | METH_KEYWORDS,
                   wanted->doc ? strdup(wanted->doc) : NULL},
        .library = library,
        .call = wanted->call,
        .data = wanted->data,
        .exclusive = wanted->flags & CUBINET_EXCLUSIVE,
    };
    if (!function->method.ml_name) return PyErr_NoMemory();
    PyObject *module = Py_BuildValue("z", wanted->module);
    PyObject *made = module ? PyCFunction_NewEx(&function->method, self, module) : NULL;
    Py_XDECREF(module);
    if (made) function->destroy = wanted->destroy;
    if (!function->exclusive) library->is_concurrent = true;
    return made;
}

static cubinet_object *new_function(cubinet_library *library, const cubinet_function *wanted) {
    VISIT(NULL);
    PyObject *self = PyModule_Create(&function_state);
    PyObject *made = self ? function_in(self, library, wanted) : NULL;
    Py_XDECREF(self);
    return leave_with_object(&visit, made);
}

/* Capsules. Each has this as its context. */

typedef struct {
    cubinet_library *library;
    cubinet_callback destroy;
    void *pointer;
    char name[];
} Capsule;

static void free_capsule(PyObject *object) {
    Capsule *capsule = PyCapsule_GetContext(object);
    run_destructor(capsule->library, capsule->destroy, capsule->pointer);
    free(capsule);
}

static cubinet_object *new_capsule(cubinet_library *library, void *pointer, const char *name,
                                   cubinet_callback destroy) {
    VISIT(NULL);
    Capsule *capsule = malloc(sizeof *capsule + (name ? strlen(name) + 1 : 0));
    if (!capsule) return leave_with_object(&visit, PyErr_NoMemory());
    *capsule = (Capsule){library, destroy, pointer};
    PyObject *made = PyCapsule_New(pointer, name ? strcpy(capsule->name, name) : NULL, free_capsule);
    if (made) PyCapsule_SetContext(made, capsule);
    else free(capsule);
    return leave_with_object(&visit, made);
}

static void *capsule_pointer(cubinet_object *object, const char *name) {
    VISIT(NULL);
    void *pointer = PyCapsule_IsValid(OBJECT(object), name) ? PyCapsule_GetPointer(OBJECT(object), name) : NULL;
    end_visit(&visit);
    return pointer;
}
