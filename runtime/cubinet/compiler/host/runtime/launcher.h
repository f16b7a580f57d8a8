// Entry points for launchers. This follows the user's source, whose macros are in force, so it includes nothing and
// every name has the prefix. The device pass parses it too, which is what instantiates the launchers' kernels.

struct cubinet_call;
extern "C" int cubinet_run(cubinet_call*, int (*)(void**, void*));

// A parameter's value, copied from bytes that may be under-aligned. No constructor runs.
template <class cubinet_T> struct cubinet_argument {
    static_assert(__is_trivially_copyable(cubinet_T),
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
    static_assert(__is_trivially_copyable(cubinet_T),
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

// Calls a function, keeps its result, and returns the result's size.
template <class cubinet_R> struct cubinet_outcome {
    static_assert(__is_enum(cubinet_R) || cubinet_is_number<cubinet_R>(0),
                  "a launcher must return void, a number, a bool or an enum; "
                  "wrap the function in one that gives anything else through a reference");
    template <class cubinet_F, class... cubinet_A>
    static int cubinet_keep(void* cubinet_to, cubinet_F cubinet_function, cubinet_A&&... cubinet_values) {
        const auto& cubinet_value = cubinet_function(cubinet_values.cubinet_get()...);
        __builtin_memcpy(cubinet_to, &cubinet_value, sizeof cubinet_value);
        return static_cast<int>(sizeof cubinet_value);
    }
};

template <> struct cubinet_outcome<void> {
    template <class cubinet_F, class... cubinet_A>
    static int cubinet_keep(void*, cubinet_F cubinet_function, cubinet_A&&... cubinet_values) {
        cubinet_function(cubinet_values.cubinet_get()...);
        return 0;
    }
};

template <int...> struct cubinet_places {};
template <int cubinet_N, int... cubinet_I>
struct cubinet_places_below : cubinet_places_below<cubinet_N - 1, cubinet_N - 1, cubinet_I...> {};
template <int... cubinet_I> struct cubinet_places_below<0, cubinet_I...> {
    using cubinet_all = cubinet_places<cubinet_I...>;
};

template <class cubinet_R, class... cubinet_A, int... cubinet_I>
static inline int cubinet_unpack(cubinet_R (*cubinet_function)(cubinet_A...), void** cubinet_from, void* cubinet_to,
                                 cubinet_places<cubinet_I...>) {
    (void)cubinet_from;
    return cubinet_outcome<cubinet_R>::cubinet_keep(cubinet_to, cubinet_function,
                                                    cubinet_argument<cubinet_A>(cubinet_from[cubinet_I])...);
}

template <class cubinet_R, class... cubinet_A>
static inline int cubinet_invoke(cubinet_R (*cubinet_function)(cubinet_A...), void** cubinet_from, void* cubinet_to) {
    return cubinet_unpack(cubinet_function, cubinet_from, cubinet_to,
                          typename cubinet_places_below<sizeof...(cubinet_A)>::cubinet_all());
}

// Defines the entry point with this number, for the function that the rest points to.
#define cubinet_launcher(cubinet_number, ...) \
    static int cubinet_thunk_##cubinet_number(void** cubinet_from, void* cubinet_to) { \
        return cubinet_invoke((__VA_ARGS__), cubinet_from, cubinet_to); \
    } \
    extern "C" __attribute__((__visibility__("default"))) int cubinet_launcher_##cubinet_number( \
        cubinet_call* cubinet_record) { \
        return cubinet_run(cubinet_record, cubinet_thunk_##cubinet_number); \
    }
