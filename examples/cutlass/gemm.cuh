// Short names for CUTLASS's own GEMM kernels. There is no device code here.
#pragma once

#include <cutlass/gemm/kernel/default_gemm.h>

#include <cutlass/device_kernel.h>

namespace example {

// Elements in a 16-byte access.
template <class Element>
constexpr int kVector = 16 / sizeof(Element);

// D = alpha * A * B + beta * C on Sm80 tensor cores, summed in float. B is column-major, the rest row-major.
// Pointers must be 16-byte aligned; n, k and the leading dimensions must be multiples of 8.
//
// Element is cutlass::half_t or cutlass::bfloat16_t. Four warps share a tile of TileM x TileN, each 64 or
// 128, and Stages, 3 or more, is the depth of the copy pipeline.
//
// cutlass::Kernel<Gemm<...>> is the bare kernel. ampere.cu has it together with the host code that launches it.
template <class Element, int TileM, int TileN, int Stages>
using Gemm = typename cutlass::gemm::kernel::DefaultGemm<
    Element, cutlass::layout::RowMajor, kVector<Element>,     // A
    Element, cutlass::layout::ColumnMajor, kVector<Element>,  // B
    Element, cutlass::layout::RowMajor,                       // C and D
    float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    cutlass::gemm::GemmShape<TileM, TileN, 32>,          // per block
    cutlass::gemm::GemmShape<TileM / 2, TileN / 2, 32>,  // per warp
    cutlass::gemm::GemmShape<16, 8, 16>,                 // per instruction
    cutlass::epilogue::thread::LinearCombination<Element, kVector<Element>, float, float>,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>, Stages,
    /*SplitKSerial=*/false, cutlass::arch::OpMultiplyAdd>::GemmKernel;

}  // namespace example
