// Broadcasting, overlap, and the checks of arguments.
#include <cubinet/tensors/checks.h>
#include <cubinet/tensors/shapes.h>

#include <algorithm>
#include <ostream>

namespace at {

int64_t maybe_wrap_dim(int64_t dim, TensorList tensors) {
    return tensors.empty() ? dim : maybe_wrap_dim(dim, tensors[0].dim());
}

std::vector<int64_t> detail::defaultStrides(IntArrayRef sizes) {
    std::vector<int64_t> strides(sizes.size(), 1);
    for (size_t at = sizes.size(); at-- > 1;) strides[at - 1] = strides[at] * sizes[at];
    return strides;
}

// Broadcasting

static int64_t from_end(IntArrayRef sizes, size_t back) { return back < sizes.size() ? sizes[sizes.size() - 1 - back] : 1; }

std::vector<int64_t> infer_size(IntArrayRef first, IntArrayRef second) {
    std::vector<int64_t> sizes(std::max(first.size(), second.size()));
    for (size_t back = 0; back < sizes.size(); back++) {
        int64_t left = from_end(first, back), right = from_end(second, back);
        size_t at = sizes.size() - 1 - back;
        TORCH_CHECK(left == right || left == 1 || right == 1, "The size of tensor a (", left,
                    ") must match the size of tensor b (", right, ") at non-singleton dimension ", at);
        sizes[at] = left == 1 ? right : left;
    }
    return sizes;
}

std::vector<int64_t> infer_size(IntArrayRef shape, int64_t numel) {
    std::vector<int64_t> sizes = shape.vec();
    int64_t known = 1;
    int64_t* unknown = nullptr;
    for (int64_t& size : sizes) {
        TORCH_CHECK(size >= -1, "invalid shape dimension ", size);
        TORCH_CHECK(size != -1 || !unknown, "only one dimension can be inferred");
        if (size == -1) unknown = &size;
        else known *= size;
    }
    TORCH_CHECK(unknown ? known && numel % known == 0 : known == numel, "shape '", shape,
                "' is invalid for input of size ", numel);
    if (unknown) *unknown = numel / known;
    return sizes;
}

bool is_expandable_to(IntArrayRef shape, IntArrayRef desired) {
    for (size_t back = 0; back < shape.size(); back++) {
        if (from_end(shape, back) != 1 && from_end(shape, back) != from_end(desired, back)) return false;
    }
    return shape.size() <= desired.size();
}

bool are_expandable(IntArrayRef first, IntArrayRef second) {
    for (size_t back = 0; back < first.size(); back++) {
        int64_t left = from_end(first, back), right = from_end(second, back);
        if (left != right && left != 1 && right != 1) return false;
    }
    return true;
}

MaybeOwned<Tensor> expand_size(const Tensor& tensor, IntArrayRef sizes, const char* caller) {
    TORCH_CHECK(!caller || tensor.defined(), caller, "(...) called with an undefined Tensor");
    return MaybeOwned<Tensor>::owned(tensor.sizes().equals(sizes) ? Tensor(tensor) : tensor.expand(sizes));
}

MaybeOwned<Tensor> expand_inplace(const Tensor& like, const Tensor& tensor, const char* caller) {
    return expand_size(tensor, like.sizes(), caller);
}

std::vector<Tensor> expand_outplace(TensorList tensors) {
    std::vector<int64_t> sizes;
    for (const Tensor& tensor : tensors) {
        if (tensor.defined()) sizes = infer_size(sizes, tensor.sizes());
    }
    std::vector<Tensor> expanded;
    for (const Tensor& tensor : tensors) expanded.push_back(tensor.defined() ? *expand_size(tensor, sizes) : Tensor());
    return expanded;
}

Tensor sum_to(Tensor tensor, IntArrayRef shape, bool always_return_non_view) {
    Tensor total = tensor.sum_to_size(shape);
    return always_return_non_view ? total.clone() : total;
}

// Overlap

MemOverlap has_internal_overlap(const TensorBase& tensor) {
    if (tensor.is_non_overlapping_and_dense()) return MemOverlap::No;
    for (int64_t at = 0; at < tensor.dim(); at++) {
        if (tensor.size(at) > 1 && !tensor.stride(at)) return MemOverlap::Yes;
    }
    return MemOverlap::TooHard;
}

MemOverlapStatus get_overlap_status(const TensorBase& first, const TensorBase& second) {
    if (first.is_same(second)) return MemOverlapStatus::Full;
    if (!first.numel() || !second.numel()) return MemOverlapStatus::No;
    if (!first.is_non_overlapping_and_dense() || !second.is_non_overlapping_and_dense()) return MemOverlapStatus::TooHard;
    if (!first.is_alias_of(second)) return MemOverlapStatus::No;
    auto first_start = reinterpret_cast<uintptr_t>(first.data_ptr());
    auto second_start = reinterpret_cast<uintptr_t>(second.data_ptr());
    if (first_start == second_start && first.nbytes() == second.nbytes())
        return first.strides().equals(second.strides()) ? MemOverlapStatus::Full : MemOverlapStatus::Partial;
    bool meet = first_start < second_start + second.nbytes() && second_start < first_start + first.nbytes();
    return meet ? MemOverlapStatus::Partial : MemOverlapStatus::No;
}

void assert_no_internal_overlap(const TensorBase& tensor) {
    TORCH_CHECK(has_internal_overlap(tensor) != MemOverlap::Yes,
                "unsupported operation: more than one element of the written-to tensor refers to a single memory location");
}

static constexpr char shares_memory[] =
    "unsupported operation: some elements of the input tensor and the written-to tensor refer to a single memory location";

void assert_no_partial_overlap(const TensorBase& first, const TensorBase& second) {
    TORCH_CHECK(get_overlap_status(first, second) != MemOverlapStatus::Partial, shares_memory);
}

void assert_no_overlap(const TensorBase& first, const TensorBase& second) {
    MemOverlapStatus status = get_overlap_status(first, second);
    TORCH_CHECK(status != MemOverlapStatus::Partial && status != MemOverlapStatus::Full, shares_memory);
}

bool native::canUse32BitIndexMath(const TensorBase& tensor, int64_t limit) {
    if (!tensor.numel()) return limit > 0;
    int64_t last = 0;
    for (int64_t at = 0; at < tensor.dim(); at++) last += (tensor.size(at) - 1) * tensor.stride(at);
    return tensor.numel() < limit && last < limit;
}

bool cuda::detail::maybeOverlappingIndices(const TensorBase& tensor) {
    for (int64_t inner = 0; inner < tensor.dim(); inner++) {
        if (tensor.size(inner) < 2) continue;
        if (tensor.stride(inner) < 1) return true;
        for (int64_t outer = 0; outer < tensor.dim(); outer++) {
            if (outer == inner || tensor.size(outer) < 2 || tensor.stride(outer) < tensor.stride(inner)) continue;
            if ((tensor.size(inner) - 1) * tensor.stride(inner) >= tensor.stride(outer)) return true;
        }
    }
    return false;
}

// Geometry

TensorGeometry::TensorGeometry(IntArrayRef sizes) : sizes_(sizes.vec()), strides_(detail::defaultStrides(sizes)) {}

TensorGeometry::TensorGeometry(const TensorBase& tensor)
    : sizes_(tensor.sizes().vec()), strides_(tensor.strides().vec()), storage_offset_(tensor.storage_offset()) {}

int64_t TensorGeometry::numel() const {
    int64_t count = 1;
    for (int64_t size : sizes_) count *= size;
    return count;
}

bool TensorGeometry::is_contiguous() const { return geometry_is_contiguous(sizes_, strides_); }

TensorGeometry TensorGeometry::transpose(int64_t first, int64_t second) const {
    TensorGeometry swapped = *this;
    auto left = static_cast<size_t>(maybe_wrap_dim(first, dim(), false));
    auto right = static_cast<size_t>(maybe_wrap_dim(second, dim(), false));
    std::swap(swapped.sizes_[left], swapped.sizes_[right]);
    std::swap(swapped.strides_[left], swapped.strides_[right]);
    return swapped;
}

// Checks

#define REQUIRE(condition, ...) TORCH_CHECK(condition, __VA_ARGS__, " (while checking arguments for ", caller, ")")

namespace {

template <class Argument>
std::string named(const Argument& argument) {
    if (!argument.pos) return str("'", argument.name, "'");
    return str("argument #", argument.pos, " '", argument.name, "'");
}

template <class Check>
void check_pairs(CheckedFrom caller, ArrayRef<TensorArg> arguments, Check check) {
    const TensorArg* first = nullptr;
    for (const TensorArg& argument : arguments) {
        if (!argument->defined()) continue;
        if (first) check(caller, *first, argument);
        else first = &argument;
    }
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const TensorGeometryArg& argument) { return out << named(argument); }

void checkDefined(CheckedFrom caller, const TensorArg& argument) {
    REQUIRE(argument->defined(), "Expected tensor for ", named(argument), " to be non-null, but it was undefined");
}

void checkDim(CheckedFrom caller, const Tensor& tensor, const char* name, int position, int64_t dimensions) {
    checkDim(caller, TensorArg(tensor, name, position), dimensions);
}

void checkDim(CheckedFrom caller, const TensorGeometryArg& argument, int64_t dimensions) {
    REQUIRE(argument->dim() == dimensions, "Expected ", dimensions, "-dimensional tensor, but got ", argument->dim(),
            "-dimensional tensor for ", argument);
}

void checkDimRange(CheckedFrom caller, const TensorGeometryArg& argument, int64_t start, int64_t end) {
    REQUIRE(argument->dim() >= start && argument->dim() < end, "Expected ", start, " to ", end - 1,
            " dimensions, but got ", argument->dim(), "-dimensional tensor for ", argument);
}

void checkContiguous(CheckedFrom caller, const TensorGeometryArg& argument) {
    REQUIRE(argument->is_contiguous(), "Expected contiguous tensor, but got non-contiguous tensor for ", argument);
}

void checkSize(CheckedFrom caller, const TensorGeometryArg& argument, IntArrayRef sizes) {
    checkDim(caller, argument, static_cast<int64_t>(sizes.size()));
    REQUIRE(argument->sizes().equals(sizes), "Expected tensor of size ", sizes, ", but got tensor of size ",
            argument->sizes(), " for ", argument);
}

void checkSize(CheckedFrom caller, const TensorGeometryArg& argument, int64_t dim, int64_t size) {
    REQUIRE(argument->size(dim) == size, "Expected tensor to have size ", size, " at dimension ", dim, ", but got size ",
            argument->size(dim), " for ", argument);
}

void checkNumel(CheckedFrom caller, const TensorGeometryArg& argument, int64_t numel) {
    REQUIRE(argument->numel() == numel, "Expected tensor for ", argument, " to have ", numel,
            " elements; but it actually has ", argument->numel(), " elements");
}

void checkScalarType(CheckedFrom caller, const TensorArg& argument, ScalarType dtype) {
    REQUIRE(argument->scalar_type() == dtype, "Expected tensor for ", named(argument), " to have scalar type ", dtype,
            "; but got ", argument->toString(), " instead");
}

void checkScalarTypes(CheckedFrom caller, const TensorArg& argument, ArrayRef<ScalarType> dtypes) {
    std::string names;
    for (ScalarType dtype : dtypes) {
        if (dtype == argument->scalar_type()) return;
        names += str(names.empty() ? "" : ", ", dtype);
    }
    REQUIRE(false, "Expected tensor for ", named(argument), " to have one of the following scalar types: ", names,
            "; but got ", argument->toString(), " instead");
}

void checkSameDim(CheckedFrom caller, const TensorGeometryArg& first, const TensorGeometryArg& second) {
    REQUIRE(first->dim() == second->dim(), "Expected tensor for ", first, " to have the same dimension as tensor for ",
            second, "; but ", first->dim(), " does not equal ", second->dim());
}

#define REQUIRE_SAME(what, property) \
    REQUIRE(first->property == second->property, "Expected tensor for ", named(first), " to have the same " what, \
            " as tensor for ", named(second), "; but ", first->property, " does not equal ", second->property)

void checkSameNumel(CheckedFrom caller, const TensorArg& first, const TensorArg& second) {
    REQUIRE_SAME("number of elements", numel());
}

void checkSameType(CheckedFrom caller, const TensorArg& first, const TensorArg& second) { REQUIRE_SAME("type", type()); }
void checkSameSize(CheckedFrom caller, const TensorArg& first, const TensorArg& second) { REQUIRE_SAME("size", sizes()); }

void checkSameGPU(CheckedFrom caller, const TensorArg& first, const TensorArg& second) {
    for (const TensorArg* argument : {&first, &second})
        REQUIRE(!argument->tensor.is_cpu(), "Tensor for ", named(*argument), " is on CPU, but expected it to be on GPU");
    REQUIRE_SAME("device", device());
}

void checkAllDefined(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
    for (const TensorArg& argument : arguments) checkDefined(caller, argument);
}

void checkAllContiguous(CheckedFrom caller, ArrayRef<TensorArg> arguments) {
    for (const TensorArg& argument : arguments) {
        if (argument->defined()) checkContiguous(caller, argument);
    }
}

void checkAllSameNumel(CheckedFrom caller, ArrayRef<TensorArg> all) { check_pairs(caller, all, checkSameNumel); }
void checkAllSameGPU(CheckedFrom caller, ArrayRef<TensorArg> all) { check_pairs(caller, all, checkSameGPU); }
void checkAllSameType(CheckedFrom caller, ArrayRef<TensorArg> all) { check_pairs(caller, all, checkSameType); }
void checkAllSameSize(CheckedFrom caller, ArrayRef<TensorArg> all) { check_pairs(caller, all, checkSameSize); }

void checkBackend(CheckedFrom caller, TensorList tensors, Backend backend) {
    for (const Tensor& tensor : tensors) {
        REQUIRE(!tensor.defined() || tensor.options().backend() == backend, "Expected tensor to have ", toString(backend),
                " Backend, but got tensor with ", toString(tensor.options().backend()), " Backend");
    }
}

void checkDeviceType(CheckedFrom caller, TensorList tensors, DeviceType type) {
    for (const Tensor& tensor : tensors) {
        REQUIRE(!tensor.defined() || tensor.device().type() == type, "Expected tensor to have ", type,
                " DeviceType, but got tensor with ", tensor.device().type(), " DeviceType");
    }
}

void checkLayout(CheckedFrom caller, TensorList tensors, Layout layout) {
    for (const Tensor& tensor : tensors) {
        REQUIRE(!tensor.defined() || tensor.layout() == layout, "Expected tensor to have ", layout,
                " Layout, but got tensor with ", tensor.layout(), " Layout");
    }
}

void check_dim_size(const Tensor& tensor, int64_t dimensions, int64_t dim, int64_t size) {
    TORCH_CHECK(tensor.dim() == dimensions && tensor.size(dim) == size, "Expected a tensor of dimension ", dimensions,
                " and tensor.size[", dim, "] == ", size, " but got a tensor of size ", tensor.sizes());
}

}  // namespace at

bool cubinet::is_all_true(const at::Tensor& tensor) { return tensor.all().item<bool>(); }
