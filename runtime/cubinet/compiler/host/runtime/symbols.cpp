// From what stands for a kernel or a variable in host code, to the thing itself in the current context's module.
#include "runtime.h"

extern "C" cubinet_symbol cubinet_symbols[], cubinet_symbols_end[];
static_assert(sizeof(cubinet_symbol) == 24, "host/reach.py reads rows of this size");

namespace {

size_t symbol_count() { return cubinet_symbols_end - cubinet_symbols; }

int by_host_address(const void* one, const void* other) {
    auto address = [](const void* row) { return on_device(static_cast<const cubinet_symbol*>(row)->cubinet_host); };
    return (address(one) > address(other)) - (address(one) < address(other));
}

cudaError_t need_module(cubinet_module** module) {
    State& now = state();
    REQUIRE(now.call, NotPermitted);
    *module = now.module ? now.module : current_module(now);
    REQUIRE(*module, NoKernelImageForDevice);
    return cudaSuccess;
}

// A GPU that cannot grant it refuses the launch that needs it.
void opt_in_again(CUfunction function, CUfunction_attribute attribute, const int* wanted) {
    if (int value = __atomic_load_n(wanted, __ATOMIC_RELAXED)) DRIVER(cuFuncSetAttribute)(function, attribute, value);
}

}  // namespace

void cubinet::sort_symbols() { qsort(cubinet_symbols, symbol_count(), sizeof(cubinet_symbol), by_host_address); }

cubinet_symbol* cubinet::find_symbol(const void* host) {
    cubinet_symbol key = {host, nullptr, 0, 0};
    return static_cast<cubinet_symbol*>(bsearch(&key, cubinet_symbols, symbol_count(), sizeof key, by_host_address));
}

// The list only grows, so it is read with no lock. It goes by id, since a context's handle can be reused.
cubinet_module* cubinet::current_module(State& now) {
    unsigned long long context;
    if (DRIVER(cuCtxGetId)(nullptr, &context)) return nullptr;
    cubinet_host* host = now.call->host;
    for (auto module = __atomic_load_n(&host->modules, __ATOMIC_ACQUIRE); module; module = module->next)
        if (module->context == context) return now.module = module;
    if (now.lacks_module) return nullptr;
    cubinet_module* module = host->load(context, sizeof *module + symbol_count() * sizeof(CUfunction));
    now.lacks_module = !module;
    if (!module) return nullptr;
    module->context = context;
    cubinet_module** head = &host->modules;
    while (!__atomic_compare_exchange_n(head, &module->next, module, true, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}
    return now.module = module;
}

cudaError_t cubinet::find_kernel(cubinet_symbol* symbol, CUfunction* function) {
    REQUIRE(symbol, InvalidDeviceFunction);
    cubinet_module* module;
    TRY(need_module(&module));
    CUfunction* known = reinterpret_cast<CUfunction*>(module + 1) + (symbol - cubinet_symbols);
    if ((*function = __atomic_load_n(known, __ATOMIC_ACQUIRE))) return cudaSuccess;
    CUresult status =
        DRIVER(cuModuleGetFunction)(function, static_cast<CUmodule>(module->handle), symbol->cubinet_name);
    REQUIRE(status != CUDA_ERROR_NOT_FOUND, InvalidDeviceFunction);
    TRY(status);
    opt_in_again(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, &symbol->cubinet_shared);
    opt_in_again(*function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, &symbol->cubinet_large_clusters);
    __atomic_store_n(known, *function, __ATOMIC_RELEASE);
    return cudaSuccess;
}

cudaError_t cubinet::find_variable(const void* host, CUdeviceptr* address, size_t* size) {
    cubinet_symbol* symbol = find_symbol(host);
    REQUIRE(symbol, InvalidSymbol);
    cubinet_module* module;
    TRY(need_module(&module));
    CUresult status =
        DRIVER(cuModuleGetGlobal)(address, size, static_cast<CUmodule>(module->handle), symbol->cubinet_name);
    REQUIRE(status != CUDA_ERROR_NOT_FOUND, InvalidSymbol);
    return report(status);
}

API(cudaGetSymbolAddress)(void** address, const void* symbol) {
    REQUIRE(address, InvalidValue);
    size_t size;
    return find_variable(symbol, reinterpret_cast<CUdeviceptr*>(address), &size);
}

API(cudaGetSymbolSize)(size_t* size, const void* symbol) {
    REQUIRE(size, InvalidValue);
    CUdeviceptr address;
    return find_variable(symbol, &address, size);
}

API(cudaGetFuncBySymbol)(cudaFunction_t* function, const void* kernel) {
    REQUIRE(function, InvalidValue);
    return find_kernel(find_symbol(kernel), function);
}
