// The options of losses.
#pragma once

#include <cubinet/nn/option.h>

namespace torch::nn {

// The start of the options of a loss. Some of them can also be made from just a reduction.
#define CUBINET_REDUCTION \
public: \
    using reduction_t = std::variant<enumtype::kNone, enumtype::kMean, enumtype::kSum>; \
    CUBINET_OPTION(reduction_t, reduction) = kMean
#define CUBINET_FROM_REDUCTION(Options) \
public: \
    Options() = default; \
    Options(enumtype::kNone tag) : reduction_(tag) {} \
    Options(enumtype::kMean tag) : reduction_(tag) {} \
    Options(enumtype::kSum tag) : reduction_(tag) {}

struct L1LossOptions {
    CUBINET_FROM_REDUCTION(L1LossOptions)
    CUBINET_REDUCTION;
};

struct MSELossOptions {
    CUBINET_FROM_REDUCTION(MSELossOptions)
    CUBINET_REDUCTION;
};

struct SmoothL1LossOptions {
    CUBINET_FROM_REDUCTION(SmoothL1LossOptions)
    CUBINET_REDUCTION;
    CUBINET_OPTION(std::optional<double>, beta);
};

struct HuberLossOptions {
    CUBINET_FROM_REDUCTION(HuberLossOptions)
    CUBINET_REDUCTION;
    CUBINET_OPTION(double, delta) = 1;
};

struct SoftMarginLossOptions {
    CUBINET_FROM_REDUCTION(SoftMarginLossOptions)
    CUBINET_REDUCTION;
};

struct MultiLabelMarginLossOptions {
    CUBINET_FROM_REDUCTION(MultiLabelMarginLossOptions)
    CUBINET_REDUCTION;
};

struct MultiLabelSoftMarginLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(at::Tensor, weight);
};

struct BCELossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(at::Tensor, weight);
};

struct BCEWithLogitsLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(at::Tensor, pos_weight);
};

struct NLLLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(int64_t, ignore_index) = -100;
};

struct CrossEntropyLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(int64_t, ignore_index) = -100;
    CUBINET_OPTION(double, label_smoothing) = 0;
};

struct PoissonNLLLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(bool, log_input) = true;
    CUBINET_OPTION(bool, full) = false;
    CUBINET_OPTION(double, eps) = 1e-8;
};

struct CTCLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(int64_t, blank) = 0;
    CUBINET_OPTION(bool, zero_infinity) = false;
};

struct HingeEmbeddingLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(double, margin) = 1;
};

struct CosineEmbeddingLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(double, margin) = 0;
};

struct MarginRankingLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(double, margin) = 0;
};

struct MultiMarginLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(int64_t, p) = 1;
    CUBINET_OPTION(double, margin) = 1;
    CUBINET_OPTION(at::Tensor, weight);
};

struct TripletMarginLossOptions {
    CUBINET_REDUCTION;
    CUBINET_OPTION(double, margin) = 1;
    CUBINET_OPTION(double, p) = 2;
    CUBINET_OPTION(double, eps) = 1e-6;
    CUBINET_OPTION(bool, swap) = false;
};

struct KLDivLossOptions {
    using reduction_t = std::variant<enumtype::kNone, enumtype::kBatchMean, enumtype::kSum, enumtype::kMean>;
    CUBINET_FROM_REDUCTION(KLDivLossOptions)
    KLDivLossOptions(enumtype::kBatchMean tag) : reduction_(tag) {}
    CUBINET_OPTION(reduction_t, reduction) = kMean;
    CUBINET_OPTION(bool, log_target) = false;
};

#undef CUBINET_REDUCTION
#undef CUBINET_FROM_REDUCTION

}  // namespace torch::nn

namespace torch::nn::functional {

using L1LossFuncOptions = L1LossOptions;
using MSELossFuncOptions = MSELossOptions;
using SmoothL1LossFuncOptions = SmoothL1LossOptions;
using HuberLossFuncOptions = HuberLossOptions;
using SoftMarginLossFuncOptions = SoftMarginLossOptions;
using MultilabelMarginLossFuncOptions = MultiLabelMarginLossOptions;
using MultilabelSoftMarginLossFuncOptions = MultiLabelSoftMarginLossOptions;
using BinaryCrossEntropyFuncOptions = BCELossOptions;
using BinaryCrossEntropyWithLogitsFuncOptions = BCEWithLogitsLossOptions;
using NLLLossFuncOptions = NLLLossOptions;
using CrossEntropyFuncOptions = CrossEntropyLossOptions;
using PoissonNLLLossFuncOptions = PoissonNLLLossOptions;
using CTCLossFuncOptions = CTCLossOptions;
using HingeEmbeddingLossFuncOptions = HingeEmbeddingLossOptions;
using CosineEmbeddingLossFuncOptions = CosineEmbeddingLossOptions;
using MarginRankingLossFuncOptions = MarginRankingLossOptions;
using MultiMarginLossFuncOptions = MultiMarginLossOptions;
using TripletMarginLossFuncOptions = TripletMarginLossOptions;
using KLDivFuncOptions = KLDivLossOptions;

}  // namespace torch::nn::functional
