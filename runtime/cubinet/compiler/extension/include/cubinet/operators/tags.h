// torch::kMean and the other choices in options. Each has a type of its own, which knows Python's word for it.
#pragma once

#define CUBINET_TAG(Name, python_word) \
    namespace enumtype { \
    struct Name { \
        static constexpr const char* word = python_word; \
    }; \
    } \
    inline constexpr enumtype::Name Name{};

namespace torch {
CUBINET_TAG(kLinear, "linear")
CUBINET_TAG(kConv1D, "conv1d")
CUBINET_TAG(kConv2D, "conv2d")
CUBINET_TAG(kConv3D, "conv3d")
CUBINET_TAG(kConvTranspose1D, "conv_transpose1d")
CUBINET_TAG(kConvTranspose2D, "conv_transpose2d")
CUBINET_TAG(kConvTranspose3D, "conv_transpose3d")
CUBINET_TAG(kSigmoid, "sigmoid")
CUBINET_TAG(kTanh, "tanh")
CUBINET_TAG(kReLU, "relu")
CUBINET_TAG(kGELU, "gelu")
CUBINET_TAG(kSiLU, "silu")
CUBINET_TAG(kMish, "mish")
CUBINET_TAG(kLeakyReLU, "leaky_relu")
CUBINET_TAG(kFanIn, "fan_in")
CUBINET_TAG(kFanOut, "fan_out")
CUBINET_TAG(kConstant, "constant")
CUBINET_TAG(kReflect, "reflect")
CUBINET_TAG(kReplicate, "replicate")
CUBINET_TAG(kCircular, "circular")
CUBINET_TAG(kNearest, "nearest")
CUBINET_TAG(kBilinear, "bilinear")
CUBINET_TAG(kBicubic, "bicubic")
CUBINET_TAG(kTrilinear, "trilinear")
CUBINET_TAG(kArea, "area")
CUBINET_TAG(kNearestExact, "nearest-exact")
CUBINET_TAG(kSum, "sum")
CUBINET_TAG(kMean, "mean")
CUBINET_TAG(kMax, "max")
CUBINET_TAG(kNone, "none")
CUBINET_TAG(kBatchMean, "batchmean")
CUBINET_TAG(kZeros, "zeros")
CUBINET_TAG(kBorder, "border")
CUBINET_TAG(kReflection, "reflection")
CUBINET_TAG(kValid, "valid")
CUBINET_TAG(kSame, "same")
}  // namespace torch

#undef CUBINET_TAG
