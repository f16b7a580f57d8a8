// Structs whose member `held` is moved by something that the front end's C omits. Their sizes do not give that away.
#define HOLDER(NAME, ...) struct NAME { char c; __VA_ARGS__; alignas(256) char last; }

#ifdef ATTRIBUTES
enum class alignas(4) Small : char { a };
using Alias = short __attribute__((aligned(8)));
typedef int Typedef __attribute__((aligned(8)));
enum Based : Typedef { based };
typedef char* __attribute__((aligned(16))) Pointer;
template <class T> using Later =
    T __attribute__((aligned(16)));
struct __attribute__((ms_struct)) Bits { char a : 3; int b : 4; char d; };

HOLDER(OnEnum, Small held);
HOLDER(OnAlias, Alias held);
HOLDER(OnTypedef, Typedef held);
HOLDER(OnBaseOfEnum, Based held);
HOLDER(OnPointer, Pointer held);
HOLDER(OnTemplate, Later<float> held);
HOLDER(InParentheses, short (__attribute__((aligned(8))) held));
HOLDER(OtherRules, Bits bits; char held);
#else
struct Empty {};
struct alignas(16) AlignedEmpty {};
struct alignas(32) NoWidth { int : 0; };
struct Overlaps { [[no_unique_address]] alignas(64) Empty e; };
struct Derived : AlignedEmpty { char x[16]; };

HOLDER(OnEmptyBase, Derived held);
HOLDER(OnBitsOfNoWidth, struct Inner : NoWidth { int x[8]; } held);
HOLDER(OnOverlappingMember, struct Inner : Overlaps { int x[16]; } held);
HOLDER(InUnion, char pad[15]; union { Derived d; char more[17]; } u; char held);
#endif

template <class T> __global__ void by_value(T value) {}
