// Conversions of sequences, tuples and optionals.
#pragma once

#include <cubinet/bridge/callables.h>
#include <cubinet/python/arguments.h>

#include <array>
#include <optional>
#include <tuple>
#include <vector>

namespace pybind11::detail {

enum class Items { sequence, set, mapping };

// The items of a Python container, which are kept alive since a value may point into one.
class loaded_items {
public:
    // A mapping gives its keys and values by turns.
    bool load(handle source, bool convert, Items kind);
    size_t size() const { return items_.size(); }
    handle operator[](size_t at) const { return items_[at]; }

private:
    std::vector<object> items_;
};

// Converts an item, and moves it if its container is a temporary.
template <class Container, class Item>
object cast_item(Item& item, return_value_policy policy, handle parent) {
    if constexpr (std::is_lvalue_reference_v<Container>) return from_cast(cast_value(item, policy, parent));
    else return from_cast(cast_value(std::move(item), policy, parent));
}

template <class Item, class Container>
list cast_items(Container&& source, return_value_policy policy, handle parent) {
    collected_arguments items;
    for (auto&& item : source) {
        if constexpr (std::is_same_v<Item, bool>) items.add_positional(bool_(static_cast<bool>(item)));
        else items.add_positional(cast_item<Container>(item, policy, parent));
    }
    return items.to_list();
}

template <class Container, class Item>
class list_caster {
    PYBIND11_TYPE_CASTER(Container, const_name("list[") + make_caster<Item>::name + const_name("]"));

    bool load(handle source, bool convert) {
        if (!items_.load(source, convert, Items::sequence)) return false;
        value.clear();
        for (size_t at = 0; at < items_.size(); at++) {
            make_caster<Item> caster;
            if (!load_as<Item>(caster, items_[at], convert)) return false;
            value.push_back(caster.template get<Item>());
        }
        return true;
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        return cast_items<Item>(std::forward<T>(source), policy, parent).release();
    }

private:
    loaded_items items_;
};

template <class Item, class Allocator>
class type_caster<std::vector<Item, Allocator>> : public list_caster<std::vector<Item, Allocator>, Item> {};

// For a container whose size is part of its type.
template <class Container, class Indices, class... Item>
class fixed_caster;

template <class Container, size_t... At, class... Item>
class fixed_caster<Container, std::index_sequence<At...>, Item...> {
    CUBINET_CASTER_OF(*value_, const_name("tuple[") + concat(make_caster<Item>::name...) + const_name("]"))

    bool load(handle source, [[maybe_unused]] bool convert) {
        if (!items_.load(source, false, Items::sequence) || items_.size() != sizeof...(At)) return false;
        if (!(... && load_as<Item>(caster<At, Item>(), items_[At], convert))) return false;
        value_.emplace(caster<At, Item>().template get<Item>()...);
        return true;
    }
    template <class T>
    static handle cast([[maybe_unused]] T&& source, [[maybe_unused]] return_value_policy policy,
                       [[maybe_unused]] handle parent) {
        collected_arguments items;
        (items.add_positional(from_cast(cast_value(std::get<At>(std::forward<T>(source)), policy, parent))), ...);
        return items.to_tuple().release();
    }

private:
    template <size_t Index, class T>
    make_caster<T>& caster() {
        return static_cast<cubinet::Slot<Index, make_caster<T>>&>(casters_).item;
    }

    loaded_items items_;
    cubinet::Slots<cubinet::Slot<At, make_caster<Item>>...> casters_;
    std::optional<Container> value_;
};

template <class... Item>
class type_caster<std::tuple<Item...>>
    : public fixed_caster<std::tuple<Item...>, std::index_sequence_for<Item...>, Item...> {};
template <class First, class Second>
class type_caster<std::pair<First, Second>>
    : public fixed_caster<std::pair<First, Second>, std::index_sequence<0, 1>, First, Second> {};

template <class Item, size_t Size>
class type_caster<std::array<Item, Size>> {
    using Array = std::array<Item, Size>;
    PYBIND11_TYPE_CASTER(Array, const_name("list[") + make_caster<Item>::name + const_name("]"));

    bool load(handle source, bool convert) {
        if (!items_.load(source, convert, Items::sequence) || items_.size() != Size) return false;
        for (size_t at = 0; at != Size; at++) {
            make_caster<Item> caster;
            if (!load_as<Item>(caster, items_[at], convert)) return false;
            value[at] = caster.template get<Item>();
        }
        return true;
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        return cast_items<Item>(std::forward<T>(source), policy, parent).release();
    }

private:
    loaded_items items_;
};

template <class Optional, class Item = typename Optional::value_type>
class optional_caster {
    PYBIND11_TYPE_CASTER(Optional, make_caster<Item>::name + const_name(" | None"));

    bool load(handle source, bool convert) {
        if (source.is_none()) return true;
        if (!load_as<Item>(caster_, source, convert)) return false;
        value.emplace(caster_.template get<Item>());
        return true;
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        return source ? cast_item<T>(*source, policy, parent).release() : none().release();
    }

private:
    make_caster<Item> caster_;
};

template <class Item>
class type_caster<std::optional<Item>> : public optional_caster<std::optional<Item>> {};

template <>
class type_caster<std::nullopt_t> {
public:
    static constexpr auto name = const_name("None");
    static handle cast(std::nullopt_t, return_value_policy, handle) { return none().release(); }
};

}  // namespace pybind11::detail
