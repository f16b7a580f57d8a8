// Conversions from Python. The usual cases are read here, and pytorch/extensions/helpers/conversions.py has the others.
#include <cubinet/python/torch_casters.h>

#include "calls.h"

using cubinet::api;
using cubinet::Callee;

namespace pybind11::detail {
namespace {

bool is_integer(const cubinet::Value& content) {
    return content.kind == CUBINET_INT || content.kind == CUBINET_BOOL || content.kind == CUBINET_UNSIGNED;
}

// The helper gives a number, or None.
cubinet::Value coerced(Callee& helper, handle source, bool convert) {
    return read(ask(helper, {value_of(source), cubinet::value::boolean(convert)}));
}

cubinet::Value read_integer(handle source, bool convert) {
    static Callee helper = {"conversions.as_integer", nullptr, nullptr};
    cubinet::Value content = read(source);
    return content.kind == CUBINET_OBJECT ? coerced(helper, source, convert) : content;
}

}  // namespace

bool load_signed(handle source, bool convert, int64_t& number) {
    cubinet::Value content = read_integer(source, convert);
    number = content.integer;
    return content.kind == CUBINET_INT || content.kind == CUBINET_BOOL;
}

bool load_unsigned(handle source, bool convert, uint64_t& number) {
    cubinet::Value content = read_integer(source, convert);
    number = static_cast<uint64_t>(content.integer);
    return content.kind == CUBINET_UNSIGNED || (is_integer(content) && content.integer >= 0);
}

bool load_real(handle source, bool convert, double& number) {
    static Callee helper = {"conversions.as_real", nullptr, nullptr};
    cubinet::Value content = read(source);
    if (content.kind == CUBINET_INT) content = cubinet::value::real(static_cast<double>(content.integer));
    if (content.kind != CUBINET_FLOAT) content = coerced(helper, source, convert);
    number = content.real;
    return content.kind == CUBINET_FLOAT;
}

bool load_complex(handle source, bool convert, double& real, double& imaginary) {
    static Callee helper = {"conversions.as_complex", nullptr, nullptr};
    cubinet::Value content = coerced(helper, source, convert);
    real = content.real;
    imaginary = content.imaginary;
    return content.kind == CUBINET_COMPLEX;
}

bool load_bool(handle source, bool convert, bool& truth) {
    static Callee helper = {"conversions.as_bool", nullptr, nullptr};
    cubinet::Value content = read(source);
    if (content.kind != CUBINET_BOOL) content = coerced(helper, source, convert);
    truth = content.integer;
    return content.kind == CUBINET_BOOL;
}

// Texts

bool load_text(handle source, std::string_view& text, object& kept) {
    cubinet::Value content = read(source);
    if (content.kind == CUBINET_OBJECT && bytearray::check_(source)) {
        kept = call_in("builtins", "bytes", {source});
        content = read(kept);
    }
    if (content.kind != CUBINET_TEXT && content.kind != CUBINET_BYTES) return false;
    text = text_in(content);
    return true;
}

bool type_caster<char>::load(handle source, bool convert) {
    is_none_ = source.is_none();
    if (is_none_) return convert;
    object kept;
    std::string_view text;
    bool is_loaded = load_text(source, text, kept);
    text_ = text;
    return is_loaded;
}

char& type_caster<char>::character() {
    if (is_none_) throw value_error("Cannot convert None to a character");
    bool is_latin = text_.size() == 2 && (text_[0] & 0xFE) == 0xC2;  // two bytes of UTF-8, for a code below 256
    if (text_.size() != 1 && !is_latin) throw value_error("Expected one character, with a code below 256");
    character_ = is_latin ? static_cast<char>((text_[0] & 3) << 6 | (text_[1] & 0x3F)) : text_[0];
    return character_;
}

handle type_caster<char>::cast(const char* source, return_value_policy, handle) {
    return make(text_or_none(source)).release();
}

handle type_caster<char>::cast(char source, return_value_policy, handle) {
    return call_in("builtins", "chr", {int_(static_cast<unsigned char>(source))}).release();
}

// Containers

bool loaded_items::load(handle source, bool convert, Items kind) {
    static Callee helper = {"conversions.items_of", nullptr, nullptr};
    object all = reinterpret_borrow<object>(source);
    if (kind != Items::sequence || !(list::check_(source) || tuple::check_(source))) {
        all = ask(helper, {value_of(source), cubinet::value::boolean(convert), cubinet::value::integer(static_cast<int>(kind))});
        if (all.is_none()) return false;
    }
    size_t count = len(all);
    items_.clear();
    items_.reserve(count);
    for (size_t at = 0; at < count; at++) {
        cubinet::Value index = cubinet::value::integer(static_cast<int64_t>(at));
        items_.push_back(take(api->get_item(all.ptr(), &index)));
    }
    return true;
}

void throw_cast_error(handle source, const std::type_info& type) {
    std::string found = source ? std::string(str(source.get_type())) : "null";
    throw cast_error("Unable to cast Python instance of type " + found + " to C++ type '" + readable_name(type) + "'");
}

// PyTorch's types

bool is_torch(handle source, const char* name) {
    static Callee helper = {"conversions.is_torch", nullptr, nullptr};
    return is_true(ask(helper, {value_of(source), cubinet::value::text(name)}));
}

bool type_caster<at::Scalar>::load(handle source, bool) {
    static Callee helper = {"conversions.as_scalar", nullptr, nullptr};
    cubinet::Value content = read(source);
    if (content.kind == CUBINET_OBJECT) content = read(ask(helper, {value_of(source)}));
    if (!is_integer(content) && content.kind != CUBINET_FLOAT && content.kind != CUBINET_COMPLEX) return false;
    value = at::Scalar::from(content);
    return true;
}

bool type_caster<c10::SymInt>::load(handle source, bool) {
    cubinet::Value content = read_integer(source, false);
    value = content.integer;
    return content.kind == CUBINET_INT;
}

bool type_caster<at::Device>::load(handle source, bool) {
    cubinet::Value content = read(source);
    if (content.kind != CUBINET_DEVICE) return false;
    value_ = at::Device(static_cast<at::DeviceType>(content.integer), static_cast<at::DeviceIndex>(content.index));
    return true;
}

handle type_caster<at::Device>::cast(at::Device source, return_value_policy, handle) {
    return make(cubinet::value::device(static_cast<int>(source.type()), source.index())).release();
}

}  // namespace pybind11::detail
