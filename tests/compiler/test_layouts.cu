// Structs for test_layouts.py. Each in `cheap` is read from the front end's C, and each in `slow` takes a run with -G.
#include <cuda_fp16.h>
#include <stddef.h>
#include <stdint.h>
#include <array>
#include <tuple>

struct Empty {};
struct Point { int x; float y; };
struct Unused { int x; };
struct Incomplete;
struct Tail { double d; char c; Tail(); };  // what derives from it can use its tail padding
struct alignas(8) AlignedTail { int a; char b; AlignedTail(); };
struct alignas(16) AlignedEmpty {};
struct OnAlignedEmpty : AlignedEmpty { int x[4]; };
struct alignas(32) NoWidth { int : 0; };
enum Plain { negative = -1 };
enum class Small : uint8_t { a };
enum class alignas(4) AlignedEnum : char { a };
enum Wide { wide = 1ll << 40 };
enum class Huge : __int128 { a };
typedef int Row[3];
typedef const float ConstFloat;
typedef int AlignedInt __attribute__((aligned(8)));
using AlignedAlias = int __attribute__((aligned(8)));
template <class T> using AlignedLater =
    T __attribute__((aligned(16)));
using SmallAlias = Small;
namespace ns {
enum class Mode : long { a };
enum class Scoped { a };
template <class T, int N> struct Array { T v[N]; };
template <class T, bool B, Scoped S> struct Outer { struct Inner { T z; } inner; };
}
template <int N> struct Tag { int x; };

namespace cheap {
struct Numbers { bool a; char b; signed char c; unsigned char d; short e; unsigned f; long g; double h; char16_t i; };
struct Typedefs { int8_t a; size_t b; uint16_t c; Row rows[2]; volatile uint64_t d; __uint128_t e; };
struct LongLongs { long long a; unsigned long long* counter; float4 v; };
struct Enums { char c; Plain a; Small b; SmallAlias d; ns::Mode e; ns::Scoped f; Small* g; Small h[3]; };
struct BitFields { char c; int a : 3; unsigned b : 30; short : 0; bool d : 1; char e : 3; uint8_t f : 7; int g : 32; };
struct Bases : Empty, Point, Tag<1>, Tag<2> { char own; };
struct InTail : Tail { char e; InTail(); };
struct DeepInTail : InTail { char c; };
struct HoldsAlignedTail { char c; struct Derived : AlignedTail { char c; } d; float4 v; };
struct Empties : Empty { Empty a; int x; Empty b[3]; char c; };
union Union { char c[5]; int i; Point p; Empty e; };
struct Anonymous { char c; union { int i; struct { short lo, hi; }; }; struct { char q; } named; };
struct alignas(64) Aligned { char c; alignas(16) int x; };
struct __attribute__((packed)) Packed { char c; int i; short s[2]; };
#pragma pack(push, 2)
struct Pragma { char c; double d; };
#pragma pack(pop)
struct HoldsPacked { char c; Pragma p; Packed q; double d; int m __attribute__((packed)); };
struct Vectors { char c; float3 a; float4 b; uchar2 d; dim3 e; double2 f; __half g; __half2 h; const __half* i; };
struct Arrays { int m[2][3]; ns::Array<ns::Array<int64_t, 2>, 3> nested; std::array<float, 3> standard; };
struct Templates { ns::Outer<const uint8_t*, true, ns::Scoped::a> a; ns::Array<unsigned, 2> b; };
struct Pointers { const void* a; ConstFloat* b; const Point* c; int (*d)[4]; int** e; void (*f)(int); Pointers* next; };
struct Virtual { virtual __device__ void f() {} int x; };
struct HoldsVirtual { char c; Virtual v; };
}

// The C would put a member of most of these in the wrong place, or give it the wrong size, and yet their sizes add up.
namespace slow {
struct Int128 { __int128 a; float4 v; };
struct Int128InTemplate { ns::Array<__int128, 1> a; float4 v; };
struct PointsToInt128 { __int128* p; };
struct HiddenAlignment { char c; OnAlignedEmpty d; float4 v; };
struct EnumAlignment { char c; AlignedEnum e; float4 v; };
struct TypedefAlignment { char c; AlignedInt i; float4 v; };
struct AliasAlignment { char c; AlignedAlias i; float4 v; };
struct AliasTemplateAlignment { char c; AlignedLater<float> f; alignas(64) char last; };
struct Int128ByCast { decltype((long long)1 * __int128(1)) a; float4 v; };
struct HugeEnum { Huge h; float4 v; };
struct WideEnum { Wide w; float4 v; };
struct EnumInTemplate { ns::Array<Small, 2> a; };
struct EnumBits { Plain p : 3; };
struct __attribute__((packed)) PackedBits { char c : 3; int i : 31; };
struct PointsToUnused { Unused* p; };
struct PointsToIncomplete { Incomplete* p; };
struct OnNoWidth { char c; struct Derived : NoWidth { int x[8]; } d; alignas(64) char last; };
struct PackedInVain { char c; struct __attribute__((packed)) Inner { Tail t; } inner; alignas(64) char last; };
struct Tuple { std::tuple<int, Empty, char> t; };
struct OpenEnded { double d; char c; char rest[0]; };
}

__constant__ cheap::Bases table[2][3];
template <class T> __global__ void by_value(T value) {}
__global__ void by_pointer(const cheap::Enums* in, cheap::Union (*rows)[2], cheap::Packed& packed, const void** out) {
  out[0] = in + 1;
  out[1] = rows + 1;
  out[2] = &packed.c;
  out[3] = table;
}
