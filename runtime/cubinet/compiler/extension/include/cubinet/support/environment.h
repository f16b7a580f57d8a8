// Environment variables.
#pragma once

#include <cubinet/errors.h>
#include <stdlib.h>

namespace c10::utils {

inline bool has_env(const char* name) noexcept { return getenv(name) != nullptr; }

inline std::optional<std::string> get_env(const char* name) noexcept {
    if (const char* value = getenv(name)) return value;
    return std::nullopt;
}

// For a switch. Any value but 0 or 1 gives a warning, and counts as none.
inline std::optional<bool> check_env(const char* name) {
    std::optional<std::string> value = get_env(name);
    if (value == "0" || value == "1") return value == "1";
    if (value) {
        TORCH_WARN("the variable ", name, " is ignored, since it is '", *value, "' and not 0 or 1")
    }
    return std::nullopt;
}

inline void set_env(const char* name, const char* value, bool overwrite = true) {
    TORCH_CHECK(setenv(name, value, overwrite) == 0, "cannot set the variable '", name, "'");
}

inline void unset_env(const char* name) { TORCH_CHECK(unsetenv(name) == 0, "cannot unset the variable '", name, "'"); }

}  // namespace c10::utils
