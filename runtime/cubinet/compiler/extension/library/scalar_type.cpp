// What is known of each ScalarType.
#include <cubinet/numbers/accumulation.h>
#include <cubinet/numbers/complex.h>
#include <cubinet/numbers/dispatch.h>
#include <cubinet/numbers/float8.h>

namespace c10 {
namespace {

struct Facts {
    const char* name;
    const char* cxx_name;
    size_t size;
    bool is_signed;
};

#define FACTS(Type, Name) {#Name, #Type, sizeof(Type), std::numeric_limits<Type>::is_signed},
constexpr Facts ALL_FACTS[] = {AT_FORALL_SCALAR_TYPES_WITH_COMPLEX_AND_QINTS(FACTS)};

bool is_known(ScalarType type) { return type >= kByte && type < ScalarType::Undefined; }

const Facts& facts_of(ScalarType type) {
    TORCH_CHECK(is_known(type), "Unknown ScalarType");
    return ALL_FACTS[static_cast<int>(type)];
}

// Of two different types that are bool, ordinary integers or real floating types.
ScalarType promote_real(ScalarType a, ScalarType b) {
    if (a == kBool) return b;
    if (b == kBool) return a;
    if (isFloatingType(a) != isFloatingType(b)) return isFloatingType(a) ? a : b;
    if (a == b) return a;
    if (elementSize(a) != elementSize(b)) return elementSize(a) > elementSize(b) ? a : b;
    return isFloatingType(a) ? kFloat : kShort;  // neither holds the other
}

}  // namespace

const char* toString(ScalarType type) { return is_known(type) ? facts_of(type).name : "UNKNOWN_SCALAR"; }

std::ostream& operator<<(std::ostream& stream, ScalarType type) { return stream << toString(type); }

size_t elementSize(ScalarType type) { return facts_of(type).size; }

bool isSignedType(ScalarType type) {
    TORCH_CHECK(!isQIntType(type), "isSignedType not supported for quantized types");
    TORCH_CHECK(!isBitsType(type), "Bits types are undefined");
    return facts_of(type).is_signed || (type >= kInt1 && type <= kInt7) || type == kFloat4_e2m1fn_x2;
}

ScalarType toQIntType(ScalarType type) {
    if (type == kByte) return kQUInt8;
    if (type == kChar) return kQInt8;
    if (type == kInt) return kQInt32;
    return type;
}

ScalarType toUnderlying(ScalarType type) {
    if (type == kQInt8) return kChar;
    if (type == kQInt32) return kInt;
    return isQIntType(type) ? kByte : type;
}

ScalarType toRealValueType(ScalarType type) {
    if (type == kComplexHalf) return kHalf;
    if (type == kBComplex32) return kBFloat16;
    if (type == kComplexFloat) return kFloat;
    if (type == kComplexDouble) return kDouble;
    return type;
}

ScalarType toComplexType(ScalarType type) {
    if (type == kHalf) return kComplexHalf;
    if (type == kBFloat16) return kBComplex32;
    if (type == kFloat) return kComplexFloat;
    if (type == kDouble) return kComplexDouble;
    TORCH_CHECK(isComplexType(type), "Unknown Complex ScalarType for ", type);
    return type;
}

bool canCast(ScalarType from, ScalarType to) {
    if (isComplexType(from) && !isComplexType(to)) return false;
    if (isFloatingType(from) && isIntegralType(to)) return false;
    return to != kBool || from == kBool;
}

ScalarType promoteTypes(ScalarType a, ScalarType b) {
    if (a == ScalarType::Undefined || b == ScalarType::Undefined) return ScalarType::Undefined;
    if (a == b) return a;
    TORCH_CHECK(!isQIntType(a) && !isQIntType(b), "promoteTypes with quantized numbers is not handled yet; figure out "
                "what the correct rules should be, offending types: ", a, " ", b);
    if (isBitsType(a) || isBitsType(b)) return ScalarType::Undefined;
    TORCH_CHECK(!isFloat8Type(a) && !isFloat8Type(b),
                "Promotion for Float8 Types is not supported, attempted to promote ", a, " and ", b);
    if (isBarebonesUnsignedType(a) || isBarebonesUnsignedType(b)) {
        TORCH_CHECK(isFloatingType(a) || isFloatingType(b), "Promotion for uint16, uint32, uint64 types is not "
                    "supported, attempted to promote ", a, " and ", b);
        return isFloatingType(a) ? a : b;
    }
    for (ScalarType type : {a, b}) {
        TORCH_CHECK(type < kInt1 || type == kBComplex32,
                    "Promotion for ", type, " is not supported, attempted to promote ", a, " and ", b);
    }
    ScalarType real = promote_real(toRealValueType(a), toRealValueType(b));
    return isComplexType(a) || isComplexType(b) ? toComplexType(real) : real;
}

}  // namespace c10

namespace caffe2 {

std::string_view TypeMeta::name() const {
    switch (type_) {  // as the compiler spells those that are aliases
        case kByte: return "unsigned char";
        case kChar: return "signed char";
        case kShort: return "short int";
        case kLong: return "long int";
        case kUInt16: return "short unsigned int";
        case kUInt32: return "unsigned int";
        case kUInt64: return "long unsigned int";
        case ScalarType::Undefined: return "nullptr (uninitialized)";
        default: return facts_of(type_).cxx_name;
    }
}

std::ostream& operator<<(std::ostream& stream, TypeMeta type) { return stream << type.name(); }

}  // namespace caffe2

namespace at {

ScalarType toOpMathType(ScalarType type) {
#define OPMATH(Type, Name) \
    if (type == k##Name) return CppTypeToScalarType<opmath_type<Type>>::value;
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(OPMATH)
    TORCH_CHECK(type == kBComplex32, "Unrecognized ScalarType: ", type);
    return kComplexFloat;
}

ScalarType toAccumulateType(ScalarType type, bool is_cuda) {
#define ACCUMULATE(Type, Name) \
    if (type == k##Name) { \
        if (is_cuda) return CppTypeToScalarType<acc_type<Type, true>>::value; \
        return CppTypeToScalarType<acc_type<Type, false>>::value; \
    }
    AT_FORALL_SCALAR_TYPES_WITH_COMPLEX(ACCUMULATE)
    AT_ERROR("Unrecognized ScalarType: ", type);
}

}  // namespace at

void cubinet::throw_not_dispatched(const char* name, c10::ScalarType type) {
    throw c10::NotImplementedError(c10::str('"', name, "\" not implemented for '", type, "'"));
}
