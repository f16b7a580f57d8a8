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

// What has been found for one row of the table, in one context.
struct Found {
    CUmodule module;
    CUfunction function;
};

// The list only grows, so it is read with no lock. It goes by id, since a context's handle can be reused.
struct ContextSymbols {
    ContextSymbols* next;
    unsigned long long context;
    Found* rows;
};
ContextSymbols* contexts;

const char* unit_of(const cubinet_symbol& symbol) { return symbol.cubinet_name + strlen(symbol.cubinet_name) + 1; }

cudaError_t current_symbols(ContextSymbols** result) {
    unsigned long long context;
    TRY(DRIVER(cuCtxGetId)(nullptr, &context));
    for (*result = __atomic_load_n(&contexts, __ATOMIC_ACQUIRE); *result; *result = (*result)->next)
        if ((*result)->context == context) return cudaSuccess;
    auto added = static_cast<ContextSymbols*>(calloc(1, sizeof(ContextSymbols) + symbol_count() * sizeof(Found)));
    REQUIRE(added, MemoryAllocation);
    Lock lock;
    *added = {contexts, context, reinterpret_cast<Found*>(added + 1)};
    __atomic_store_n(&contexts, added, __ATOMIC_RELEASE);
    *result = added;
    return cudaSuccess;
}

// The host is asked once for all the rows of a unit.
SELDOM cudaError_t need_module(ContextSymbols* symbols, const cubinet_symbol* symbol, CUmodule* module) {
    *module = __atomic_load_n(&symbols->rows[symbol - cubinet_symbols].module, __ATOMIC_ACQUIRE);
    if (*module) return cudaSuccess;
    State& now = state();
    REQUIRE(host_can_answer(), CudartUnloading);
    REQUIRE(now.failure.ending != CUBINET_HOST_FAILED, NoKernelImageForDevice);
    const char* unit = unit_of(*symbol);
    if (int failure = host->get_module(symbols->context, unit, reinterpret_cast<void**>(module))) {
        fail(now, CUBINET_HOST_FAILED, failure, nullptr);
        return report(cudaErrorNoKernelImageForDevice);
    }
    for (size_t row = 0; row < symbol_count(); row++)
        if (!strcmp(unit_of(cubinet_symbols[row]), unit))
            __atomic_store_n(&symbols->rows[row].module, *module, __ATOMIC_RELEASE);
    return cudaSuccess;
}

// A GPU that cannot grant it refuses the launch that needs it.
SELDOM void opt_in_again(CUfunction function, CUfunction_attribute attribute, const int* wanted) {
    if (int value = __atomic_load_n(wanted, __ATOMIC_RELAXED)) DRIVER(cuFuncSetAttribute)(function, attribute, value);
}

}  // namespace

void cubinet::sort_symbols() { qsort(cubinet_symbols, symbol_count(), sizeof(cubinet_symbol), by_host_address); }

cubinet_symbol* cubinet::find_symbol(const void* address) {
    cubinet_symbol key = {address, nullptr, 0, 0};
    return static_cast<cubinet_symbol*>(bsearch(&key, cubinet_symbols, symbol_count(), sizeof key, by_host_address));
}

cudaError_t cubinet::find_kernel(cubinet_symbol* symbol, CUfunction* function) {
    REQUIRE(symbol, InvalidDeviceFunction);
    ContextSymbols* symbols;
    TRY(current_symbols(&symbols));
    CUfunction* known = &symbols->rows[symbol - cubinet_symbols].function;
    if ((*function = __atomic_load_n(known, __ATOMIC_ACQUIRE))) return cudaSuccess;
    CUmodule module;
    TRY(need_module(symbols, symbol, &module));
    CUresult status = DRIVER(cuModuleGetFunction)(function, module, symbol->cubinet_name);
    REQUIRE(status != CUDA_ERROR_NOT_FOUND, InvalidDeviceFunction);
    TRY(status);
    opt_in_again(*function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, &symbol->cubinet_shared);
    opt_in_again(*function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, &symbol->cubinet_large_clusters);
    __atomic_store_n(known, *function, __ATOMIC_RELEASE);
    return cudaSuccess;
}

cudaError_t cubinet::find_variable(const void* variable, CUdeviceptr* address, size_t* size) {
    cubinet_symbol* symbol = find_symbol(variable);
    REQUIRE(symbol, InvalidSymbol);
    ContextSymbols* symbols;
    CUmodule module;
    TRY(current_symbols(&symbols));
    TRY(need_module(symbols, symbol, &module));
    CUresult status = DRIVER(cuModuleGetGlobal)(address, size, module, symbol->cubinet_name);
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

API(cudaFuncGetName)(const char** name, const void* kernel) {
    REQUIRE(name, InvalidValue);
    const cubinet_symbol* symbol = find_symbol(kernel);
    REQUIRE(symbol, InvalidDeviceFunction);
    *name = symbol->cubinet_name;
    return cudaSuccess;
}
