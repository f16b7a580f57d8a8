// The options of norms, distances and embeddings.
#pragma once

#include <cubinet/nn/option.h>

namespace torch::nn {

struct CosineSimilarityOptions {
    CUBINET_OPTION(int64_t, dim) = 1;
    CUBINET_OPTION(double, eps) = 1e-8;
};

struct PairwiseDistanceOptions {
    CUBINET_OPTION(double, p) = 2;
    CUBINET_OPTION(double, eps) = 1e-6;
    CUBINET_OPTION(bool, keepdim) = false;
};

struct LocalResponseNormOptions {
    LocalResponseNormOptions(int64_t size) : size_(size) {}
    CUBINET_OPTION(int64_t, size);
    CUBINET_OPTION(double, alpha) = 1e-4;
    CUBINET_OPTION(double, beta) = 0.75;
    CUBINET_OPTION(double, k) = 1;
};

using EmbeddingBagMode = std::variant<enumtype::kSum, enumtype::kMean, enumtype::kMax>;

}  // namespace torch::nn

namespace torch::nn::functional {

using CosineSimilarityFuncOptions = CosineSimilarityOptions;
using PairwiseDistanceFuncOptions = PairwiseDistanceOptions;
using LocalResponseNormFuncOptions = LocalResponseNormOptions;

struct NormalizeFuncOptions {
    CUBINET_OPTION(double, p) = 2;
    CUBINET_OPTION(int64_t, dim) = 1;
    CUBINET_OPTION(double, eps) = 1e-12;
    CUBINET_OPTION(std::optional<at::Tensor>, out);
};

struct LayerNormFuncOptions {
    LayerNormFuncOptions(std::vector<int64_t> normalized_shape) : normalized_shape_(normalized_shape) {}
    CUBINET_OPTION(std::vector<int64_t>, normalized_shape);
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(double, eps) = 1e-5;
};

struct GroupNormFuncOptions {
    GroupNormFuncOptions(int64_t num_groups) : num_groups_(num_groups) {}
    CUBINET_OPTION(int64_t, num_groups);
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(double, eps) = 1e-5;
};

struct BatchNormFuncOptions {
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(bool, training) = false;
    CUBINET_OPTION(double, momentum) = 0.1;
    CUBINET_OPTION(double, eps) = 1e-5;
};

struct InstanceNormFuncOptions {
    CUBINET_OPTION(at::Tensor, running_mean);
    CUBINET_OPTION(at::Tensor, running_var);
    CUBINET_OPTION(at::Tensor, weight);
    CUBINET_OPTION(at::Tensor, bias);
    CUBINET_OPTION(bool, use_input_stats) = true;
    CUBINET_OPTION(double, momentum) = 0.1;
    CUBINET_OPTION(double, eps) = 1e-5;
};

struct EmbeddingFuncOptions {
    CUBINET_OPTION(std::optional<int64_t>, padding_idx);
    CUBINET_OPTION(std::optional<double>, max_norm);
    CUBINET_OPTION(double, norm_type) = 2;
    CUBINET_OPTION(bool, scale_grad_by_freq) = false;
    CUBINET_OPTION(bool, sparse) = false;
};

struct EmbeddingBagFuncOptions {
    CUBINET_OPTION(std::optional<int64_t>, padding_idx);
    CUBINET_OPTION(std::optional<double>, max_norm);
    CUBINET_OPTION(double, norm_type) = 2;
    CUBINET_OPTION(bool, scale_grad_by_freq) = false;
    CUBINET_OPTION(bool, sparse) = false;
    CUBINET_OPTION(at::Tensor, offsets);
    CUBINET_OPTION(EmbeddingBagMode, mode) = kMean;
    CUBINET_OPTION(at::Tensor, per_sample_weights);
    CUBINET_OPTION(bool, include_last_offset) = false;
};

}  // namespace torch::nn::functional
