// The types of tensors' elements, as values and as C++ types. The narrow and complex types are only declared here.
#pragma once

#include <cubinet/errors.h>

#include <type_traits>

namespace c10 {

struct Half;
struct BFloat16;
struct Float8_e5m2;
struct Float8_e4m3fn;
struct Float8_e5m2fnuz;
struct Float8_e4m3fnuz;
struct Float8_e8m0fnu;
template <class T> struct complex;

// Types that are only stored, and have no arithmetic.
#define CUBINET_STORED_TYPE(Name, Bits) \
    struct Name { \
        using underlying = Bits; \
        Bits val_; \
        Name() = default; \
        C10_HOST_DEVICE explicit Name(Bits bits) : val_(bits) {} \
    };
CUBINET_STORED_TYPE(qint8, int8_t)
CUBINET_STORED_TYPE(quint8, uint8_t)
CUBINET_STORED_TYPE(qint32, int32_t)
CUBINET_STORED_TYPE(quint4x2, uint8_t)
CUBINET_STORED_TYPE(quint2x4, uint8_t)
CUBINET_STORED_TYPE(bits1x8, uint8_t)
CUBINET_STORED_TYPE(bits2x4, uint8_t)
CUBINET_STORED_TYPE(bits4x2, uint8_t)
CUBINET_STORED_TYPE(bits8, uint8_t)
CUBINET_STORED_TYPE(bits16, uint16_t)
CUBINET_STORED_TYPE(Float4_e2m1fn_x2, uint8_t)
#undef CUBINET_STORED_TYPE
C10_HOST_DEVICE inline bool operator==(Float4_e2m1fn_x2 a, Float4_e2m1fn_x2 b) { return a.val_ == b.val_; }
C10_HOST_DEVICE inline bool operator!=(Float4_e2m1fn_x2 a, Float4_e2m1fn_x2 b) { return a.val_ != b.val_; }
template <unsigned Bits> struct dummy_uint1_7_t {};
template <unsigned Bits> struct dummy_int1_7_t {};

// Each list calls `_` with a C++ type and its name in ScalarType.
#define AT_FORALL_INT_TYPES(_) _(uint8_t, Byte) _(int8_t, Char) _(int16_t, Short) _(int, Int) _(int64_t, Long)
#define AT_FORALL_SCALAR_TYPES(_) AT_FORALL_INT_TYPES(_) _(float, Float) _(double, Double)
#define AT_FORALL_COMPLEX_TYPES(_) _(c10::complex<float>, ComplexFloat) _(c10::complex<double>, ComplexDouble)
#define AT_FORALL_QINT_TYPES(_) \
    _(c10::qint8, QInt8) _(c10::quint8, QUInt8) _(c10::qint32, QInt32) \
    _(c10::quint4x2, QUInt4x2) _(c10::quint2x4, QUInt2x4)
#define CUBINET_FORALL_SIGNED_FLOAT8(_) \
    _(c10::Float8_e5m2, Float8_e5m2) _(c10::Float8_e4m3fn, Float8_e4m3fn) \
    _(c10::Float8_e5m2fnuz, Float8_e5m2fnuz) _(c10::Float8_e4m3fnuz, Float8_e4m3fnuz)
#define AT_FORALL_FLOAT8_TYPES(_) CUBINET_FORALL_SIGNED_FLOAT8(_) _(c10::Float8_e8m0fnu, Float8_e8m0fnu)
#define CUBINET_FORALL_REAL(_) AT_FORALL_INT_TYPES(_) _(c10::Half, Half) _(float, Float) _(double, Double)
#define CUBINET_FORALL_UP_TO_BOOL(_) \
    CUBINET_FORALL_REAL(_) _(c10::complex<c10::Half>, ComplexHalf) AT_FORALL_COMPLEX_TYPES(_) _(bool, Bool)
#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(_) \
    CUBINET_FORALL_UP_TO_BOOL(_) _(c10::BFloat16, BFloat16) AT_FORALL_FLOAT8_TYPES(_)
#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_EXCEPT_COMPLEX_HALF(_) \
    CUBINET_FORALL_REAL(_) AT_FORALL_COMPLEX_TYPES(_) _(bool, Bool) _(c10::BFloat16, BFloat16)
#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_EXCEPT_COMPLEX_HALF_F8NZ(_) \
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_EXCEPT_COMPLEX_HALF(_) \
    _(c10::Float8_e5m2, Float8_e5m2) _(c10::Float8_e4m3fn, Float8_e4m3fn)
#define CUBINET_FORALL_WIDTHS(_, Type, Name) \
    _(Type<1>, Name##1) _(Type<2>, Name##2) _(Type<3>, Name##3) _(Type<4>, Name##4) \
    _(Type<5>, Name##5) _(Type<6>, Name##6) _(Type<7>, Name##7)
// All of them. The order gives their numbers, which are part of the ABI.
#define AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(_) \
    CUBINET_FORALL_UP_TO_BOOL(_) \
    _(c10::qint8, QInt8) _(c10::quint8, QUInt8) _(c10::qint32, QInt32) _(c10::BFloat16, BFloat16) \
    _(c10::quint4x2, QUInt4x2) _(c10::quint2x4, QUInt2x4) \
    _(c10::bits1x8, Bits1x8) _(c10::bits2x4, Bits2x4) _(c10::bits4x2, Bits4x2) \
    _(c10::bits8, Bits8) _(c10::bits16, Bits16) \
    CUBINET_FORALL_SIGNED_FLOAT8(_) \
    _(uint16_t, UInt16) _(uint32_t, UInt32) _(uint64_t, UInt64) \
    CUBINET_FORALL_WIDTHS(_, c10::dummy_uint1_7_t, UInt) CUBINET_FORALL_WIDTHS(_, c10::dummy_int1_7_t, Int) \
    _(c10::Float8_e8m0fnu, Float8_e8m0fnu) _(c10::Float4_e2m1fn_x2, Float4_e2m1fn_x2) \
    _(c10::complex<c10::BFloat16>, BComplex32)

#define CUBINET_FOR_NAME(_, Name) _(c10::impl::ScalarTypeToCPPTypeT<c10::ScalarType::Name>, Name)
#define AT_FORALL_SCALAR_TYPES_AND(A, _) AT_FORALL_SCALAR_TYPES(_) CUBINET_FOR_NAME(_, A)
#define AT_FORALL_SCALAR_TYPES_AND2(A, B, _) AT_FORALL_SCALAR_TYPES_AND(A, _) CUBINET_FOR_NAME(_, B)
#define AT_FORALL_SCALAR_TYPES_AND3(A, B, C, _) AT_FORALL_SCALAR_TYPES_AND2(A, B, _) CUBINET_FOR_NAME(_, C)
#define AT_FORALL_SCALAR_TYPES_AND7(A, B, C, D, E, F, G, _) \
    AT_FORALL_SCALAR_TYPES_AND3(A, B, C, _) \
    CUBINET_FOR_NAME(_, D) CUBINET_FOR_NAME(_, E) CUBINET_FOR_NAME(_, F) CUBINET_FOR_NAME(_, G)

#define CUBINET_ENUMERATOR(Type, Name) Name,
enum class ScalarType : int8_t {
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(CUBINET_ENUMERATOR) Undefined,
    NumOptions
};
#undef CUBINET_ENUMERATOR
constexpr uint16_t NumScalarTypes = static_cast<uint16_t>(ScalarType::NumOptions);

template <class T> struct CppTypeToScalarType;
namespace impl {
template <ScalarType> struct ScalarTypeToCPPType;
template <ScalarType Value> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<Value>::type;
}  // namespace impl

#define CUBINET_SCALAR_TYPE(Type, Name) \
    constexpr ScalarType k##Name = ScalarType::Name; \
    template <> struct CppTypeToScalarType<Type> : std::integral_constant<ScalarType, k##Name> {}; \
    template <> struct impl::ScalarTypeToCPPType<k##Name> { \
        using type = Type; \
        static type t; \
    };
AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(CUBINET_SCALAR_TYPE)
#undef CUBINET_SCALAR_TYPE

inline bool isIntegralType(ScalarType type, bool include_bool = false) {
    return type <= kLong || (type >= kUInt16 && type <= kUInt64) || (include_bool && type == kBool);
}
inline bool isFloat8Type(ScalarType type) {
    return (type >= kFloat8_e5m2 && type <= kFloat8_e4m3fnuz) || type == kFloat8_e8m0fnu;
}
inline bool isReducedFloatingType(ScalarType type) {
    return type == kHalf || type == kBFloat16 || isFloat8Type(type) || type == kFloat4_e2m1fn_x2;
}
inline bool isFloatingType(ScalarType type) { return type == kFloat || type == kDouble || isReducedFloatingType(type); }
inline bool isComplexType(ScalarType type) {
    return (type >= kComplexHalf && type <= kComplexDouble) || type == kBComplex32;
}
inline bool isQIntType(ScalarType type) { return type >= kQInt8 && type <= kQUInt2x4 && type != kBFloat16; }
inline bool isBitsType(ScalarType type) { return type >= kBits1x8 && type <= kBits16; }
inline bool isBarebonesUnsignedType(ScalarType type) { return type >= kUInt16 && type <= kUInt7; }

const char* toString(ScalarType type);
std::ostream& operator<<(std::ostream& stream, ScalarType type);
size_t elementSize(ScalarType type);
bool isSignedType(ScalarType type);
ScalarType toQIntType(ScalarType type);
ScalarType toUnderlying(ScalarType type);
inline bool isUnderlying(ScalarType type, ScalarType quantised) { return type == toUnderlying(quantised); }
ScalarType toRealValueType(ScalarType type);
ScalarType toComplexType(ScalarType type);
bool canCast(ScalarType from, ScalarType to);
ScalarType promoteTypes(ScalarType a, ScalarType b);

}  // namespace c10

namespace caffe2 {

// What a tensor's `dtype()` gives.
class TypeMeta {
public:
    TypeMeta() = default;
    static TypeMeta fromScalarType(ScalarType type) { return TypeMeta(type); }
    template <class T> static TypeMeta Make() { return TypeMeta(CppTypeToScalarType<T>::value); }
    template <class T> static ScalarType Id() { return CppTypeToScalarType<T>::value; }
    template <class T> static constexpr size_t ItemSize() { return sizeof(T); }
    template <class T> static std::string_view TypeName() { return Make<T>().name(); }

    ScalarType toScalarType() const { return type_; }
    ScalarType id() const { return type_; }
    bool isScalarType() const { return true; }
    bool isScalarType(ScalarType type) const { return type_ == type; }
    template <class T> bool Match() const { return type_ == Id<T>(); }
    size_t itemsize() const { return type_ == ScalarType::Undefined ? 0 : elementSize(type_); }
    std::string_view name() const;  // the C++ type's

private:
    explicit TypeMeta(ScalarType type) : type_(type) {}
    ScalarType type_ = ScalarType::Undefined;
};

inline bool operator==(TypeMeta a, TypeMeta b) { return a.id() == b.id(); }
inline bool operator!=(TypeMeta a, TypeMeta b) { return a.id() != b.id(); }
std::ostream& operator<<(std::ostream& stream, TypeMeta type);

}  // namespace caffe2

namespace c10 {

inline caffe2::TypeMeta scalarTypeToTypeMeta(ScalarType type) { return caffe2::TypeMeta::fromScalarType(type); }
inline ScalarType typeMetaToScalarType(caffe2::TypeMeta type) { return type.id(); }
std::optional<ScalarType> optTypeMetaToScalarType(std::optional<caffe2::TypeMeta> type);
inline bool operator==(ScalarType a, caffe2::TypeMeta b) { return a == b.id(); }
inline bool operator!=(ScalarType a, caffe2::TypeMeta b) { return a != b.id(); }
inline bool operator==(caffe2::TypeMeta a, ScalarType b) { return a.id() == b; }
inline bool operator!=(caffe2::TypeMeta a, ScalarType b) { return a.id() != b; }

}  // namespace c10

namespace torch {

using Dtype = c10::ScalarType;
constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
constexpr Dtype kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble;
constexpr Dtype kU8 = kByte, kU16 = kUInt16, kU32 = kUInt32, kU64 = kUInt64;
constexpr Dtype kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;
constexpr Dtype kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;

}  // namespace torch
