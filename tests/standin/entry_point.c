/* Finding a function by its plain name and a CUDA version. There are no per-thread variants. */
#include "standin.h"
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

/* A function's versions are in rising order. */
static const struct { const char *name; int since; const char *symbol; } versions[] = {
#include "versions.inc"
};

enum { OLDEST_DRIVER = 12000 }; /* every driver that is played has the functions that this one had */
enum { VISIBLE = 1, HIDDEN = 0x8002 };

static void *dynamic_table(ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != tag) entry++;
    return (void *)entry->d_un.d_ptr;
}

/* Makes dlsym fail for each function that came after `driver`, by giving its symbol a hidden version.
 *
 * The dynamic linker still binds such a symbol. So PyCUDA, which is built for a newer driver, can be imported.
 */
void hide_functions_after(int driver) {
    static int newest_visible = CUDA_VERSION;
    driver = MAX(OLDEST_DRIVER, MIN(driver, CUDA_VERSION));
    if (driver == newest_visible) return;
    newest_visible = driver;

    const ElfW(Sym) *symbols = dynamic_table(DT_SYMTAB);
    const char *names = dynamic_table(DT_STRTAB);
    ElfW(Half) *symbol_versions = dynamic_table(DT_VERSYM);
    size_t count = ((const ElfW(Word) *)dynamic_table(DT_HASH))[1];
    size_t skew = (uintptr_t)symbol_versions % getpagesize(), size = skew + count * sizeof *symbol_versions;
    if (mprotect((char *)symbol_versions - skew, size, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    for (size_t row = 0; row < COUNT(versions); row++)
        for (size_t i = 0; i < count && versions[row].since > OLDEST_DRIVER; i++)
            if (!strcmp(names + symbols[i].st_name, versions[row].symbol))
                symbol_versions[i] = versions[row].since <= driver ? VISIBLE : HIDDEN;
}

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
