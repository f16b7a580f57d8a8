/* The API's functions on Python's objects in general. Any that can run Python code raises the epoch. */
#pragma once

#include "values.h"

static void retain(cubinet_object *object) {
    VISIT();
    Py_INCREF(OBJECT(object));
    end_visit(&visit);
}

static void release(cubinet_object *object) {
    VISIT();
    Py_DECREF(OBJECT(object));
    end_visit(&visit);
}

static cubinet_object *make(const cubinet_value *value) {
    VISIT(NULL);
    return leave_with_object(&visit, new_object(value));
}

static int read_object(cubinet_object *object, cubinet_value *value) {
    VISIT(-1);
    return leave_with_status(&visit, from_python(OBJECT(object), value));
}

static cubinet_object *import_module(const char *name) {
    VISIT(NULL);
    bool had_turn = visit.thread->has_turn;
    give_turn(visit.thread); /* another thread may be halfway through that import, and need the turn to finish */
    PyObject *module = PyImport_ImportModule(name);
    set_turn(visit.thread, had_turn);
    raise_epoch();
    return leave_with_object(&visit, module);
}

static cubinet_object *type_of(cubinet_object *object) { return HANDLE(Py_TYPE(OBJECT(object))); }

static int is_instance(cubinet_object *object, cubinet_object *type) {
    VISIT(-1);
    return leave_with_status(&visit, PyObject_IsInstance(OBJECT(object), OBJECT(type)));
}

static cubinet_object *get_attribute(cubinet_object *object, const char *name) {
    VISIT(NULL);
    PyObject *key = PyUnicode_InternFromString(name); /* a type's cache of attributes goes by identity */
    PyObject *result = key ? PyObject_GetAttr(OBJECT(object), key) : NULL;
    Py_XDECREF(key);
    raise_epoch();
    return leave_with_object(&visit, result);
}

static int set_attribute(cubinet_object *object, const char *name, const cubinet_value *value) {
    VISIT(-1);
    PyObject *item = new_object(value);
    int status = item ? PyObject_SetAttrString(OBJECT(object), name, item) : -1;
    Py_XDECREF(item);
    raise_epoch();
    return leave_with_status(&visit, status);
}

static int64_t length(cubinet_object *object) {
    VISIT(-1);
    return leave_with_status(&visit, PyObject_Size(OBJECT(object)));
}

static cubinet_object *get_item(cubinet_object *object, const cubinet_value *key) {
    VISIT(NULL);
    PyObject *index = new_object(key);
    PyObject *result = index ? PyObject_GetItem(OBJECT(object), index) : NULL;
    Py_XDECREF(index);
    if (!PyTuple_CheckExact(OBJECT(object)) && !PyList_CheckExact(OBJECT(object))) raise_epoch();
    return leave_with_object(&visit, result);
}

static int set_item(cubinet_object *object, const cubinet_value *key, const cubinet_value *value) {
    VISIT(-1);
    PyObject *index = new_object(key);
    PyObject *item = index ? new_object(value) : NULL;
    int status = item ? PyObject_SetItem(OBJECT(object), index, item) : -1;
    Py_XDECREF(index);
    Py_XDECREF(item);
    raise_epoch();
    return leave_with_status(&visit, status);
}

static cubinet_object *call(cubinet_object *callable, const cubinet_value *values, int64_t count,
                            cubinet_object *keywords) {
    VISIT(NULL);
    bool had_turn = visit.thread->has_turn, has_subclass = false;
    PyObject *arguments = tuple_to_python(values, count, &has_subclass);
    if (!arguments) return leave_with_object(&visit, NULL);
    give_turn(visit.thread);
    PyObject *result = PyObject_Call(OBJECT(callable), arguments, OBJECT(keywords));
    Py_DECREF(arguments);
    set_turn(visit.thread, had_turn);
    raise_epoch();
    return leave_with_object(&visit, result);
}
