/* Kernels and globals of a cubin: an ELF file whose .nv.info sections describe the kernels.
 *
 * Those sections hold records of <u8 format, u8 attribute, u16 value>. In format 4 the value is the
 * length of a payload that follows.
 */
#include "standin.h"
#include <elf.h>

enum { ENTRY_POINT = 0x10, RESERVED_SHARED = 1024 };
enum {
    MAX_THREADS_INFO = 0x05, FRAME = 0x11, PARAM = 0x17, REGISTERS = 0x2f, TOOLKIT = 0x37, CLUSTER = 0x3d,
    LARGE_PARAM = 0x45,
    COMPAT_A_TARGET = 0x09, /* in .nv.compat */
};

typedef struct {
    Bytes file, section_names;
    Elf64_Ehdr header;
} Cubin;

typedef struct {
    unsigned attribute, value;
    Bytes payload;
} Record;

static bool next_record(Bytes *rest, Record *record) {
    unsigned value = field(*rest, 2, 2), length = field(*rest, 0, 1) == 4 ? value : 0;
    *record = (Record){field(*rest, 1, 1), value, slice(*rest, 4, length)};
    if (!record->payload.data) return false;
    *rest = slice(*rest, 4 + length, rest->size - 4 - length);
    return true;
}

static Elf64_Shdr section(const Cubin *cubin, size_t index) {
    Elf64_Shdr header = {0};
    if (index < cubin->header.e_shnum)
        memcpy(&header, cubin->file.data + cubin->header.e_shoff + index * sizeof header, sizeof header);
    return header;
}

static Bytes contents(const Cubin *cubin, Elf64_Shdr header) {
    return slice(cubin->file, header.sh_offset, header.sh_size);
}

static const char *string(Bytes table, size_t offset) {
    bool inside = offset < table.size && memchr(table.data + offset, 0, table.size - offset);
    return inside ? (const char *)table.data + offset : "";
}

/* The section named prefix + rest, or an empty one. */
static Elf64_Shdr named(const Cubin *cubin, const char *prefix, const char *rest) {
    size_t length = strlen(prefix);
    for (size_t i = 0; i < cubin->header.e_shnum; i++) {
        const char *name = string(cubin->section_names, section(cubin, i).sh_name);
        if (!strncmp(name, prefix, length) && !strcmp(name + length, rest)) return section(cubin, i);
    }
    return (Elf64_Shdr){0};
}

static Target target_of(const Cubin *cubin) {
    unsigned flags = cubin->header.e_flags;
    if (cubin->header.e_ident[EI_ABIVERSION] < 8) return (Target){false, flags & 0xff, flags & 0x800 ? 'a' : 0};

    Target target = {false, flags >> 8 & 0xff, flags & 0x8 ? 'a' : 0};
    Record record;
    for (Bytes rest = contents(cubin, named(cubin, ".nv.compat", "")); next_record(&rest, &record);)
        if (record.attribute == COMPAT_A_TARGET && record.value) target.suffix = 'a';
    return target;
}

static CUresult parse_kernel(const Cubin *cubin, const char *symbol, size_t symbol_index, Image *image) {
    Kernel *kernel = add_kernel(image, symbol, strlen(symbol));
    kernel->shared = named(cubin, ".nv.shared.", symbol).sh_size;
    if (image->target.capability >= 90 && kernel->shared >= RESERVED_SHARED) kernel->shared -= RESERVED_SHARED;

    Record record;
    Bytes rest = contents(cubin, named(cubin, ".nv.info", ""));
    while (next_record(&rest, &record)) {
        if (field(record.payload, 0, 4) != symbol_index) continue;
        if (record.attribute == REGISTERS) kernel->registers = field(record.payload, 4, 1);
        if (record.attribute == FRAME) kernel->local = field(record.payload, 4, 4);
    }

    rest = contents(cubin, named(cubin, ".nv.info.", symbol));
    REQUIRE(rest.size, INVALID_IMAGE);
    while (next_record(&rest, &record)) {
        unsigned x = field(record.payload, 0, 4), y = field(record.payload, 4, 4), z = field(record.payload, 8, 4);
        switch (record.attribute) {
        case PARAM: set_param(kernel, y & 0xffff, (Param){y >> 16, z >> 18}); break;
        case LARGE_PARAM: set_param(kernel, y & 0xffff, (Param){y >> 16, z & 0xffff}); break;
        case MAX_THREADS_INFO: kernel->thread_bound = x * y * z; break;
        case CLUSTER: memcpy(kernel->cluster, (unsigned[]){x, y, z}, sizeof kernel->cluster); break;
        case TOOLKIT: image->least_driver = x / 10 * 1000; break; /* any driver of that major version */
        }
    }
    REQUIRE(!rest.size, INVALID_IMAGE);
    return CUDA_SUCCESS;
}

/* A bare cubin ends with its two tables of headers. */
size_t cubin_size(const void *data) {
    Elf64_Ehdr header;
    memcpy(&header, data, sizeof header);
    size_t sections = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
    size_t segments = header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr);
    size_t size = sections > segments ? sections : segments;
    return is_mapped(data, size) ? size : 0;
}

CUresult parse_cubin(Bytes file, Image *image) {
    Cubin cubin = {file};
    REQUIRE(file.size >= sizeof cubin.header && !memcmp(file.data, ELFMAG, SELFMAG), INVALID_IMAGE);
    memcpy(&cubin.header, file.data, sizeof cubin.header);
    REQUIRE(cubin.header.e_machine == EM_CUDA && cubin.header.e_type == ET_EXEC, INVALID_IMAGE);
    REQUIRE(slice(file, cubin.header.e_shoff, cubin.header.e_shnum * sizeof(Elf64_Shdr)).data, INVALID_IMAGE);
    cubin.section_names = contents(&cubin, section(&cubin, cubin.header.e_shstrndx));
    image->target = target_of(&cubin);
    image->constant_bytes = named(&cubin, ".nv.constant3", "").sh_size;

    Elf64_Shdr table = named(&cubin, ".symtab", "");
    Bytes symbols = contents(&cubin, table), names = contents(&cubin, section(&cubin, table.sh_link));
    REQUIRE(symbols.size && names.size, INVALID_IMAGE);
    for (size_t i = 0; i < symbols.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, symbols.data + i * sizeof symbol, sizeof symbol);
        const char *name = string(names, symbol.st_name);
        const char *home = string(cubin.section_names, section(&cubin, symbol.st_shndx).sh_name);
        int type = ELF64_ST_TYPE(symbol.st_info);
        if (type == STT_FUNC && symbol.st_other & ENTRY_POINT) TRY(parse_kernel(&cubin, name, i, image));
        if (type == STT_OBJECT && (!strncmp(home, ".nv.global", 10) || !strncmp(home, ".nv.constant", 12)))
            add_global(image, name, strlen(name), symbol.st_size);
    }
    return CUDA_SUCCESS;
}
