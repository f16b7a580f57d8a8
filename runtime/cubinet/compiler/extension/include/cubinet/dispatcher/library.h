// TORCH_LIBRARY and its kin. pytorch/extensions/helpers/libraries.py does the registering.
#pragma once

#include <cubinet/dispatcher/boxing.h>
#include <cubinet/dispatcher/keys.h>

#define HAS_PT2_COMPLIANT_TAG
#define HAS_IMPL_ABSTRACT_PYSTUB

namespace cubinet {

template <class Function, class Signature, class Indices>
struct KernelCall;

template <class Function, class Result, class... Parameters, size_t... At>
struct KernelCall<Function, Signature<Result, Parameters...>, std::index_sequence<At...>> {
    static cubinet_object* invoke(void* target, [[maybe_unused]] cubinet_object* const* objects) {
        [[maybe_unused]] Slots<Slot<At, unboxed_t<Parameters>>...> held = {
            {Boxing<std::decay_t<Parameters>>::unbox(objects[At])}...};
        Function& function = *static_cast<Function*>(target);
        if constexpr (std::is_void_v<Result>) {
            function(static_cast<Slot<At, unboxed_t<Parameters>>&>(held).item...);
            return nullptr;
        } else {
            using Boxed = Results<std::decay_t<Result>>;
            return Boxed::box(function(static_cast<Slot<At, unboxed_t<Parameters>>&>(held).item...)).release();
        }
    }
};

}  // namespace cubinet

namespace c10 {

// PyTorch parses it, when it is registered.
struct FunctionSchema {
    void setAliasAnalysis(AliasAnalysisKind kind) { alias_analysis = kind; }
    std::string text;
    AliasAnalysisKind alias_analysis = AliasAnalysisKind::FROM_SCHEMA;
};

}  // namespace c10

namespace torch {

inline c10::FunctionSchema schema(const char* text, c10::AliasAnalysisKind kind = c10::AliasAnalysisKind::FROM_SCHEMA) {
    return {text, kind};
}
inline c10::FunctionSchema schema(c10::FunctionSchema parsed) { return parsed; }

// A kernel, and perhaps the key that it is for.
class CppFunction {
public:
    template <class Function, std::enable_if_t<!std::is_same_v<Function, CppFunction>, int> = 0>
    explicit CppFunction(Function function) : CppFunction(std::move(function), cubinet::signature_t<Function>()) {}
    CppFunction(CppFunction&& other) noexcept;
    ~CppFunction();

    static CppFunction makeFallthrough() { return CppFunction(); }
    template <class Function>
    static CppFunction makeFromUnboxedFunction(Function function) {
        return CppFunction(function);
    }
    CppFunction&& debug(const std::string&) && { return std::move(*this); }

    // The rest is cubinet's.
    cubinet_object* (*invoke)(void* target, cubinet_object* const* objects) = nullptr;  // null for a fallthrough
    void* target = nullptr;
    void (*destroy)(void*) = nullptr;
    cubinet::KernelTypes types = {};
    c10::DispatchKey key = c10::DispatchKey::CatchAll;

private:
    CppFunction() = default;
    template <class Function, class Result, class... Parameters>
    CppFunction(Function function, cubinet::Signature<Result, Parameters...> signature)
        : invoke(cubinet::KernelCall<Function, decltype(signature), std::index_sequence_for<Parameters...>>::invoke),
          target(new Function(std::move(function))),
          destroy(cubinet::delete_as<Function>),
          types(cubinet::kernel_types(signature)) {}
};

namespace detail {
c10::DispatchKey key_of(c10::DeviceType device);
inline c10::DispatchKey key_of(c10::DispatchKey key) { return key; }
}  // namespace detail

// `key` is a dispatch key or a type of device.
template <class Key, class Function>
CppFunction dispatch(Key key, Function&& function) {
    CppFunction kernel(std::forward<Function>(function));
    kernel.key = detail::key_of(key);
    return kernel;
}

// What it registers lasts as long as it does.
class Library {
    using Tags = std::vector<at::Tag>;

public:
    enum Kind { DEF, IMPL, FRAGMENT };

    Library(Kind kind, std::string space, std::optional<c10::DispatchKey> key, const char* file, uint32_t line);
    Library(Library&&) = default;
    Library& operator=(Library&&) = default;

    Library& def(const c10::FunctionSchema& stated, const Tags& tags = {});
    Library& def(const char* stated, const Tags& tags = {}) { return def(schema(stated), tags); }

    // With only a name, the schema is inferred from the function.
    template <class Schema, class Function, std::enable_if_t<!std::is_convertible_v<Function, Tags>, int> = 0>
    Library& def(const Schema& name_or_schema, Function&& function, const Tags& tags = {}) {
        return define(schema(name_or_schema), CppFunction(std::forward<Function>(function)), tags);
    }

    template <class Function>
    Library& impl(const char* name, Function&& function) {
        return implement(name, CppFunction(std::forward<Function>(function)));
    }
    template <class Key, class Function>
    Library& impl(const char* name, Key key, Function&& function) {
        return implement(name, dispatch(key, std::forward<Function>(function)));
    }

    // PyTorch uses this only to word and to raise errors about where fake implementations are.
    Library& set_python_module(const char*, const char* = "") { return *this; }
    Library& impl_abstract_pystub(const char*, const char* = "") { return *this; }
    void reset();

private:
    Library& define(c10::FunctionSchema name_or_schema, CppFunction kernel, const Tags& tags);
    Library& implement(const char* name, CppFunction kernel);

    cubinet::Object library_;
};

// The way to register operators before there was TORCH_LIBRARY.
class RegisterOperators {
public:
    class Options {
    public:
        Options&& schema(const std::string& name_or_schema) && {
            schema_.text = name_or_schema;
            return std::move(*this);
        }
        Options&& aliasAnalysis(c10::AliasAnalysisKind kind) && {
            schema_.alias_analysis = kind;
            return std::move(*this);
        }
        template <class Function>
        Options&& kernel(c10::DispatchKey key, Function&& function) && {
            kernels_.push_back(dispatch(key, std::forward<Function>(function)));
            return std::move(*this);
        }
        template <class Function, Function* function>
        Options&& kernel(c10::DispatchKey key) && {
            return std::move(*this).kernel(key, function);
        }
        template <class Function>
        Options&& catchAllKernel(Function&& function) && {
            return std::move(*this).kernel(c10::DispatchKey::CatchAll, std::forward<Function>(function));
        }
        template <class Function, Function* function>
        Options&& catchAllKernel() && {
            return std::move(*this).catchAllKernel(function);
        }

    private:
        friend class RegisterOperators;
        c10::FunctionSchema schema_ = {"", c10::AliasAnalysisKind::CONSERVATIVE};
        std::vector<CppFunction> kernels_;
    };

    RegisterOperators() = default;
    template <class... Arguments>
    explicit RegisterOperators(const std::string& name_or_schema, Arguments&&... arguments) {
        op(name_or_schema, std::forward<Arguments>(arguments)...);
    }

    static Options options() { return {}; }
    RegisterOperators&& op(Options&& given);
    RegisterOperators&& op(const std::string& name_or_schema, Options&& given = options()) {
        return op(std::move(given).schema(name_or_schema));
    }
    template <class Function>
    RegisterOperators&& op(const std::string& name_or_schema, Function&& function, Options&& given = options()) {
        return op(name_or_schema, std::move(given).catchAllKernel(std::forward<Function>(function)));
    }

private:
    std::vector<Library> libraries_;
};

namespace detail {

// As a static, has a block run when the extension is imported.
class TorchLibraryInit {
public:
    TorchLibraryInit(Library::Kind kind, void (*block)(Library&), const char* space,
                     std::optional<c10::DispatchKey> key, const char* file, uint32_t line);
};

}  // namespace detail

namespace jit {
using torch::RegisterOperators;
}

}  // namespace torch

namespace c10 {
using torch::RegisterOperators;
}

#define TORCH_FN(...) (__VA_ARGS__)
#define TORCH_SELECTIVE_NAME(name) name
#define TORCH_SELECTIVE_SCHEMA(schema) schema

#define CUBINET_LIBRARY_BLOCK(kind, space, key, variable, number) \
    static void C10_CONCATENATE(cubinet_library_block_, number)(::torch::Library&); \
    static const ::torch::detail::TorchLibraryInit C10_CONCATENATE(cubinet_library_, number)( \
        ::torch::Library::kind, C10_CONCATENATE(cubinet_library_block_, number), C10_STRINGIZE(space), key, __FILE__, \
        __LINE__); \
    void C10_CONCATENATE(cubinet_library_block_, number)([[maybe_unused]] ::torch::Library & variable)

#define TORCH_LIBRARY(space, variable) CUBINET_LIBRARY_BLOCK(DEF, space, std::nullopt, variable, __COUNTER__)
#define TORCH_LIBRARY_FRAGMENT(space, variable) CUBINET_LIBRARY_BLOCK(FRAGMENT, space, std::nullopt, variable, __COUNTER__)
#define TORCH_LIBRARY_IMPL(space, key, variable) \
    CUBINET_LIBRARY_BLOCK(IMPL, space, ::c10::DispatchKey::key, variable, __COUNTER__)

#define MAKE_TORCH_LIBRARY(space) ::torch::Library(::torch::Library::DEF, #space, std::nullopt, __FILE__, __LINE__)
#define MAKE_TORCH_LIBRARY_IMPL(space, key) \
    ::torch::Library(::torch::Library::IMPL, #space, ::c10::DispatchKey::key, __FILE__, __LINE__)
