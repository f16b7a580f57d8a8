// The options of convolution, pooling, padding and resampling.
#pragma once

#include <cubinet/nn/option.h>

namespace torch::nn {

template <size_t D>
struct AvgPoolOptions {
    AvgPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
    CUBINET_OPTION(ExpandingArray<D>, kernel_size);
    CUBINET_OPTION(ExpandingArray<D>, stride);
    CUBINET_OPTION(ExpandingArray<D>, padding) = 0;
    CUBINET_OPTION(bool, ceil_mode) = false;
    CUBINET_OPTION(bool, count_include_pad) = true;
    CUBINET_OPTION(std::optional<int64_t>, divisor_override);
};

template <size_t D>
struct MaxPoolOptions {
    MaxPoolOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
    CUBINET_OPTION(ExpandingArray<D>, kernel_size);
    CUBINET_OPTION(ExpandingArray<D>, stride);
    CUBINET_OPTION(ExpandingArray<D>, padding) = 0;
    CUBINET_OPTION(ExpandingArray<D>, dilation) = 1;
    CUBINET_OPTION(bool, ceil_mode) = false;
};

template <size_t D>
struct LPPoolOptions {
    LPPoolOptions(double norm_type, ExpandingArray<D> kernel_size)
        : norm_type_(norm_type), kernel_size_(kernel_size), stride_(kernel_size) {}
    CUBINET_OPTION(double, norm_type);
    CUBINET_OPTION(ExpandingArray<D>, kernel_size);
    CUBINET_OPTION(ExpandingArray<D>, stride);
    CUBINET_OPTION(bool, ceil_mode) = false;
};

template <class Size>
struct AdaptiveAvgPoolOptions {
    AdaptiveAvgPoolOptions(Size output_size) : output_size_(output_size) {}
    CUBINET_OPTION(Size, output_size);
};

template <class Size>
struct AdaptiveMaxPoolOptions {
    AdaptiveMaxPoolOptions(Size output_size) : output_size_(output_size) {}
    CUBINET_OPTION(Size, output_size);
};

using AvgPool1dOptions = AvgPoolOptions<1>;
using AvgPool2dOptions = AvgPoolOptions<2>;
using AvgPool3dOptions = AvgPoolOptions<3>;
using MaxPool1dOptions = MaxPoolOptions<1>;
using MaxPool2dOptions = MaxPoolOptions<2>;
using MaxPool3dOptions = MaxPoolOptions<3>;
using LPPool1dOptions = LPPoolOptions<1>;
using LPPool2dOptions = LPPoolOptions<2>;
using LPPool3dOptions = LPPoolOptions<3>;
using AdaptiveAvgPool1dOptions = AdaptiveAvgPoolOptions<ExpandingArray<1>>;
using AdaptiveAvgPool2dOptions = AdaptiveAvgPoolOptions<ExpandingArrayWithOptionalElem<2>>;
using AdaptiveAvgPool3dOptions = AdaptiveAvgPoolOptions<ExpandingArrayWithOptionalElem<3>>;
using AdaptiveMaxPool1dOptions = AdaptiveMaxPoolOptions<ExpandingArray<1>>;
using AdaptiveMaxPool2dOptions = AdaptiveMaxPoolOptions<ExpandingArrayWithOptionalElem<2>>;
using AdaptiveMaxPool3dOptions = AdaptiveMaxPoolOptions<ExpandingArrayWithOptionalElem<3>>;

struct FoldOptions {
    FoldOptions(ExpandingArray<2> output_size, ExpandingArray<2> kernel_size)
        : output_size_(output_size), kernel_size_(kernel_size) {}
    CUBINET_OPTION(ExpandingArray<2>, output_size);
    CUBINET_OPTION(ExpandingArray<2>, kernel_size);
    CUBINET_OPTION(ExpandingArray<2>, dilation) = 1;
    CUBINET_OPTION(ExpandingArray<2>, padding) = 0;
    CUBINET_OPTION(ExpandingArray<2>, stride) = 1;
};

struct UnfoldOptions {
    UnfoldOptions(ExpandingArray<2> kernel_size) : kernel_size_(kernel_size) {}
    CUBINET_OPTION(ExpandingArray<2>, kernel_size);
    CUBINET_OPTION(ExpandingArray<2>, dilation) = 1;
    CUBINET_OPTION(ExpandingArray<2>, padding) = 0;
    CUBINET_OPTION(ExpandingArray<2>, stride) = 1;
};

struct PixelShuffleOptions {
    PixelShuffleOptions(int64_t upscale_factor) : upscale_factor_(upscale_factor) {}
    CUBINET_OPTION(int64_t, upscale_factor);
};

struct PixelUnshuffleOptions {
    PixelUnshuffleOptions(int64_t downscale_factor) : downscale_factor_(downscale_factor) {}
    CUBINET_OPTION(int64_t, downscale_factor);
};

}  // namespace torch::nn

namespace torch::nn::functional {

using AvgPool1dFuncOptions = AvgPool1dOptions;
using AvgPool2dFuncOptions = AvgPool2dOptions;
using AvgPool3dFuncOptions = AvgPool3dOptions;
using MaxPool1dFuncOptions = MaxPool1dOptions;
using MaxPool2dFuncOptions = MaxPool2dOptions;
using MaxPool3dFuncOptions = MaxPool3dOptions;
using LPPool1dFuncOptions = LPPool1dOptions;
using LPPool2dFuncOptions = LPPool2dOptions;
using LPPool3dFuncOptions = LPPool3dOptions;
using AdaptiveAvgPool1dFuncOptions = AdaptiveAvgPool1dOptions;
using AdaptiveAvgPool2dFuncOptions = AdaptiveAvgPool2dOptions;
using AdaptiveAvgPool3dFuncOptions = AdaptiveAvgPool3dOptions;
using AdaptiveMaxPool1dFuncOptions = AdaptiveMaxPool1dOptions;
using AdaptiveMaxPool2dFuncOptions = AdaptiveMaxPool2dOptions;
using AdaptiveMaxPool3dFuncOptions = AdaptiveMaxPool3dOptions;
using FoldFuncOptions = FoldOptions;
using UnfoldFuncOptions = UnfoldOptions;
using PixelShuffleFuncOptions = PixelShuffleOptions;
using PixelUnshuffleFuncOptions = PixelUnshuffleOptions;

template <size_t D>
struct MaxUnpoolFuncOptions {
    MaxUnpoolFuncOptions(ExpandingArray<D> kernel_size) : kernel_size_(kernel_size), stride_(kernel_size) {}
    CUBINET_OPTION(ExpandingArray<D>, kernel_size);
    CUBINET_OPTION(ExpandingArray<D>, stride);
    CUBINET_OPTION(ExpandingArray<D>, padding) = 0;
    CUBINET_OPTION(std::optional<std::vector<int64_t>>, output_size);
};

template <size_t D>
struct ConvFuncOptions {
    using padding_t = std::variant<ExpandingArray<D>, enumtype::kValid, enumtype::kSame>;
    ConvFuncOptions& padding(std::initializer_list<int64_t> sizes) {
        padding_ = ExpandingArray<D>(sizes);
        return *this;
    }
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(ExpandingArray<D>, stride) = 1;
    CUBINET_OPTION(padding_t, padding) = 0;
    CUBINET_OPTION(ExpandingArray<D>, dilation) = 1;
    CUBINET_OPTION(int64_t, groups) = 1;
};

template <size_t D>
struct ConvTransposeFuncOptions {
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(ExpandingArray<D>, stride) = 1;
    CUBINET_OPTION(ExpandingArray<D>, padding) = 0;
    CUBINET_OPTION(ExpandingArray<D>, output_padding) = 0;
    CUBINET_OPTION(int64_t, groups) = 1;
    CUBINET_OPTION(ExpandingArray<D>, dilation) = 1;
};

using MaxUnpool1dFuncOptions = MaxUnpoolFuncOptions<1>;
using MaxUnpool2dFuncOptions = MaxUnpoolFuncOptions<2>;
using MaxUnpool3dFuncOptions = MaxUnpoolFuncOptions<3>;
using Conv1dFuncOptions = ConvFuncOptions<1>;
using Conv2dFuncOptions = ConvFuncOptions<2>;
using Conv3dFuncOptions = ConvFuncOptions<3>;
using ConvTranspose1dFuncOptions = ConvTransposeFuncOptions<1>;
using ConvTranspose2dFuncOptions = ConvTransposeFuncOptions<2>;
using ConvTranspose3dFuncOptions = ConvTransposeFuncOptions<3>;

struct PadFuncOptions {
    using mode_t = std::variant<enumtype::kConstant, enumtype::kReflect, enumtype::kReplicate, enumtype::kCircular>;
    PadFuncOptions(std::vector<int64_t> pad) : pad_(pad) {}
    CUBINET_OPTION(std::vector<int64_t>, pad);
    CUBINET_OPTION(mode_t, mode) = kConstant;
    CUBINET_OPTION(double, value) = 0;
};

struct InterpolateFuncOptions {
    using mode_t = std::variant<enumtype::kNearest, enumtype::kLinear, enumtype::kBilinear, enumtype::kBicubic,
                                enumtype::kTrilinear, enumtype::kArea, enumtype::kNearestExact>;
    CUBINET_OPTION(std::optional<std::vector<int64_t>>, size);
    CUBINET_OPTION(std::optional<std::vector<double>>, scale_factor);
    CUBINET_OPTION(mode_t, mode) = kNearest;
    CUBINET_OPTION(std::optional<bool>, align_corners);
    CUBINET_OPTION(std::optional<bool>, recompute_scale_factor);
    CUBINET_OPTION(bool, antialias) = false;
};

struct GridSampleFuncOptions {
    using mode_t = std::variant<enumtype::kBilinear, enumtype::kNearest, enumtype::kBicubic>;
    using padding_mode_t = std::variant<enumtype::kZeros, enumtype::kBorder, enumtype::kReflection>;
    CUBINET_OPTION(mode_t, mode) = kBilinear;
    CUBINET_OPTION(padding_mode_t, padding_mode) = kZeros;
    CUBINET_OPTION(std::optional<bool>, align_corners);
};

}  // namespace torch::nn::functional
