// The types that an operator can take and give: their names in a schema, and their conversions.
#pragma once

#include <cubinet/bridge/callables.h>
#include <cubinet/tensor.h>

#include <array>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace cubinet {

// A type is its item's name, if it has an item, and then its own `text`.
struct SchemaType {
    const char* text;
    const SchemaType* item = nullptr;
};

// Each has its `type`, `Object box(const T&)`, and `unbox(cubinet_object*)`, whose result converts to a T.
template <class T, class = void>
struct Boxing {
    static_assert(!sizeof(T*), "an operator cannot take or return this type; its numbers are int64_t, double and bool");
};

template <class T>
using unboxed_t = decltype(Boxing<std::decay_t<T>>::unbox(nullptr));

// Gives a value of the kind, from a symbolic number too, or throws.
Value read_as(cubinet_object* boxed, cubinet_kind kind);
Value read_number(cubinet_object* boxed);
bool is_none(cubinet_object* boxed);
std::vector<Object> items_in(cubinet_object* boxed);
Object box_items(cubinet_kind kind, const Object* items, size_t count);

#define CUBINET_BOXING(Type, name, boxed_value, unboxed_value) \
    template <class T> \
    struct Boxing<T, std::enable_if_t<std::is_same_v<T, Type>>> { \
        static constexpr SchemaType type = {name}; \
        static Object box(const T& given) { return Object(boxed_value); } \
        static T unbox(cubinet_object* boxed) { return unboxed_value; } \
    };
#define CUBINET_BOXING_BY_NUMBER(Type, name, kind) \
    CUBINET_BOXING(Type, name, value::numbered(kind, static_cast<int64_t>(given)), \
                   static_cast<T>(read_as(boxed, kind).integer))

at::Device unbox_device(cubinet_object* boxed);
std::string_view unbox_text(cubinet_object* boxed);

CUBINET_BOXING(at::Tensor, "Tensor", given.handle().value(), T(TensorHandle::from(boxed)))
CUBINET_BOXING(at::Scalar, "Scalar", given.value(), T::from(read_number(boxed)))
CUBINET_BOXING(double, "float", value::real(given), read_as(boxed, CUBINET_FLOAT).real)
CUBINET_BOXING(std::string, "str", value::text(given.data(), given.size()), T(unbox_text(boxed)))
CUBINET_BOXING(std::string_view, "str", value::text(given.data(), given.size()), unbox_text(boxed))
CUBINET_BOXING(at::Device, "Device", value::device(static_cast<int>(given.type()), given.index()), unbox_device(boxed))
CUBINET_BOXING(at::Generator, "Generator", given.object().value(), T(Object::borrow(boxed)))
CUBINET_BOXING(at::Storage, "Storage", given.object().value(), T(Object::borrow(boxed)))
CUBINET_BOXING(c10::Stream, "Stream", given.object().value(), T(Object::borrow(boxed)))
CUBINET_BOXING(c10::complex<double>, "complex", value::complex(given.real(), given.imag()),
               T(read_as(boxed, CUBINET_COMPLEX).real, read_as(boxed, CUBINET_COMPLEX).imaginary))
CUBINET_BOXING_BY_NUMBER(bool, "bool", CUBINET_BOOL)
CUBINET_BOXING_BY_NUMBER(int64_t, "int", CUBINET_INT)
CUBINET_BOXING_BY_NUMBER(at::DeviceIndex, "int", CUBINET_INT)
CUBINET_BOXING_BY_NUMBER(c10::SymInt, "SymInt", CUBINET_INT)
CUBINET_BOXING_BY_NUMBER(at::ScalarType, "ScalarType", CUBINET_DTYPE)
CUBINET_BOXING_BY_NUMBER(at::Layout, "Layout", CUBINET_LAYOUT)
CUBINET_BOXING_BY_NUMBER(at::MemoryFormat, "MemoryFormat", CUBINET_MEMORY_FORMAT)

#undef CUBINET_BOXING
#undef CUBINET_BOXING_BY_NUMBER

template <class Item>
struct Boxing<std::optional<Item>> {
    using Inner = Boxing<std::remove_const_t<Item>>;
    static constexpr SchemaType type = {"?", &Inner::type};
    static Object box(const std::optional<Item>& given) { return given ? Inner::box(*given) : Object(value::none()); }
    static std::optional<unboxed_t<Item>> unbox(cubinet_object* boxed) {
        if (is_none(boxed)) return std::nullopt;
        return Inner::unbox(boxed);
    }
};

template <class Item>
struct Boxing<std::vector<Item>> {
    static constexpr SchemaType type = {"[]", &Boxing<Item>::type};
    template <class Items>
    static Object box(const Items& given) {
        if constexpr (std::is_same_v<Item, at::Tensor>) {
            return Object(pass::Tensors(std::vector<Item>(given.begin(), given.end())).value());
        } else {
            std::vector<Object> items;
            for (const auto& item : given) items.push_back(Boxing<Item>::box(item));
            return box_items(CUBINET_LIST, items.data(), items.size());
        }
    }
    static std::vector<Item> unbox(cubinet_object* boxed) {
        static_assert(std::is_same_v<unboxed_t<Item>, Item>, "a list's items must own what they hold");
        std::vector<Item> items;
        for (const Object& item : items_in(boxed)) items.push_back(Boxing<Item>::unbox(item.get()));
        return items;
    }
};

template <class Item>
struct Boxing<c10::ArrayRef<Item>> : Boxing<std::vector<Item>> {};
template <class Item>
struct Boxing<c10::OptionalArrayRef<Item>> : Boxing<std::optional<c10::ArrayRef<Item>>> {};

template <class Item>
struct Boxing<c10::List<Item>> : Boxing<std::vector<Item>> {
    static c10::List<Item> unbox(cubinet_object* boxed) { return Boxing<std::vector<Item>>::unbox(boxed); }
};

template <class Item, size_t Size>
struct Boxing<std::array<Item, Size>> : Boxing<std::vector<Item>> {
    static std::array<Item, Size> unbox(cubinet_object* boxed) {
        std::vector<Object> given = items_in(boxed);
        TORCH_CHECK(given.size() == Size, "expected a list of ", Size, " elements, but got ", given.size());
        std::array<Item, Size> items;
        for (size_t at = 0; at != Size; at++) items[at] = Boxing<Item>::unbox(given[at].get());
        return items;
    }
};

// Each of these ends with a null.
template <class... T>
inline constexpr const SchemaType* schema_types[] = {&Boxing<std::decay_t<T>>::type..., nullptr};

// All that an operator returns: nothing, one value, or a tuple of them.
template <class Result>
struct Results {
    static constexpr const SchemaType* const* types = schema_types<Result>;
    static Object box(const Result& given) { return Boxing<Result>::box(given); }
    static Result unbox(const Object& boxed) { return Boxing<Result>::unbox(boxed.get()); }
};

template <>
struct Results<void> {
    static constexpr const SchemaType* const* types = schema_types<>;
    static void unbox(const Object&) {}
};

template <class... Item>
struct Results<std::tuple<Item...>> {
    static constexpr const SchemaType* const* types = schema_types<Item...>;

    static Object box(const std::tuple<Item...>& given) {
        auto box_each = [](const auto&... item) {
            std::array<Object, sizeof...(Item)> items = {Boxing<std::decay_t<Item>>::box(item)...};
            if constexpr (sizeof...(Item) == 0) return Object();
            else if constexpr (sizeof...(Item) == 1) return items[0];
            else return box_items(CUBINET_TUPLE, items.data(), items.size());
        };
        return std::apply(box_each, given);
    }
    static std::tuple<Item...> unbox(const Object& boxed) {
        return unbox_each(boxed, std::make_integer_sequence<int64_t, sizeof...(Item)>());
    }
    template <int64_t... At>
    static std::tuple<Item...> unbox_each([[maybe_unused]] const Object& boxed, std::integer_sequence<int64_t, At...>) {
        return {Boxing<Item>::unbox((sizeof...(Item) == 1 ? boxed : boxed.item(At)).get())...};
    }
};

// A C++ function's signature, in the terms of a schema.
struct KernelTypes {
    const SchemaType* const* parameters;
    const SchemaType* const* results;
};

template <class Result, class... Parameters>
constexpr KernelTypes kernel_types(Signature<Result, Parameters...>) {
    return {schema_types<Parameters...>, Results<std::decay_t<Result>>::types};
}

}  // namespace cubinet
