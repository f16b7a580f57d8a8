// The part of Python.h that defines an empty module, counts references and sets exceptions.
#pragma once

extern "C++" {  // a source may include this inside `extern "C"`

#include <assert.h>
#include <cubinet/bridge/object.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#define Py_PYTHON_H
// The oldest Python that a wheel runs on.
#define PY_MAJOR_VERSION 3
#define PY_MINOR_VERSION 10
#define PY_VERSION_HEX 0x030A00F0

using PyObject = cubinet_object;
using Py_ssize_t = ssize_t;

namespace pybind11::detail {
cubinet_object* builtin(const char* name);
}

// References

inline void Py_INCREF(PyObject* object) { cubinet::api->retain(object); }
inline void Py_DECREF(PyObject* object) { cubinet::api->release(object); }
inline void Py_XINCREF(PyObject* object) { cubinet::Object::borrow(object).release(); }
inline void Py_XDECREF(PyObject* object) { cubinet::Object::steal(object); }

#define Py_None ::pybind11::detail::builtin("None")
#define Py_True ::pybind11::detail::builtin("True")
#define Py_False ::pybind11::detail::builtin("False")
#define Py_BEGIN_ALLOW_THREADS { ::cubinet::Exclusive cubinet_allow_threads(false);
#define Py_END_ALLOW_THREADS }

// Exceptions

void PyErr_SetString(PyObject* type, const char* message);
PyObject* PyErr_Occurred();
void PyErr_Clear();
int PyErr_WarnEx(PyObject* category, const char* message, Py_ssize_t level);

#define PyExc_ArithmeticError ::pybind11::detail::builtin("ArithmeticError")
#define PyExc_AssertionError ::pybind11::detail::builtin("AssertionError")
#define PyExc_AttributeError ::pybind11::detail::builtin("AttributeError")
#define PyExc_BaseException ::pybind11::detail::builtin("BaseException")
#define PyExc_BufferError ::pybind11::detail::builtin("BufferError")
#define PyExc_DeprecationWarning ::pybind11::detail::builtin("DeprecationWarning")
#define PyExc_EOFError ::pybind11::detail::builtin("EOFError")
#define PyExc_Exception ::pybind11::detail::builtin("Exception")
#define PyExc_FileNotFoundError ::pybind11::detail::builtin("FileNotFoundError")
#define PyExc_FloatingPointError ::pybind11::detail::builtin("FloatingPointError")
#define PyExc_FutureWarning ::pybind11::detail::builtin("FutureWarning")
#define PyExc_ImportError ::pybind11::detail::builtin("ImportError")
#define PyExc_IndexError ::pybind11::detail::builtin("IndexError")
#define PyExc_IOError ::pybind11::detail::builtin("IOError")
#define PyExc_KeyError ::pybind11::detail::builtin("KeyError")
#define PyExc_KeyboardInterrupt ::pybind11::detail::builtin("KeyboardInterrupt")
#define PyExc_LookupError ::pybind11::detail::builtin("LookupError")
#define PyExc_MemoryError ::pybind11::detail::builtin("MemoryError")
#define PyExc_NameError ::pybind11::detail::builtin("NameError")
#define PyExc_NotImplementedError ::pybind11::detail::builtin("NotImplementedError")
#define PyExc_OSError ::pybind11::detail::builtin("OSError")
#define PyExc_OverflowError ::pybind11::detail::builtin("OverflowError")
#define PyExc_PermissionError ::pybind11::detail::builtin("PermissionError")
#define PyExc_RuntimeError ::pybind11::detail::builtin("RuntimeError")
#define PyExc_RuntimeWarning ::pybind11::detail::builtin("RuntimeWarning")
#define PyExc_StopIteration ::pybind11::detail::builtin("StopIteration")
#define PyExc_SystemError ::pybind11::detail::builtin("SystemError")
#define PyExc_TimeoutError ::pybind11::detail::builtin("TimeoutError")
#define PyExc_TypeError ::pybind11::detail::builtin("TypeError")
#define PyExc_UserWarning ::pybind11::detail::builtin("UserWarning")
#define PyExc_ValueError ::pybind11::detail::builtin("ValueError")
#define PyExc_Warning ::pybind11::detail::builtin("Warning")
#define PyExc_ZeroDivisionError ::pybind11::detail::builtin("ZeroDivisionError")

// Modules

// No function can be listed, so a source that has one does not compile.
struct PyMethodDef {
    decltype(nullptr) ml_name;
    decltype(nullptr) ml_meth;
    int ml_flags;
    decltype(nullptr) ml_doc;
};

struct PyModuleDef_Base {};

struct PyModuleDef {
    PyModuleDef_Base m_base = {};
    const char* m_name = nullptr;
    const char* m_doc = nullptr;
    Py_ssize_t m_size = 0;
    PyMethodDef* m_methods = nullptr;
    decltype(nullptr) m_slots = nullptr;
    decltype(nullptr) m_traverse = nullptr;
    decltype(nullptr) m_clear = nullptr;
    decltype(nullptr) m_free = nullptr;
};

#define PyModuleDef_HEAD_INIT PyModuleDef_Base()
#define PyMODINIT_FUNC extern "C" PyObject*

// These give the module that is being imported.
PyObject* PyModule_Create(PyModuleDef* definition);
inline PyObject* PyModuleDef_Init(PyModuleDef* definition) { return PyModule_Create(definition); }

int PyModule_AddIntConstant(PyObject* module, const char* name, long value);
int PyModule_AddStringConstant(PyObject* module, const char* name, const char* value);

namespace cubinet {
// `initialise` is null if no source defines it.
void run_py_init(const Object& module, PyObject* (*initialise)());
}

#ifdef TORCH_EXTENSION_NAME
#define CUBINET_PASTE_PY_INIT(name) PyInit_##name
#define CUBINET_PY_INIT(name) CUBINET_PASTE_PY_INIT(name)

extern "C" __attribute__((weak)) PyObject* CUBINET_PY_INIT(TORCH_EXTENSION_NAME)();

namespace cubinet {
inline void import_by_py_init(const Object& module) { run_py_init(module, CUBINET_PY_INIT(TORCH_EXTENSION_NAME)); }
inline OnImport py_init_on_import(import_by_py_init);
}  // namespace cubinet
#endif

}  // extern "C++"
