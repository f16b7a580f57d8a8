#pragma once
namespace lib {
template <class T, int N> struct Traits { using type = T; static constexpr int size = N; };
template <class T> struct View { T* data; int dims[2]; unsigned twice : 1; };
}
