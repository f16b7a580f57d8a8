// Conversions of the standard types whose headers are slow to compile: lists, sets, maps and variants.
#pragma once

#include <cubinet/python/containers.h>

#include <deque>
#include <list>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <variant>

namespace pybind11::detail {

template <class Item, class Allocator>
class type_caster<std::deque<Item, Allocator>> : public list_caster<std::deque<Item, Allocator>, Item> {};
template <class Item, class Allocator>
class type_caster<std::list<Item, Allocator>> : public list_caster<std::list<Item, Allocator>, Item> {};

template <class Set, class Item>
class set_caster {
    PYBIND11_TYPE_CASTER(Set, const_name("set[") + make_caster<Item>::name + const_name("]"));

    bool load(handle source, bool convert) {
        if (!items_.load(source, convert, Items::set)) return false;
        value.clear();
        for (size_t at = 0; at < items_.size(); at++) {
            make_caster<Item> caster;
            if (!load_as<Item>(caster, items_[at], convert)) return false;
            value.insert(caster.template get<Item>());
        }
        return true;
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        return set(cast_items<Item>(std::forward<T>(source), policy, parent)).release();
    }

private:
    loaded_items items_;
};

template <class Item, class... Rest>
class type_caster<std::set<Item, Rest...>> : public set_caster<std::set<Item, Rest...>, Item> {};
template <class Item, class... Rest>
class type_caster<std::unordered_set<Item, Rest...>> : public set_caster<std::unordered_set<Item, Rest...>, Item> {};

template <class Map, class Key, class Item>
class map_caster {
    PYBIND11_TYPE_CASTER(Map, const_name("dict[") + concat(make_caster<Key>::name, make_caster<Item>::name) +
                                  const_name("]"));

    bool load(handle source, bool convert) {
        if (!items_.load(source, convert, Items::mapping)) return false;
        value.clear();
        for (size_t at = 0; at < items_.size(); at += 2) {
            make_caster<Key> key;
            make_caster<Item> item;
            if (!load_as<Key>(key, items_[at], convert) || !load_as<Item>(item, items_[at + 1], convert)) return false;
            value.emplace(key.template get<Key>(), item.template get<Item>());
        }
        return true;
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        dict made;
        for (auto&& entry : source)
            made[cast_item<T>(entry.first, policy, parent)] = cast_item<T>(entry.second, policy, parent);
        return made.release();
    }

private:
    loaded_items items_;
};

template <class Key, class Item, class... Rest>
class type_caster<std::map<Key, Item, Rest...>> : public map_caster<std::map<Key, Item, Rest...>, Key, Item> {};
template <class Key, class Item, class... Rest>
class type_caster<std::unordered_map<Key, Item, Rest...>>
    : public map_caster<std::unordered_map<Key, Item, Rest...>, Key, Item> {};

template <>
class type_caster<std::monostate> : public none_caster<std::monostate> {};

template <class... Choice>
class type_caster<std::variant<Choice...>> {
    CUBINET_CASTER_OF(*value_, joined(" | ", make_caster<Choice>::name...))

    bool load(handle source, bool convert) {
        auto indices = std::index_sequence_for<Choice...>();
        return load_first(source, false, indices) || (convert && load_first(source, true, indices));
    }
    template <class T>
    static handle cast(T&& source, return_value_policy policy, handle parent) {
        return std::visit([&](auto& item) { return cast_item<T>(item, policy, parent).release(); }, source);
    }

private:
    template <size_t... At>
    bool load_first(handle source, bool convert, std::index_sequence<At...>) {
        return (... || load_choice<At, Choice>(source, convert));
    }
    template <size_t At, class T>
    bool load_choice(handle source, bool convert) {
        auto& caster = std::get<At>(casters_);
        if (!load_as<T>(caster, source, convert)) return false;
        value_.emplace(std::in_place_index<At>, caster.template get<T>());
        return true;
    }

    std::tuple<make_caster<Choice>...> casters_;
    std::optional<std::variant<Choice...>> value_;
};

}  // namespace pybind11::detail
