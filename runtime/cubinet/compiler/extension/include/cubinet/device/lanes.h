// A thread's place in its warp, and fields of bits.
#pragma once

#include <cubinet/support/macros.h>

namespace at::cuda {

// Only the low byte of a position or a length counts.
template <class Word>
struct Bitfield {
    C10_HOST_DEVICE static Word getBitfield(Word word, int position, int length) {
        return (position & 0xFF) < width ? word >> (position & 0xFF) & ones(length) : 0;
    }
    C10_HOST_DEVICE static Word setBitfield(Word word, Word field, int position, int length) {
        if ((position & 0xFF) >= width) return word;
        Word mask = ones(length) << (position & 0xFF);
        return (word & ~mask) | (field << (position & 0xFF) & mask);
    }

private:
    static_assert(Word(-1) > 0 && sizeof(Word) >= 4, "a Bitfield is of an unsigned type with 32 or 64 bits");
    static constexpr int width = 8 * sizeof(Word);
    C10_HOST_DEVICE static Word ones(int length) {
        return (length & 0xFF) < width ? (Word(1) << (length & 0xFF)) - 1 : ~Word(0);
    }
};

#ifdef __CUDACC__
#define CUBINET_REGISTER(Type, function, name) \
    __device__ __forceinline__ Type function() { \
        Type value; \
        asm("mov.u32 %0, %%" #name ";" : "=r"(value)); \
        return value; \
    }
CUBINET_REGISTER(int, getLaneId, laneid)
CUBINET_REGISTER(unsigned, getLaneMaskLt, lanemask_lt)
CUBINET_REGISTER(unsigned, getLaneMaskLe, lanemask_le)
CUBINET_REGISTER(unsigned, getLaneMaskGt, lanemask_gt)
CUBINET_REGISTER(unsigned, getLaneMaskGe, lanemask_ge)
#undef CUBINET_REGISTER
#endif

}  // namespace at::cuda
