// Calls any operator by its name.
#pragma once

#include <cubinet/dispatcher/boxing.h>
#include <cubinet/dispatcher/keys.h>

namespace c10 {

struct OperatorName {
    OperatorName(std::string qualified, std::string overload)
        : name(std::move(qualified)), overload_name(std::move(overload)) {}
    std::string name;
    std::string overload_name;
};

template <class Function>
class TypedOperatorHandle;

class OperatorHandle {
public:
    const OperatorName& operator_name() const;

    // Throws if the signature is not the operator's.
    template <class Function>
    TypedOperatorHandle<Function> typed() const {
        check(cubinet::kernel_types(cubinet::signature_t<Function>()));
        return TypedOperatorHandle<Function>(*this);
    }

protected:
    cubinet::Object call_boxed(const cubinet::Object* arguments, size_t count) const;

private:
    friend class Dispatcher;
    struct Entry;

    explicit OperatorHandle(Entry* entry) : entry_(entry) {}
    void check(cubinet::KernelTypes types) const;

    Entry* entry_;
};

template <class Result, class... Parameters>
class TypedOperatorHandle<Result(Parameters...)> : public OperatorHandle {
public:
    explicit TypedOperatorHandle(const OperatorHandle& untyped) : OperatorHandle(untyped) {}

    Result call(Parameters... arguments) const {
        std::array<cubinet::Object, sizeof...(Parameters)> boxed = {
            cubinet::Boxing<std::decay_t<Parameters>>::box(arguments)...};
        cubinet::Object result = call_boxed(boxed.data(), boxed.size());
        if constexpr (std::is_reference_v<Result>) {
            // It is the first argument of an operator that works in place, and the last of one that has an `out`.
            std::tuple<Parameters&...> all(arguments...);
            constexpr bool is_first = std::is_same_v<std::tuple_element_t<0, std::tuple<Parameters...>>, Result>;
            return std::get<is_first ? 0 : sizeof...(Parameters) - 1>(all);
        } else {
            return cubinet::Results<Result>::unbox(result);
        }
    }
};

class Dispatcher {
public:
    static Dispatcher& singleton();
    std::optional<OperatorHandle> findSchema(const OperatorName& name);
    std::optional<OperatorHandle> findOp(const OperatorName& name) { return findSchema(name); }
    OperatorHandle findSchemaOrThrow(const char* name, const char* overload_name);
};

}  // namespace c10
