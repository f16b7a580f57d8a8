/* Recognising an image, choosing among a fatbin's entries, and decompressing.
 *
 * A fatbin is <u32 magic, u16 version, u16 header size, u64 size of the entries>, then entries.
 * An entry is a header, with the fields that `Entry` names, then its payload. Nothing has a checksum.
 */
#include "standin.h"
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct __attribute__((packed)) {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t payload_size;
    uint32_t compressed_size, options_offset;
    uint16_t minor, major;
    uint32_t capability, name_offset, name_size;
    uint64_t flags, reserved, plain_size;
} Entry;

enum { KIND_PTX = 1, KIND_CUBIN = 2, MAX_IMAGE = 1 << 30, ZSTD_DRIVER = 12040 };
enum { FLAG_LZ4 = 0x2000, FLAG_ZSTD = 0x8000, FLAG_A = 0x100000, FLAG_F = 0x200000 };

Kernel *add_kernel(Image *image, const char *symbol, size_t length) {
    Kernel *kernel = malloc(sizeof *kernel);
    *kernel = (Kernel){.next = image->kernels, .symbol = strndup(symbol, length)};
    return image->kernels = kernel;
}

Global *add_global(Image *image, const char *symbol, size_t length, size_t size) {
    Global *global = malloc(sizeof *global);
    *global = (Global){.next = image->globals, .symbol = strndup(symbol, length), .size = size};
    return image->globals = global;
}

void set_param(Kernel *kernel, unsigned index, Param param) {
    if (index >= kernel->param_count) {
        kernel->params = realloc(kernel->params, (index + 1) * sizeof param);
        while (kernel->param_count <= index) kernel->params[kernel->param_count++] = (Param){0};
    }
    kernel->params[index] = param;
    if (param.offset + param.size > kernel->param_bytes) kernel->param_bytes = param.offset + param.size;
}

void free_image(Image *image) {
    for (Kernel *kernel; (kernel = image->kernels); free(kernel)) {
        image->kernels = kernel->next;
        free(kernel->symbol);
        free(kernel->params);
    }
    for (Global *global; (global = image->globals); free(global)) {
        image->globals = global->next;
        free(global->symbol);
    }
    free(image->text);
    image->text = NULL;
}

/* Images come without a length, so a damaged size field must not send us into unmapped memory. */
bool is_mapped(const void *data, size_t size) {
    size_t skew = (uintptr_t)data % getpagesize();
    return size < MAX_IMAGE && !msync((char *)data - skew, size + skew, MS_ASYNC);
}

static bool is_tegra(int capability) {
    return capability == 72 || capability == 87 || capability == 101 || capability == 110;
}

static bool runs_on(Target target, int capability) {
    if (target.capability == capability) return true;
    if (target.capability > capability || target.suffix == 'a') return false;
    if (target.ptx && !target.suffix) return true;
    return target.capability / 10 == capability / 10 && !is_tegra(target.capability) && !is_tegra(capability);
}

/* A length of 15 in an LZ4 token goes on in the bytes that follow. */
static size_t lz4_length(Bytes in, size_t *at, size_t length) {
    if (length == 15)
        for (unsigned more = 255; more == 255; length += more) more = field(in, (*at)++, 1);
    return length;
}

static bool decode_lz4(Bytes in, uint8_t *out, size_t size) {
    size_t at = 0, done = 0;
    while (at < in.size) {
        unsigned token = in.data[at++];
        size_t length = lz4_length(in, &at, token >> 4);
        if (!slice(in, at, length).data || length > size - done) return false;
        memcpy(out + done, in.data + at, length);
        at += length;
        done += length;
        if (at == in.size) break;

        size_t distance = field(in, at, 2);
        at += 2;
        length = lz4_length(in, &at, token & 15) + 4;
        if (!distance || distance > done || length > size - done) return false;
        for (; length--; done++) out[done] = out[done - distance];
    }
    return done == size;
}

static size_t (*zstd_decompress)(void *, size_t, const void *, size_t);

static void load_zstd(void) {
    void *library = dlopen("libzstd.so.1", RTLD_NOW);
    if (library && (zstd_decompress = dlsym(library, "ZSTD_decompress"))) return;
    fprintf(stderr, "the stand-in for libcuda needs libzstd: %s\n", dlerror());
    abort();
}

static bool decode_zstd(Bytes in, uint8_t *out, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_zstd);
    return zstd_decompress(out, size, in.data, in.size) == size;
}

static Target target_of(const Entry *entry) {
    char suffix = entry->flags & FLAG_A ? 'a' : entry->flags & FLAG_F ? 'f' : 0;
    return (Target){entry->kind == KIND_PTX, entry->capability, suffix};
}

/* Machine code beats PTX, then the newer target wins, then the more specific one. */
static long rank(Target target) { return !target.ptx * 10000 + target.capability * 2L + !!target.suffix; }

static CUresult parse_entry(const Entry *entry, int capability, Image *image) {
    Bytes payload = {(const uint8_t *)entry + entry->header_size, entry->payload_size};
    bool compressed = entry->flags & (FLAG_LZ4 | FLAG_ZSTD);
    size_t size = compressed ? entry->plain_size : payload.size;
    if (compressed) payload = slice(payload, 0, entry->compressed_size);
    REQUIRE(payload.data && size < MAX_IMAGE, INVALID_IMAGE);

    uint8_t *plain = calloc(1, size + 1);
    CUresult status = CUDA_ERROR_INVALID_IMAGE;
    if (!compressed) memcpy(plain, payload.data, size);
    if (!compressed || (entry->flags & FLAG_LZ4 ? decode_lz4 : decode_zstd)(payload, plain, size))
        status = entry->kind == KIND_PTX ? parse_ptx((char *)plain, capability, image)
                                         : parse_cubin((Bytes){plain, size}, image);
    free(plain);
    TRY(status);
    REQUIRE(image->target.capability == (int)entry->capability, INVALID_IMAGE);
    if (entry->kind == KIND_PTX) image->least_driver = MAX(image->least_driver, ptx_driver(entry->major, entry->minor));
    image->target = target_of(entry); /* a cubin does not say that it is an `f` target */
    return CUDA_SUCCESS;
}

static CUresult parse_fatbin(const uint8_t *data, int capability, int driver, Image *image) {
    Bytes header = {data, 16}, entries = {data + 16, field(header, 8, 8)};
    REQUIRE((uintptr_t)data % 8 == 0, INVALID_IMAGE); /* as nvcc aligns those that it embeds */
    REQUIRE(field(header, 4, 2) == 1 && field(header, 6, 2) == header.size, INVALID_IMAGE);
    REQUIRE(entries.size && is_mapped(entries.data, entries.size), INVALID_IMAGE);
    const Entry *best = NULL;
    for (size_t at = 0; at < entries.size;) {
        const Entry *entry = (const Entry *)slice(entries, at, sizeof *entry).data;
        REQUIRE(entry && entry->header_size >= sizeof *entry, INVALID_IMAGE);
        REQUIRE(slice(entries, at + entry->header_size, entry->payload_size).data, INVALID_IMAGE);
        at += entry->header_size + entry->payload_size;
        if (entry->kind != KIND_PTX && entry->kind != KIND_CUBIN) continue;
        Target target = target_of(entry);
        if (runs_on(target, capability) && (!best || rank(target) > rank(target_of(best)))) best = entry;
    }
    REQUIRE(best, NO_BINARY_FOR_GPU);
    REQUIRE(!(best->flags & FLAG_ZSTD) || driver >= ZSTD_DRIVER, INVALID_IMAGE);
    return parse_entry(best, capability, image);
}

/* The caller frees the image even on failure. */
CUresult read_image(const void *data, int capability, int driver, Image *image) {
    if (!strncmp(data, "\x50\xed\x55\xba", 4)) TRY(parse_fatbin(data, capability, driver, image));
    else if (!strncmp(data, ELFMAG, SELFMAG)) TRY(parse_cubin((Bytes){data, cubin_size(data)}, image));
    else if (strstr(data, ".version")) TRY(parse_ptx(data, capability, image));
    else return CUDA_ERROR_INVALID_IMAGE;

    REQUIRE(runs_on(image->target, capability), NO_BINARY_FOR_GPU);
    if (image->least_driver <= driver) return CUDA_SUCCESS;
    return image->target.ptx ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION : CUDA_ERROR_INVALID_IMAGE;
}
