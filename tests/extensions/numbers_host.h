// Gives a report, with a line for each fact, that must be the same under cubinet's headers and PyTorch's.
#include <ATen/AccumulateType.h>
#include <ATen/Dispatch.h>
#include <ATen/Dispatch_v2.h>
#include <ATen/OpMathType.h>
#include <ATen/core/TensorAccessor.h>
#include <ATen/cuda/detail/OffsetCalculator.cuh>
#include <ATen/div_rtn.h>
#include <c10/core/ScalarTypeToTypeMeta.h>
#include <c10/util/BFloat16-math.h>
#include <c10/util/CallOnce.h>
#include <c10/util/DimVector.h>
#include <c10/util/Logging.h>
#include <c10/util/MathConstants.h>
#include <c10/util/OptionalArrayRef.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/TypeCast.h>
#include <c10/util/Unroll.h>
#include <c10/util/accumulate.h>
#include <c10/util/complex.h>
#include <c10/util/env.h>
#include <c10/util/irange.h>
#include <c10/util/overloaded.h>
#include <c10/util/ssize.h>

#include <map>
#include <sstream>
#include <typeinfo>

static std::ostringstream report;

template <class Function>
void show(const std::string& label, Function function) {
    report << label << " -> ";
    try {
        function();
    } catch (const c10::Error& error) {
        report << typeid(error).name() << " " << error.msg();
    }
    report << "\n";
}
#define SHOW(...) show(#__VA_ARGS__, [&] { report << c10::str(__VA_ARGS__); })
#define RUN(...) show(#__VA_ARGS__, [&] { __VA_ARGS__ })

struct Digest {
    uint64_t value = 0;
    void add(uint64_t bits) { value = (value ^ bits) * 0x100000001B3 + 1; }
};

template <class T>
void narrow_type(const char* name) {
    Digest widened, narrowed;
    for (uint32_t bits = 0; bits < 1u << 8 * sizeof(T); bits++) {
        widened.add(c10::bit_cast<uint32_t>(float(T(bits, T::from_bits()))));
    }
    // Every exponent and every tie of every format, with the floats on either side.
    for (uint64_t bits = 0; bits < 1ull << 32; bits += 1 << 12) {
        for (int step : {-1, 0, 1}) narrowed.add(T(c10::bit_cast<float>(uint32_t(bits + step))).x);
    }
    using L = std::numeric_limits<T>;
    report << name << " widened " << widened.value << "\n" << name << " narrowed " << narrowed.value << "\n" << name;
    for (T limit : {L::min(), L::lowest(), L::max(), L::epsilon(), L::round_error(), L::quiet_NaN()}) {
        report << " " << limit;
    }
    for (int fact : std::initializer_list<int>{L::digits, L::digits10, L::max_digits10, L::min_exponent, L::max_exponent,
                                               L::min_exponent10, L::max_exponent10, L::has_infinity, L::is_signed}) {
        report << " " << fact;
    }
    report << "\n";
}

template <class T>
void arithmetic(const char* name) {
    Digest results;
    auto add = [&](auto result) { results.add(result != result ? 0 : c10::bit_cast<uint64_t>(double(result))); };
    for (uint32_t bits = 0; bits < 1u << 8 * sizeof(T); bits++) {
        T a(bits, T::from_bits()), b(bits * 37 + 11, T::from_bits());
        add(a + b), add(a * b), add(a / b), add(-a), add(a * 3), add(int64_t(7) - a), add(a * 0.1f), add(0.1 / a);
        if constexpr (sizeof(T) == 2) add(std::exp(a)), add(std::nextafter(a, b)), add(std::pow(a, b));
    }
    report << name << " arithmetic " << results.value << "\n";
}

inline void scalar_types() {
    for (int number = 0; number < int(at::ScalarType::Undefined); number++) {
        auto type = at::ScalarType(number);
        report << type << " " << elementSize(type) << " " << c10::scalarTypeToTypeMeta(type) << " "
               << isIntegralType(type, true) << isFloatingType(type) << isComplexType(type) << isQIntType(type)
               << isBitsType(type) << isFloat8Type(type) << isBarebonesUnsignedType(type) << toUnderlying(type)
               << toRealValueType(type) << toQIntType(type) << "\n";
        SHOW(type, isSignedType(type));
        SHOW(type, toComplexType(type));
        RUN(AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2(at::kHalf, at::kBFloat16, type, "some", [&] {
            report << typeid(scalar_t).name() << typeid(at::acc_type<scalar_t, false>).name()
                   << at::toAccumulateType(type, true) << at::toOpMathType(type);
        }););
        RUN(AT_DISPATCH_V2(type, "more", AT_WRAP([&] { report << sizeof(scalar_t), report << "."; }),
                           AT_EXPAND(AT_INTEGRAL_TYPES_V2), AT_EXPAND(AT_FLOAT8_TYPES), at::kBool););
        RUN(report << AT_DISPATCH_INDEX_TYPES(type, "index", [&] { return sizeof(index_t); }););
        RUN(AT_DISPATCH_QINT_AND_SUB_BYTE_TYPES(type, "quantised", [&] { report << bit_width << quant_max; }););
        if (type >= at::kInt1 && type <= at::kFloat4_e2m1fn_x2) continue;  // PyTorch has no promotions for these
        for (int other = 0; other < int(at::kUInt1); other++) {
            show(c10::str(type, " with ", at::ScalarType(other)), [&] {
                report << canCast(type, at::ScalarType(other)) << promoteTypes(type, at::ScalarType(other));
            });
        }
    }
}

inline void complex_numbers() {
    c10::complex<double> z(0.3, -1.7), w(2, 0.25);
    report.precision(17);
    RUN(report << z * w << z / w << w / z << 2 - z << 1.5 / z << z / c10::complex<double>() << (z == w););
    RUN(report << std::exp(z) << std::log1p(z) << std::expm1(z) << std::log2(z) << std::sqrt(z) << std::acos(z););
    RUN(report << std::pow(z, w) << std::pow(z, 2) << std::pow(2.0, z) << std::abs(z) << std::arg(z););
    RUN(report << c10::polar(2.0, 0.5) << c10::complex<float>(z) << std::complex<double>(z););
    RUN(report << c10::complex<float>(std::complex<float>(1, 2)) << int(c10::convert<uint8_t>(-z)););
}

inline void checks() {
    int one = 1;
    RUN(TORCH_CHECK(one == 2));
    RUN(TORCH_CHECK(one == 2, "plain") TORCH_CHECK(one == 3, "not reached"));
    RUN(TORCH_CHECK(one == 2, "got ", one, ' ', 2.5, at::kHalf, std::string("!"), std::vector<int>{1, 2}););
    RUN(TORCH_CHECK_INDEX(one == 2, "index ", one););
    RUN(TORCH_CHECK_VALUE(one == 2, "value"););
    RUN(TORCH_CHECK_TYPE(one == 2, "type"););
    RUN(TORCH_CHECK_NOT_IMPLEMENTED(one == 2, "missing"););
    RUN(TORCH_CHECK_ARG(one == 2, 3, "bad"););
    RUN(TORCH_CHECK_LE(one, 1) << "passes";);
    RUN(TORCH_CHECK_EQ(one, 2) << "more";);
    RUN(AT_ERROR("old ", one););
    RUN(C10_THROW_ERROR(ValueError, "thrown"););
#line 1 "checks.h"
    RUN(TORCH_INTERNAL_ASSERT(one == 2, "inner ", one););
    RUN(AT_ASSERTM(one == 2, "old"););
    RUN(AT_ASSERT(one == 2););
}

inline void containers() {
    std::vector<int64_t> sizes{2, 3, 4}, strides{12, 4, 1};
    at::IntArrayRef view = sizes;
    SHOW(view, view.slice(1), view.back(), view == sizes, view.equals({2, 3}), c10::multiply_integers(view));
    RUN(report << sizes << std::map<int, std::vector<int>>{{1, {2, 3}}} << std::vector<int>(101););
    SHOW(view.at(3));
    SHOW(view.slice(2, 2));
    SHOW(at::IntArrayRef().front());
    at::DimVector copy(view);
    copy.append({5, 6});
    SHOW(copy.pop_back_val());
    SHOW(at::IntArrayRef(copy), c10::numelements_from_dim(1, view));
    auto length = [](at::OptionalIntArrayRef items) { return items ? int(items->size()) : -1; };
    SHOW(length({1, 2}), length(5), length(sizes), length(view), length(copy), length(std::nullopt), length({}));
    RUN(for (auto i : c10::irange(-2)) report << i; for (auto i : c10::irange(1, sizes.size())) report << i;);
    int data[24];
    for (int i : c10::irange(24)) data[i] = i;
    at::TensorAccessor<int, 3> accessor(data, sizes.data(), strides.data());
    at::PackedTensorAccessor32<int, 3> packed(data, sizes.data(), strides.data());
    SHOW(accessor[1][2][3], accessor[1].sizes(), packed.transpose(0, 2).stride(0));
    SHOW(packed.transpose(0, 3).size(0));
}

void helpers() {
    for (int a : {-7, -6, 0, 6, 7}) SHOW(div_rtn(a, 3), div_rtn(a, -3));
    RUN(report << std::hexfloat; for (double constant : {
        c10::e<double>, c10::euler<double>, c10::frac_1_pi<double>, c10::frac_1_sqrt_pi<double>,
        c10::frac_sqrt_2<double>, c10::frac_sqrt_3<double>, c10::golden_ratio<double>, c10::ln_10<double>,
        c10::ln_2<double>, c10::log_10_e<double>, c10::log_2_e<double>, c10::pi<double>, c10::sqrt_2<double>,
        c10::sqrt_3<double>}) report << constant << " "; report << std::defaultfloat;);

    c10::once_flag flag;
    for (int attempt : {0, 1, 2}) RUN(c10::call_once(flag, [](int n) { report << n; TORCH_CHECK(n, "no"); }, attempt););
    RUN(auto first = c10::make_scope_exit([] { report << "once"; }); auto second = std::move(first););
    RUN(auto guard = c10::make_scope_exit([] { report << "never"; }); guard.release(););
    RUN(c10::ForcedUnroll<3>()([](auto i, int step) { report << i * step; }, 2););
    auto kind = c10::overloaded([](int) { return "int"; }, [](double) { return "double"; });
    SHOW(kind(1), kind(1.0), c10::ssize("abc"), c10::ssize(std::vector<int>(2)) - 3);

    const char* name = "NUMBERS_SWITCH";
    c10::utils::set_env(name, "0");
    c10::utils::set_env(name, "1", false);
    SHOW(c10::utils::has_env(name), *c10::utils::get_env(name), *c10::utils::check_env(name));
    c10::utils::unset_env(name);
    SHOW(c10::utils::has_env(name), c10::utils::check_env(name).has_value());

    int64_t sizes[] = {3, 2, 4}, dense[] = {4, 12, 24}, reversed[] = {-16, 0, 2}, widths[] = {4, 2};
    const int64_t* strides[] = {dense, reversed};
    OffsetCalculator<2, uint32_t, true> offsets(3, sizes, strides, widths);
    for (uint32_t i : {0, 5, 23}) SHOW(offsets.get(i)[0], offsets.get(i)[1], TrivialOffsetCalculator<2>().get(i)[1]);
    RUN(OffsetCalculator<1>(26, sizes, strides););
}

inline std::string numbers_report() {
#define NARROW(Type, Name) narrow_type<Type>(#Name);
    NARROW(at::Half, Half) NARROW(at::BFloat16, BFloat16) AT_FORALL_FLOAT8_TYPES(NARROW)
    arithmetic<at::Half>("Half");
    arithmetic<at::BFloat16>("BFloat16");
    arithmetic<at::Float8_e4m3fn>("e4m3");
    arithmetic<at::Float8_e5m2fnuz>("e5m2uz");
    scalar_types();
    complex_numbers();
    checks();
    containers();
    helpers();
    return report.str();
}
