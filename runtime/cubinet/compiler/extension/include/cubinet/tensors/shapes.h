// Arithmetic on sizes and strides: wrapping dimensions, broadcasting, and overlap.
#pragma once

#include <c10/util/SmallVector.h>
#include <cubinet/tensor.h>

namespace c10 {
using SymDimVector = DimVector;
}  // namespace c10

namespace at {

using c10::maybe_wrap_dim;
int64_t maybe_wrap_dim(int64_t dim, TensorList tensors);

template <class Container>
void maybe_wrap_dims(Container& dims, int64_t dimensions, bool wrap_scalar = true) {
    for (auto& dim : dims) dim = maybe_wrap_dim(dim, dimensions, wrap_scalar);
}

// The shape that two broadcast to.
std::vector<int64_t> infer_size(IntArrayRef first, IntArrayRef second);
// The shape with its one -1 worked out.
std::vector<int64_t> infer_size(IntArrayRef shape, int64_t numel);
template <class Second = IntArrayRef, class Result = DimVector>
Result infer_size_dimvector(IntArrayRef first, const Second& second) {
    std::vector<int64_t> sizes = infer_size(first, second);
    return Result(sizes.begin(), sizes.end());
}
bool is_expandable_to(IntArrayRef shape, IntArrayRef desired);
bool are_expandable(IntArrayRef first, IntArrayRef second);

MaybeOwned<Tensor> expand_size(const Tensor& tensor, IntArrayRef sizes, const char* caller = nullptr);
MaybeOwned<Tensor> expand_inplace(const Tensor& like, const Tensor& tensor, const char* caller = nullptr);
std::vector<Tensor> expand_outplace(TensorList tensors);
Tensor sum_to(Tensor tensor, IntArrayRef shape, bool always_return_non_view = false);

// These are templates so that a source which does not use them makes no tuples.
template <class Owned = MaybeOwned<Tensor>>
std::tuple<Owned, Owned> expand_inplace(const Tensor& like, const Tensor& first, const Tensor& second,
                                        const char* caller = nullptr) {
    return {expand_inplace(like, first, caller), expand_inplace(like, second, caller)};
}
template <class Owned = MaybeOwned<Tensor>>
std::tuple<Owned, Owned> expand_outplace(const Tensor& first, const Tensor& second, const char* caller = nullptr) {
    std::vector<int64_t> sizes = infer_size(first.sizes(), second.sizes());
    return {expand_size(first, sizes, caller), expand_size(second, sizes, caller)};
}
template <class Owned = MaybeOwned<Tensor>>
std::tuple<Owned, Owned, Owned> expand_outplace(const Tensor& first, const Tensor& second, const Tensor& third,
                                                const char* caller = nullptr) {
    std::vector<int64_t> sizes = infer_size(infer_size(first.sizes(), second.sizes()), third.sizes());
    return {expand_size(first, sizes, caller), expand_size(second, sizes, caller), expand_size(third, sizes, caller)};
}

// Merges the dimensions that are contiguous with each other, and drops those of size 1, but leaves `excluded` alone.
// Returns where that one now is, and how many there are.
template <class Index>
std::pair<int64_t, int64_t> collapse_dims(Index* sizes, Index* strides, int64_t dimensions, int excluded = -1) {
    TORCH_CHECK(excluded >= -1 && excluded < dimensions, "expected excluded dim between -1 and dims - 1");
    int64_t count = 0, moved_to = -1;
    for (int64_t at = 0; at < dimensions; at++) {
        if (at != excluded && sizes[at] == 1) continue;
        bool can_merge = at != excluded && count - 1 != moved_to && strides[count - 1] == sizes[at] * strides[at];
        if (can_merge) sizes[count - 1] *= sizes[at];
        else sizes[count++] = sizes[at];
        strides[count - 1] = strides[at];
        if (at == excluded) moved_to = count - 1;
    }
    if (count > 1 || (count == 1 && sizes[0] != 1)) return {moved_to, count};
    sizes[0] = strides[0] = 1;
    return {0, 1};
}

enum class MemOverlap { No, Yes, TooHard };
enum class MemOverlapStatus { Full, Partial, No, TooHard };

MemOverlap has_internal_overlap(const TensorBase& tensor);
MemOverlapStatus get_overlap_status(const TensorBase& first, const TensorBase& second);
void assert_no_internal_overlap(const TensorBase& tensor);
void assert_no_partial_overlap(const TensorBase& first, const TensorBase& second);
void assert_no_overlap(const TensorBase& first, const TensorBase& second);

namespace detail {
std::vector<int64_t> defaultStrides(IntArrayRef sizes);
}
namespace native {
bool canUse32BitIndexMath(const TensorBase& tensor, int64_t limit = INT32_MAX);
}
namespace cuda::detail {
using native::canUse32BitIndexMath;
bool maybeOverlappingIndices(const TensorBase& tensor);
}  // namespace cuda::detail

}  // namespace at
