// Matrix multiplication on tensor cores, for sm_80 and later.
//
// Operands and results pass through zero-padded tiles in shared memory, so wmma's rules on size and
// alignment bind only the tiles, never the caller's matrices.
#pragma once

#include <mma.h>

#include "numeric.cuh"

namespace demo {
namespace detail {

namespace wmma = nvcuda::wmma;

// One instruction multiplies 16 x kDepth by kDepth x 16. A warp owns 2 x 2 such results.
constexpr int kFragment = 16;
constexpr int kWarpFragments = 2;
constexpr int kWarpTile = kWarpFragments * kFragment;

template <class T>
struct Operand {
  using type = T;
  static constexpr int kDepth = 16;

  template <class Fragment>
  static __device__ void load(Fragment& fragment, const T* first, int stride) {
    wmma::load_matrix_sync(fragment, first, stride);
  }
};

template <>
struct Operand<float> {
  using type = wmma::precision::tf32;
  static constexpr int kDepth = 8;

  template <class Fragment>
  static __device__ void load(Fragment& fragment, const float* first, int stride) {
    wmma::load_matrix_sync(fragment, first, stride);
#pragma unroll
    for (int i = 0; i < Fragment::num_elements; ++i) fragment.x[i] = wmma::__float_to_tf32(fragment.x[i]);
  }
};

template <bool TRANSPOSED> struct Layout { using type = wmma::row_major; };
template <> struct Layout<true> { using type = wmma::col_major; };

// Every row starts on the 32-byte boundary that wmma asks for. The padding staggers rows over the banks.
template <class T, int ROWS, int COLS>
struct alignas(32) Tile {
  static_assert(COLS * sizeof(T) % 32 == 0, "a tile's rows must be a multiple of 32 bytes");
  static constexpr int kStride = COLS + 32 / sizeof(T);
  T at[ROWS][kStride];
};

// The block copies the part of x[rows][cols] that starts at (top, left), with zeros where x has ended.
template <int THREADS, class T, int ROWS, int COLS>
__device__ void fill(Tile<T, ROWS, COLS>& tile, const T* x, int rows, int cols, Index top, Index left) {
  constexpr int N = kPackSize<T>;
  if (starts_pack<N>(x) && cols % N == 0) {
    // `left` is a multiple of N too, so each pack is aligned, and wholly inside x or wholly outside.
#pragma unroll 1
    for (unsigned i = threadIdx.x * N; i < ROWS * COLS; i += THREADS * N) {
      const unsigned r = i / COLS, c = i % COLS;
      Pack<T, N> pack{};
      if (top + r < rows && left + c < cols) pack = load_pack<N>(x + (top + r) * cols + left + c);
      store_pack(&tile.at[r][c], pack);
    }
  } else {
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < ROWS * COLS; i += THREADS) {
      const unsigned r = i / COLS, c = i % COLS;
      tile.at[r][c] = top + r < rows && left + c < cols ? x[(top + r) * cols + left + c] : T{};
    }
  }
}

}  // namespace detail

template <int BM, int BN>
constexpr int kGemmThreads = (BM / detail::kWarpTile) * (BN / detail::kWarpTile) * kWarpSize;

// The result takes over the operands' memory once they are used up.
template <class T, int BM, int BN, int BK, bool TRANS_B>
union GemmShared {
  struct {
    detail::Tile<T, BM, BK> a;
    detail::Tile<T, TRANS_B ? BN : BK, TRANS_B ? BK : BN> b;
  } operands;
  detail::Tile<float, BM, BN> result;
};

// c = alpha * a * b + beta * c, for a[m][k], b[k][n] and c[m][n] of any size. With TRANS_B, b is stored as
// [n][k], like the weights of a linear layer. Sums are in float; float operands are rounded to TF32's 10-bit
// mantissa first. c may not overlap a or b, and is not read when beta is 0.
// Launch: grid (ceil(n / BN), ceil(m / BM)), block kGemmThreads<BM, BN>, and sizeof(GemmShared<...>) bytes
// of dynamic shared memory. The manifest exports the last two as `threads` and `smem`. Above 48 KiB, the
// function's limit on dynamic shared memory has to be raised first.
template <class T, int BM, int BN, int BK, bool TRANS_B>
__global__ void __launch_bounds__((kGemmThreads<BM, BN>))
    wmma_gemm(const T* a, const T* b, T* c, int m, int n, int k, float alpha, float beta) {
  using namespace detail;
  using Element = typename Operand<T>::type;
  using LayoutA = wmma::row_major;
  using LayoutB = typename Layout<TRANS_B>::type;
  constexpr int kDepth = Operand<T>::kDepth;
  constexpr int kThreads = kGemmThreads<BM, BN>;
  static_assert(BM % kWarpTile == 0 && BN % kWarpTile == 0, "BM and BN must be multiples of 32");
  static_assert(BK % kDepth == 0, "BK must be a multiple of 16, or of 8 for float");
  static_assert(kThreads <= 1024, "BM * BN must be at most 32768");

  // Untyped, because all the variants in a translation unit must agree on this declaration.
  extern __shared__ __align__(32) unsigned char gemm_memory[];
  auto& shared = *reinterpret_cast<GemmShared<T, BM, BN, BK, TRANS_B>*>(gemm_memory);
  auto& tile_a = shared.operands.a;
  auto& tile_b = shared.operands.b;
  auto& tile_c = shared.result;

  const Index top = Index(blockIdx.y) * BM;
  const Index left = Index(blockIdx.x) * BN;
  const int warp = threadIdx.x / kWarpSize;
  const int warp_top = warp / (BN / kWarpTile) * kWarpTile;
  const int warp_left = warp % (BN / kWarpTile) * kWarpTile;

  wmma::fragment<wmma::accumulator, kFragment, kFragment, kDepth, float> sums[kWarpFragments][kWarpFragments];
#pragma unroll
  for (int i = 0; i < kWarpFragments; ++i) {
#pragma unroll
    for (int j = 0; j < kWarpFragments; ++j) wmma::fill_fragment(sums[i][j], 0.0f);
  }

  for (Index start = 0; start < k; start += BK) {
    fill<kThreads>(tile_a, a, m, k, top, start);
    if constexpr (TRANS_B) {
      fill<kThreads>(tile_b, b, n, k, left, start);
    } else {
      fill<kThreads>(tile_b, b, k, n, start, left);
    }
    __syncthreads();

#pragma unroll 1
    for (int depth = 0; depth < BK; depth += kDepth) {
      wmma::fragment<wmma::matrix_a, kFragment, kFragment, kDepth, Element, LayoutA> as[kWarpFragments];
      wmma::fragment<wmma::matrix_b, kFragment, kFragment, kDepth, Element, LayoutB> bs[kWarpFragments];
#pragma unroll
      for (int i = 0; i < kWarpFragments; ++i) {
        const int row = warp_top + i * kFragment, col = warp_left + i * kFragment;
        Operand<T>::load(as[i], &tile_a.at[row][depth], tile_a.kStride);
        Operand<T>::load(bs[i], TRANS_B ? &tile_b.at[col][depth] : &tile_b.at[depth][col], tile_b.kStride);
      }
#pragma unroll
      for (int i = 0; i < kWarpFragments; ++i) {
#pragma unroll
        for (int j = 0; j < kWarpFragments; ++j) wmma::mma_sync(sums[i][j], as[i], bs[j], sums[i][j]);
      }
    }
    __syncthreads();  // The next operands, or the result, overwrite these.
  }

#pragma unroll
  for (int i = 0; i < kWarpFragments; ++i) {
#pragma unroll
    for (int j = 0; j < kWarpFragments; ++j) {
      float* first = &tile_c.at[warp_top + i * kFragment][warp_left + j * kFragment];
      wmma::store_matrix_sync(first, sums[i][j], tile_c.kStride, wmma::mem_row_major);
    }
  }
  __syncthreads();

#pragma unroll 1
  for (unsigned i = threadIdx.x; i < BM * BN; i += kThreads) {
    const unsigned row = i / BN, col = i % BN;
    if (top + row < m && left + col < n) {
      T& out = c[(top + row) * n + left + col];
      const float product = alpha * tile_c.at[row][col];
      out = static_cast<T>(beta == 0 ? product : product + beta * widen(out));
    }
  }
}

}  // namespace demo
