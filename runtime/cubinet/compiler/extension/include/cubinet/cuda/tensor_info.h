// TensorInfo: a tensor's address, sizes and strides, as a kernel's argument.
#pragma once

#include <c10/macros/Macros.h>
#include <cubinet/tensors/shapes.h>

#define MAX_TENSORINFO_DIMS 25

namespace at::cuda::detail {

template <class T, class Index>
struct TensorInfo {
    TensorInfo() : data(nullptr), dims(0) {}
    template <class Number>
    TensorInfo(T* address, int dimensions, const Number* its_sizes, const Number* its_strides)
        : data(address), dims(dimensions) {
        TORCH_CHECK(dims < MAX_TENSORINFO_DIMS, "CUDA Tensors cannot have more than 25 dimensions");
        for (int at = 0; at < dims; at++) {
            sizes[at] = static_cast<Index>(its_sizes[at]);
            strides[at] = static_cast<Index>(its_strides[at]);
        }
    }

    void reduceDim(int dim) {
        TORCH_CHECK(dim >= 0 && dim < dims, "expected dim between 0 and dims - 1");
        sizes[dim] = 1;
    }
    // Returns where the excluded dimension now is.
    int collapseDims(int excluded = -1) {
        auto [moved_to, count] = collapse_dims(sizes, strides, dims, excluded);
        dims = static_cast<int>(count);
        return static_cast<int>(moved_to);
    }
    C10_HOST_DEVICE bool isContiguous() const { return dims == 1 && strides[0] == 1; }

    T* data;
    Index sizes[MAX_TENSORINFO_DIMS];
    Index strides[MAX_TENSORINFO_DIMS];
    int dims;
};

// Finds an element by its number in row-major order. `Dims` is -1 if it is known only at run time.
template <class T, class Index, int Dims>
struct IndexToOffset {
    static C10_HOST_DEVICE Index get(Index number, const TensorInfo<T, Index>& info) {
        Index offset = 0;
        for (int at = (Dims == -1 ? info.dims : Dims) - 1; at > 0; --at) {
            offset += number % info.sizes[at] * info.strides[at];
            number /= info.sizes[at];
        }
        return offset + number * info.strides[0];
    }
};

template <class T, class Index>
TensorInfo<T, Index> getTensorInfo(const TensorBase& tensor) {
    int dimensions = static_cast<int>(tensor.dim());
    return TensorInfo<T, Index>(tensor.data_ptr<T>(), dimensions, tensor.sizes().data(), tensor.strides().data());
}

}  // namespace at::cuda::detail
