// How a tensor's elements are arranged.
#pragma once

#include <c10/util/ArrayRef.h>
#include <cubinet/tensors/device.h>

#include <vector>

namespace c10 {

enum class Layout : int8_t { Strided, Sparse, SparseCsr, Mkldnn, SparseCsc, SparseBsr, SparseBsc, Jagged, NumOptions };

constexpr Layout kStrided = Layout::Strided;
constexpr Layout kSparse = Layout::Sparse;
constexpr Layout kSparseCsr = Layout::SparseCsr;
constexpr Layout kMkldnn = Layout::Mkldnn;
constexpr Layout kSparseCsc = Layout::SparseCsc;
constexpr Layout kSparseBsr = Layout::SparseBsr;
constexpr Layout kSparseBsc = Layout::SparseBsc;
constexpr Layout kJagged = Layout::Jagged;

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d, NumOptions };

inline MemoryFormat get_contiguous_memory_format() { return MemoryFormat::Contiguous; }
#define LEGACY_CONTIGUOUS_MEMORY_FORMAT ::c10::get_contiguous_memory_format()

std::vector<int64_t> get_channels_last_strides_2d(IntArrayRef sizes);
std::vector<int64_t> get_channels_last_strides_3d(IntArrayRef sizes);
bool is_channels_last_strides_2d(IntArrayRef sizes, IntArrayRef strides);
bool is_channels_last_strides_3d(IntArrayRef sizes, IntArrayRef strides);

enum class QScheme : uint8_t {
    PER_TENSOR_AFFINE,
    PER_CHANNEL_AFFINE,
    PER_TENSOR_SYMMETRIC,
    PER_CHANNEL_SYMMETRIC,
    PER_CHANNEL_AFFINE_FLOAT_QPARAMS,
    COMPILE_TIME_NUM_QSCHEMES
};

constexpr QScheme kPerTensorAffine = QScheme::PER_TENSOR_AFFINE;
constexpr QScheme kPerChannelAffine = QScheme::PER_CHANNEL_AFFINE;
constexpr QScheme kPerTensorSymmetric = QScheme::PER_TENSOR_SYMMETRIC;
constexpr QScheme kPerChannelSymmetric = QScheme::PER_CHANNEL_SYMMETRIC;
constexpr QScheme kPerChannelAffineFloatQParams = QScheme::PER_CHANNEL_AFFINE_FLOAT_QPARAMS;

// The old name for a type of device together with a layout.
enum class Backend {
    CPU, CUDA, HIP, VE, FPGA, IPU, XPU, SparseCPU, SparseCUDA, SparseCsrCPU, SparseCsrCUDA, SparseCsrMPS, SparseMPS,
    SparseHIP, SparseVE, SparseXPU, SparsePrivateUse1, SparseCsrHIP, SparseCsrVE, SparseCsrXPU, SparseCsrPrivateUse1,
    MAIA, XLA, Vulkan, Metal, Meta, QuantizedCPU, QuantizedCUDA, QuantizedXPU, QuantizedPrivateUse1, Undefined,
    MkldnnCPU, MPS, HPU, Lazy, MTIA, PrivateUse1, NumOptions
};

DeviceType backendToDeviceType(Backend backend);
Layout layout_from_backend(Backend backend);
const char* toString(Backend backend);
std::string toString(QScheme scheme);
std::ostream& operator<<(std::ostream& out, Layout layout);
std::ostream& operator<<(std::ostream& out, MemoryFormat format);

// Returns `dim`, which may count from the end, as an index. A scalar counts as having one dimension if `wrap_scalar`.
int64_t wrap_unusual_dim(int64_t dim, int64_t dimensions, bool wrap_scalar);
inline int64_t maybe_wrap_dim(int64_t dim, int64_t dimensions, bool wrap_scalar = true) {
    if (dim < -dimensions || dim >= dimensions) return wrap_unusual_dim(dim, dimensions, wrap_scalar);
    return dim < 0 ? dim + dimensions : dim;
}

}  // namespace c10

namespace cubinet {
c10::Backend backend_of(c10::DeviceType type, c10::Layout layout, bool is_quantized);
}
