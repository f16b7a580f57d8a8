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
        *kernel->function = (struct CUfunc_st){module, kernel, DEFAULT_SHARED - MIN(kernel->shared, DEFAULT_SHARED)};
    }
    *function = kernel->function;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *symbol) {
    ENTER_CONTEXT(context);
    REQUIRE((address || size) && symbol, INVALID_VALUE);
    TRY(check_module(module, context));
    Global *global = module->image.globals;
    while (global && strcmp(global->symbol, symbol)) global = global->next;
    REQUIRE(global, NOT_FOUND);
    if (!global->address) REQUIRE(global->address = allocate(context, module, global->size), OUT_OF_MEMORY);
    if (address) *address = global->address;
    if (size) *size = global->size;
    return CUDA_SUCCESS;
}

/* A block has 65,536 registers, handed out 8 per thread and 4 warps at a time. */
unsigned max_threads(const Kernel *kernel) {
    unsigned by_registers = kernel->registers > 64 ? 65536 / ROUND_UP(kernel->registers, 8) / 128 * 128 : MAX_THREADS;
    return MIN(by_registers, kernel->thread_bound ?: MAX_THREADS);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    ENTER_CONTEXT(context);
    REQUIRE(value, INVALID_VALUE);
    TRY(check_function(function, context));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function->kernel->shared; break;
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = max_threads(function->kernel); break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = function->kernel->registers; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->dynamic_shared; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER_CONTEXT(context);
    TRY(check_function(function, context));
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        REQUIRE(value >= 0 && (long)value + function->kernel->shared <= shared_limit(gpus[context->device]),
                INVALID_VALUE);
        function->dynamic_shared = value;
        break;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: function->large_clusters = value; break;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

/* PyCUDA calls this before each launch, and then passes the block again. */
CUresult cuFuncSetBlockShape(CUfunction function, int x, int y, int z) {
    ENTER_CONTEXT(context);
    TRY(check_function(function, context));
    REQUIRE(x > 0 && y > 0 && z > 0, INVALID_VALUE);
    return CUDA_SUCCESS;
}
