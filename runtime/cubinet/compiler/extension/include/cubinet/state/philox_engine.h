// Philox4x32 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"), which gives the numbers of cuRAND's.
#pragma once

#include <c10/macros/Macros.h>

#include <cmath>
#include <cstdint>

namespace at {

class philox_engine {
public:
    // The offset counts blocks of four numbers.
    C10_HOST_DEVICE explicit philox_engine(uint64_t seed = 67280421310721, uint64_t subsequence = 0, uint64_t offset = 0)
        : seed_(seed), subsequence_(subsequence), offset_(offset) {}

    C10_HOST_DEVICE void reset_state(uint64_t seed = 67280421310721, uint64_t subsequence = 0) {
        *this = philox_engine(seed, subsequence);
    }
    C10_HOST_DEVICE void set_offset(uint64_t offset) { offset_ = offset; }
    C10_HOST_DEVICE uint64_t get_offset() const { return offset_; }
    C10_HOST_DEVICE void incr() { incr_n(1); }
    C10_HOST_DEVICE void incr_n(uint64_t blocks) {
        offset_ += blocks;
        if (offset_ < blocks) subsequence_++;
    }

    C10_HOST_DEVICE uint32_t operator()(int32_t rounds = 10) {
        if (!used_) next_block(rounds);
        uint32_t number = block_[used_];
        used_ = (used_ + 1) % 4;
        return number;
    }

    // A normal number, by the Box-Muller transform of a block's first two.
    float randn(uint32_t rounds) {
        if (!used_) next_block(static_cast<int32_t>(rounds));
        double radius = std::sqrt(-2.0 * std::log(1 - fraction(block_[0])));
        return static_cast<float>(radius * std::cos(2.0 * M_PI * (1 - fraction(block_[1]))));
    }

private:
    static float fraction(uint32_t bits) { return static_cast<float>(bits & INT32_MAX) * 4.6566127342e-10f; }
    C10_HOST_DEVICE static uint32_t low(uint64_t number) { return static_cast<uint32_t>(number); }
    C10_HOST_DEVICE static uint32_t high(uint64_t number) { return static_cast<uint32_t>(number >> 32); }

    C10_HOST_DEVICE void next_block(int32_t rounds) {
        block_[0] = low(offset_);
        block_[1] = high(offset_);
        block_[2] = low(subsequence_);
        block_[3] = high(subsequence_);
        for (uint32_t round = 0; round < static_cast<uint32_t>(rounds); round++) {
            uint64_t first = uint64_t{0xD2511F53} * block_[0];
            uint64_t second = uint64_t{0xCD9E8D57} * block_[2];
            block_[0] = high(second) ^ block_[1] ^ (low(seed_) + round * 0x9E3779B9u);
            block_[1] = low(second);
            block_[2] = high(first) ^ block_[3] ^ (high(seed_) + round * 0xBB67AE85u);
            block_[3] = low(first);
        }
        incr();
    }

    uint64_t seed_, subsequence_, offset_;
    uint32_t block_[4] = {};
    uint32_t used_ = 0;
};

using Philox4_32 = philox_engine;

}  // namespace at
