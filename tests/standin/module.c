/* Modules, their functions and globals, and the failures that tests can order. */
#include "standin.h"
#include <time.h>

typedef struct {
    int left;
    CUresult code;
} Refusal;

static struct CUmod_st modules[1 << 20];
static struct CUfunc_st functions[1 << 22];
static size_t module_count, function_count, first_loaded;
static Refusal load_refusal, function_refusal;
static struct timespec load_delay;
EXPORT _Atomic long standin_loads, standin_load_attempts, standin_unloads;

EXPORT void standin_refuse_loads(int count, CUresult code) {
    LOCK;
    load_refusal = (Refusal){count, code};
}

EXPORT void standin_refuse_functions(int count, CUresult code) {
    LOCK;
    function_refusal = (Refusal){count, code};
}

EXPORT void standin_delay_loads(long nanoseconds) {
    LOCK;
    load_delay = (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

void reset_loads(void) {
    load_refusal = function_refusal = (Refusal){0};
    load_delay = (struct timespec){0};
    standin_loads = standin_load_attempts = standin_unloads = 0;
}

static CUresult refuse(Refusal *refusal) {
    if (refusal->left <= 0) return CUDA_SUCCESS;
    refusal->left--;
    return refusal->code;
}

static void unload(CUmodule module) {
    free_memory(module->context, module);
    free_image(&module->image);
    module->context = NULL;
    while (first_loaded < module_count && !modules[first_loaded].context) first_loaded++;
}

void unload_modules(CUcontext context) {
    for (size_t i = first_loaded; i < module_count; i++)
        if (modules[i].context == context) unload(&modules[i]);
}

static CUresult check_module(CUmodule module, CUcontext context) {
    REQUIRE(IN_POOL(module, modules, module_count) && module->context == context, INVALID_HANDLE);
    return CUDA_SUCCESS;
}

CUresult check_function(CUfunction function, CUcontext context) {
    REQUIRE(IN_POOL(function, functions, function_count) && function->module->context == context, INVALID_HANDLE);
    return CUDA_SUCCESS;
}

static CUresult publish(CUmodule *module, unsigned long long context_id, Image image) {
    ENTER_CONTEXT(context);
    REQUIRE(context->id == context_id, CONTEXT_IS_DESTROYED);
    REQUIRE(module_count < COUNT(modules), OUT_OF_MEMORY);
    *module = &modules[module_count++];
    **module = (struct CUmod_st){context, module_count, image};
    standin_loads++;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
    unsigned long long context_id;
    int capability, driver;
    struct timespec delay;
    CUresult status;
    standin_load_attempts++;
    {
        ENTER_CONTEXT(context);
        REQUIRE(module && data, INVALID_VALUE);
        if (driver_version < 12030) TRY(check_unsafe_call());
        context_id = context->id;
        capability = gpus[context->device];
        driver = driver_version;
        delay = load_delay;
        status = refuse(&load_refusal);
    }
    if (delay.tv_sec || delay.tv_nsec) nanosleep(&delay, NULL);
    Image image = {0};
    status = status ?: read_image(data, capability, driver, &image) ?: publish(module, context_id, image);
    if (status) free_image(&image);
    return status;
}

/* PyCUDA reads as many bytes of log as the size options hold afterwards. */
CUresult cuModuleLoadDataEx(CUmodule *module, const void *data, unsigned count, CUjit_option *options, void **values) {
    REQUIRE(!count || (options && values), INVALID_VALUE);
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES || options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[i] = 0;
        if ((options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER) && values[i])
            *(char *)values[i] = 0;
    }
    return cuModuleLoadData(module, data);
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER_CONTEXT(context);
    TRY(check_module(module, context));
    TRY(check_unsafe_call());
    unload(module);
    standin_unloads++;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    ENTER_CONTEXT(context);
    REQUIRE(function && symbol, INVALID_VALUE);
    TRY(check_module(module, context));
    TRY(refuse(&function_refusal));
    Kernel *kernel = module->image.kernels;
    while (kernel && strcmp(kernel->symbol, symbol)) kernel = kernel->next;
    REQUIRE(kernel, NOT_FOUND);
    if (!kernel->function) {
        REQUIRE(function_count < COUNT(functions), OUT_OF_MEMORY);
        kernel->function = &functions[function_count++];
        *kernel->function = (struct CUfunc_st){module, kernel, DEFAULT_SHARED - MIN(kernel->shared, DEFAULT_SHARED),
                                               .carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT};
        memcpy(kernel->function->cluster, kernel->cluster, sizeof kernel->cluster);
    }
    *function = kernel->function;
    return CUDA_SUCCESS;
}

/* Gives the globals their memory on first use. All come at once, since one may hold another's address. */
CUresult place_globals(CUmodule module) {
    if (module->placed) return CUDA_SUCCESS;
    for (Global *global = module->image.globals; global; global = global->next)
        REQUIRE(global->address = allocate(module->context, module, global->size), OUT_OF_MEMORY);
    for (Global *global = module->image.globals; global; global = global->next)
        if (global->initializer) initialize_global(&module->image, global);
    module->placed = true;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *symbol) {
    ENTER_CONTEXT(context);
    REQUIRE((address || size) && symbol, INVALID_VALUE);
    TRY(check_module(module, context));
    Global *global = module->image.globals;
    while (global && strcmp(global->symbol, symbol)) global = global->next;
    REQUIRE(global && !global->code, NOT_FOUND);
    TRY(place_globals(module));
    if (address) *address = global->address;
    if (size) *size = global->size;
    return CUDA_SUCCESS;
}
