/* The launcher of kernels/calls.cu with nothing around it, for ctypes and for apache-tvm-ffi to call. */
int cuLaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                   void **);

void *axpy; /* the caller sets this CUfunction */

int run_axpy(const float *x, float *y, float a, int n, void *stream) {
    void *arguments[] = {&x, &y, &a, &n};
    return cuLaunchKernel(axpy, (n + 255) / 256, 1, 1, 256, 1, 1, 0, stream, arguments, 0);
}

#ifdef TVM_FFI
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

static const DLTensor *tensor(const TVMFFIAny *value) {
    if (value->type_index == kTVMFFIDLTensorPtr) return value->v_ptr;
    return value->type_index == kTVMFFITensor ? (DLTensor *)((char *)value->v_obj + sizeof(TVMFFIObject)) : 0;
}

/* It checks only that it gets two tensors and two numbers. */
int __tvm_ffi_run_axpy(void *self, const TVMFFIAny *args, int32_t count, TVMFFIAny *result) {
    if (count != 4 || args[2].type_index != kTVMFFIFloat || args[3].type_index != kTVMFFIInt) return -1;
    const DLTensor *x = tensor(args), *y = tensor(args + 1);
    if (!x || !y) return -1;
    void *stream = TVMFFIEnvGetStream(x->device.device_type, x->device.device_id);
    return run_axpy(x->data, y->data, args[2].v_float64, args[3].v_int64, stream) ? -1 : 0;
}
#endif
