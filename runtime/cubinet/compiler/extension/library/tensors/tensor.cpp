// The methods of TensorBase and Tensor that are written by hand.
#include <cubinet/tensor.h>
#include <cubinet/tensors/checks.h>

#include <cstdio>
#include <ostream>

#include "helpers.h"

using namespace cubinet;

namespace at {
namespace {

Value value_of(const TensorBase& tensor) {
    TORCH_CHECK(tensor.defined(), "Expected a proper Tensor but got None (or an undefined Tensor in C++)");
    return tensor.handle().value();
}

Value value_of(ScalarType dtype) { return value::numbered(CUBINET_DTYPE, static_cast<int>(dtype)); }
Value value_of(Layout layout) { return value::numbered(CUBINET_LAYOUT, static_cast<int>(layout)); }
Value value_of(MemoryFormat format) { return value::numbered(CUBINET_MEMORY_FORMAT, static_cast<int>(format)); }
Value value_of(Device device) { return device.value(); }
Value value_of(bool truth) { return value::boolean(truth); }

template <class T>
Value value_of(const std::optional<T>& given) {
    return given ? value_of(*given) : value::none();
}

Tensor as_tensor(const Object& object) { return Tensor(TensorHandle::from(object)); }

// Gives a property, or the result of a method that takes nothing.
Object ask(const TensorBase& tensor, const char* name) {
    return HELPER("tensors.ask", value_of(tensor), value::text(name));
}

// An operator that returns its argument gives back the same view, so that sizes taken from either stay good.
Tensor result_of(const TensorBase& argument, const Object& result) {
    return result.get() == argument.handle().object() ? Tensor(argument) : as_tensor(result);
}

bool is_dense_with_channels_last(IntArrayRef sizes, IntArrayRef strides, size_t dimensions) {
    if (sizes.size() != dimensions) return false;
    int64_t expected = 1;
    auto follows = [&](size_t at) {
        bool is_right = sizes[at] == 1 || strides[at] == expected;
        expected *= sizes[at];
        return is_right;
    };
    if (!follows(1)) return false;
    for (size_t at = dimensions - 1; at > 1; at--) {
        if (!follows(at)) return false;
    }
    return follows(0);
}

}  // namespace

// Shape

const cubinet_tensor& TensorBase::undefined_view(int needed) {
    static constexpr int64_t size = 0;
    static constexpr int dtype = static_cast<int>(ScalarType::Undefined);
    static constexpr cubinet_tensor view = {0, nullptr, 0, nullptr, &size, nullptr, 1, dtype, -1, -1, 0, 0};
    TORCH_CHECK(!(needed & CUBINET_STRIDES), "strides() called on an undefined Tensor");
    TORCH_CHECK(!(needed & CUBINET_DATA), "Cannot access data pointer of Tensor that doesn't have storage");
    return view;
}

int64_t TensorBase::size(int64_t dim) const {
    const cubinet_tensor& now = read(CUBINET_SIZES);
    return now.sizes[maybe_wrap_dim(dim, now.dimensions, false)];
}

int64_t TensorBase::stride(int64_t dim) const {
    const cubinet_tensor& now = read(CUBINET_STRIDES);
    return now.strides[maybe_wrap_dim(dim, now.dimensions, false)];
}

int64_t TensorBase::numel() const {
    if (read().missing & CUBINET_SIZES) return as_integer(ask(*this, "numel"));  // as for a nested tensor
    int64_t count = 1;
    for (int64_t size : sizes()) count *= size;
    return count;
}

int64_t TensorBase::storage_offset() const { return defined() ? as_integer(ask(*this, "storage_offset")) : 0; }

size_t TensorBase::nbytes() const {
    TORCH_CHECK(!is_sparse(), "nbytes is not defined for sparse tensors");
    return static_cast<size_t>(numel()) * itemsize();
}

bool geometry_is_contiguous(IntArrayRef sizes, IntArrayRef strides) {
    int64_t expected = 1;
    bool is_in_order = true;
    for (size_t at = sizes.size(); at-- > 0;) {
        if (sizes[at] != 1 && strides[at] != expected) is_in_order = false;
        expected *= sizes[at];
    }
    return is_in_order || !expected;
}

bool TensorBase::is_contiguous(MemoryFormat format) const {
    bool has_channels_last = format == MemoryFormat::ChannelsLast || format == MemoryFormat::ChannelsLast3d;
    if (!defined()) return !has_channels_last;
    if (layout() != kStrided || read().missing & (CUBINET_SIZES | CUBINET_STRIDES))
        return as_integer(HELPER("tensors.is_contiguous", value_of(*this), value_of(format)));
    if (!has_channels_last) return geometry_is_contiguous(sizes(), strides());
    return is_dense_with_channels_last(sizes(), strides(), format == MemoryFormat::ChannelsLast ? 4 : 5);
}

bool TensorBase::is_non_overlapping_and_dense() const {
    if (is_sparse()) return false;
    if (is_contiguous()) return true;
    // Each step finds the dimension that comes next in memory.
    for (int64_t covered = 1, count = numel(); covered < count;) {
        int64_t at = 0;
        while (at < dim() && (size(at) < 2 || stride(at) != covered)) at++;
        if (at == dim()) return false;
        covered *= size(at);
    }
    return true;
}

MemoryFormat TensorBase::suggest_memory_format(bool exactly) const {
    if (layout() != kStrided || dim() < 4) return MemoryFormat::Contiguous;
    if (is_channels_last_strides_2d(sizes(), strides())) {
        if (!exactly || strides().equals(get_channels_last_strides_2d(sizes()))) return MemoryFormat::ChannelsLast;
    } else if (is_channels_last_strides_3d(sizes(), strides())) {
        if (!exactly || strides().equals(get_channels_last_strides_3d(sizes()))) return MemoryFormat::ChannelsLast3d;
    }
    return MemoryFormat::Contiguous;
}

// Type, device and layout

Device TensorBase::device() const {
    TORCH_CHECK(defined(), "tensor does not have a device");
    const cubinet_tensor& now = read();
    return Device(static_cast<DeviceType>(now.device_type), static_cast<DeviceIndex>(now.device_index));
}

TensorOptions TensorBase::options() const { return TensorOptions(scalar_type(), device(), layout()); }

DeprecatedTypeProperties& Tensor::type() const {
    return getDeprecatedTypeProperties(defined() ? options().backend() : Backend::Undefined, scalar_type());
}

std::string TensorBase::toString() const { return Tensor(*this).type().toString(); }

bool TensorBase::flag(const char* name) const { return defined() && as_integer(ask(*this, name)); }

void TensorBase::_set_conj(bool conjugate) const {
    HELPER("modes.call", value::text("_C._set_conj"), value_of(*this), value_of(conjugate));
}

void TensorBase::_set_neg(bool negative) const {
    HELPER("modes.call", value::text("_C._set_neg"), value_of(*this), value_of(negative));
}

std::optional<Device> device_of(const Tensor& tensor) {
    if (!tensor.defined()) return std::nullopt;
    return tensor.device();
}

std::optional<Device> device_of(const std::optional<Tensor>& tensor) {
    return tensor ? device_of(*tensor) : std::nullopt;
}

std::optional<Device> device_of(TensorList tensors) { return tensors.empty() ? std::nullopt : device_of(tensors[0]); }

// Memory

void* TensorBase::data_of_type(ScalarType wanted) const {
    ScalarType found = scalar_type();
    TORCH_CHECK(found == wanted || (isQIntType(found) && toUnderlying(found) == wanted), "expected scalar type ", wanted,
                " but found ", found);
    return data_ptr();
}

bool TensorBase::has_storage() const {
    return defined() && as_integer(HELPER("modes.call", value::text("_C._has_storage"), value_of(*this)));
}

const Storage TensorBase::storage() const { return Storage(ask(*this, "untyped_storage")); }
void TensorBase::share_memory_() { HELPER("tensors.change", storage().object().value(), value::text("share_memory_")); }

void TensorBase::check_accessor(size_t dimensions) const {
    TORCH_CHECK(dimensions > 0, "accessor is used for indexing tensor, for scalars use *data_ptr<T>()");
    TORCH_CHECK(static_cast<size_t>(dim()) == dimensions, "TensorAccessor expected ", dimensions,
                " dims but tensor has ", dim());
}

void TensorBase::check_32_bit_accessor() const {
    TORCH_CHECK(numel() <= INT32_MAX,
                "numel needs to be smaller than int32_t max; otherwise, please use packed_accessor64");
}

void Tensor::record_stream(Stream stream) const {
    static Callee callee = {"record_stream", "self s", nullptr};
    call_operator(callee, {value_of(*this), stream.object().value()});
}

// Autograd

const TensorBase& TensorBase::set_requires_grad(bool required) const {
    if (required || is_leaf()) requires_grad_(required);  // it changes nothing for the result of an operator
    return *this;
}

const TensorBase& TensorBase::requires_grad_(bool required) const {
    HELPER("tensors.ask", value_of(*this), value::text("requires_grad_"), value_of(required));
    return *this;
}

const Tensor& Tensor::set_requires_grad(bool required) const {
    TensorBase::set_requires_grad(required);
    return *this;
}

const Tensor& Tensor::requires_grad_(bool required) const {
    TensorBase::requires_grad_(required);
    return *this;
}

void TensorBase::retain_grad() const { ask(*this, "retain_grad"); }
int64_t TensorBase::output_nr() const { return as_integer(ask(*this, "output_nr")); }
int64_t TensorBase::_version() const { return as_integer(ask(*this, "_version")); }
TensorBase TensorBase::variable_data() const { return as_tensor(ask(*this, "data")); }
TensorBase TensorBase::tensor_data() const { return as_tensor(ask(*this, "detach")); }

const TensorBase TensorBase::_base() const {
    TORCH_CHECK(is_view(), "Can't get base of non-view Tensor");
    return as_tensor(ask(*this, "_base"));
}

void TensorBase::set_data(const TensorBase& data) const {
    HELPER("tensors.assign", value_of(*this), value::text("data"), value_of(data));
}

const Tensor Tensor::grad() const { return defined() ? as_tensor(ask(*this, "grad")) : Tensor(); }
MutableGrad Tensor::mutable_grad() const { return MutableGrad(*this); }

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      std::optional<TensorList> inputs) const {
    Value wanted = inputs ? value::array(CUBINET_TENSORS, inputs->data(), inputs->size()) : value::none();
    Exclusive lent(false);  // autograd's threads may call this library
    HELPER("modes.call", value::text("autograd.backward"), value_of(*this), gradient.handle().value(),
           value_of(retain_graph), value_of(create_graph), value::none(), wanted);
}

// Conversions

TensorBase TensorBase::contiguous(MemoryFormat format) const {
    if (is_contiguous(format)) return *this;
    static Callee callee = {"contiguous", "self memory_format=contiguous_format", nullptr};
    return result_of(*this, call_operator(callee, {value_of(*this), value_of(format)}));
}

MaybeOwned<TensorBase> TensorBase::expect_contiguous(MemoryFormat format) const {
    return MaybeOwned<TensorBase>::owned(contiguous(format));
}

MaybeOwned<Tensor> Tensor::expect_contiguous(MemoryFormat format) const {
    return MaybeOwned<Tensor>::owned(contiguous(format));
}

MaybeOwned<Tensor> borrow_from_optional_tensor(const std::optional<Tensor>& tensor) {
    return MaybeOwned<Tensor>::owned(tensor.value_or(Tensor()));
}

Tensor Tensor::to(std::optional<ScalarType> dtype, std::optional<Layout> layout, std::optional<Device> device,
                  std::optional<bool> pin_memory, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
    bool is_as_wanted = defined() && (!dtype || *dtype == scalar_type()) && (!layout || *layout == this->layout()) &&
                        (!device || *device == this->device());
    if (is_as_wanted && !copy && !format && !pin_memory) return *this;
    static Callee callee = {"to.dtype_layout",
                            "self dtype=None layout=None device=None pin_memory=None non_blocking=False copy=False "
                            "memory_format=None",
                            nullptr};
    return result_of(*this, call_operator(callee, {value_of(*this), value_of(dtype), value_of(layout), value_of(device),
                                                   value_of(pin_memory), value_of(non_blocking), value_of(copy),
                                                   value_of(format)}));
}

Tensor Tensor::to(TensorOptions options, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const {
    TORCH_CHECK(!options.requires_grad(), "Operators taking TensorOptions cannot take a TensorOptions with "
                                          "options.requires_grad set as true. This isn't implemented yet.");
    TORCH_CHECK(!(format && options.has_memory_format()),
                "Cannot set memory_format both in TensorOptions and explicit argument");
    return to(options.scalar_type_opt(), options.layout_opt(), options.device_opt(), options.pinned_memory_opt(),
              non_blocking, copy, format ? format : options.memory_format_opt());
}

TensorBase TensorBase::to(TensorOptions options, bool non_blocking, bool copy,
                          std::optional<MemoryFormat> format) const {
    return Tensor(*this).to(options, non_blocking, copy, format);
}

Tensor Tensor::to(ScalarType dtype, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const {
    return to(TensorOptions(dtype), non_blocking, copy, format);
}

Tensor Tensor::to(Device device, ScalarType dtype, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> format) const {
    return to(TensorOptions(dtype).device(device), non_blocking, copy, format);
}

Tensor Tensor::to(const Tensor& other, bool non_blocking, bool copy, std::optional<MemoryFormat> format) const {
    return to(other.options(), non_blocking, copy, format);
}

Tensor Tensor::to(caffe2::TypeMeta dtype, bool non_blocking, bool copy) const {
    return to(dtype.toScalarType(), non_blocking, copy);
}

Tensor Tensor::to(Device device, caffe2::TypeMeta dtype, bool non_blocking, bool copy) const {
    return to(device, dtype.toScalarType(), non_blocking, copy);
}

Tensor Tensor::toType(ScalarType dtype) const { return to(dtype); }
Tensor Tensor::toType(const DeprecatedTypeProperties& type, bool non_blocking) const {
    return to(type.options(), non_blocking);
}

Tensor Tensor::toBackend(Backend backend) const {
    return to(TensorOptions(backendToDeviceType(backend)).layout(layout_from_backend(backend)));
}

Tensor Tensor::cpu() const { return to(TensorOptions(kCPU)); }
Tensor Tensor::cuda() const { return to(TensorOptions(kCUDA)); }
Tensor Tensor::meta() const { return to(TensorOptions(kMeta)); }
Tensor Tensor::conj() const { return is_complex() ? as_tensor(ask(*this, "conj")) : *this; }

// Elements

Scalar Tensor::item() const {
    static Callee callee = {"item", "self", nullptr};
    return Scalar::from(call_operator(callee, {value_of(*this)}).read());
}

const TensorBase& TensorBase::fill_(const Scalar& value) const {
    Tensor(*this).fill_(value);
    return *this;
}

const TensorBase& TensorBase::zero_() const {
    Tensor(*this).zero_();
    return *this;
}

Tensor& Tensor::operator=(const Scalar& value) && { return fill_(value); }
Tensor& Tensor::operator=(const Tensor& source) && { return copy_(source); }
Tensor Tensor::operator[](int64_t index) const { return select(0, index); }

Tensor Tensor::operator[](const Scalar& index) const {
    TORCH_CHECK_INDEX(index.isIntegral(false), "Can only index tensors with integral scalars");
    return select(0, index.toLong());
}

Tensor Tensor::operator[](const Tensor& index) const {
    TORCH_CHECK_INDEX(index.defined(), "Can only index with tensors that are defined");
    TORCH_CHECK_INDEX(index.dim() == 0, "Can only index with tensors that are scalars (zero-dim)");
    return (*this)[index.item()];
}

// Printing

static std::string show(const Tensor& tensor, int64_t line_size) {
    if (!tensor.defined()) return "[ Tensor (undefined) ]";
    std::string type = tensor.toString();
    return as_text(HELPER("printing.show", value_of(tensor), value::text(type.c_str()), value::integer(line_size)));
}

std::ostream& print(std::ostream& out, const Tensor& tensor, int64_t line_size) { return out << show(tensor, line_size); }
void print(const Tensor& tensor, int64_t line_size) { std::fputs(show(tensor, line_size).c_str(), stdout); }

void TensorBase::print() const {
    std::fputs(defined() ? str("[", toString(), " ", sizes(), "]\n").c_str() : "[UndefinedTensor]\n", stderr);
}

}  // namespace at

MutableGrad& MutableGrad::operator=(const at::Tensor& gradient) {
    HELPER("tensors.assign", owner_.handle().value(), value::text("grad"), gradient.handle().value());
    handle_ = gradient.handle();
    return *this;
}

namespace torch::autograd {

Variable make_variable(const at::Tensor& data, bool requires_grad, bool) {
    return data.defined() ? data.variable_data().set_requires_grad(requires_grad) : Variable();
}

void impl::bump_version(const Variable& tensor) {
    HELPER("modes.call", value::text("autograd.graph.increment_version"), tensor.handle().value());
}

}  // namespace torch::autograd
