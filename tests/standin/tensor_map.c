/* Tiled tensor maps. The real encoding is opaque; this one holds the arguments, for `standin.tensor_map` to read. */
#include "standin.h"

typedef struct {
    char magic[8];
    uint64_t address;
    uint8_t type, rank, interleave, swizzle, promotion, fill;
    uint64_t dims[5], strides[4];
    uint16_t box[5], steps[5];
} Tiled;

/* cuda.h names these only from 12.8 on. */
enum { U4_ALIGN8 = 13, U4_ALIGN16, U6_ALIGN16 };
enum { SWIZZLE_ATOM_32 = 4, SWIZZLE_ATOM_32_FLIP, SWIZZLE_ATOM_64 };

static const unsigned element_bits[] = {8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 4, 6};

EXPORT _Atomic bool standin_unaligned_maps;

static CUresult check_packed(const Tiled *map) {
    if (map->type == U4_ALIGN8) REQUIRE(map->dims[0] % 2 == 0, INVALID_VALUE);
    if (map->type < U4_ALIGN16) return CUDA_SUCCESS;
    bool six = map->type == U6_ALIGN16;
    REQUIRE(map->dims[0] % 128 == 0 && map->box[0] == 128 && !(six && map->interleave), INVALID_VALUE);
    REQUIRE(!map->swizzle || map->swizzle == CU_TENSOR_MAP_SWIZZLE_128B || map->swizzle == SWIZZLE_ATOM_32 ||
                (six && map->swizzle == SWIZZLE_ATOM_64), INVALID_VALUE);
    return CUDA_SUCCESS;
}

/* Strides need not nest: CUTLASS describes permuted views, and gives a lone batch the stride 0. */
static CUresult check_layout(const Tiled *map) {
    unsigned alignment = map->interleave == CU_TENSOR_MAP_INTERLEAVE_32B || map->type >= U4_ALIGN16 ? 32 : 16;
    REQUIRE(map->address && map->address % alignment == 0, INVALID_VALUE);
    for (int i = 1; i < map->rank; i++) {
        uint64_t stride = map->strides[i - 1];
        REQUIRE(stride % alignment == 0 && stride < 1ull << 40 && (stride || map->dims[i] == 1), INVALID_VALUE);
    }
    return CUDA_SUCCESS;
}

static CUresult check_box(const Tiled *map) {
    unsigned bits = map->box[0] * element_bits[map->type];
    if (map->interleave) {
        REQUIRE(map->rank >= 3, INVALID_VALUE);
        REQUIRE(map->interleave != CU_TENSOR_MAP_INTERLEAVE_32B || map->swizzle == CU_TENSOR_MAP_SWIZZLE_32B,
                INVALID_VALUE);
    } else {
        REQUIRE(bits % 128 == 0, INVALID_VALUE);
        REQUIRE(!map->swizzle || bits / 8 <= MIN(16u << map->swizzle, 128), INVALID_VALUE);
    }
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *dims, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    ENTER_CONTEXT(context);
    REQUIRE(gpus[context->device] >= 90, NOT_SUPPORTED);
    volatile uintptr_t where = (uintptr_t)result; /* or the compiler would trust the type's alignment */
    REQUIRE(where && (where % 64 == 0 || standin_unaligned_maps) && rank >= 1 && rank <= 5, INVALID_VALUE);
    REQUIRE(dims && box && steps && (strides || rank == 1), INVALID_VALUE);
    REQUIRE(type < COUNT(element_bits) && interleave <= CU_TENSOR_MAP_INTERLEAVE_32B, INVALID_VALUE);
    REQUIRE((unsigned)swizzle <= SWIZZLE_ATOM_64 && promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, INVALID_VALUE);
    bool floating = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16 && type <= CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ;
    REQUIRE(!fill || (floating && fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA), INVALID_VALUE);

    union { Tiled map; uint8_t bytes[128]; } out = {.bytes = "TILEDMAP"};
    Tiled *map = &out.map;
    map->address = (uintptr_t)address;
    memcpy(&map->type, (uint8_t[]){type, rank, interleave, swizzle, promotion, fill}, 6);
    for (unsigned i = 0; i < rank; i++) {
        REQUIRE(dims[i] && dims[i] <= 1ull << 32 && box[i] && box[i] <= 256, INVALID_VALUE);
        REQUIRE(steps[i] && steps[i] <= 8, INVALID_VALUE);
        map->dims[i] = dims[i];
        map->box[i] = box[i];
        map->steps[i] = steps[i];
        if (i) map->strides[i - 1] = strides[i - 1];
    }
    TRY(check_packed(map) ?: check_layout(map) ?: check_box(map));
    memcpy((void *)where, out.bytes, sizeof out.bytes);
    return CUDA_SUCCESS;
}
