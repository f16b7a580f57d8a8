// CUTLASS's device-level GEMM for Ampere's tensor cores, behind a launcher.
#include <cutlass/gemm/device/gemm.h>

#include <stdexcept>

namespace example {

// d = a @ b.T, summed in float. a is m by k, b is n by k, and all are row-major. n and k are multiples of 8.
// T is cutlass::half_t or cutlass::bfloat16_t. Four warps share a square tile of d, whose side is 64 or 128.
template <class T, int TILE>
void ampere_gemm(const T* a, const T* b, T* d, int m, int n, int k, cudaStream_t stream) {
    using namespace cutlass;
    using Gemm = gemm::device::Gemm<
        T, layout::RowMajor, T, layout::ColumnMajor, T, layout::RowMajor, float, arch::OpClassTensorOp, arch::Sm80,
        gemm::GemmShape<TILE, TILE, 32>,          // per block
        gemm::GemmShape<TILE / 2, TILE / 2, 32>,  // per warp
        gemm::GemmShape<16, 8, 16>>;              // per instruction

    typename Gemm::Arguments arguments{{m, n, k}, {a, k}, {b, k}, {d, n}, {d, n}, {1.0f, 0.0f}};
    Status status = Gemm::can_implement(arguments);
    if (status == Status::kSuccess) status = Gemm()(arguments, nullptr, stream);
    if (status != Status::kSuccess) throw std::runtime_error(cutlassGetStatusString(status));
}

}  // namespace example
