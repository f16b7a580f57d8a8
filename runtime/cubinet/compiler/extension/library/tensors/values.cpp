// Devices, layouts, scalars and options.
#include <cubinet/tensors/options.h>
#include <cubinet/tensors/scalar.h>

#include <cfloat>
#include <cmath>
#include <ostream>

#include "helpers.h"

using namespace cubinet;

namespace c10 {

// Devices

std::string DeviceTypeName(DeviceType type, bool lower_case) {
    static const char* const names[] = {"CPU",  "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP",
                                        "FPGA", "MAIA", "XLA",    "VULKAN", "METAL",  "XPU",   "MPS",
                                        "META", "HPU",  "VE",     "LAZY",   "IPU",    "MTIA",  "PRIVATEUSEONE"};
    TORCH_CHECK(isValidDeviceType(type), "Unknown device: ", static_cast<int>(type));
    std::string name = names[static_cast<int>(type)];
    if (lower_case) {
        for (char& letter : name) letter = static_cast<char>(letter - 'A' + 'a');
    }
    return name;
}

Device::Device(const std::string& text) {
    Value device = HELPER("tensors.parse_device", value::text(text.data(), text.size())).read();
    type_ = static_cast<DeviceType>(device.integer);
    index_ = static_cast<DeviceIndex>(device.index);
}

std::string Device::str() const {
    std::string name = DeviceTypeName(type_, true);
    return has_index() ? name + ":" + std::to_string(index_) : name;
}

std::ostream& operator<<(std::ostream& out, DeviceType type) { return out << DeviceTypeName(type, true); }
std::ostream& operator<<(std::ostream& out, const Device& device) { return out << device.str(); }

std::ostream& operator<<(std::ostream& out, const Stream& stream) {
    return out << "stream " << stream.id() << " on device " << stream.device();
}

Stream::Stream(const Object& stream) : device_(kCPU), id_(as_integer(stream.attribute("stream_id"))) {
    Value device = stream.attribute("device").read();
    device_ = Device(static_cast<DeviceType>(device.integer), static_cast<DeviceIndex>(device.index));
}

Object Stream::object() const {
    return HELPER("gpus.stream_object", value::integer(id_), value::integer(device_index()),
                  value::integer(static_cast<int>(device_type())));
}

bool Stream::query() const { return as_integer(HELPER("tensors.ask", object().value(), value::text("query"))); }
void Stream::synchronize() const { HELPER("tensors.ask", object().value(), value::text("synchronize")); }

// Layouts

namespace {

struct BackendRow {
    Backend backend;
    const char* name;
    DeviceType device;
    Layout layout;
    bool is_quantized;
};

#define DENSE(Type) {Backend::Type, #Type, DeviceType::Type, kStrided, false}
#define SPARSE(Type) \
    {Backend::Sparse##Type, "Sparse" #Type, DeviceType::Type, kSparse, false}, { \
        Backend::SparseCsr##Type, "SparseCsr" #Type, DeviceType::Type, kSparseCsr, false \
    }
#define QUANTIZED(Type) {Backend::Quantized##Type, "Quantized" #Type, DeviceType::Type, kStrided, true}
constexpr BackendRow backends[] = {
    DENSE(CPU), DENSE(CUDA), DENSE(HIP), DENSE(VE), DENSE(FPGA), DENSE(IPU), DENSE(XPU), DENSE(MAIA), DENSE(XLA),
    DENSE(Vulkan), DENSE(Metal), DENSE(Meta), DENSE(MPS), DENSE(HPU), DENSE(Lazy), DENSE(MTIA), DENSE(PrivateUse1),
    SPARSE(CPU), SPARSE(CUDA), SPARSE(MPS), SPARSE(HIP), SPARSE(VE), SPARSE(XPU), SPARSE(PrivateUse1),
    QUANTIZED(CPU), QUANTIZED(CUDA), QUANTIZED(XPU), QUANTIZED(PrivateUse1),
    {Backend::MkldnnCPU, "MkldnnCPU", kCPU, kMkldnn, false},
};

const BackendRow* row_of(Backend backend) {
    for (const BackendRow& row : backends) {
        if (row.backend == backend) return &row;
    }
    return nullptr;
}

// The channels, and then the spatial dimensions from the last, come before the batch.
std::vector<int64_t> channels_last_strides(IntArrayRef sizes, size_t dimensions) {
    TORCH_CHECK(sizes.size() == dimensions || sizes.size() == dimensions - 1, "ChannelsLast", dimensions - 2,
                "d doesn't support size ", sizes.size());
    size_t channels = sizes.size() == dimensions ? 1 : 0;
    std::vector<int64_t> strides(sizes.size(), 1);
    int64_t step = sizes[channels];
    for (size_t at = sizes.size(); at-- > 0;) {
        if (at == channels) continue;
        strides[at] = step;
        step *= sizes[at];
    }
    return strides;
}

// Where the strides would suit either format, the answer is no.
bool looks_channels_last(IntArrayRef sizes, IntArrayRef strides, size_t dimensions) {
    if (sizes.size() != dimensions || !strides[1]) return false;
    int64_t least = 0;
    for (size_t step = 0; step < dimensions; step++) {
        size_t at = step == 0 ? 1 : dimensions - step;
        if (step == dimensions - 1) at = 0;
        if (!sizes[at] || strides[at] < least || (at == 0 && least == strides[1])) return false;
        least = strides[at] * sizes[at];
    }
    return true;
}

}  // namespace

std::vector<int64_t> get_channels_last_strides_2d(IntArrayRef sizes) { return channels_last_strides(sizes, 4); }
std::vector<int64_t> get_channels_last_strides_3d(IntArrayRef sizes) { return channels_last_strides(sizes, 5); }
bool is_channels_last_strides_2d(IntArrayRef sizes, IntArrayRef strides) { return looks_channels_last(sizes, strides, 4); }
bool is_channels_last_strides_3d(IntArrayRef sizes, IntArrayRef strides) { return looks_channels_last(sizes, strides, 5); }

DeviceType backendToDeviceType(Backend backend) {
    TORCH_CHECK(row_of(backend), "Undefined backend is not a valid device type");
    return row_of(backend)->device;
}

Layout layout_from_backend(Backend backend) { return row_of(backend) ? row_of(backend)->layout : kStrided; }
const char* toString(Backend backend) { return row_of(backend) ? row_of(backend)->name : "UNKNOWN_BACKEND"; }

std::string toString(QScheme scheme) {
    static const char* const names[] = {"per_tensor_affine", "per_channel_affine", "per_tensor_symmetric",
                                        "per_channel_symmetric", "per_channel_affine_float_qparams"};
    TORCH_CHECK(scheme < QScheme::COMPILE_TIME_NUM_QSCHEMES, "Unrecognized qscheme: ", static_cast<int>(scheme));
    return names[static_cast<int>(scheme)];
}

std::ostream& operator<<(std::ostream& out, Layout layout) {
    static const char* const names[] = {"Strided",   "Sparse",    "SparseCsr", "Mkldnn",
                                        "SparseCsc", "SparseBsr", "SparseBsc", "Jagged"};
    TORCH_CHECK(layout < Layout::NumOptions, "Unknown layout");
    return out << names[static_cast<int>(layout)];
}

std::ostream& operator<<(std::ostream& out, MemoryFormat format) {
    static const char* const names[] = {"Contiguous", "Preserve", "ChannelsLast", "ChannelsLast3d"};
    TORCH_CHECK(format < MemoryFormat::NumOptions, "Unknown memory format");
    return out << names[static_cast<int>(format)];
}

int64_t wrap_unusual_dim(int64_t dim, int64_t dimensions, bool wrap_scalar) {
    TORCH_CHECK_INDEX(dimensions >= 0, "Rank cannot be negative but got ", dimensions);
    if (!dimensions) {
        TORCH_CHECK_INDEX(wrap_scalar, "Dimension specified as ", dim, " but tensor has no dimensions");
        return maybe_wrap_dim(dim, 1, false);
    }
    throw IndexError(str("Dimension out of range (expected to be in range of [", -dimensions, ", ", dimensions - 1,
                         "], but got ", dim, ")"));
}

// Scalars

namespace {

struct Range {
    long double lowest, highest;  // these hold every 64-bit integer exactly
    bool has_infinity;
};

Range range_of(ScalarType type) {
    switch (type) {
    case kByte: return {0, UINT8_MAX, false};
    case kChar: return {INT8_MIN, INT8_MAX, false};
    case kShort: return {INT16_MIN, INT16_MAX, false};
    case kInt: return {INT32_MIN, INT32_MAX, false};
    case kLong: return {INT64_MIN, INT64_MAX, false};
    case kUInt16: return {0, UINT16_MAX, false};
    case kUInt32: return {0, UINT32_MAX, false};
    case kUInt64: return {0, UINT64_MAX, false};
    case kHalf: return {-65504, 65504, true};
    case kBFloat16: return {-0x1.FEp127, 0x1.FEp127, true};
    case kFloat: return {-FLT_MAX, FLT_MAX, true};
    case kFloat8_e5m2: return {-57344, 57344, true};
    case kFloat8_e5m2fnuz: return {-57344, 57344, false};
    case kFloat8_e4m3fn: return {-448, 448, false};
    case kFloat8_e4m3fnuz: return {-240, 240, false};
    case kFloat8_e8m0fnu: return {0x1p-127, 0x1p127, false};
    default: return {-DBL_MAX, DBL_MAX, true};
    }
}

bool fits(long double number, ScalarType type) {
    Range range = range_of(type);
    if (std::isnan(number)) return isFloatingType(type);
    if (std::isinf(number)) return range.has_infinity;
    return number >= range.lowest && number <= range.highest;
}

long double exact_real(const Value& value) {
    if (value.kind == CUBINET_FLOAT || value.kind == CUBINET_COMPLEX) return value.real;
    if (value.kind == CUBINET_UNSIGNED) return static_cast<uint64_t>(value.integer);
    return value.integer;
}

}  // namespace

Scalar Scalar::from(const Value& value) {
    TORCH_CHECK_TYPE(value.kind >= CUBINET_BOOL && value.kind <= CUBINET_COMPLEX, "expected a number");
    Scalar scalar;
    scalar.value_ = value;
    return scalar;
}

double Scalar::real() const { return static_cast<double>(exact_real(value_)); }

ScalarType Scalar::type() const {
    if (isComplex()) return kComplexDouble;
    if (isFloatingPoint()) return kDouble;
    if (isBoolean()) return kBool;
    return value_.kind == CUBINET_UNSIGNED ? kUInt64 : kLong;
}

void Scalar::check_fits(ScalarType wanted) const {
    if (wanted == kBool) return;
    ScalarType part = toRealValueType(wanted);
    long double number = exact_real(value_);
    if (isIntegral(false) && isIntegralType(part, false) && range_of(part).lowest == 0) {
        number = std::fabs(number);  // a negative integer may wrap around
    }
    bool imaginary_fits = isComplexType(wanted) ? fits(imaginary(), part) : imaginary() == 0;
    TORCH_CHECK(fits(number, part) && imaginary_fits, "value cannot be converted to type ",
                scalarTypeToTypeMeta(wanted).name(), " without overflow");
}

Scalar Scalar::operator-() const {
    TORCH_CHECK(!isBoolean(), "torch boolean negative, the `-` operator, is not supported.");
    if (isComplex()) return from(value::complex(-real(), -imaginary()));
    if (isFloatingPoint()) return -real();
    return static_cast<int64_t>(0 - static_cast<uint64_t>(value_.integer));
}

Scalar Scalar::conj() const { return isComplex() ? from(value::complex(real(), -imaginary())) : *this; }

Scalar Scalar::log() const {
    if (!isComplex()) return std::log(real());
    return from(value::complex(std::log(std::hypot(real(), imaginary())), std::atan2(imaginary(), real())));
}

bool Scalar::equal(const Scalar& other) const {
    return isBoolean() == other.isBoolean() && exact_real(value_) == exact_real(other.value_) &&
           imaginary() == other.imaginary();
}

std::ostream& operator<<(std::ostream& out, const Scalar& scalar) {
    Value value = scalar.value();
    if (scalar.isComplex()) return out << '(' << value.real << ',' << value.imaginary << ')';
    if (scalar.isFloatingPoint()) return out << value.real;
    if (scalar.isBoolean()) return out << (value.integer ? "true" : "false");
    if (value.kind == CUBINET_UNSIGNED) return out << static_cast<uint64_t>(value.integer);
    return out << value.integer;
}

std::string toString(const Scalar& scalar) { return str(scalar); }

// Options

ScalarType get_default_dtype_as_scalartype() { return static_cast<ScalarType>(as_integer(HELPER("modes.default_dtype"))); }
caffe2::TypeMeta get_default_dtype() { return scalarTypeToTypeMeta(get_default_dtype_as_scalartype()); }

caffe2::TypeMeta get_default_complex_dtype() {
    ScalarType real = get_default_dtype_as_scalartype();
    return scalarTypeToTypeMeta(real == kHalf || real == kDouble ? toComplexType(real) : kComplexFloat);
}

void set_default_dtype(caffe2::TypeMeta dtype) {
    HELPER("modes.call", value::text("set_default_dtype"), value::numbered(CUBINET_DTYPE, static_cast<int>(dtype.id())));
}

Backend TensorOptions::backend() const {
    return backend_of(device().type(), layout(), has_dtype() && isQIntType(dtype_));
}

TensorOptions TensorOptions::merge_in(TensorOptions other) const {
    TensorOptions merged = *this;
    if (other.has_dtype()) merged.dtype_ = other.dtype_;
    if (other.has_device()) merged.device_ = other.device_;
    if (other.has_layout()) merged.layout_ = other.layout_;
    if (other.has_requires_grad()) merged.grad_ = other.grad_;
    if (other.has_pinned_memory()) merged.pinned_ = other.pinned_;
    if (other.has_memory_format()) merged.format_ = other.format_;
    merged.given_ |= other.given_;
    return merged;
}

std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
    auto note = [](bool is_given) { return is_given ? "" : " (default)"; };
    auto truth = [](bool is_true) { return is_true ? "true" : "false"; };
    out << "TensorOptions(dtype=" << options.dtype() << note(options.has_dtype());
    out << ", device=" << options.device() << note(options.has_device());
    out << ", layout=" << options.layout() << note(options.has_layout());
    out << ", requires_grad=" << truth(options.requires_grad()) << note(options.has_requires_grad());
    out << ", pinned_memory=" << truth(options.pinned_memory()) << note(options.has_pinned_memory());
    if (options.has_memory_format()) return out << ", memory_format=" << *options.memory_format_opt() << ")";
    return out << ", memory_format=(nullopt))";
}

std::string toString(const TensorOptions& options) { return str(options); }

}  // namespace c10

c10::Backend cubinet::backend_of(c10::DeviceType type, c10::Layout layout, bool is_quantized) {
    if (c10::TensorOptions(layout).is_sparse_compressed()) layout = c10::kSparseCsr;
    for (const c10::BackendRow& row : c10::backends) {
        if (row.device == type && row.layout == layout && row.is_quantized == is_quantized) return row.backend;
    }
    throw c10::NotImplementedError(c10::str("there is no backend for the layout ", layout, " on ", type));
}

namespace at {

DeprecatedTypeProperties& getDeprecatedTypeProperties(Backend backend, ScalarType dtype) {
    static auto* const types = [] {
        auto* all = new std::vector<DeprecatedTypeProperties>;
        for (int row = 0; row < static_cast<int>(Backend::NumOptions); row++) {
            for (int column = 0; column < NumScalarTypes; column++)
                all->emplace_back(static_cast<Backend>(row), static_cast<ScalarType>(column));
        }
        return all;
    }();
    return types->at(static_cast<size_t>(backend) * NumScalarTypes + static_cast<size_t>(dtype));
}

std::string DeprecatedTypeProperties::toString() const {
    if (is_undefined() || dtype_ == ScalarType::Undefined) return "UndefinedType";
    return std::string(c10::toString(backend_)) + c10::toString(dtype_) + "Type";
}

DeprecatedTypeProperties& DeprecatedTypeProperties::toBackend(Backend backend) const {
    return getDeprecatedTypeProperties(backend, dtype_);
}

DeprecatedTypeProperties& DeprecatedTypeProperties::toScalarType(ScalarType dtype) const {
    return getDeprecatedTypeProperties(backend_, dtype);
}

TensorOptions DeprecatedTypeProperties::options(int16_t device_index) const {
    return TensorOptions(dtype_).device(device_type(), device_index).layout(layout());
}

std::ostream& operator<<(std::ostream& out, const DeprecatedTypeProperties& type) { return out << type.toString(); }

}  // namespace at
