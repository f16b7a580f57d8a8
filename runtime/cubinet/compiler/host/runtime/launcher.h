// Entry points for launchers. This follows the user's source, whose macros are in force, so it includes nothing and
// every name has the prefix. The device pass parses it too, which is what instantiates the launchers' kernels.

struct cubinet_call;
extern "C" int cubinet_run(cubinet_call*, int (*)(void**, void*));
extern "C" int cubinet_failed_launch();

// Whether a value is no more than its bytes. That holds for std::tuple, although it has an assignment of its own.
template <class cubinet_T> constexpr bool cubinet_is_bytes() {
    return __is_trivially_copyable(cubinet_T) || __is_trivially_constructible(cubinet_T, const cubinet_T&);
}

// A parameter's value, copied from bytes that may be under-aligned. No constructor runs.
template <class cubinet_T> struct cubinet_argument {
    static_assert(cubinet_is_bytes<cubinet_T>(),
                  "each parameter of a launcher must be trivially copyable, since Python passes its bytes; "
                  "wrap the function in one that takes pointers, numbers and plain structs");
    alignas(cubinet_T) unsigned char cubinet_bytes[sizeof(cubinet_T)];
    explicit cubinet_argument(const void* cubinet_from) {
        __builtin_memcpy(cubinet_bytes, cubinet_from, sizeof(cubinet_T));
    }
    cubinet_T* cubinet_address() { return static_cast<cubinet_T*>(static_cast<void*>(cubinet_bytes)); }
    cubinet_T&& cubinet_get() { return static_cast<cubinet_T&&>(*cubinet_address()); }
};

template <class cubinet_T> struct cubinet_argument<const cubinet_T&> : cubinet_argument<cubinet_T> {
    explicit cubinet_argument(const void* cubinet_from) : cubinet_argument<cubinet_T>(cubinet_from) {}
    const cubinet_T& cubinet_get() { return *this->cubinet_address(); }
};

template <class cubinet_T> struct cubinet_argument<const cubinet_T&&> : cubinet_argument<cubinet_T> {
    explicit cubinet_argument(const void* cubinet_from) : cubinet_argument<cubinet_T>(cubinet_from) {}
};

// Any other reference comes as a pointer to the caller's object.
template <class cubinet_T> struct cubinet_argument<cubinet_T&> : cubinet_argument<cubinet_T*> {
    static_assert(cubinet_is_bytes<cubinet_T>(),
                  "what a launcher's parameter refers to must be trivially copyable, since Python passes its bytes; "
                  "wrap the function in one that takes pointers, numbers and plain structs");
    explicit cubinet_argument(const void* cubinet_from) : cubinet_argument<cubinet_T*>(cubinet_from) {}
    cubinet_T& cubinet_get() { return **this->cubinet_address(); }
};

template <class cubinet_T> struct cubinet_argument<cubinet_T&&> : cubinet_argument<cubinet_T&> {
    explicit cubinet_argument(const void* cubinet_from) : cubinet_argument<cubinet_T&>(cubinet_from) {}
    cubinet_T&& cubinet_get() { return static_cast<cubinet_T&&>(**this->cubinet_address()); }
};

template <class cubinet_T, class = decltype(cubinet_T() * 1)> constexpr bool cubinet_is_number(int) {
    return !__is_class(cubinet_T) && !__is_union(cubinet_T);
}
template <class cubinet_T> constexpr bool cubinet_is_number(long) { return false; }

template <class cubinet_T> struct cubinet_is_pointer { enum { cubinet_is = false }; };
template <class cubinet_T> struct cubinet_is_pointer<cubinet_T*> { enum { cubinet_is = true }; };
template <class cubinet_T> struct cubinet_is_pointer<cubinet_T* const> { enum { cubinet_is = true }; };

// An enum may be a status, so the error of the call's last failed launch is kept after it. Returns the size of both.
template <bool> struct cubinet_sequel {
    static int cubinet_add(void*, int cubinet_size) { return cubinet_size; }
};
template <> struct cubinet_sequel<true> {
    static int cubinet_add(void* cubinet_to, int cubinet_size) {
        const int cubinet_error = cubinet_failed_launch();
        __builtin_memcpy(static_cast<char*>(cubinet_to) + cubinet_size, &cubinet_error, sizeof cubinet_error);
        return cubinet_size + static_cast<int>(sizeof cubinet_error);
    }
};

// Calls a function, keeps its result, and returns the result's size.
template <class cubinet_R> struct cubinet_outcome {
    static_assert(__is_enum(cubinet_R) || cubinet_is_number<cubinet_R>(0) || cubinet_is_pointer<cubinet_R>::cubinet_is,
                  "a launcher must return void, a number, a bool, an enum or a pointer; "
                  "wrap the function in one that gives anything else through a reference");
    template <class cubinet_F, class... cubinet_A>
    static int cubinet_keep(void* cubinet_to, cubinet_F cubinet_function, cubinet_A&&... cubinet_values) {
        const cubinet_R& cubinet_result = cubinet_function(cubinet_values.cubinet_get()...);
        __builtin_memcpy(cubinet_to, &cubinet_result, sizeof cubinet_result);
        return cubinet_sequel<__is_enum(cubinet_R) && sizeof cubinet_result <= 8>::cubinet_add(
            cubinet_to, static_cast<int>(sizeof cubinet_result));
    }
};

template <> struct cubinet_outcome<void> {
    template <class cubinet_F, class... cubinet_A>
    static int cubinet_keep(void*, cubinet_F cubinet_function, cubinet_A&&... cubinet_values) {
        cubinet_function(cubinet_values.cubinet_get()...);
        return 0;
    }
};

// The numbers from 0 to N - 1.
template <int...> struct cubinet_places {};
template <int cubinet_N, int... cubinet_I>
struct cubinet_places_below : cubinet_places_below<cubinet_N - 1, cubinet_N - 1, cubinet_I...> {};
template <int... cubinet_I> struct cubinet_places_below<0, cubinet_I...> {
    using cubinet_all = cubinet_places<cubinet_I...>;
};
template <int cubinet_N> using cubinet_first = typename cubinet_places_below<cubinet_N>::cubinet_all;

// The result and the parameters of a function.
template <class cubinet_R, class... cubinet_A> struct cubinet_shape {
    enum { cubinet_count = sizeof...(cubinet_A) };
    template <int cubinet_I> using cubinet_at = typename cubinet_nth<cubinet_I, void (*)(cubinet_A...)>::cubinet_as;

    // Calls it with the arguments at these places.
    template <class cubinet_F, int... cubinet_I>
    static int cubinet_apply(cubinet_F cubinet_function, void** cubinet_from, void* cubinet_to,
                             cubinet_places<cubinet_I...>) {
        (void)cubinet_from;
        return cubinet_outcome<cubinet_R>::cubinet_keep(
            cubinet_to, cubinet_function, cubinet_argument<cubinet_at<cubinet_I>>(cubinet_from[cubinet_I])...);
    }
};
template <class cubinet_R, class... cubinet_A>
cubinet_shape<cubinet_R, cubinet_A...> cubinet_shape_of(cubinet_R (*)(cubinet_A...));

// Whether C++ takes a call of F with these arguments, and gives an R.
template <class cubinet_R, class cubinet_F, class, class... cubinet_A> struct cubinet_takes {
    enum { cubinet_is = false };
};
template <class, class> struct cubinet_if_same {};
template <class cubinet_T> struct cubinet_if_same<cubinet_T, cubinet_T> { using cubinet_as = void; };
template <class cubinet_R, class cubinet_F, class... cubinet_A>
struct cubinet_takes<
    cubinet_R, cubinet_F,
    typename cubinet_if_same<const cubinet_R, const decltype(cubinet_F()(cubinet_value<cubinet_A>()...))>::cubinet_as,
    cubinet_A...> {
    enum { cubinet_is = true };
};

// The same for a shape's arguments at these places.
template <class cubinet_S, class cubinet_F, class cubinet_P> struct cubinet_takes_some;
template <class cubinet_R, class... cubinet_A, class cubinet_F, int... cubinet_I>
struct cubinet_takes_some<cubinet_shape<cubinet_R, cubinet_A...>, cubinet_F, cubinet_places<cubinet_I...>>
    : cubinet_takes<cubinet_R, cubinet_F, void,
                    typename cubinet_shape<cubinet_R, cubinet_A...>::template cubinet_at<cubinet_I>...> {};

// Calls a function with N arguments, or with fewer if the caller has left the last ones null. A pointer to a function
// has no default arguments, so a shorter call goes by the function's name, through F.
template <class cubinet_S, class cubinet_F, int cubinet_N,
          bool = cubinet_N != 0 && cubinet_takes_some<cubinet_S, cubinet_F,
                                                      cubinet_first<(cubinet_N != 0 ? cubinet_N - 1 : 0)>>::cubinet_is>
struct cubinet_caller {
    enum { cubinet_required = cubinet_N };
    template <class cubinet_G> static int cubinet_call_it(cubinet_G cubinet_function, void** cubinet_from, void* cubinet_to) {
        return cubinet_S::cubinet_apply(cubinet_function, cubinet_from, cubinet_to, cubinet_first<cubinet_N>());
    }
};
template <class cubinet_S, class cubinet_F, int cubinet_N> struct cubinet_caller<cubinet_S, cubinet_F, cubinet_N, true> {
    using cubinet_shorter = cubinet_caller<cubinet_S, cubinet_F, cubinet_N - 1>;
    enum { cubinet_required = cubinet_shorter::cubinet_required };
    template <class cubinet_G> static int cubinet_call_it(cubinet_G cubinet_function, void** cubinet_from, void* cubinet_to) {
        if (!cubinet_from[cubinet_N - 1]) return cubinet_shorter::cubinet_call_it(cubinet_F(), cubinet_from, cubinet_to);
        return cubinet_S::cubinet_apply(cubinet_function, cubinet_from, cubinet_to, cubinet_first<cubinet_N>());
    }
};

// Defines the F of the launcher with this number. The parentheses keep out macros, and functions of other namespaces.
#define cubinet_by_name(cubinet_number, ...) \
    struct cubinet_name_##cubinet_number { \
        template <class... cubinet_A> auto operator()(cubinet_A&&... cubinet_values) const \
            -> decltype((__VA_ARGS__)(static_cast<cubinet_A&&>(cubinet_values)...)) { \
            return (__VA_ARGS__)(static_cast<cubinet_A&&>(cubinet_values)...); \
        } \
    };

#ifdef __CUDA_ARCH__
#define cubinet_describe_launcher(cubinet_number)
#else
// What host/signatures.py reads from the object file. A struct can differ between the host and the device, so only the
// host compiler's word counts. Nothing refers to these, so the linker drops them.

// Whether a type is an enum, a pointer to a function, or neither. Only a function cannot be const.
template <class cubinet_T> struct cubinet_is_const { enum { cubinet_is = false }; };
template <class cubinet_T> struct cubinet_is_const<const cubinet_T> { enum { cubinet_is = true }; };
template <class cubinet_T> struct cubinet_special { enum : unsigned { cubinet_is = __is_enum(cubinet_T) ? 1 : 0 }; };
template <class cubinet_T> struct cubinet_special<cubinet_T*> {
    enum : unsigned { cubinet_is = cubinet_is_const<const cubinet_T>::cubinet_is ? 0 : 2 };
};

// For each type, that number and then its description. A zero follows the last.
template <class... cubinet_A> struct cubinet_texts { unsigned cubinet_end = 0; };
template <class cubinet_T, class... cubinet_A> struct cubinet_texts<cubinet_T, cubinet_A...> {
    unsigned cubinet_how = 1 + cubinet_special<cubinet_T>::cubinet_is;
    decltype(cubinet_describe<cubinet_T>()) cubinet_this = cubinet_describe<cubinet_T>();
    cubinet_texts<cubinet_A...> cubinet_rest = {};
};

template <class cubinet_T> struct cubinet_referred { using cubinet_as = cubinet_T; };
template <class cubinet_T> struct cubinet_referred<cubinet_T&> { using cubinet_as = cubinet_T; };
template <class cubinet_T> struct cubinet_unconst { using cubinet_as = cubinet_T; };
template <class cubinet_T> struct cubinet_unconst<const cubinet_T> { using cubinet_as = cubinet_T; };

// Whether a parameter is declared as a value, with `&` or with `&&`, which `cubinet_given` does not keep.
template <class cubinet_T> constexpr unsigned char cubinet_ampersands = 0;
template <class cubinet_T> constexpr unsigned char cubinet_ampersands<cubinet_T&> = 1;
template <class cubinet_T> constexpr unsigned char cubinet_ampersands<cubinet_T&&> = 2;

template <class cubinet_S, unsigned cubinet_N> struct cubinet_described;
template <class cubinet_R, class... cubinet_A, unsigned cubinet_N>
struct cubinet_described<cubinet_shape<cubinet_R, cubinet_A...>, cubinet_N> {
    // The number of arguments that a call needs, then the parameters, the result, and each one's ampersands.
    struct cubinet_signature_data {
        unsigned cubinet_required = cubinet_N;
        cubinet_texts<typename cubinet_given<cubinet_A>::cubinet_as..., typename cubinet_unconst<cubinet_R>::cubinet_as>
            cubinet_all = {};
        unsigned char cubinet_references[sizeof...(cubinet_A) + 1] = {cubinet_ampersands<cubinet_A>..., 0};
    };
    // A type through which the debug information leads to the same, behind any reference.
    using cubinet_leads = void (*)(typename cubinet_referred<cubinet_A&>::cubinet_as*..., cubinet_R*);
};

#define cubinet_describe_launcher(cubinet_number) \
    using cubinet_about_##cubinet_number = \
        cubinet_described<cubinet_shape_##cubinet_number, cubinet_caller_##cubinet_number::cubinet_required>; \
    extern "C" { \
    __attribute__((__used__)) cubinet_about_##cubinet_number::cubinet_signature_data \
        cubinet_signature_##cubinet_number = {}; \
    __attribute__((__used__)) cubinet_about_##cubinet_number::cubinet_leads cubinet_types_##cubinet_number = nullptr; \
    }
#endif

// Defines the entry point with this number, for the function that the rest points to.
#define cubinet_launcher(cubinet_number, ...) \
    using cubinet_shape_##cubinet_number = decltype(cubinet_shape_of(__VA_ARGS__)); \
    using cubinet_caller_##cubinet_number = cubinet_caller<cubinet_shape_##cubinet_number, \
        cubinet_name_##cubinet_number, cubinet_shape_##cubinet_number::cubinet_count>; \
    static int cubinet_thunk_##cubinet_number(void** cubinet_from, void* cubinet_to) { \
        return cubinet_caller_##cubinet_number::cubinet_call_it((__VA_ARGS__), cubinet_from, cubinet_to); \
    } \
    extern "C" __attribute__((__visibility__("default"))) int cubinet_launcher_##cubinet_number( \
        cubinet_call* cubinet_record) { \
        return cubinet_run(cubinet_record, cubinet_thunk_##cubinet_number); \
    } \
    cubinet_describe_launcher(cubinet_number)
