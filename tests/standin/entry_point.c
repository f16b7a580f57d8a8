/* Finding a function by its plain name and a CUDA version. There are no per-thread variants. */
#include "standin.h"
#include <dlfcn.h>

/* A function's versions are in rising order. */
static const struct { const char *name; int since; const char *symbol; } versions[] = {
#include "versions.inc"
};

/* Like the real one, it works before cuInit. */
#undef cuGetProcAddress
CUresult cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *result) {
    int newest;
    cuDriverGetVersion(&newest);
    REQUIRE(name && function && version <= newest, INVALID_VALUE);
    REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, INVALID_VALUE);
    const char *symbol = NULL;
    bool later = false;
    for (size_t i = 0; i < COUNT(versions); i++) {
        if (strcmp(versions[i].name, name)) continue;
        if (versions[i].since <= version) symbol = versions[i].symbol;
        else later = true;
    }
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *function = symbol ? dlsym(self, symbol) : NULL;
    dlclose(self);
    if (result)
        *result = *function ? CU_GET_PROC_ADDRESS_SUCCESS
                  : later   ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                            : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags) {
    TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
    REQUIRE(*function, NOT_FOUND);
    return CUDA_SUCCESS;
}
