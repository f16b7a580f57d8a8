// Kernels that take what the host's API gives them.
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/autograd/VariableTypeUtils.h>
#include <torch/extension.h>

#include <ATen/cuda/AsmUtils.cuh>
#include <ATen/cuda/CUDAApplyUtils.cuh>
#include <ATen/cuda/CUDAGraphsUtils.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>

using Info = at::cuda::detail::TensorInfo<float, int>;

__global__ void store_state(at::PhiloxCudaState state, int64_t* out) {
    auto [seed, offset] = at::cuda::philox::unpack(state);
    out[0] = seed;
    out[1] = offset;
}

__global__ void number_elements(Info info) {
    info.data[at::cuda::detail::IndexToOffset<float, int, -1>::get(threadIdx.x, info)] = threadIdx.x;
}

void draw(at::Tensor out) {
    auto* generator = at::check_generator<at::CUDAGeneratorImpl>(at::cuda::detail::getDefaultCUDAGenerator());
    std::lock_guard<std::mutex> lock(generator->mutex_);
    store_state<<<1, 1, 0, at::cuda::getCurrentCUDAStream()>>>(generator->philox_cuda_state(6), out.data<int64_t>());
}

// Returns the GPU that CUDA's runtime takes to be current under the guard.
int enumerate(at::Tensor x) {
    TORCH_CHECK(x.type().is_cuda());
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    Info info = at::cuda::detail::getTensorInfo<float, int>(x);
    info.collapseDims();
    number_elements<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(info);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    int device = -1;
    C10_CUDA_CHECK(cudaGetDevice(&device));
    return device;
}

int64_t count_symbolically(at::Tensor x) {
    std::vector<c10::SymInt> sizes = {x.sym_size(0) + 1, 2};
    return at::empty_symint(sizes, x.options()).sym_numel().expect_int();
}

at::Tensor borrow(at::Tensor x, int gpu) { return torch::from_blob(x.data_ptr(), {2}, x.options().device(at::kCUDA, gpu)); }

at::Tensor differentiate(at::Tensor x) {
    (x * 3).sum().backward();
    return x.grad();
}

unsigned blocks_for(uint64_t elements) {
    dim3 grid;
    TORCH_CHECK(at::cuda::getApplyGrid<2>(elements, grid, 0));
    return grid.x;
}

void check_and_touch(at::Tensor x) {
    TORCH_CHECK_TENSOR_ALL(x > 0, "not positive");
    torch::autograd::increment_version(x);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("blocks_for", &blocks_for);
    module.def("check_and_touch", &check_and_touch);
    module.def("get_bits", &at::cuda::Bitfield<unsigned>::getBitfield);
    module.def("set_bits", &at::cuda::Bitfield<uint64_t>::setBitfield);
    module.def("borrow", &borrow);
    module.def("differentiate", &differentiate);
    module.def("draw", &draw);
    module.def("enumerate", &enumerate);
    module.def("count_symbolically", &count_symbolically);
}
