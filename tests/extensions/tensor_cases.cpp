// What the hand-written API says and does, as text. test_tensors.py builds this against both sets of headers.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/CollapseDims.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/native/CanUse32BitIndexMath.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

namespace {

using torch::Tensor;

// A line for each expression: its value, or the class of its exception.
struct Report {
    std::ostringstream out;

    template <class Function>
    void add(const char* expression, Function function) {
        out << std::boolalpha << expression << " -> ";
        try {
            function();
        } catch (const c10::IndexError&) {
            out << "IndexError";
        } catch (const c10::ValueError&) {
            out << "ValueError";
        } catch (const c10::TypeError&) {
            out << "TypeError";
        } catch (const std::exception&) {
            out << "RuntimeError";
        }
        out << "\n";
    }

    Tensor bytes() const {
        std::string text = out.str();
        return torch::from_blob(text.data(), {static_cast<int64_t>(text.size())}, torch::kUInt8).clone();
    }
};

#define SHOW(...) report.add(#__VA_ARGS__, [&] { report.out << (__VA_ARGS__); })
#define TRY(...) report.add(#__VA_ARGS__, [&] { static_cast<void>(__VA_ARGS__); })

std::string summary(const Tensor& x) {
    return c10::str(x.toString(), x.sizes(), x.strides(), " version ", x._version(), " grad ", x.requires_grad());
}

std::string collapsed(const Tensor& x, int excluded) {
    auto sizes = x.sizes().vec(), strides = x.strides().vec();
    sizes.reserve(1);
    strides.reserve(1);
    auto [moved_to, count] = at::collapse_dims(sizes.data(), strides.data(), x.dim(), excluded);
    return c10::str(moved_to, at::IntArrayRef(sizes.data(), count), at::IntArrayRef(strides.data(), count));
}

void describe(Report& report, const Tensor& x) {
    SHOW(x.defined());
    SHOW(x.dim());
    SHOW(x.sizes());
    SHOW(x.strides());
    SHOW(x.size(-1));
    SHOW(x.size(7));
    SHOW(x.stride(0));
    SHOW(x.sym_size(0) * 2);
    SHOW(x.numel());
    SHOW(x.scalar_type());
    SHOW(x.device());
    SHOW(x.layout());
    SHOW(x.options());
    SHOW(x.toString());
    SHOW(x.is_cuda());
    SHOW(x.is_cpu());
    SHOW(x.is_sparse());
    SHOW(x.is_floating_point());
    SHOW(x.is_conj());
    SHOW(x.requires_grad());
    SHOW(x.has_storage());
    SHOW(x.is_contiguous());
    SHOW(x.is_contiguous(at::MemoryFormat::ChannelsLast));
    SHOW(x.is_contiguous(at::MemoryFormat::ChannelsLast3d));
    SHOW(x.suggest_memory_format());
    SHOW(x.suggest_memory_format(true));
    SHOW(x.data_ptr() != nullptr);
    SHOW(x.const_data_ptr<float>() != nullptr);
    SHOW(device_of(x).has_value());
}

Tensor properties(Tensor x) {
    Report report;
    describe(report, x);
    SHOW(x.nbytes());
    SHOW(x.element_size());
    SHOW(x.is_leaf());
    SHOW(x.is_view());
    SHOW(x.resolve_conj().type().toString());  // PyTorch has no old type for a conjugate view
    SHOW(x.resolve_conj().type().is_cuda());
    SHOW(x.item<int>());
    SHOW(x.is_non_overlapping_and_dense());
    if (x.is_sparse()) return report.bytes();
    SHOW(x.storage_offset());
    SHOW(x.storage().nbytes());
    SHOW(x.is_alias_of(x.detach()));
    SHOW(x.contiguous().is_same(x));
    SHOW(summary(x.contiguous(at::MemoryFormat::ChannelsLast)));
    SHOW(summary(*x.expect_contiguous()));
    SHOW(x.to(torch::kFloat).is_same(x));
    SHOW(x.to(x.options(), false, true).is_same(x));
    SHOW(summary(x.to(torch::kCPU, torch::kComplexDouble)));
    SHOW(summary(x.cuda()));
    SHOW(summary(x[0]));
    SHOW(x.accessor<float, 2>().stride(0));
    SHOW(x.packed_accessor32<float, 4>().size(1));
    SHOW(static_cast<int>(at::has_internal_overlap(x)));
    SHOW(at::native::canUse32BitIndexMath(x, 20));
    SHOW(collapsed(x, -1));
    SHOW(collapsed(x, 1));
    return report.bytes();
}

Tensor printed(Tensor x) {
    Report report;
    SHOW(x);
    return report.bytes();
}

Tensor undefined() {
    Report report;
    describe(report, Tensor());
    SHOW(Tensor());
    return report.bytes();
}

Tensor values() {
    Report report;
    SHOW(at::Scalar(300).to<uint8_t>() + 0);
    SHOW(at::Scalar(-3).to<uint8_t>() + 0);
    SHOW(at::Scalar(-2.7).toInt());
    SHOW(at::Scalar(1e39).toFloat());
    SHOW(at::Scalar(INFINITY).toFloat());
    SHOW(at::Scalar(NAN).toLong());
    SHOW(at::Scalar(70000).toHalf());
    SHOW(at::Scalar(at::Half(1.5f)).type());
    SHOW(at::Scalar(UINT64_MAX).type());
    SHOW(at::Scalar(UINT64_MAX).toLong());
    SHOW(at::Scalar(c10::complex<float>(1, 2)).toDouble());
    SHOW(at::Scalar(c10::complex<float>(1, 2)).conj());
    SHOW(at::Scalar(3).toComplexFloat().real());
    SHOW(at::Scalar(true));
    SHOW(-at::Scalar(true));
    SHOW(at::Scalar(2).equal(2.0));
    SHOW(at::Device("cuda:1"));
    SHOW(at::Device("gpu"));
    SHOW(torch::TensorOptions());
    SHOW(torch::dtype(torch::kInt32).device(torch::kCUDA, 1).requires_grad(false));
    SHOW(torch::device(torch::kCUDA).dtype<double>().merge_in(torch::kHalf));
    SHOW(torch::TensorOptions().device("cuda:0").memory_format(at::MemoryFormat::ChannelsLast).dtype(at::kBool));
    SHOW(at::CUDA(at::kFloat).options());
    SHOW(at::IntArrayRef(at::infer_size({3, 1}, at::IntArrayRef{2, 1, 4})));
    SHOW(at::IntArrayRef(at::infer_size({3, 2}, at::IntArrayRef{4, 2})));
    SHOW(at::IntArrayRef(c10::get_channels_last_strides_3d(at::IntArrayRef{2, 3, 4, 5, 6})));
    SHOW(at::maybe_wrap_dim(-1, 0, true));
    SHOW(at::maybe_wrap_dim(3, 3));
    at::Philox4_32 engine(0x123456789abcdef, 7, UINT64_MAX);
    for (int draw = 0; draw < 6; draw++) SHOW(engine());
    SHOW(at::Philox4_32(5).randn(10));
    return report.bytes();
}

Tensor made() {
    Report report;
    SHOW(torch::tensor({{1, 2}, {3, 4}}));
    SHOW(summary(torch::tensor(2.5, torch::requires_grad())));
    SHOW(summary(torch::tensor({})));
    SHOW(torch::tensor({true, false}));
    SHOW(summary(torch::tensor(std::vector<int>{1, 2}, torch::dtype(torch::kHalf).device(torch::kCUDA)).cpu()));
    SHOW(torch::tensor({{1, 2}, {3}}));
    SHOW(torch::tensor({1, 2.5}));
    SHOW(at::tensor({1, 2}));
    SHOW(at::tensor(2.5));

    float numbers[6] = {0, 1, 2, 3, 4, 5};
    int deleted = 0;
    Tensor row = torch::from_blob(numbers, {2, 3}, {1, 2}, [&](void* data) { deleted += data == numbers; })[1];
    SHOW(summary(row));
    SHOW(deleted);
    row[0] = 7;
    row[1] = row[2];
    SHOW(at::ArrayRef<float>(numbers));
    SHOW(row._version());
    TRY(row.resize_({100}));
    row.reset();
    SHOW(deleted);
    SHOW(summary(torch::from_blob(numbers, {2, 0, 3})));
    SHOW(summary(torch::from_blob(numbers, {2}, torch::kCUDA)));
    Tensor on_gpu = torch::empty({4}, torch::device({torch::kCUDA, 1}));
    SHOW(on_gpu.storage().data_ptr().get() == on_gpu.data_ptr());

    Tensor on_cpu = torch::empty({4, 2}), nothing;
    at::TensorArg gpu{on_gpu, "gpu", 1}, cpu{on_cpu, "cpu", 2}, none{nothing, "none", 3};
    TRY(at::checkAllSameGPU("made", {gpu, none, gpu}));
    TRY(at::checkAllSameGPU("made", {gpu, cpu}));
    TRY(at::checkAllSameType("made", {gpu, cpu}));
    TRY(at::checkSize("made", cpu, {4, 2}));
    TRY(at::checkDim("made", cpu, 1));
    TRY(at::checkAllDefined("made", {cpu, none}));
    SHOW(static_cast<int>(at::get_overlap_status(on_cpu.slice(0, 0, 2), on_cpu.slice(0, 1, 3))));
    return report.bytes();
}

Tensor modes() {
    Report report;
    Tensor x = torch::ones({2}).set_requires_grad(true), plain = torch::ones({2});
    SHOW(x.grad().defined());
    x.mutable_grad() = plain;
    SHOW(x.grad().is_same(plain));
    SHOW(summary(x.data()));
    {
        torch::NoGradGuard guard;
        SHOW(summary(x * 2));
    }
    {
        c10::InferenceMode guard;
        SHOW((x * 2).is_inference());
    }
    {
        at::AutoDispatchBelowADInplaceOrView guard;
        SHOW(summary(x * 2));
        SHOW(summary(plain.add_(1)));
    }
    RECORD_FUNCTION("modes", std::vector<c10::IValue>());
    SHOW(summary(x * 2));
    SHOW(summary(plain.add_(1)));
    SHOW(at::globalContext().deterministicAlgorithms());
    TRY(at::globalContext().alertNotDeterministic("modes"));
    SHOW(at::globalContext().allowTF32CuBLAS());
    SHOW(at::autocast::is_autocast_enabled(at::kCPU));
    SHOW(at::autocast::get_autocast_dtype(at::kCPU));
    SHOW(c10::get_default_dtype());
    auto count = [](int64_t first, int64_t last, int64_t total) { return total + last - first; };
    SHOW(at::parallel_reduce(0, 100, 1, int64_t{0}, count, std::plus<int64_t>()));
    return report.bytes();
}

std::string place() {
    return c10::str(static_cast<int>(at::cuda::current_device()), at::cuda::getCurrentCUDAStream(0).id() != 0,
                    at::cuda::getCurrentCUDAStream(1).stream() != nullptr);
}

Tensor gpus() {
    Report report;
    Tensor x = torch::empty({4}, torch::device({torch::kCUDA, 1}));
    {
        const at::cuda::OptionalCUDAGuard guard(device_of(x));
        SHOW(place());
        SHOW(*guard.original_device());
        SHOW(torch::empty({1}, torch::kCUDA).device());
    }
    SHOW(place());
    TRY(at::cuda::CUDAGuard(at::Device(at::kCPU)));
    TRY(at::DeviceGuard(at::Device(at::kCPU)));
    at::cuda::CUDAStream first = at::cuda::getStreamFromPool(false, 0), second = at::cuda::getStreamFromPool(true, 1);
    {
        at::cuda::CUDAStreamGuard guard(second);
        SHOW(place());
        SHOW(at::cuda::getCurrentCUDAStream() == second);
        guard.reset_stream(first);
        SHOW(place());
    }
    SHOW(place());
    at::cuda::setCurrentCUDAStream(at::cuda::getStreamFromExternal(second, 1));
    SHOW(place());
    SHOW(at::cuda::getCurrentCUDAStream(1).stream() == second.stream());
    at::cuda::setCurrentCUDAStream(at::cuda::getDefaultCUDAStream(1));
    TRY(x.record_stream(second));
    TRY(c10::cuda::CUDACachingAllocator::recordStream(x.storage().data_ptr(), second));

    at::cuda::CUDAEvent event;
    SHOW(event.isCreated());
    TRY(event.record(second));
    TRY(event.record(first));
    TRY(event.block(first));
    SHOW(*event.device());
    TRY(second.synchronize());
    SHOW(at::cuda::getCurrentDeviceProperties()->major);
    TRY(at::cuda::getDeviceProperties(5));
    SHOW(c10::cuda::CUDACachingAllocator::get()->allocate(100).device());
    TRY(c10::cuda::CUDACachingAllocator::raw_delete(c10::cuda::CUDACachingAllocator::raw_alloc(100)));
    SHOW(place());
    return report.bytes();
}

at::CUDAGeneratorImpl* gpu_generator() {
    return at::get_generator_or_default<at::CUDAGeneratorImpl>(std::nullopt, at::cuda::detail::getDefaultCUDAGenerator());
}

Tensor generators() {
    Report report;
    at::CUDAGeneratorImpl* gpu = gpu_generator();
    std::lock_guard<std::mutex> lock(gpu->mutex_);
    SHOW(gpu->philox_cuda_state(5).seed_.val);
    SHOW(gpu->philox_cuda_state(4).offset_.val);
    SHOW(gpu->philox_engine_inputs(1).second);
    SHOW(gpu->philox_offset_per_thread());
    TRY(gpu->set_philox_offset_per_thread(3));
    SHOW(sizeof(at::PhiloxCudaState));
    SHOW(offsetof(at::PhiloxCudaState, captured_));

    at::Generator cpu = at::detail::getDefaultCPUGenerator();
    SHOW(cpu.current_seed());
    SHOW(cpu.get<at::CPUGeneratorImpl>()->random());
    SHOW(cpu.get<at::CPUGeneratorImpl>()->random64());
    SHOW(torch::rand({1}, cpu.clone()).item<float>());
    SHOW(torch::rand({1}, at::detail::createCPUGenerator(3)).item<float>());
    TRY(at::check_generator<at::CUDAGeneratorImpl>(cpu));
    return report.bytes();
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
    module.def("properties", &properties);
    module.def("printed", &printed);
    module.def("undefined", &undefined);
    module.def("values", &values);
    module.def("made", &made);
    module.def("modes", &modes);
    module.def("gpus", &gpus);
    module.def("generators", &generators);
}
