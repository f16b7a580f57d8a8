// The parts of cubinet/operators that need not be inline.
#include <cubinet/operators/all.h>

#include <ostream>

namespace cubinet::pass {

// Every allocation calls these, so they use only the options' inline methods.
Value dtype_in(const at::TensorOptions& options) {
    if (!options.has_dtype()) return value::none();
    return value::numbered(CUBINET_DTYPE, static_cast<int>(options.dtype().toScalarType()));
}

Value layout_in(const at::TensorOptions& options) {
    return options.has_layout() ? value::numbered(CUBINET_LAYOUT, static_cast<int>(options.layout())) : value::none();
}

Value device_in(const at::TensorOptions& options) {
    return options.has_device() ? pass::device(options.device()) : value::none();
}

Value pin_memory_in(const at::TensorOptions& options) {
    return options.has_pinned_memory() ? value::boolean(options.pinned_memory()) : value::none();
}

Value memory_format_in(const at::TensorOptions& options, std::optional<at::MemoryFormat> given) {
    if (options.requires_grad())
        throw c10::Error("this operator cannot take options with requires_grad; the factories in torch:: can");
    if (!given && !options.has_memory_format()) return value::none();
    if (given && options.has_memory_format())
        throw c10::Error("memory_format is given both in the options and as an argument");
    return value::numbered(CUBINET_MEMORY_FORMAT, static_cast<int>(given ? *given : *options.memory_format_opt()));
}

Tensors::Tensors(at::TensorList given) : value_(value::array(CUBINET_TENSORS, given.data(), given.size())) {
    static Callee helper = {"tensors.list_with_undefined", nullptr, nullptr};
    for (const at::Tensor& item : given) {
        if (item.defined()) continue;
        with_undefined_ = call_helper(helper, {value_});
        value_ = with_undefined_.value();
        return;
    }
}

Items::Items(at::ArrayRef<at::Scalar> scalars) : count_(scalars.size()), items_(new Value[count_]) {
    for (size_t at = 0; at < count_; at++) items_[at] = scalars[at].value();
}

Items::Items(const c10::List<std::optional<at::Tensor>>& tensors) : count_(tensors.size()), items_(new Value[count_]) {
    for (size_t at = 0; at < count_; at++) {
        std::optional<at::Tensor> item = tensors.get(at);  // the list keeps its view alive
        items_[at] = item ? tensor(*item) : value::none();
    }
}

}  // namespace cubinet::pass

namespace cubinet::result {

std::vector<at::Tensor> tensors(const Object& returned) {
    std::vector<at::Tensor> items(static_cast<size_t>(returned.length()));
    for (size_t at = 0; at < items.size(); at++) items[at] = tensor(returned.item(static_cast<int64_t>(at)));
    return items;
}

int64_t integer(const Object& returned) {
    Value content = returned.read();
    if (content.kind == CUBINET_OBJECT) throw c10::Error("an operator gave a symbolic number, which C++ cannot use");
    return content.integer;
}

double real(const Object& returned) {
    Value content = returned.read();
    return content.kind == CUBINET_FLOAT ? content.real : static_cast<double>(integer(returned));
}

at::Tensor fresh(const at::Tensor& made) {
    static Callee helper = {"tensors.fresh", nullptr, nullptr};
    return tensor(call_helper(helper, {pass::tensor(made)}));
}

at::Tensor leaf(at::Tensor made, const at::TensorOptions& options) {
    if (options.requires_grad()) made.set_requires_grad(true);
    return made;
}

}  // namespace cubinet::result

// Arithmetic

namespace at {

// A number on the left of an operator that does not commute takes the tensor's type, so `1.5 / integers` is an error.
static Tensor filled_like(const Tensor& model, const Scalar& number) { return empty_like(model).fill_(number); }

#define BINARY_OPERATOR(sign, method, with_number_first) \
    Tensor operator sign(const Tensor& x, const Tensor& y) { return x.method(y); } \
    Tensor operator sign(const Tensor& x, const Scalar& y) { return x.method(y); } \
    Tensor operator sign(const Scalar& x, const Tensor& y) { return with_number_first; }
BINARY_OPERATOR(+, add, y + x)
BINARY_OPERATOR(-, sub, filled_like(y, x).sub_(y))
BINARY_OPERATOR(*, mul, y * x)
BINARY_OPERATOR(/, div, filled_like(y, x).div_(y))
BINARY_OPERATOR(%, remainder, filled_like(y, x).remainder_(y))
BINARY_OPERATOR(&, bitwise_and, y & x)
BINARY_OPERATOR(|, bitwise_or, y | x)
BINARY_OPERATOR(^, bitwise_xor, y ^ x)
BINARY_OPERATOR(<, lt, y.gt(x))
BINARY_OPERATOR(<=, le, y.ge(x))
BINARY_OPERATOR(>, gt, y.lt(x))
BINARY_OPERATOR(>=, ge, y.le(x))
BINARY_OPERATOR(==, eq, y.eq(x))
BINARY_OPERATOR(!=, ne, y.ne(x))

Tensor Tensor::operator-() const { return neg(); }
Tensor Tensor::operator~() const { return bitwise_not(); }
Tensor& Tensor::operator+=(const Tensor& other) { return add_(other); }
Tensor& Tensor::operator+=(const Scalar& other) { return add_(other); }
Tensor& Tensor::operator-=(const Tensor& other) { return sub_(other); }
Tensor& Tensor::operator-=(const Scalar& other) { return sub_(other); }
Tensor& Tensor::operator*=(const Tensor& other) { return mul_(other); }
Tensor& Tensor::operator*=(const Scalar& other) { return mul_(other); }
Tensor& Tensor::operator/=(const Tensor& other) { return div_(other); }
Tensor& Tensor::operator/=(const Scalar& other) { return div_(other); }
Tensor& Tensor::operator&=(const Tensor& other) { return bitwise_and_(other); }
Tensor& Tensor::operator|=(const Tensor& other) { return bitwise_or_(other); }
Tensor& Tensor::operator^=(const Tensor& other) { return bitwise_xor_(other); }

Tensor Tensor::var(int dim) const { return at::var(*this, dim); }
Tensor Tensor::std(int dim) const { return at::std(*this, dim); }
Tensor var(const Tensor& self, int dim) { return var(self, IntArrayRef(int64_t(dim))); }
Tensor std(const Tensor& self, int dim) { return at::std(self, IntArrayRef(int64_t(dim))); }
::std::tuple<Tensor, Tensor> var_mean(const Tensor& self, int dim) { return var_mean(self, IntArrayRef(int64_t(dim))); }
::std::tuple<Tensor, Tensor> std_mean(const Tensor& self, int dim) { return std_mean(self, IntArrayRef(int64_t(dim))); }

}  // namespace at

// Indexing

namespace at::indexing {

Slice::Slice(::std::optional<int64_t> start, ::std::optional<int64_t> stop, ::std::optional<int64_t> step)
    : step_(step.value_or(1)) {
    if (step_ == 0) throw c10::ValueError("slice step cannot be zero");
    start_ = start.value_or(step_ > 0 ? 0 : INDEX_MAX);
    stop_ = stop.value_or(step_ > 0 ? INDEX_MAX : INDEX_MIN);
}

TensorIndex::TensorIndex(const char* dots) : TensorIndex(Ellipsis) {
    if (::std::string(dots) != "...")
        throw c10::ValueError("the only text that is an index is \"...\", not \"" + ::std::string(dots) + "\"");
}

::std::ostream& operator<<(::std::ostream& stream, const Slice& slice) {
    return stream << slice.start().expect_int() << ':' << slice.stop().expect_int() << ':' << slice.step().expect_int();
}

// Calls a helper of pytorch/extensions/helpers/indexing.py, which says how each kind of index is described.
// `assigned` is null for the one that reads.
static cubinet::Object call_with(cubinet::Callee& helper, const Tensor& self, ArrayRef<TensorIndex> indices,
                                 const cubinet::Value* assigned) {
    namespace value = cubinet::value;
    if (indices.empty()) throw c10::Error("a tensor cannot be indexed by an empty list");
    ::std::vector<int64_t> bounds(3 * indices.size());
    ::std::vector<cubinet::Value> items(indices.size(), value::none());
    for (size_t at = 0; at < indices.size(); at++) {
        const TensorIndex& index = indices[at];
        if (index.is_ellipsis()) items[at] = value::text("...");
        if (index.is_integer()) items[at] = value::integer(index.integer().expect_int());
        if (index.is_boolean()) items[at] = value::boolean(index.boolean());
        if (index.is_tensor()) {
            if (!index.tensor().defined()) throw c10::Error("an undefined tensor cannot be an index");
            items[at] = cubinet::pass::tensor(index.tensor());
        }
        if (index.is_slice()) {
            int64_t* own = &bounds[3 * at];
            own[0] = index.slice().start().expect_int();
            own[1] = index.slice().stop().expect_int();
            own[2] = index.slice().step().expect_int();
            items[at] = value::array(CUBINET_INTS, own, 3);
        }
    }
    cubinet::Value described = value::array(CUBINET_LIST, items.data(), items.size());
    if (!assigned) return cubinet::call_helper(helper, {cubinet::pass::tensor(self), described});
    return cubinet::call_helper(helper, {cubinet::pass::tensor(self), described, *assigned});
}

}  // namespace at::indexing

namespace at {

using indexing::TensorIndex;
static cubinet::Callee get_item = {"indexing.get_item", nullptr, nullptr};
static cubinet::Callee set_item = {"indexing.set_item", nullptr, nullptr};

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const {
    return cubinet::result::tensor(indexing::call_with(get_item, *this, indices, nullptr));
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& value) {
    if (!value.defined()) throw c10::Error("an undefined tensor cannot be assigned to elements");
    cubinet::Value assigned = cubinet::pass::tensor(value);
    indexing::call_with(set_item, *this, indices, &assigned);
    return *this;
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Scalar& value) {
    cubinet::Value assigned = value.value();
    indexing::call_with(set_item, *this, indices, &assigned);
    return *this;
}

Tensor Tensor::index(::std::initializer_list<TensorIndex> indices) const {
    return index(ArrayRef<TensorIndex>(indices));
}

Tensor& Tensor::index_put_(::std::initializer_list<TensorIndex> indices, const Tensor& value) {
    return index_put_(ArrayRef<TensorIndex>(indices), value);
}

Tensor& Tensor::index_put_(::std::initializer_list<TensorIndex> indices, const Scalar& value) {
    return index_put_(ArrayRef<TensorIndex>(indices), value);
}

}  // namespace at
