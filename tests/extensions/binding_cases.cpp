// What test_binding.py and test_torch_library.py call. It is built against cubinet's headers and against PyTorch's.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/op_registration/op_registration.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <pybind11/complex.h>
#include <pybind11/functional.h>
#include <pybind11/operators.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

#include <thread>

using at::Tensor;
using namespace pybind11::literals;

namespace {

template <class T>
T same(T value) {
    return value;
}

// Functions

int pick(int) { return 1; }
int pick(const std::string&) { return 2; }

struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};
struct Code {
    int number;
};

void fail(const std::string& kind, const Tensor&) {
    if (kind == "check") TORCH_CHECK(false, "checked");
    if (kind == "index") TORCH_CHECK_INDEX(false, "indexed");
    if (kind == "invalid") throw std::invalid_argument("invalid");
    if (kind == "range") throw std::out_of_range("range");
    if (kind == "value") throw py::value_error("value");
    if (kind == "key") throw py::key_error("key");
    if (kind == "type") throw py::type_error("type");
    if (kind == "stop") throw py::stop_iteration();
    if (kind == "refusal") throw Refusal("refused");
    if (kind == "code") throw Code{3};
    PyErr_SetString(PyExc_OSError, "set");
    throw py::error_already_set();
}

void bind_functions(py::module_& m) {
    m.def("plain", &same<int>, "Gives it back.");
    m.def("captured", [text = std::string(40, 'x'), calls = 0]() mutable { return text + std::to_string(++calls); });
    m.def("pick", py::overload_cast<int>(&pick), "First.");
    m.def("pick", py::overload_cast<const std::string&>(&pick));
    m.def("pick", [](const Tensor&) { return 3; }, "Third.");
    m.def("passes", [](bool) { return "bool"; });
    m.def("passes", [](int) { return "int"; });
    m.def("passes", [](double) { return "float"; });
    m.def("first", [](int) { return 1; });
    m.def("first", [](int) { return 2; }, py::prepend());
    m.def("named", [](int a, int b, std::string c) { return std::make_tuple(a, b, c); }, "a"_a, "b"_a = 2,
          py::arg("c") = "three");
    m.def("marked", [](int a, int b, int c) { return a * 100 + b * 10 + c; }, "a"_a, py::pos_only(), "b"_a = 2,
          py::kw_only(), "c"_a = 3);
    m.def("strict", [](bool flag) { return flag; }, py::arg("flag").noconvert());
    m.def("never_none", [](py::object given) { return given; }, py::arg("given").none(false));
    m.def("rest", [](int a, py::args more, const py::kwargs& named) { return py::make_tuple(a, more, named); }, "a"_a);
    m.def("after_rest", [](py::args more, int b) { return py::make_tuple(more, b); }, "b"_a = 1);
    m.def("defaults", [](std::optional<Tensor> x, std::optional<int> n, std::vector<int> v) {
        return std::make_tuple(x, n, v);
    }, "x"_a = py::none(), "n"_a = std::nullopt, "v"_a = std::vector<int>{1, 2});
    m.def("on_thread", [](const std::function<int(int)>& function) {
        int result = 0;
        std::thread([&] { result = function(4); }).join();
        return result;
    }, py::call_guard<py::gil_scoped_release>());
    m.def("rank_sum", [](Tensor a, const Tensor& b) { return a.dim() + b.dim(); });
    m.def("fail", &fail);
    py::register_exception<Refusal>(m, "Refusal", PyExc_ValueError);
    py::register_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(thrown);
        } catch (const Code& code) {
            PyErr_SetString(PyExc_LookupError, std::to_string(code.number).c_str());
        }
    });
    m.doc() = "The cases.";
    m.attr("LIMIT") = 7;
    m.attr("ALIAS") = m.attr("plain");
    m.def_submodule("inner", "Inside.").def("plain", &same<double>);
}

// Conversions

struct Metres {
    double length;
};

}  // namespace

template <>
struct pybind11::detail::type_caster<Metres> {
    PYBIND11_TYPE_CASTER(Metres, const_name("Metres[") + make_caster<std::string>::name + const_name("]"));
    bool load(handle source, bool) {
        if (!isinstance<py::float_>(source)) return false;
        value.length = source.cast<double>();
        return true;
    }
    static handle cast(Metres source, return_value_policy, handle) { return py::float_(source.length * 2).release(); }
};

namespace {

void bind_conversions(py::module_& m) {
#define SAME(name, ...) m.def("same_" #name, &same<__VA_ARGS__>)
    SAME(int8, int8_t);
    SAME(int64, int64_t);
    SAME(uint64, uint64_t);
    SAME(float, float);
    SAME(bool, bool);
    SAME(char, char);
    SAME(complex, std::complex<double>);
    SAME(string, std::string);
    SAME(view, std::string_view);
    SAME(text, const char*);
    SAME(bytes, py::bytes);
    SAME(tensor, Tensor);
    SAME(scalar, at::Scalar);
    SAME(symint, c10::SymInt);
    SAME(dtype, at::ScalarType);
    SAME(device, at::Device);
    SAME(layout, at::Layout);
    SAME(format, at::MemoryFormat);
    SAME(optional, std::optional<int>);
    SAME(variant, std::variant<std::monostate, int, std::string>);
    SAME(pair, std::pair<int, std::string>);
    SAME(array, std::array<int, 2>);
    SAME(vector, std::vector<int>);
    SAME(flags, std::vector<bool>);
    SAME(tensors, std::vector<std::optional<Tensor>>);
    SAME(list, std::list<std::string>);
    SAME(set, std::set<int>);
    SAME(map, std::map<std::string, std::vector<int>>);
    SAME(hashed, std::unordered_map<int, int>);
    SAME(metres, Metres);
    SAME(py_int, py::int_);
    SAME(py_str, py::str);
    SAME(py_list, py::list);
    SAME(py_dict, py::dict);
    SAME(py_sequence, py::sequence);
#undef SAME
    m.def("same_sizes", [](at::IntArrayRef sizes) { return sizes.vec(); });
    m.def("same_generator", [](at::Generator generator) { return generator; });
    m.def("same_stream", [](c10::Stream stream) { return stream; });
    m.def("sizes_of", [](const Tensor& tensor) { return tensor.sizes(); });
    m.def("undefined", [] { return Tensor(); });
    m.def("address", [] { return reinterpret_cast<void*>(64); });
    m.def("number_at", [](void* address) { return reinterpret_cast<uintptr_t>(address); });
    m.def("apply", [](std::function<Tensor(Tensor, int)> f, Tensor x) { return f ? f(x, 2) : x; });
    m.def("adder", [](int n) { return std::function<int(int)>([n](int x) { return x + n; }); });
}

// Python's objects

void bind_objects(py::module_& m) {
    m.def("walk", [](py::dict given, py::iterable more) {
        py::list seen;
        for (auto item : given) seen.append(py::make_tuple(item.first, item.second));
        for (py::handle item : more) seen.append(py::repr(item));
        seen.insert(0, given.contains("a"));
        seen[1] = py::len(given);
        return seen;
    });
    m.def("assemble", [] {
        py::dict made("a"_a = 1);
        made["b"] = std::vector<int>{2};
        made[py::int_(3)] = made["a"];
        py::tuple pair(2);
        pair[0] = "x";
        pair[1] = py::none();
        made["pair"] = pair;
        made["text"] = py::str("{}-{n}").format(1.5, "n"_a = py::int_(2) + py::int_(3));
        made["converted"] = py::list(py::object(pair));
        made["root"] = py::module_::import("math").attr("sqrt")(16).cast<double>();
        return made;
    });
    m.def("forward", [](py::function f, py::args more, py::kwargs named) { return f(0, *more, "z"_a = 1, **named); });
    m.def("caught", [](py::object f) -> std::string {
        try {
            f();
        } catch (py::error_already_set& error) {
            if (!error.matches(PyExc_KeyError)) throw;
            return py::str(error.value());
        }
        return "nothing";
    });
    m.def("kinds", [](py::handle given) {
        return py::make_tuple(given.is_none(), py::isinstance<py::str>(given), py::isinstance<py::int_>(given),
                              py::isinstance<py::tuple>(given), py::hasattr(given, "real"),
                              py::getattr(given, "imag", py::str("none")), py::type::of(given).attr("__name__"));
    });
    m.def("as_int", [](py::object given) { return given.cast<int>(); });
    m.def("say", [] { py::print("a", 1, "sep"_a = "-"); });
}

// Enums and classes

enum Plain { One = 1, Two = 2 };
enum class Scoped : uint8_t { Red, Green };

int alive = 0;

struct Counter {
    explicit Counter(int start = 0) : count(start) { alive++; }
    Counter(const Counter& other) : count(other.count), kept(other.kept) { alive++; }
    Counter& operator=(const Counter&) = default;
    virtual ~Counter() { alive--; }
    int add(int step) { return count += step; }
    int get() const { return count; }
    void set(int to) noexcept { count = to; }
    virtual std::string kind() const { return "counter"; }
    Counter operator+(const Counter& other) const { return Counter(count + other.count); }
    Counter operator-() const { return Counter(-count); }
    Counter& operator*=(int factor) { return count *= factor, *this; }
    friend int operator*(int factor, const Counter& counter) { return factor * counter.count; }
    bool operator==(const Counter& other) const { return count == other.count; }

    int count;
    Tensor kept;
    static inline int shared = 5;
};

struct Padding {
    virtual ~Padding() = default;
    int unused[3] = {};
};
struct Timer : Padding, Counter {
    using Counter::Counter;
    std::string kind() const override { return "timer"; }
};

struct Box {
    Counter inside{9};
    Counter* held = nullptr;
    std::vector<int> items{1, 2, 3};
};
struct Point {
    int x, y;
};
struct Shared : std::enable_shared_from_this<Shared> {
    Counter inside;
};
struct Unbound {};
std::shared_ptr<Shared> remembered;

void bind_classes(py::module_& m) {
    py::enum_<Plain>(m, "Plain", py::arithmetic()).value("One", One).value("Two", Two).export_values();
    py::enum_<Scoped>(m, "Scoped", "Colours.").value("Red", Scoped::Red, "Warm.").value("Green", Scoped::Green);
    m.def("same_scoped", &same<Scoped>, "colour"_a = Scoped::Green);

    py::class_<Counter>(m, "Counter", "Counts.")
        .def(py::init<int>(), "start"_a = 0)
        .def(py::init([](const std::string& text) { return std::make_unique<Counter>(std::stoi(text)); }))
        .def("add", &Counter::add, "step"_a = 1)
        .def("kind", &Counter::kind)
        .def("itself", [](Counter& self) -> Counter& { return self; })
        .def("__repr__", [](const Counter& self) { return "Counter(" + std::to_string(self.count) + ")"; })
        .def_static("make", [](int start) { return Counter(start); })
        .def_static("make", [] { return new Counter(-1); })
        .def_readwrite("count", &Counter::count)
        .def_readwrite("kept", &Counter::kept)
        .def_readonly("fixed", &Counter::count)
        .def_readwrite_static("shared", &Counter::shared)
        .def_property("level", &Counter::get, &Counter::set, "The level.")
        .def_property_readonly("twice", [](const Counter& self) { return self.count * 2; })
        .def(py::self + py::self)
        .def(py::self == py::self)
        .def(py::self *= int())
        .def(int() * py::self)
        .def(-py::self)
        .def(py::pickle([](const Counter& self) { return py::make_tuple(self.count); },
                        [](py::tuple state) { return Counter(state[0].cast<int>()); }));
    py::implicitly_convertible<int, Counter>();
    py::class_<Timer, Counter>(m, "Timer").def(py::init<int>()).def("get", &Timer::get);
    py::class_<Box>(m, "Box", py::dynamic_attr())
        .def(py::init<>())
        .def_readwrite("inside", &Box::inside)
        .def("copy", [](Box& self) -> Counter& { return self.inside; })
        .def("hold", [](Box& self, Counter* counter) { self.held = counter; }, py::keep_alive<1, 2>())
        .def("held", [](Box& self) { return self.held; }, py::return_value_policy::reference)
        .def("__iter__", [](Box& self) { return py::make_iterator(self.items.begin(), self.items.end()); },
             py::keep_alive<0, 1>());
    py::class_<Point>(m, "Point").def(py::init<int, int>()).def_readonly("y", &Point::y);
    py::class_<Shared, std::shared_ptr<Shared>>(m, "Shared").def(py::init<>());
    py::class_<Padding>(m, "Padding");

    m.def("alive", [] { return alive; });
    m.def("shared", [] { return Counter::shared; });
    m.def("count_of", [](const Counter& counter) { return counter.count; });
    m.def("counts_of", [](std::vector<Counter> counters) { return counters; });
    m.def("timer", []() -> std::unique_ptr<Counter> { return std::make_unique<Timer>(4); });
    m.def("remember", [](std::shared_ptr<Shared> shared) { remembered = shared; });
    m.def("recall", [] { return remembered; });
    m.def("recall_pointer", [] { return remembered.get(); });
    m.def("unbound", [] { return Unbound(); });
}

// Operators

#define TEXT_OF(name) #name
#define NAME_OF(name) TEXT_OF(name)
#define SPACE NAME_OF(TORCH_EXTENSION_NAME)

void scale_out(const Tensor& x, double factor, Tensor& out) {
    for (int64_t at = 0; at < x.numel(); at++)
        out.data_ptr<float>()[at * out.stride(0)] = static_cast<float>(x.data_ptr<float>()[at * x.stride(0)] * factor);
}

Tensor copy_of(const Tensor& x) {
    static auto clone = c10::Dispatcher::singleton()
                            .findSchemaOrThrow("aten::clone", "")
                            .typed<Tensor(const Tensor&, std::optional<at::MemoryFormat>)>();
    return clone.call(x, std::nullopt);
}

Tensor scale(const Tensor& x, double factor) {
    Tensor out = copy_of(x);
    scale_out(x, factor, out);
    return out;
}

Tensor& scale_in_place(Tensor& x, double factor) {
    scale_out(x, factor, x);
    return x;
}

std::string describe(at::IntArrayRef sizes, std::optional<int64_t> n, bool flag, std::string_view text,
                     at::ScalarType dtype, std::optional<at::Device> device, const at::Scalar& alpha,
                     at::OptionalIntArrayRef dims, std::array<bool, 2> mask, const std::vector<double>& reals) {
    return c10::str(sizes, " ", n.value_or(-1), " ", flag, " ", text, " ", static_cast<int>(dtype), " ",
                    device ? device->str() : "none", " ", alpha.toDouble(), " ", dims ? dims->size() : 99, " ", mask[1],
                    " ", reals.size());
}

std::tuple<std::vector<Tensor>, int64_t, std::optional<Tensor>> gather(
    at::TensorList tensors, const c10::List<std::optional<Tensor>>& holes, const std::optional<Tensor>& extra) {
    return {tensors.vec(), holes.size(), extra};
}

int64_t count_up(const Tensor& x, int64_t n) { return x.size(0) + n; }

auto old_style = torch::RegisterOperators(SPACE "::old", &count_up).op(SPACE "::older(int n) -> int", &same<int64_t>);

#define EXPANDED_LIBRARY(space, m) TORCH_LIBRARY(space, m)
#define EXPANDED_FRAGMENT(space, m) TORCH_LIBRARY_FRAGMENT(space, m)
#define EXPANDED_IMPL(space, key, m) TORCH_LIBRARY_IMPL(space, key, m)

EXPANDED_IMPL(TORCH_EXTENSION_NAME, CPU, m) {
    m.impl("scale", TORCH_FN(scale));
    m.impl("scale_out", scale_out);
    m.impl(TORCH_SELECTIVE_NAME(SPACE "::scale_"), &scale_in_place);
    m.impl("where", [](const Tensor&) { return std::string("cpu"); });
    m.impl("shaped", &scale);
    m.impl("later", &count_up);
    m.impl("guarded", [](const Tensor& x) { return x.dim(); });
}

EXPANDED_LIBRARY(TORCH_EXTENSION_NAME, m) {
    m.def("scale(Tensor x, float factor=2.0) -> Tensor", {at::Tag::pt2_compliant_tag});
    m.def("scale_out(Tensor x, float factor, *, Tensor(a!) out) -> ()");
    m.def(TORCH_SELECTIVE_SCHEMA(SPACE "::scale_(Tensor(a!) x, float factor) -> Tensor(a!)"));
    m.def("describe(int[2] sizes=3, int? n=None, bool flag=True, str text='abc', *, ScalarType dtype=long, "
          "Device? device=None, Scalar alpha=1, int[]? dims=None, bool[2] mask=[False, True], float[] reals=[]) -> str",
          &describe);
    m.def("gather", &gather);
    m.def("double_each(Tensor! x, Tensor!? other, Tensor![] rest) -> ()",
          [](Tensor& x, const std::optional<Tensor>& other, std::vector<Tensor> rest) {
              for (Tensor each : {x, other.value_or(x), rest.at(0)}) scale_in_place(each, 2);
          });
    m.def("with_hole", [](const Tensor& x) { return std::vector<Tensor>{x, Tensor()}; });
    m.def("gather_hole", [](const Tensor& x) {
        auto op = c10::Dispatcher::singleton().findSchemaOrThrow(SPACE "::gather", "").typed<decltype(gather)>();
        return op.call({Tensor(), x}, c10::List<std::optional<Tensor>>(), x);
    });
    m.def("inferred", &describe);
    m.def("where(Tensor x) -> str");
    m.impl("where", c10::kCUDA, [](const Tensor&) { return std::string("cuda"); });
    m.def("where.other(Tensor x, int n) -> int", torch::dispatch(c10::DispatchKey::CPU, &count_up));
    m.def("shaped(Tensor x, float factor) -> Tensor");
    m.def("guarded(Tensor x) -> int");
}

EXPANDED_FRAGMENT(TORCH_EXTENSION_NAME, m) {
    m.set_python_module("extensions.test_torch_library");
    m.def("symbolic(Tensor x, SymInt n) -> SymInt", [](const Tensor& x, c10::SymInt n) { return x.sym_size(0) + n; });
    m.def("concrete(Tensor x, SymInt n) -> int", &count_up);
    m.def("is_defined", [](const Tensor& x) { return x.defined(); });
    m.def("fail", [](std::string kind, const Tensor& x) { fail(kind, x); });
    m.def("twice(Tensor x) -> Tensor", [](const Tensor& x) {
        auto op = c10::Dispatcher::singleton().findSchemaOrThrow(SPACE "::scale", "").typed<decltype(scale)>();
        return op.call(op.call(x, 2), 2);
    });
}

EXPANDED_IMPL(TORCH_EXTENSION_NAME, Meta, m) {
    m.impl("shaped", [](const Tensor& x, double) { return copy_of(x); });
}

EXPANDED_IMPL(TORCH_EXTENSION_NAME, AutogradCPU, m) { m.impl("where", torch::CppFunction::makeFallthrough()); }

EXPANDED_IMPL(TORCH_EXTENSION_NAME, AutocastCPU, m) {
    m.impl("guarded", [](const Tensor& x) {
        c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCPU);
        auto op = c10::Dispatcher::singleton().findSchemaOrThrow(SPACE "::guarded", "").typed<int64_t(const Tensor&)>();
        return op.call(x) + 100;
    });
}

void bind_libraries(py::module_& m) {
    m.def("try_schema", [](const std::string& schema, bool kernel_first) {
        torch::Library library(torch::Library::FRAGMENT, SPACE, std::nullopt, __FILE__, __LINE__);
        std::string name = schema.substr(0, schema.find('('));
        if (kernel_first) library.impl(name.c_str(), &count_up);
        library.def(schema.c_str());
        if (!kernel_first) library.impl(name.c_str(), &count_up);
    });
    m.def("has_operator", [](const std::string& name) {
        return c10::Dispatcher::singleton().findSchema({name, ""}).has_value();
    });
    m.def("find_operator", [](const char* name) { c10::Dispatcher::singleton().findSchemaOrThrow(name, ""); });
    m.def("scale_by_dispatch", [](Tensor x) {
        auto op = c10::Dispatcher::singleton().findSchemaOrThrow(SPACE "::scale_", "");
        return &op.typed<Tensor&(Tensor&, double)>().call(x, 3) == &x;
    });
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    bind_functions(m);
    bind_conversions(m);
    bind_objects(m);
    bind_classes(m);
    bind_libraries(m);
    m.def("scale", &scale);
}
