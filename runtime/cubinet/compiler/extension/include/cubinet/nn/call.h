// Calls a function of torch.nn.functional, through pytorch/extensions/helpers/functional.py.
#pragma once

#include <cubinet/nn/option.h>

namespace cubinet::nn {

// Anything that options hold, as Python has it.
struct Argument {
    Object object;

    Argument(bool truth) : object(value::boolean(truth)) {}
    Argument(int number) : object(value::integer(number)) {}
    Argument(int64_t number) : object(value::integer(number)) {}
    Argument(double number) : object(value::real(number)) {}
    Argument(at::ScalarType type) : object(value::numbered(CUBINET_DTYPE, static_cast<int>(type))) {}
    Argument(const at::Tensor& tensor) : object(pass::tensor(tensor)) {}
    Argument(const std::string& text) : object(pass::text(text)) {}
    Argument(const std::vector<int64_t>& numbers) : object(pass::integers(numbers)) {}
    Argument(const std::vector<double>& numbers) : object(pass::reals(numbers)) {}
    template <class Tag, class = decltype(Tag::word)>
    Argument(Tag) : object(value::text(Tag::word)) {}
    template <class T>
    Argument(const std::optional<T>& maybe) : object(maybe ? Argument(*maybe).object : Object(value::none())) {}
    template <class... Choices>
    Argument(const std::variant<Choices...>& choice) {
        ((std::holds_alternative<Choices>(choice) ? void(object = Argument(std::get<Choices>(choice)).object) : void()),
         ...);
    }
    template <size_t D, class T>
    Argument(const torch::ExpandingArray<D, T>& sizes) {
        Object items[D];
        Value values[D];
        for (size_t at = 0; at < D; at++) {
            items[at] = Argument((*sizes)[at]).object;
            values[at] = items[at].value();
        }
        object = Object(value::array(CUBINET_LIST, values, D));
    }
};

struct Keyword {
    const char* name;
    Argument argument;
};

inline Object call_for_object(const char* name, std::initializer_list<Argument> positional,
                              std::initializer_list<Keyword> keywords) {
    static Callee helper = {"functional.call", nullptr, nullptr};
    std::vector<Value> pairs;
    for (const Keyword& keyword : keywords) {
        pairs.push_back(value::text(keyword.name));
        pairs.push_back(keyword.argument.object.value());
    }
    std::vector<Value> values = {value::text(name), value::array(CUBINET_DICT, pairs.data(), pairs.size())};
    for (const Argument& argument : positional) values.push_back(argument.object.value());
    return call_helper(helper, values.data(), values.size());
}

inline at::Tensor call(const char* name, std::initializer_list<Argument> positional,
                       std::initializer_list<Keyword> keywords = {}) {
    return result::tensor(call_for_object(name, positional, keywords));
}

inline std::tuple<at::Tensor, at::Tensor> call_for_two(const char* name, std::initializer_list<Argument> positional,
                                                       std::initializer_list<Keyword> keywords) {
    Object returned = call_for_object(name, positional, keywords);
    return {result::tensor(returned.item(0)), result::tensor(returned.item(1))};
}

}  // namespace cubinet::nn
