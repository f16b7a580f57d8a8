// Modules, both pybind11's and those of Python's C API.
#include <cubinet/dispatcher/registration.h>
#include <cubinet/python/c_api.h>
#include <cubinet/python/module.h>

#include "calls.h"

using namespace pybind11;
using namespace pybind11::detail;

namespace {
cubinet_object* module_being_imported;
}

namespace pybind11 {

module_ module_::import(const char* name) {
    return reinterpret_steal<module_>(take(cubinet::api->import_module(name)).release());
}

module_ module_::def_submodule(const char* name, const char* docstring) {
    static cubinet::Callee helper = {"classes.submodule", nullptr, nullptr};
    return ask(helper, {value_of(*this), cubinet::value::text(name), text_or_none(docstring)});
}

void module_::add_object(const char* name, handle value, bool overwrite) {
    if (!overwrite && hasattr(*this, name))
        pybind11_fail("Error during initialization: multiple incompatible definitions with name \"" +
                      std::string(name) + "\"");
    setattr(*this, name, value);
}

void module_::reload() { *this = import("importlib").attr("reload")(*this); }

void detail::fill_module(const cubinet::Object& module, void (*fill)(module_&)) {
    cubinet::register_operators();
    module_ filled = reinterpret_borrow<module_>(module.get());
    try {
        fill(filled);
    } catch (const error_already_set& error) {
        raise_from(error, PyExc_ImportError, "initialization failed");
        throw error_already_set();
    } catch (const std::exception& error) {
        set_error(PyExc_ImportError, error.what());
        throw error_already_set();
    }
}

}  // namespace pybind11

void cubinet::run_py_init(const Object& module, PyObject* (*initialise)()) {
    if (!initialise) return;
    register_operators();
    module_being_imported = module.get();
    Object made = Object::steal(initialise());
    if (!made) throw error_already_set();
    if (made.get() != module.get()) pybind11_fail("PyInit must return the module that PyModule_Create gave it");
}

PyObject* PyModule_Create(PyModuleDef* definition) {
    handle module = module_being_imported;
    if (!module) pybind11_fail("PyModule_Create can be called only by the extension's PyInit function");
    if (definition->m_doc) module.doc() = definition->m_doc;
    return module.inc_ref().ptr();
}

int PyModule_AddIntConstant(PyObject* module, const char* name, long value) {
    setattr(module, name, int_(value));
    return 0;
}

int PyModule_AddStringConstant(PyObject* module, const char* name, const char* value) {
    setattr(module, name, str(value));
    return 0;
}

void PyErr_SetString(PyObject* type, const char* message) { set_error(type, message); }
PyObject* PyErr_Occurred() { return pending_error() ? pending_error().get_type().ptr() : nullptr; }
void PyErr_Clear() { pending_error() = object(); }

int PyErr_WarnEx(PyObject* category, const char* message, Py_ssize_t level) {
    try {
        module_::import("warnings").attr("warn")(message, handle(category ? category : PyExc_RuntimeWarning), level);
        return 0;
    } catch (const error_already_set& error) {
        error.restore();
        return -1;
    }
}
