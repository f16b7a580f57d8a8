// Turns the number of an element into its offset in each of some operands, which share sizes but not strides.
#pragma once

#include <cubinet/device/divider.h>
#include <cubinet/errors.h>

#include <array>
#include <type_traits>

constexpr int MAX_DIMS = 25;

// The first dimension varies fastest. With `element_sizes`, strides are in bytes and offsets are in elements.
template <int Operands, class Index = uint32_t, bool IsSigned = false>
struct OffsetCalculator {
    using stride_t = std::conditional_t<IsSigned, std::make_signed_t<Index>, Index>;
    using offset_type = std::array<stride_t, Operands ? Operands : 1>;

    OffsetCalculator(int dimensions, const int64_t* sizes, const int64_t* const* strides,
                     const int64_t* element_sizes = nullptr)
        : dims(dimensions) {
        TORCH_CHECK(dims <= MAX_DIMS, "tensor has too many (>", MAX_DIMS, ") dims");
        for (int dim = 0; dim < dims; dim++) sizes_[dim] = static_cast<Index>(sizes[dim]);
        for (int operand = 0; operand < Operands; operand++) {
            int64_t unit = element_sizes ? element_sizes[operand] : 1;
            for (int dim = 0; dim < dims; dim++) {
                strides_[dim][operand] = static_cast<stride_t>(strides[operand][dim] / unit);
            }
        }
    }

    C10_HOST_DEVICE offset_type get(Index element) const {
        offset_type offsets = {};
#ifdef __CUDA_ARCH__
#pragma unroll  // so that a kernel reads the arrays straight from its parameter
#endif
        for (int dim = 0; dim < MAX_DIMS; dim++) {
            if (dim == dims) break;
            auto [outer, position] = sizes_[dim].divmod(element);
            element = outer;
            for (int operand = 0; operand < Operands; operand++) offsets[operand] += position * strides_[dim][operand];
        }
        return offsets;
    }

    int dims;
    at::cuda::detail::IntDivider<Index> sizes_[MAX_DIMS];
    stride_t strides_[MAX_DIMS][Operands ? Operands : 1];
};

// For operands that are all contiguous.
template <int Operands, class Index = uint32_t>
struct TrivialOffsetCalculator {
    using offset_type = std::array<Index, Operands ? Operands : 1>;

    C10_HOST_DEVICE offset_type get(Index element) const {
        offset_type offsets = {};
        for (int operand = 0; operand < Operands; operand++) offsets[operand] = element;
        return offsets;
    }
};
