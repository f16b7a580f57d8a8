/* What the extension uses of cuda.h, dlpack.h version 1 and PyTorch, so that it builds with none. Tests compare them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int (*ContextId)(void *context, unsigned long long *id);
typedef int (*LaunchKernel)(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                            unsigned bz, unsigned shared, void *stream, void **arguments, void **extra);

enum { DEVICE_CUDA = 2, TYPE_COMPLEX = 5 };

/* DLTensor */
typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} Tensor;

/* DLPackExchangeAPI. Its functions set a Python exception unless they return 0. */
typedef struct {
    uint32_t major, minor;
    void *unused[4];
    int (*view)(void *tensor, Tensor *view);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} Exchange;

/* Functions of PyTorch's C++ library, which arguments/libraries/torch_library.py finds. A tensor is an at::Tensor by
 * reference. They must not throw, so `bump_version` is only for a tensor whose counter is not null. */
typedef struct {
    bool (*is_neg)(const void *tensor);
    void *const *(*version_counter)(const void *tensor);
    void (*bump_version)(const void *tensor);
    void *const *(*tracing_state)(void); /* which is null unless torch.jit is tracing this thread */
} TensorFunctions;
