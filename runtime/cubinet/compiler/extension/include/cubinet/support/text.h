// c10::str, which joins whatever can be written to a stream.
#pragma once

#include <cubinet/support/macros.h>

#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// A std::ostringstream, without the cost of its header.
class TextStream {
public:
    TextStream();
    C10_DISABLE_COPY_AND_ASSIGN(TextStream);
    ~TextStream();

    std::ostream& stream() { return *stream_; }
    std::string text() const;

private:
    std::ostream* stream_;
};

// Writes the items with spaces between them, up to the hundredth.
template <class Items>
std::ostream& write_items(std::ostream& stream, const Items& items) {
    size_t count = 0;
    for (const auto& item : items) {
        if (count == 100) return stream << " ...";
        stream << (count++ ? " " : "") << item;
    }
    return stream;
}

}  // namespace cubinet

// PyTorch lets the standard containers be written. These are general enough that a project's own are preferred.
namespace std {

template <class... Types>
ostream& operator<<(ostream& stream, const vector<Types...>& items) { return cubinet::write_items(stream, items); }

template <class MapOrSet, class = typename MapOrSet::key_compare>
ostream& operator<<(ostream& stream, const MapOrSet& items) { return cubinet::write_items(stream, items); }

template <class... Types>
ostream& operator<<(ostream& stream, const pair<Types...>& both) {
    return stream << '(' << both.first << ", " << both.second << ')';
}

}  // namespace std

namespace c10 {

using std::basic_string_view;
using std::string_view;

namespace detail {

template <class T>
void write_part(std::ostream& stream, const T& part) { stream << part; }

template <class T>
void write_part(std::ostream& stream, const std::optional<T>& part) {
    if (part) write_part(stream, *part);
    else stream << "std::nullopt";
}

// Literals of every length become one type, so that messages share their instances.
template <class T> struct Part { using type = const T&; };
template <size_t N> struct Part<char[N]> { using type = const char*; };

template <class... Parts>
C10_NOINLINE std::string join_parts(Parts... parts) {
    cubinet::TextStream text;
    (write_part(text.stream(), parts), ...);
    return text.text();
}

}  // namespace detail

template <class... Parts>
std::string str(const Parts&... parts) { return detail::join_parts<typename detail::Part<Parts>::type...>(parts...); }

template <class Container>
std::string Join(const std::string& separator, const Container& items) {
    cubinet::TextStream text;
    const char* before = "";
    for (const auto& item : items) {
        text.stream() << before << item;
        before = separator.c_str();
    }
    return text.text();
}

inline bool starts_with(string_view text, string_view start) { return text.substr(0, start.size()) == start; }
inline bool ends_with(string_view text, string_view end) {
    return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

using std::stod;
using std::stoi;
using std::stoll;
using std::stoull;
using std::to_string;

}  // namespace c10
