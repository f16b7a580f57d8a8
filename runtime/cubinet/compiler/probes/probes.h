// The templates behind the probes that unit.py writes after the user's source.
//
// They come before the source, where its macros cannot reach them, and every name has the prefix. This is C++14, and
// includes nothing, since NVRTC has no <type_traits>.

using cubinet_void = void;
using cubinet_address = const void*;
using cubinet_any_address = const volatile void*;
template <class... cubinet_A> using cubinet_kernel = void (*)(cubinet_A...);

// What sort of type it is, by its place in _SORTS in descriptions.py.
template <class cubinet_T, bool = __is_enum(cubinet_T)> struct cubinet_sort { enum { cubinet_is = 0 }; };
template <class cubinet_T> struct cubinet_sort<cubinet_T, true> : cubinet_sort<__underlying_type(cubinet_T)> {};
template <class cubinet_T> struct cubinet_sort<cubinet_T*, false> { enum { cubinet_is = 6 }; };
#define cubinet_SORT(cubinet_T, cubinet_N) \
  template <> struct cubinet_sort<cubinet_T, false> { enum { cubinet_is = cubinet_N }; };
cubinet_SORT(bool, 1)
cubinet_SORT(char, (char(-1) < 0 ? 2 : 3))
cubinet_SORT(signed char, 2)
cubinet_SORT(short, 2)
cubinet_SORT(int, 2)
cubinet_SORT(long, 2)
cubinet_SORT(long long, 2)
cubinet_SORT(unsigned char, 3)
cubinet_SORT(unsigned short, 3)
cubinet_SORT(unsigned, 3)
cubinet_SORT(unsigned long, 3)
cubinet_SORT(unsigned long long, 3)
cubinet_SORT(char16_t, 3)
cubinet_SORT(char32_t, 3)
cubinet_SORT(float, 4)
cubinet_SORT(double, 4)

// Its sort, size and alignment. A type that has no size counts as void.
template <class cubinet_T, class = void> struct cubinet_facts {
  enum : unsigned { cubinet_is = 5, cubinet_size = 1, cubinet_align = 1 };
};
template <class cubinet_T> struct cubinet_facts<cubinet_T, decltype(void(sizeof(cubinet_T[1])))> {
  enum : unsigned {
    cubinet_is = cubinet_sort<cubinet_T>::cubinet_is,
    cubinet_size = sizeof(cubinet_T),
    cubinet_align = alignof(cubinet_T)
  };
};
template <class cubinet_T> struct cubinet_facts<cubinet_T&, void> {
  enum : unsigned { cubinet_is = 7, cubinet_size = sizeof(void*), cubinet_align = alignof(void*) };
};

// The same for what it points to, and whether that is const.
template <class cubinet_T> struct cubinet_target : cubinet_facts<void> { enum { cubinet_const = 0 }; };
#define cubinet_TARGET(cubinet_Q, cubinet_N) \
  template <class cubinet_T> struct cubinet_target<cubinet_Q cubinet_T*> : cubinet_facts<cubinet_T> { \
    enum { cubinet_const = cubinet_N }; \
  };
cubinet_TARGET(, 0)
cubinet_TARGET(volatile, 0)
cubinet_TARGET(const, 1)
cubinet_TARGET(const volatile, 1)
template <class cubinet_T> struct cubinet_target<cubinet_T&> : cubinet_target<cubinet_T*> {};

// A kernel takes a reference as a pointer.
template <class cubinet_T> struct cubinet_passed { using cubinet_as = cubinet_T; };
template <class cubinet_T> struct cubinet_passed<cubinet_T&> { using cubinet_as = cubinet_T*; };

// A launcher takes a reference to a const as a value.
template <class cubinet_T> struct cubinet_given { using cubinet_as = cubinet_T; };
template <class cubinet_T> struct cubinet_given<const cubinet_T&> : cubinet_given<cubinet_T> {};
template <class cubinet_T> struct cubinet_given<cubinet_T&&> : cubinet_given<cubinet_T&> {};

// A type's description: the facts above, then __PRETTY_FUNCTION__, which spells the type.
template <unsigned cubinet_N> struct cubinet_text {
  unsigned cubinet_words[8];
  char cubinet_name[cubinet_N];
};
template <class cubinet_T> __host__ __device__ constexpr auto cubinet_describe() {
  using cubinet_F = cubinet_facts<cubinet_T>;
  using cubinet_P = cubinet_target<cubinet_T>;
  cubinet_text<sizeof(__PRETTY_FUNCTION__)> cubinet_out{
      {cubinet_F::cubinet_is, cubinet_F::cubinet_size, cubinet_F::cubinet_align,
       cubinet_P::cubinet_is, cubinet_P::cubinet_size, cubinet_P::cubinet_align, cubinet_P::cubinet_const, 0},
      {}};
  for (unsigned cubinet_i = 0; cubinet_i < sizeof(__PRETTY_FUNCTION__); ++cubinet_i)
    cubinet_out.cubinet_name[cubinet_i] = __PRETTY_FUNCTION__[cubinet_i];
  return cubinet_out;
}
template <class cubinet_T>
__device__ decltype(cubinet_describe<cubinet_T>()) cubinet_probe_type = cubinet_describe<cubinet_T>();

// A signature: a list that points to the description of each parameter.
template <unsigned cubinet_N> struct cubinet_list { const void* cubinet_items[cubinet_N]; };
template <class... cubinet_A> __device__ cubinet_list<sizeof...(cubinet_A) + 1> cubinet_probe_list = {
    {&cubinet_probe_type<cubinet_A>..., nullptr}};
template <class cubinet_R, class... cubinet_A>
__host__ __device__ constexpr const void* cubinet_signature(cubinet_R (*)(cubinet_A...)) {
  return &cubinet_probe_list<typename cubinet_passed<cubinet_A>::cubinet_as...>;
}
template <class cubinet_T> cubinet_T cubinet_value();

// A variable: the description of its type, and of what is left of that without its array bounds.
template <class cubinet_T> struct cubinet_bare { using cubinet_as = cubinet_T; };
template <class cubinet_T, decltype(sizeof 0) cubinet_N>
struct cubinet_bare<cubinet_T[cubinet_N]> : cubinet_bare<cubinet_T> {};
template <class cubinet_T>
cubinet_kernel<cubinet_T*, typename cubinet_bare<cubinet_T>::cubinet_as> cubinet_variable(const volatile cubinet_T*);

// Type number N of a signature, for a struct that exists only to be found in the debug information.
template <unsigned cubinet_N, class cubinet_F> struct cubinet_nth;
template <class cubinet_R, class cubinet_T, class... cubinet_A>
struct cubinet_nth<0, cubinet_R (*)(cubinet_T, cubinet_A...)> { using cubinet_as = cubinet_T; };
template <unsigned cubinet_N, class cubinet_R, class cubinet_T, class... cubinet_A>
struct cubinet_nth<cubinet_N, cubinet_R (*)(cubinet_T, cubinet_A...)>
    : cubinet_nth<cubinet_N - 1, cubinet_R (*)(cubinet_A...)> {};
template <class cubinet_R, class... cubinet_A>
cubinet_kernel<typename cubinet_passed<cubinet_A>::cubinet_as...> cubinet_plain(cubinet_R (*)(cubinet_A...));

// The spelling of a template argument that is a type, cut short if it is long. The type may never have been
// instantiated, so nothing else is asked of it.
struct cubinet_short_text { char cubinet_name[160]; };
template <class cubinet_T> __host__ __device__ constexpr cubinet_short_text cubinet_spell() {
  cubinet_short_text cubinet_out{};
  for (unsigned cubinet_i = 0; cubinet_i < sizeof(__PRETTY_FUNCTION__) && cubinet_i < sizeof cubinet_out; ++cubinet_i)
    cubinet_out.cubinet_name[cubinet_i] = __PRETTY_FUNCTION__[cubinet_i];
  return cubinet_out;
}
template <class cubinet_T> struct cubinet_spelling {
  static __host__ __device__ constexpr cubinet_short_text cubinet_get() { return cubinet_spell<cubinet_T>(); }
};
struct cubinet_types { template <class cubinet_T> static cubinet_spelling<cubinet_T> cubinet_of(); };

// One of an entry's constants, of any integer type.
struct cubinet_integer { unsigned long long cubinet_bits, cubinet_negative; };
template <class cubinet_T> __host__ __device__ constexpr cubinet_integer cubinet_export(cubinet_T cubinet_value) {
  using cubinet_S = cubinet_sort<cubinet_T>;
  static_assert(cubinet_S::cubinet_is >= 1 && cubinet_S::cubinet_is <= 3, "a constant must be an integer");
  return {static_cast<unsigned long long>(cubinet_value),
          cubinet_S::cubinet_is == 2 && static_cast<long long>(cubinet_value) < 0};
}

// Deriving from decltype(cubinet_bind_NAME<X>()) binds NAME to X, be that a type, a value or a template. Substituting
// text would turn `const T*` with `int*`, or `BLOCK*2` with `2+2`, into something else. This alone needs C++17.
#if __cplusplus >= 201703L
#define cubinet_AUTO auto
#else
#define cubinet_AUTO long long
#endif
#define cubinet_binder(cubinet_NAME) \
  template <class cubinet_X> struct cubinet_type_##cubinet_NAME { using cubinet_NAME = cubinet_X; }; \
  template <class cubinet_X> cubinet_type_##cubinet_NAME<cubinet_X> cubinet_bind_##cubinet_NAME(); \
  template <cubinet_AUTO cubinet_X> struct cubinet_value_##cubinet_NAME { \
    static constexpr auto cubinet_NAME = cubinet_X; \
  }; \
  template <cubinet_AUTO cubinet_X> cubinet_value_##cubinet_NAME<cubinet_X> cubinet_bind_##cubinet_NAME(); \
  template <template <class...> class cubinet_X> struct cubinet_alias_##cubinet_NAME { \
    template <class... cubinet_A> using cubinet_NAME = cubinet_X<cubinet_A...>; \
  }; \
  template <template <class...> class cubinet_X> cubinet_alias_##cubinet_NAME<cubinet_X> cubinet_bind_##cubinet_NAME();
cubinet_binder(cubinet_it)
