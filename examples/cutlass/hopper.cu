// A warp-specialised CUTLASS 3 GEMM for Hopper, behind a launcher. It uses tensor maps and clusters of two blocks.
#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <stdexcept>

namespace example {

// d = a @ b.T, summed in float. a is m by k, b is n by k, and all are row-major. n and k are multiples of 8.
template <class T>
void hopper_gemm(const T* a, const T* b, T* d, int m, int n, int k, cudaStream_t stream) {
    using namespace cutlass;
    using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
    using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
    using Epilogue = typename epilogue::collective::CollectiveBuilder<
        arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
        void, layout::RowMajor, 8, T, layout::RowMajor, 8, epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
    using Stages = gemm::collective::StageCountAutoCarveout<int(sizeof(typename Epilogue::SharedStorage))>;
    using Mainloop = typename gemm::collective::CollectiveBuilder<
        arch::Sm90, arch::OpClassTensorOp, T, layout::RowMajor, 8, T, layout::ColumnMajor, 8, float, Tile, Cluster,
        Stages, gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
    using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>;
    using Gemm = gemm::device::GemmUniversalAdapter<Kernel>;

    auto rows = [](int length) { return cute::make_stride(int64_t(length), cute::_1{}, int64_t(0)); };
    typename Gemm::Arguments arguments{
        gemm::GemmUniversalMode::kGemm,
        {m, n, k},
        {a, rows(k), b, rows(k)},
        {{1.0f, 0.0f}, nullptr, rows(n), d, rows(n)}};
    Status status = Gemm::can_implement(arguments);
    if (status == Status::kSuccess) status = Gemm()(arguments, nullptr, stream);
    if (status != Status::kSuccess) throw std::runtime_error(cutlassGetStatusString(status));
}

}  // namespace example
