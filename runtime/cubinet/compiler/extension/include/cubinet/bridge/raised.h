// Exceptions on their way between Python and C++.
#pragma once

#include <cubinet/bridge/object.h>
#include <cubinet/errors.h>

namespace cubinet {

// A base of each C++ exception that carries one of Python's. If it leaves the library, Python gets that very object.
struct Raised {
    Object exception;
};

// What Python code raised. An operator's error is instead a `Raised` and the matching subclass of `c10::Error`.
class PythonError : public c10::Error, public Raised {
public:
    explicit PythonError(const Object& raised);
};

// Throws the error of the function of `api` that has just failed, as an operator's.
[[noreturn]] void throw_operator_error();

// For a function of `api` that has failed with no error to take.
[[noreturn]] void throw_python_has_ended();

// Makes a Python exception. `type` is one of `builtins`, or a dotted name such as "torch.OutOfMemoryError".
Object new_exception(const char* type, const char* message);

// In a `catch`, gives the Python exception that PyTorch and pybind11 make of what was caught.
Object translate_current_exception();

}  // namespace cubinet
