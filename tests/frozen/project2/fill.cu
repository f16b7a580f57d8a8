#include "types.cuh"
namespace lib {
template <class Traits> __global__ void fill(View<typename Traits::type> view, float2 values) {
  view.data[view.dims[1]] = (view.twice ? 2 : 1) * values.y + Traits::size;
}
template <int N, class... REST> __global__ void count(int* out) { *out = N + sizeof...(REST); }
}
