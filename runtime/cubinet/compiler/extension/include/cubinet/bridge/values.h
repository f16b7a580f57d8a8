// Describes C++ values to Python. A `Value` owns nothing, so what it is made from must outlive it.
#pragma once

#include <cubinet/abi.h>
#include <stddef.h>

namespace cubinet {

using Value = cubinet_value;

namespace value {

// Any kind that is one integer, such as CUBINET_DTYPE.
inline Value numbered(cubinet_kind kind, int64_t number, int64_t index = 0) {
    Value made;
    made.kind = kind;
    made.integer = number;
    made.index = index;
    return made;
}

// Any kind that is a pointer and a count, such as CUBINET_INTS.
inline Value array(cubinet_kind kind, const void* items, size_t count) {
    Value made;
    made.kind = kind;
    made.pointer = items;
    made.count = static_cast<int64_t>(count);
    return made;
}

inline Value complex(double real, double imaginary) {
    Value made;
    made.kind = CUBINET_COMPLEX;
    made.real = real;
    made.imaginary = imaginary;
    return made;
}

inline Value real(double number) {
    Value made = complex(number, 0);
    made.kind = CUBINET_FLOAT;
    return made;
}

inline Value none() { return numbered(CUBINET_NONE, 0); }
inline Value boolean(bool truth) { return numbered(CUBINET_BOOL, truth); }
inline Value integer(int64_t number) { return numbered(CUBINET_INT, number); }
inline Value unsigned_integer(uint64_t number) { return numbered(CUBINET_UNSIGNED, static_cast<int64_t>(number)); }
inline Value device(int type, int index) { return numbered(CUBINET_DEVICE, type, index); }
inline Value text(const char* utf8, size_t size) { return array(CUBINET_TEXT, utf8, size); }
inline Value text(const char* utf8) { return text(utf8, __builtin_strlen(utf8)); }
inline Value bytes(const char* data, size_t size) { return array(CUBINET_BYTES, data, size); }
inline Value object(const cubinet_object* handle) { return array(CUBINET_OBJECT, handle, 0); }
inline Value tensor(const cubinet_tensor* view) { return array(CUBINET_TENSOR, view, 0); }

}  // namespace value
}  // namespace cubinet
