/* All that an extension's library and cubinet know of each other. pytorch/extensions/c is the other side.
 *
 * A library links neither Python nor PyTorch. It exports one function, `cubinet_launcher_0`, which is an entry point as
 * host/runtime/call.h describes them, and whose only argument is a `cubinet_request`. The first request gives it a
 * table of functions, and each later one runs a callback that it has handed out.
 *
 * Wheels hold compiled libraries, so nothing here can change. A new version may add kinds, flags and helpers, functions
 * at the end of `cubinet_api`, and fields at the end of what cubinet allocates (`cubinet_request`, `cubinet_tensor`).
 *
 * References. A function borrows the objects that it is given, and returns a new reference unless it says otherwise.
 *
 * Errors. A function that fails returns null or a negative number, and `take_error` then gives the exception.
 *
 * Threads. Any thread may call any function at any time, since each takes the GIL if it has to. What the GIL means to
 * pybind11 is kept by the *turn*: only the thread that has it runs an exclusive callback. A thread keeps its turn
 * through operators and helpers, which release the GIL, and lends it only in `call` and `import_module`.
 *
 * Python must reach a library only through callbacks. `exit` jumps to where the innermost one began, so an address that
 * was given straight to PyTorch, such as a deleter's, could jump over Python's frames. Keep a capsule alive instead.
 */
#pragma once

#include <stdint.h>

#define CUBINET_ABI_VERSION 1

typedef struct cubinet_object cubinet_object;   /* a Python object */
typedef struct cubinet_library cubinet_library; /* cubinet's record of a loaded library */

/* Tensors */

/* The parts of a view that a tensor can lack, as sparse, nested and fake ones do. */
enum { CUBINET_SIZES = 1, CUBINET_STRIDES = 2, CUBINET_DATA = 4 };

/* A view of a tensor. All that follows `epoch` is good only while that equals `*cubinet_api.epoch`.
 * The numbers of types, devices and layouts are those of PyTorch's C++ enums. */
typedef struct cubinet_tensor {
    int64_t references; /* the library counts them, atomically, and calls `free_view` at 0 */
    cubinet_object* object;
    uint64_t epoch; /* 0 until it is first read */
    void* data;     /* the first element */
    const int64_t* sizes;   /* this and the next stay where they are, unless the tensor gains dimensions */
    const int64_t* strides; /* in elements */
    int32_t dimensions;
    int32_t dtype;
    int32_t device_type;
    int32_t device_index; /* -1 for none */
    int32_t layout;
    int32_t missing; /* the parts that have not been read */
} cubinet_tensor;

/* Values */

/* Each kind, with the members of `cubinet_value` that it uses. */
enum cubinet_kind {
    CUBINET_NONE,
    CUBINET_BOOL,          /* integer */
    CUBINET_INT,           /* integer */
    CUBINET_UNSIGNED,      /* integer, as a uint64_t */
    CUBINET_FLOAT,         /* real */
    CUBINET_COMPLEX,       /* real, imaginary */
    CUBINET_TEXT,          /* pointer, count: UTF-8 */
    CUBINET_BYTES,         /* pointer, count */
    CUBINET_DTYPE,         /* integer */
    CUBINET_DEVICE,        /* integer: its type; index: -1 for none */
    CUBINET_LAYOUT,        /* integer */
    CUBINET_MEMORY_FORMAT, /* integer */
    CUBINET_QSCHEME,       /* integer */
    CUBINET_OBJECT,        /* pointer: a cubinet_object, or null for None */
    CUBINET_TENSOR,        /* pointer: a cubinet_tensor, or null for None */
    CUBINET_BOOLS,         /* pointer, count: a list, from bytes */
    CUBINET_INTS,          /* pointer, count: a list, from int64_t */
    CUBINET_FLOATS,        /* pointer, count: a list, from double */
    CUBINET_TENSORS,       /* pointer, count: a list, from pointers to cubinet_tensor, which are null for None */
    CUBINET_LIST,          /* pointer, count: from cubinet_value */
    CUBINET_TUPLE,         /* pointer, count: from cubinet_value */
    CUBINET_DICT           /* pointer, count: from cubinet_value, keys and values by turns; `count` is of both */
};

/* The description of a Python value. It owns nothing. */
typedef struct cubinet_value {
    int32_t kind;
    union {
        int64_t integer;
        double real;
        const void* pointer;
    };
    union {
        int64_t count;
        int64_t index;
        double imaginary;
    };
} cubinet_value;

/* Calls out of the library */

/* An operator or a helper. It is a static of the library's, which cubinet looks up once.
 *
 * An operator's name is "add.Tensor", "relu" or "space::name.overload". Its parameters are as the schema had them when
 * the library was built, without types, and with a space between two: "self other alpha=1". So they can be matched with
 * another PyTorch's. If they are null, the arguments are taken to be in the order of the running PyTorch's schema.
 *
 * A helper's name is "module.function", in the package pytorch.extensions.helpers. Its parameters are null. */
typedef struct cubinet_callee {
    const char* name;
    const char* parameters;
    void* resolved; /* starts as null */
} cubinet_callee;

/* Calls into the library */

typedef struct cubinet_arguments {
    cubinet_object* const* objects; /* `count` positional ones, and then one for each keyword */
    int64_t count;
    cubinet_object* keywords; /* a tuple of their names, or null */
} cubinet_arguments;

/* Returns a new reference, or null for None. Only the library calls it, so it may throw. */
typedef cubinet_object* (*cubinet_callback)(void* data, const cubinet_arguments* arguments);

enum { CUBINET_EXCLUSIVE = 1 }; /* it runs in its turn, as pybind11's functions do and operators do not */

typedef struct cubinet_function {
    const char* name;   /* the texts are copied */
    const char* module; /* or null */
    const char* doc;    /* or null */
    cubinet_callback call;
    cubinet_callback destroy; /* or null. It is called with no arguments when the function dies */
    void* data;
    int32_t flags;
} cubinet_function;

typedef struct cubinet_api {
    int32_t version;
    /* Rises whenever a tensor may have changed: at each request, and after each call that could change one. */
    const uint64_t* epoch;

    cubinet_object* (*take_error)(void); /* null once Python has begun to shut down */
    void (*retain)(cubinet_object* object);
    void (*release)(cubinet_object* object);

    cubinet_object* (*make)(const cubinet_value* value);
    /* Gives one of the kinds up to CUBINET_OBJECT, which is for all else. Text lasts as long as the object. */
    int (*read)(cubinet_object* object, cubinet_value* value);

    /* Whatever else Python can do is a `call` of something in `builtins` or `operator`. */
    cubinet_object* (*import_module)(const char* name);
    cubinet_object* (*type_of)(cubinet_object* object); /* borrowed; it cannot fail */
    int (*is_instance)(cubinet_object* object, cubinet_object* type);
    cubinet_object* (*get_attribute)(cubinet_object* object, const char* name);
    int (*set_attribute)(cubinet_object* object, const char* name, const cubinet_value* value);
    int64_t (*length)(cubinet_object* object);
    cubinet_object* (*get_item)(cubinet_object* object, const cubinet_value* key);
    int (*set_item)(cubinet_object* object, const cubinet_value* key, const cubinet_value* value);
    /* `keywords` is a dict, or null. */
    cubinet_object* (*call)(cubinet_object* callable, const cubinet_value* values, int64_t count,
                            cubinet_object* keywords);

    /* If either of these fails, `destroy` is not called. A capsule's may be null, and gets the pointer as its data. */
    cubinet_object* (*new_function)(cubinet_library* library, const cubinet_function* function);
    cubinet_object* (*new_capsule)(cubinet_library* library, void* pointer, const char* name, cubinet_callback destroy);
    /* Null, which is no error, unless the object is a capsule of that name. */
    void* (*capsule_pointer)(cubinet_object* object, const char* name);

    /* Takes the turn, or gives up the turn and the GIL. Returns whether this thread had the turn. */
    int (*set_exclusive)(int exclusive);

    /* Gives 1 and a view that has one reference and has not been read, or 0 if the object is not a tensor. */
    int (*new_view)(cubinet_object* object, cubinet_tensor** view);
    /* Brings a view up to date. It fails, with PyTorch's reason, if the tensor lacks any of the parts `needed`. */
    int (*read_view)(cubinet_tensor* view, int needed);
    void (*free_view)(cubinet_tensor* view);

    /* Neither heeds `__torch_function__`. Arguments that have defaults may be left off the end. */
    cubinet_object* (*call_operator)(cubinet_callee* callee, const cubinet_value* values, int64_t count);
    cubinet_object* (*call_helper)(cubinet_callee* callee, const cubinet_value* values, int64_t count);
} cubinet_api;

typedef struct cubinet_request {
    const cubinet_api* api;
    cubinet_library* library;
    cubinet_callback callback; /* null in the first request, whose one argument is the module to fill in */
    void* data;
    cubinet_arguments arguments;

    /* The library sets these. */
    cubinet_object* result;
    cubinet_object* error;  /* the exception to raise */
    int32_t version_needed; /* set, with nothing run, if `api` is too old */
} cubinet_request;
