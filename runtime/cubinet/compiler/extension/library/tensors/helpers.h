// Short ways to call the functions in pytorch/extensions/helpers.
#pragma once

#include <cubinet/bridge/object.h>

#include <string>

// Calls the helper of that name. Each place where this is written looks it up once.
#define HELPER(name, ...) \
    ::cubinet::call_helper( \
        *[] { \
            static ::cubinet::Callee callee = {name, nullptr, nullptr}; \
            return &callee; \
        }(), \
        {__VA_ARGS__})

namespace cubinet {

inline int64_t as_integer(const Object& number) { return number.read().integer; }

inline std::string as_text(const Object& text) {
    Value content = text.read();
    return std::string(static_cast<const char*>(content.pointer), static_cast<size_t>(content.count));
}

}  // namespace cubinet
