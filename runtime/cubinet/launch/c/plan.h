/* An argument plan, as native.py describes it, and the state of one call. */
#pragma once

#define Py_LIMITED_API 0x030A0000
#include <Python.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "foreign.h"

/* What a newer Python's headers make of these is wrong on an older one: from 3.12 the macros take no reference, and
 * from 3.13 PY_SSIZE_T_CLEAN does nothing, so no format here has a '#'. */
#undef Py_RETURN_NONE
#undef Py_RETURN_NOTIMPLEMENTED
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8, "values are copied as a GPU has them");

#define INLINE static inline __attribute__((always_inline))

enum { MOST_BYTES = 4096, MOST_PARAMS = 256, MOST_WRITTEN = 64, MOST_TYPES = 256 };

/* How a type of value is read, and the detail that comes with it. */
typedef enum {
    ASK,        /* Python packs it */
    ZERO,
    INDEX,      /* operator.index(value) */
    INTEGER,    /* int(value) */
    REAL,       /* float(value) */
    WHOLE_REAL, /* an int for a float or a double */
    STRIDED,    /* the Field for its array */
    TENSOR,
    ALLOCATION, /* PyCUDA's, whose address is int(value) */
    GPU_ARRAY,
    ELEMENTS,   /* the Field of an array's element */
    ITEMS,      /* a struct's first Field; the values go by position */
    KEYS,       /* the same, by key */
    ATTRIBUTES, /* the same, by attribute */
} Way;

/* Only FAILED may leave an exception set. */
typedef enum { DONE, UNUSUAL, FAILED } Outcome;

/* What starts a Field and a Target. Their other references are borrowed from the tuple that they were made from. */
typedef struct {
    PyObject_VAR_HEAD
    PyObject *made_from;
    /* A Field's last GPUArray's dtype, shape and strides; or a Target's last grid and block for PyCUDA. */
    PyObject *kept[3];
} Made;

/* A parameter, or a part of one. */
typedef struct Field {
    Made base;
    struct Field *next; /* in the same function or struct */
    Py_ssize_t count;   /* of itself and those that follow */
    PyObject *name;
    Py_ssize_t offset, size;
    long long low, high; /* of an integer or an address */
    Py_ssize_t align;    /* of what it points to */
    int contiguous;
    int writes;         /* whether it points to what is not const */
    PyObject *accepted; /* ParamConverter.accepted */
    PyObject *pack;     /* ParamConverter.pack */
    PyObject *choose;   /* gives a value's Way and detail */
    PyObject *ways;     /* those, for the first MOST_TYPES types; none is ever removed */
    PyTypeObject *last_type;
    Way last_way;
    PyObject *last_detail;
    uint32_t last_dtype; /* DLPack's, of a tensor that it took */
} Field;

/* A kernel or a launcher, in one context. */
typedef struct {
    Made base;
    unsigned long long context; /* as `cuda.context_id` gives it */
    Field *fields;              /* one for each argument */
    Py_ssize_t size, count;
    uint16_t offsets[MOST_PARAMS]; /* one for each parameter */
    int device;
    bool takes_torch_streams; /* whether Python has found that PyTorch's streams are of this context */
    PyObject *settle; /* gives the stream for a list of streams */
    PyObject *fail;   /* raises */
    void *function;   /* a CUfunction, or an entry point */
    /* For a kernel. */
    PyObject *send; /* PyCUDA's call, or None */
    unsigned kept_extents[2][3];
    PyObject *allow_shared;
    long long shared_allowed;
    /* For a launcher. */
    void *host;
    Py_ssize_t stream_offset; /* or -1 */
    PyObject *decode;         /* gives the result for its bytes */
    PyObject *zero;           /* what that gives for zeros, or NotImplemented to ask */
} Target;

/* One call's arguments, as they are read. */
typedef struct {
    Target *target;
    PyObject *stream;   /* as it was passed */
    PyObject *streams;  /* arguments.Streams, made only when Python needs it */
    bool has_pytorch;   /* whether it had been imported when the call began */
    bool has_tensor;    /* whether one has been read here, and not by Python */
    bool uses_default;  /* the same, for an array whose library works on the default stream */
    void *torch_stream; /* PyTorch's current one, if that was asked for with no tensor */
    int written_count;
    PyObject *written[MOST_WRITTEN]; /* the tensors whose versions are to be raised; these are references */
    void *pointers[MOST_PARAMS];
    _Alignas(16) char bytes[MOST_BYTES];
} Call;

static ContextId context_id;
static LaunchKernel launch_kernel;
static PyObject *modules; /* sys.modules */
/* TORCH_STREAM, DEFAULT_STREAM, Afterwards and finish_call of `arguments`, and `sizes.extent`. */
static PyObject *torch_marker, *default_marker, *afterwards_type, *finish_rule, *extent_rule;
/* Set before any field has the way TENSOR. */
static struct {
    const Exchange *exchange;
    TensorFunctions functions;
    Py_ssize_t offset; /* of the at::Tensor in its Python object */
} pytorch;
static struct {
    PyObject *__call__, *_C, *_cuda_getCurrentRawStream, *_initialized, *array, *cuda, *cupy, *dtype,
        *get_current_stream, *gpudata, *is_conj, *ptr, *shape, *shared, *storage_offset, *stream, *strides, *torch;
} names;
