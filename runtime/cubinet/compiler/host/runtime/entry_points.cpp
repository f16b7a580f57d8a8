// The driver's functions that host code looks up while it runs, by cuGetProcAddress or with dlsym, as CCCL does.
// For each that queues work or takes a stream it gets one of ours, so that it too uses the call's stream.
// So it does for each that a destructor begins with, since that has no context until it makes a call of ours.
#include <cudaTypedefs.h>

#include "runtime.h"

SAME(cudaEnableLegacyStream, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
SAME(cudaEnablePerThreadDefaultStream, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME(cudaDriverEntryPointSymbolNotFound, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
SAME(cudaDriverEntryPointVersionNotSufficent, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);

REAL_OLDEST(void*, dlsym, (void*, const char*))

namespace {

enum class Use { question, work, legacy_work, destruction, cleanup };

// Changes an argument if it is a stream, or has one.
template <class T> cudaError_t redirect(Use, T&, CUlaunchConfig&) { return cudaSuccess; }

cudaError_t redirect(Use use, CUstream& stream, CUlaunchConfig&) {
    if (use == Use::work) return begin_work(&stream);
    if (use == Use::destruction) {
        note_freed(Resource::stream, stream);
        return forget_stream(stream);
    }
    stream = named(stream);
    return cudaSuccess;
}

cudaError_t redirect(Use use, const CUlaunchConfig*& config, CUlaunchConfig& copy) {
    if (!config) return cudaSuccess;
    copy = *config;
    config = &copy;
    return redirect(use, copy.hStream, copy);
}

template <int row, Use use, class Pointer> struct Redirected;
template <int row, Use use, class... Parameters> struct Redirected<row, use, CUresult (*)(Parameters...)> {
    static inline void* real;

    static CUresult call(Parameters... arguments) {
        if (use == Use::cleanup) context_is_gone();  // which borrows it. The driver answers for one that is gone
        [[maybe_unused]] CUlaunchConfig copy;
        cudaError_t status = use == Use::legacy_work ? begin_legacy_work() : cudaSuccess;
        ((status = status ? status : redirect(use, arguments, copy)), ...);
        if (status) return static_cast<CUresult>(status);
        return reinterpret_cast<CUresult (*)(Parameters...)>(__atomic_load_n(&real, __ATOMIC_RELAXED))(arguments...);
    }
};

struct Redirection {
    const char* name;
    int since;  // the CUDA that brought this version of the function
    const char* symbol;
    void** real;
    void* ours;
};

// The build lists them from the toolkit's cudaTypedefs.h, with each function's versions in rising order.
const Redirection redirections[] = {
#define REDIRECT(name, since, symbol, use) \
    {#name, since, #symbol, &Redirected<__LINE__, Use::use, PFN_##name##_v##since>::real, \
     reinterpret_cast<void*>(Redirected<__LINE__, Use::use, PFN_##name##_v##since>::call)},
#include "redirections.inc"
#undef REDIRECT
};

// The function that is called is the one with no suffix for a per-thread stream, since that stream is replaced.
void* ours_for(const Redirection& redirection, void* real) {
    __atomic_store_n(redirection.real, real, __ATOMIC_RELAXED);
    return redirection.ours;
}

bool is_symbol(const char* name, const char* symbol) {
    size_t length = strlen(symbol);
    if (strncmp(name, symbol, length)) return false;
    return !name[length] || !strcmp(name + length, "_ptsz") || !strcmp(name + length, "_ptds");
}

// Each version of a function that came after the oldest driver. The build lists them from cudaTypedefs.h.
const struct {
    const char* name;
    int since;
} changes[] = {
#include "changes.inc"
};

bool changes_between(const char* name, int older, int newer) {
    for (const auto& change : changes)
        if (older < change.since && change.since <= newer && !strcmp(name, change.name)) return true;
    return false;
}

CUresult first_get_proc_address(const char* name, void** function, int version, cuuint64_t flags) {
    CUresult status = cuGetProcAddress(name, function, version, flags, nullptr);
    return status || *function ? status : CUDA_ERROR_NOT_FOUND;
}

}  // namespace

DEFINE(CUresult, cuGetProcAddress)(const char* name, void** function, int version, cuuint64_t flags,
                                   CUdriverProcAddressQueryResult* result) {
    // Code asks for its toolkit's version, which an older driver refuses even where the function is the same.
    int drivers;
    if (name && function && version <= CUDA_VERSION && !DEVICE(cuDriverGetVersion)(&drivers) && drivers < version) {
        if (changes_between(name, drivers, version)) {
            *function = nullptr;
            if (!result) return CUDA_ERROR_NOT_FOUND;
            *result = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
            return CUDA_SUCCESS;
        }
        version = drivers;
    }
    CUresult status = DEVICE(cuGetProcAddress)(name, function, version, flags, result);
    if (status || !*function) return status;
    if (!strcmp(name, "cuGetProcAddress")) {
        if (version >= 12000) *function = reinterpret_cast<void*>(cuGetProcAddress);
        else *function = reinterpret_cast<void*>(first_get_proc_address);
        return status;
    }
    const Redirection* newest = nullptr;
    for (const Redirection& redirection : redirections)
        if (redirection.since <= version && !strcmp(name, redirection.name)) newest = &redirection;
    // A driver that is newer than the toolkit can have a version whose parameters are not known here.
    void* known = nullptr;
    if (newest) DEVICE(cuGetProcAddress)(name, &known, newest->since, flags, nullptr);
    if (!known || (known != *function && version > CUDA_VERSION)) return status;
    status = DEVICE(cuGetProcAddress)(name, &known, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr);
    if (!status && known) *function = ours_for(*newest, known);
    return status;
}

extern "C" void* __wrap_dlsym(void* library, const char* name) {
    void* found = real_dlsym(library, name);
    if (!found || strncmp(name, "cu", 2)) return found;
    if (!strcmp(name, "cuGetProcAddress_v2")) return reinterpret_cast<void*>(cuGetProcAddress);
    if (!strcmp(name, "cuGetProcAddress")) return reinterpret_cast<void*>(first_get_proc_address);
    for (const Redirection& redirection : redirections) {
        void* real = is_symbol(name, redirection.symbol) ? real_dlsym(library, redirection.symbol) : nullptr;
        if (real) return ours_for(redirection, real);
    }
    return found;
}

// 12.4 lacks the first of these.
extern "C" {
cudaError_t cudaGetDriverEntryPointByVersion(const char*, void**, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*);
cudaError_t cudaGetDriverEntryPoint(const char*, void**, unsigned long long, cudaDriverEntryPointQueryResult*);
}

API(cudaGetDriverEntryPointByVersion)(const char* name, void** function, unsigned version, unsigned long long flags,
                                      cudaDriverEntryPointQueryResult* result) {
    auto converted = reinterpret_cast<CUdriverProcAddressQueryResult*>(result);
    return report(cuGetProcAddress(name, function, version, flags, converted));
}

API(cudaGetDriverEntryPoint)(const char* name, void** function, unsigned long long flags,
                             cudaDriverEntryPointQueryResult* result) {
    return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, result);
}
