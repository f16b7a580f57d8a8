// The library's one entry point, and the parts of cubinet/bridge that need not be inline.
#include <cubinet/bridge/raised.h>
#include <cubinet/bridge/tensor_handle.h>
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>

// The start of host/runtime/call.h's record, which cannot change.
struct cubinet_call {
    void* host;
    void* stream;
    void** arguments;
};
extern "C" int cubinet_run(cubinet_call* call, int (*thunk)(void** arguments, void* result));

namespace cubinet {

const cubinet_api* api;
cubinet_library* this_library;

namespace {

OnImport* first_on_import;
OnImport** end_of_on_import = &first_on_import;

template <class Base>
struct OperatorError : Base, Raised {
    OperatorError(const std::string& message, const Object& raised) : Base(message), Raised{raised} {}
};

// Destructors run while Python ends, and those of statics after. The error that one then gets must not abort the process.
[[noreturn]] void end_only_this_destructor() {
    std::fputs("cubinet: an extension used PyTorch after Python had shut down\n", stderr);
    std::abort();  // which is that of cubinet's runtime
}

Object take_error() {
    Object raised = Object::steal(api->take_error());
    if (!raised) throw_python_has_ended();
    return raised;
}

// Asks a helper for some text about an exception. It does not throw, or describing its own failure might never end.
std::string ask_about(Callee& helper, const Object& raised) {
    Value argument = raised.value();
    Object answer = Object::steal(api->call_helper(&helper, &argument, 1));
    if (!answer) {
        Object::steal(api->take_error());
        return "";
    }
    Value text = answer.read();
    return std::string(static_cast<const char*>(text.pointer), static_cast<size_t>(text.count));
}

std::string message_of(const Object& raised) {
    static Callee helper = {"errors.message_of", nullptr, nullptr};
    return ask_about(helper, raised);
}

int serve(void** arguments, void*) {
    cubinet_request& request = *static_cast<cubinet_request*>(arguments[0]);
    try {
        if (request.callback) request.result = request.callback(request.data, &request.arguments);
        else OnImport::run_all(Object::borrow(request.arguments.objects[0]));
    } catch (const abi::__forced_unwind&) {  // the thread is being ended
        throw;
    } catch (...) {
        request.error = translate_current_exception().release();
    }
    return 0;
}

}  // namespace

// Errors

PythonError::PythonError(const Object& raised) : c10::Error(message_of(raised)), Raised{raised} {}

void throw_python_has_ended() {
    std::set_terminate(end_only_this_destructor);
    throw c10::Error("PyTorch cannot be called, since Python has shut down");
}

void throw_python_error() { throw PythonError(take_error()); }

void throw_operator_error() {
    static Callee helper = {"errors.cxx_class_of", nullptr, nullptr};
    Object raised = take_error();
    std::string kind = ask_about(helper, raised);
    if (kind == "IndexError") throw OperatorError<c10::IndexError>(message_of(raised), raised);
    if (kind == "ValueError") throw OperatorError<c10::ValueError>(message_of(raised), raised);
    if (kind == "TypeError") throw OperatorError<c10::TypeError>(message_of(raised), raised);
    if (kind == "NotImplementedError") throw OperatorError<c10::NotImplementedError>(message_of(raised), raised);
    if (kind == "LinAlgError") throw OperatorError<c10::LinAlgError>(message_of(raised), raised);
    if (kind == "OutOfMemoryError") throw OperatorError<c10::OutOfMemoryError>(message_of(raised), raised);
    throw OperatorError<c10::Error>(message_of(raised), raised);
}

Object new_exception(const char* type, const char* message) {
    static Callee helper = {"errors.new_exception", nullptr, nullptr};
    return call_helper(helper, {value::text(type), value::bytes(message, __builtin_strlen(message))});
}

Object translate_current_exception() {
    try {
        throw;
    } catch (const Raised& error) {
        return error.exception;
    } catch (const c10::Error& error) {
        return new_exception(error.python_type(), error.what());
    } catch (const std::bad_alloc& error) {
        return new_exception("MemoryError", error.what());
    } catch (const std::out_of_range& error) {
        return new_exception("IndexError", error.what());
    } catch (const std::overflow_error& error) {
        return new_exception("OverflowError", error.what());
    } catch (const std::domain_error& error) {
        return new_exception("ValueError", error.what());
    } catch (const std::invalid_argument& error) {
        return new_exception("ValueError", error.what());
    } catch (const std::length_error& error) {
        return new_exception("ValueError", error.what());
    } catch (const std::range_error& error) {
        return new_exception("ValueError", error.what());
    } catch (const std::exception& error) {
        return new_exception("RuntimeError", error.what());
    } catch (const std::string& text) {
        return new_exception("RuntimeError", text.c_str());
    } catch (const char* text) {
        return new_exception("RuntimeError", text);
    } catch (...) {
        return new_exception("RuntimeError", "the extension threw an unknown exception");
    }
}

// Calls

Object call_operator(Callee& callee, const Value* values, size_t count) {
    cubinet_object* result = api->call_operator(&callee, values, static_cast<int64_t>(count));
    if (!result) throw_operator_error();
    return Object::steal(result);
}

Object call_helper(Callee& callee, const Value* values, size_t count) {
    cubinet_object* result = api->call_helper(&callee, values, static_cast<int64_t>(count));
    if (!result) throw_operator_error();
    return Object::steal(result);
}

// Tensors

void TensorHandle::read(int needed) const {
    if (!view_) throw c10::Error("the tensor is undefined");
    if (api->read_view(view_, needed) < 0) throw_operator_error();
}

void TensorHandle::drop(cubinet_tensor* view) noexcept {
    // Nobody else can be counting the only reference, so that needs no locked instruction.
    bool is_last = __atomic_load_n(&view->references, __ATOMIC_ACQUIRE) == 1;
    if (is_last || __atomic_sub_fetch(&view->references, 1, __ATOMIC_ACQ_REL) == 0) api->free_view(view);
}

// Importing

OnImport::OnImport(void (*function)(const Object&)) : function_(function) {
    *end_of_on_import = this;
    end_of_on_import = &next_;
}

void OnImport::run_all(const Object& module) {
    for (OnImport* next = first_on_import; next; next = next->next_) next->function_(module);
}

}  // namespace cubinet

extern "C" __attribute__((visibility("default"))) int cubinet_launcher_0(cubinet_call* call) {
    cubinet_request& request = *static_cast<cubinet_request*>(call->arguments[0]);
    if (!request.callback) {  // here, since `cubinet_run` begins with the static initialisers, which may use PyTorch
        if (request.api->version < CUBINET_ABI_VERSION) {
            request.version_needed = CUBINET_ABI_VERSION;
            return 0;
        }
        cubinet::api = request.api;
        cubinet::this_library = request.library;
    }
    return cubinet_run(call, cubinet::serve);
}
