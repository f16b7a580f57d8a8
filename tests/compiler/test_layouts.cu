// Structs for test_layouts.py. Each in `cheap` is read from the front end's C, and each in `slow` takes a run with -G.
// `offsetof` cannot name a member that is called `hidden`, nor those of one that is called `opaque`.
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
enum Plain { negative = -1 };
enum class Small : uint8_t { a };
enum Wide { wide = 1ll << 40 };
enum class Huge : __int128 { a };
typedef int Row[3];
typedef const float ConstFloat;
typedef struct { int i; } AlignedInt __attribute__((aligned(8)));
typedef struct { int i; } LooseInt __attribute__((aligned(1)));
using Widened = long long __attribute__((mode(TI)));
enum __attribute__((packed)) PackedEnum { packed_value };
enum BothSigns { below = -1, above = 0x80000000 };
using SmallAlias = Small;
namespace ns {
enum class Mode : long { a };
enum class Scoped { a };
template <class T, int N> struct Array { T v[N]; };
template <class T, bool B, Scoped S> struct Outer { struct Inner { T z; } inner; };
}
template <int N> struct Tag { int x; };
struct OnEmpty : Empty { int x; };
namespace mine {
struct float2 { int first, second; };
struct half { short bits; };
struct Point { char c; double d; };
}
template <class T> __host__ __device__ auto closure(char c, T value) { return [c, value] { return c + value; }; }

namespace cheap {
struct Numbers { bool a; char b; signed char c; unsigned char d; short e; unsigned f; long g; double h; char16_t i; };
struct Typedefs { int8_t a; size_t b; uint16_t c; Row rows[2]; volatile uint64_t d; __uint128_t e; };
struct LongLongs { long long a; unsigned long long* counter; float4 v; };
struct Enums { char c; Plain a; Small b; SmallAlias d; ns::Mode e; ns::Scoped f; Small* g; Small h[3]; };
struct BitFields { char c; int a : 3; unsigned b : 30; short : 0; bool d : 1; char e : 3; uint8_t f : 7; int hidden : 32; };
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
struct RepeatedEmpty : Empty, OnEmpty { char c; OnEmpty again; Empty e; };
struct AlignedMembers { char a; __attribute__((aligned(8))) int b; char c alignas(2), d; alignas(4) char e, f; };
struct Reference { char c; const int& hidden; decltype(nullptr) n; };
struct Shadows : Point { char x; private: double hidden; };
struct Namesakes { char c; mine::float2 pair; mine::half h; mine::Point theirs; Point ours; float2 real; };
struct MoreVectors { char a; char2 b; char c; short4 d; char e; long2 f; char g; ulonglong3 h; char i; uchar4 j; int1 k; };
struct WideInTemplate { char c; ns::Array<long long, 2> a; };
struct HoldsClosure { char c; decltype(closure('a', 1ll)) opaque; };
struct Initialised { unsigned long long seed = 0, offset = 0; long long step{1}; };
}

// The C would put a member of most of these in the wrong place, or give it the wrong size, and yet their sizes add up.
namespace slow {
struct Int128 { __int128 a; float4 v; };
struct Int128InTemplate { ns::Array<__int128, 1> a; float4 v; };
struct PointsToInt128 { __int128* p; };
struct TypedefAlignment { char c; AlignedInt i; float4 v; };
struct LooseTypedef { char c; LooseInt i; alignas(64) char last; };
struct WidenedAlias { Widened w; float4 v; };
struct WidenedMember { __attribute__((mode(TI))) long long w; float4 v; };
struct AlignedAnonymous { char c; alignas(8) union { char f; }; char next; alignas(64) char last; };
struct OddEnums { char c; PackedEnum p; char d; BothSigns b; alignas(64) char last; };
struct TooWide { char c; struct Inner { char hidden : 40; } inner; alignas(64) char last; };
struct MemberPointers { char c; int Point::*data; char d; void (Point::*opaque)(); };
struct LongDouble { char c; long double d; char e; wchar_t w; };
struct WideEnum { Wide w; float4 v; };
struct EnumInTemplate { ns::Array<Small, 2> a; };
struct EnumBits { Plain p : 3; };
struct __attribute__((packed)) PackedBits { char c : 3; int i : 31; };
struct PointsToUnused { Unused* p; };
struct PointsToIncomplete { Incomplete* p; };
struct PackedInVain { char c; struct __attribute__((packed)) Inner { Tail t; } inner; alignas(64) char last; };
struct Tuple { std::tuple<int, Empty, char> t; };
struct HoldsVirtualBase { char c; struct Inner : virtual Point { char d; } inner; char last; };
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
