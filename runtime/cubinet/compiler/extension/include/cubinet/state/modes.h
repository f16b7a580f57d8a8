// Guards that change how PyTorch runs operators on this thread, for a scope.
#pragma once

#include <cubinet/tensors/device.h>

namespace cubinet {

// Enters one of the context managers that pytorch/extensions/helpers/modes.py names, and leaves it on dying.
class Scope {
public:
    explicit Scope(const char* name, Value argument = value::none());
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

private:
    Object manager_;
};

// A range in the profiler's record.
struct RecordedScope : Scope {
    explicit RecordedScope(const std::string& name) : Scope("record", value::text(name.data(), name.size())) {}
};

}  // namespace cubinet

namespace c10 {

struct GradMode {
    static bool is_enabled();
    static void set_enabled(bool enabled);
};

struct AutoGradMode : private cubinet::Scope {
    AutoGradMode(bool enabled) : Scope("grad", cubinet::value::boolean(enabled)) {}
};

struct NoGradGuard : AutoGradMode {
    NoGradGuard() : AutoGradMode(false) {}
};

struct InferenceMode : private cubinet::Scope {
    InferenceMode(bool enabled = true) : Scope("inference", cubinet::value::boolean(enabled)) {}
    static bool is_enabled();
};

}  // namespace c10

namespace at {

struct AutoDispatchBelowAutograd : private cubinet::Scope {
    AutoDispatchBelowAutograd() : Scope("below_autograd") {}
};

struct AutoNonVariableTypeMode : AutoDispatchBelowAutograd {
    AutoNonVariableTypeMode(bool = true) {}
};

struct AutoDispatchBelowADInplaceOrView : private cubinet::Scope {
    AutoDispatchBelowADInplaceOrView() : Scope("below_views") {}
};

}  // namespace at

namespace torch::autograd {
using c10::AutoGradMode;
using c10::GradMode;
}  // namespace torch::autograd

// The profiler gets the name and the time, but not the inputs.
#define RECORD_FUNCTION(name, ...) ::cubinet::RecordedScope cubinet_recorded_scope(name);
#define RECORD_USER_SCOPE(name) RECORD_FUNCTION(name, {})
#define RECORD_USER_SCOPE_WITH_INPUTS(name, ...) RECORD_FUNCTION(name, {})
#define RECORD_FUNCTION_WITH_SCOPE(scope, name, ...) RECORD_FUNCTION(name, {})
