// Dispatch keys and tags. They reach PyTorch by name, since their numbers differ from one release to the next.
#pragma once

#include <cubinet/bridge/object.h>

#define CUBINET_BACKEND_KEYS(X, kind) \
    X(kind##CPU) X(kind##CUDA) X(kind##HIP) X(kind##XLA) X(kind##MPS) X(kind##IPU) X(kind##XPU) X(kind##HPU) \
    X(kind##VE) X(kind##Lazy) X(kind##MTIA) X(kind##MAIA) X(kind##PrivateUse1) X(kind##PrivateUse2) \
    X(kind##PrivateUse3) X(kind##Meta)

#define CUBINET_DISPATCH_KEYS(X) \
    X(Undefined) CUBINET_BACKEND_KEYS(X, ) CUBINET_BACKEND_KEYS(X, Quantized) CUBINET_BACKEND_KEYS(X, Sparse) \
    CUBINET_BACKEND_KEYS(X, SparseCsr) CUBINET_BACKEND_KEYS(X, NestedTensor) CUBINET_BACKEND_KEYS(X, Autograd) \
    X(CompositeImplicitAutograd) X(CompositeImplicitAutogradNestedTensor) X(CompositeExplicitAutograd) \
    X(CompositeExplicitAutogradNonFunctional) X(Autograd) X(AutogradOther) X(AutogradNestedTensor) X(ADInplaceOrView) \
    X(AutocastCPU) X(AutocastCUDA) X(AutocastXPU) X(AutocastMPS) X(AutocastXLA) X(AutocastHPU) X(AutocastPrivateUse1) \
    X(MkldnnCPU) X(Vulkan) X(Metal) X(BackendSelect) X(Python) X(Functionalize) X(Conjugate) X(Negative) \
    X(ZeroTensor) X(Tracer) X(Batched) X(VmapMode) X(FuncTorchBatched) X(FuncTorchBatchedDecomposition) \
    X(FuncTorchVmapMode) X(PreDispatch)

#define CUBINET_TAGS(X) \
    X(core) X(cudagraph_unsafe) X(data_dependent_output) X(dynamic_output_shape) X(flexible_layout) X(generated) \
    X(inplace) X(inplace_view) X(maybe_aliasing_or_mutating) X(needs_contiguous_strides) X(needs_exact_strides) \
    X(needs_fixed_stride_order) X(nondeterministic_bitwise) X(nondeterministic_seeded) X(out) X(out_variant) \
    X(pointwise) X(pt2_compliant_tag) X(reduction) X(view_copy)

#define CUBINET_ENUMERATOR(name) name,

namespace c10 {

enum class DispatchKey : uint16_t {
    CUBINET_DISPATCH_KEYS(CUBINET_ENUMERATOR)
    CatchAll = Undefined,
    Autocast = AutocastCUDA,
    DefaultBackend = CompositeExplicitAutograd,
    CPUTensorId = CPU,
    CUDATensorId = CUDA,
};

const char* toString(DispatchKey key);

enum class AliasAnalysisKind : uint8_t { CONSERVATIVE, FROM_SCHEMA, PURE_FUNCTION };

namespace impl {

// For a scope, has this thread's operators skip a key.
class ExcludeDispatchKeyGuard {
public:
    ExcludeDispatchKeyGuard(DispatchKey key);
    ExcludeDispatchKeyGuard(const ExcludeDispatchKeyGuard&) = delete;
    ~ExcludeDispatchKeyGuard();

private:
    DispatchKey key_;
    bool was_excluded_;
};

}  // namespace impl
}  // namespace c10

namespace at {
enum class Tag { CUBINET_TAGS(CUBINET_ENUMERATOR) };
}

#undef CUBINET_ENUMERATOR
