// torch::nn::functional. Only a unit that has the word `nn` includes this.
#pragma once

#include <cubinet/nn/activation_options.h>
#include <cubinet/nn/call.h>
#include <cubinet/nn/loss_options.h>
#include <cubinet/nn/norm_options.h>
#include <cubinet/nn/spatial_options.h>

#pragma push_macro("OPTION")
#undef OPTION
#define OPTION(name) {#name, options.name()}

namespace torch::nn::functional {

using at::Tensor;

// Activations

inline Tensor logsigmoid(const Tensor& input) { return cubinet::nn::call("logsigmoid", {input}); }
inline Tensor mish(const Tensor& input) { return cubinet::nn::call("mish", {input}); }
inline Tensor silu(const Tensor& input) { return cubinet::nn::call("silu", {input}); }
inline Tensor softsign(const Tensor& input) { return cubinet::nn::call("softsign", {input}); }
inline Tensor tanhshrink(const Tensor& input) { return cubinet::nn::call("tanhshrink", {input}); }
inline Tensor prelu(const Tensor& input, const Tensor& weight) { return cubinet::nn::call("prelu", {input, weight}); }
inline Tensor relu(const Tensor& input, const ReLUFuncOptions& options = {}) {
    return cubinet::nn::call("relu", {input}, {OPTION(inplace)});
}
inline Tensor relu6(const Tensor& input, const ReLU6FuncOptions& options = {}) {
    return cubinet::nn::call("relu6", {input}, {OPTION(inplace)});
}
inline Tensor selu(const Tensor& input, const SELUFuncOptions& options = {}) {
    return cubinet::nn::call("selu", {input}, {OPTION(inplace)});
}
inline Tensor elu(const Tensor& input, const ELUFuncOptions& options = {}) {
    return cubinet::nn::call("elu", {input}, {OPTION(alpha), OPTION(inplace)});
}
inline Tensor celu(const Tensor& input, const CELUFuncOptions& options = {}) {
    return cubinet::nn::call("celu", {input}, {OPTION(alpha), OPTION(inplace)});
}
inline Tensor leaky_relu(const Tensor& input, const LeakyReLUFuncOptions& options = {}) {
    return cubinet::nn::call("leaky_relu", {input}, {OPTION(negative_slope), OPTION(inplace)});
}
inline Tensor rrelu(const Tensor& input, const RReLUFuncOptions& options = {}) {
    return cubinet::nn::call("rrelu", {input}, {OPTION(lower), OPTION(upper), OPTION(training), OPTION(inplace)});
}
inline Tensor gelu(const Tensor& input, const GELUFuncOptions& options = {}) {
    return cubinet::nn::call("gelu", {input}, {OPTION(approximate)});
}
inline Tensor glu(const Tensor& input, const GLUFuncOptions& options = {}) {
    return cubinet::nn::call("glu", {input}, {OPTION(dim)});
}
inline Tensor hardtanh(const Tensor& input, const HardtanhFuncOptions& options = {}) {
    return cubinet::nn::call("hardtanh", {input}, {OPTION(min_val), OPTION(max_val), OPTION(inplace)});
}
inline Tensor hardshrink(const Tensor& input, const HardshrinkFuncOptions& options = {}) {
    return cubinet::nn::call("hardshrink", {input}, {{"lambd", options.lambda()}});
}
inline Tensor softshrink(const Tensor& input, const SoftshrinkFuncOptions& options = {}) {
    return cubinet::nn::call("softshrink", {input}, {{"lambd", options.lambda()}});
}
inline Tensor softplus(const Tensor& input, const SoftplusFuncOptions& options = {}) {
    return cubinet::nn::call("softplus", {input}, {OPTION(beta), OPTION(threshold)});
}
inline Tensor gumbel_softmax(const Tensor& input, const GumbelSoftmaxFuncOptions& options = {}) {
    return cubinet::nn::call("gumbel_softmax", {input}, {OPTION(tau), OPTION(hard), OPTION(dim)});
}
inline Tensor threshold(const Tensor& input, const ThresholdFuncOptions& options) {
    return cubinet::nn::call("threshold", {input}, {OPTION(threshold), OPTION(value), OPTION(inplace)});
}
inline Tensor softmax(const Tensor& input, const SoftmaxFuncOptions& options) {
    return cubinet::nn::call("softmax", {input}, {OPTION(dim), OPTION(dtype)});
}
inline Tensor softmin(const Tensor& input, const SoftminFuncOptions& options) {
    return cubinet::nn::call("softmin", {input}, {OPTION(dim), OPTION(dtype)});
}
inline Tensor log_softmax(const Tensor& input, const LogSoftmaxFuncOptions& options) {
    return cubinet::nn::call("log_softmax", {input}, {OPTION(dim), OPTION(dtype)});
}
inline Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {}) {
    return cubinet::nn::call("dropout", {input}, {OPTION(p), OPTION(training), OPTION(inplace)});
}
inline Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options = {}) {
    return cubinet::nn::call("dropout2d", {input}, {OPTION(p), OPTION(training), OPTION(inplace)});
}
inline Tensor dropout3d(const Tensor& input, const Dropout3dFuncOptions& options = {}) {
    return cubinet::nn::call("dropout3d", {input}, {OPTION(p), OPTION(training), OPTION(inplace)});
}
inline Tensor alpha_dropout(const Tensor& input, const AlphaDropoutFuncOptions& options = {}) {
    return cubinet::nn::call("alpha_dropout", {input}, {OPTION(p), OPTION(training), OPTION(inplace)});
}
inline Tensor feature_alpha_dropout(const Tensor& input, const FeatureAlphaDropoutFuncOptions& options = {}) {
    return cubinet::nn::call("feature_alpha_dropout", {input}, {OPTION(p), OPTION(training), OPTION(inplace)});
}

// Products and embeddings

inline Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {}) {
    return cubinet::nn::call("linear", {input, weight, bias});
}
inline Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight, const Tensor& bias = {}) {
    return cubinet::nn::call("bilinear", {input1, input2, weight, bias});
}
inline Tensor one_hot(const Tensor& input, int64_t num_classes = -1) {
    return cubinet::nn::call("one_hot", {input, num_classes});
}
inline Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingFuncOptions& options = {}) {
    return cubinet::nn::call("embedding", {input, weight}, {OPTION(padding_idx), OPTION(max_norm), OPTION(norm_type),
                             OPTION(scale_grad_by_freq), OPTION(sparse)});
}
inline Tensor embedding_bag(const Tensor& input, const Tensor& weight, const EmbeddingBagFuncOptions& options = {}) {
    return cubinet::nn::call("embedding_bag", {input, weight}, {OPTION(padding_idx), OPTION(max_norm),
                             OPTION(norm_type), OPTION(scale_grad_by_freq), OPTION(sparse), OPTION(offsets),
                             OPTION(mode), OPTION(per_sample_weights), OPTION(include_last_offset)});
}

// Norms and distances

inline Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options = {}) {
    return cubinet::nn::call("normalize", {input}, {OPTION(p), OPTION(dim), OPTION(eps), OPTION(out)});
}
inline Tensor layer_norm(const Tensor& input, const LayerNormFuncOptions& options) {
    return cubinet::nn::call("layer_norm", {input}, {OPTION(normalized_shape), OPTION(weight), OPTION(bias),
                             OPTION(eps)});
}
inline Tensor group_norm(const Tensor& input, const GroupNormFuncOptions& options) {
    return cubinet::nn::call("group_norm", {input}, {OPTION(num_groups), OPTION(weight), OPTION(bias), OPTION(eps)});
}
inline Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                         const BatchNormFuncOptions& options = {}) {
    return cubinet::nn::call("batch_norm", {input, running_mean, running_var}, {OPTION(weight), OPTION(bias),
                             OPTION(training), OPTION(momentum), OPTION(eps)});
}
inline Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options = {}) {
    return cubinet::nn::call("instance_norm", {input}, {OPTION(running_mean), OPTION(running_var), OPTION(weight),
                             OPTION(bias), OPTION(use_input_stats), OPTION(momentum), OPTION(eps)});
}
inline Tensor local_response_norm(const Tensor& input, const LocalResponseNormFuncOptions& options) {
    return cubinet::nn::call("local_response_norm", {input}, {OPTION(size), OPTION(alpha), OPTION(beta), OPTION(k)});
}
inline Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, const CosineSimilarityFuncOptions& options = {}) {
    return cubinet::nn::call("cosine_similarity", {x1, x2}, {OPTION(dim), OPTION(eps)});
}
inline Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, const PairwiseDistanceFuncOptions& options = {}) {
    return cubinet::nn::call("pairwise_distance", {x1, x2}, {OPTION(p), OPTION(eps), OPTION(keepdim)});
}
inline Tensor pdist(const Tensor& input, double p = 2) { return cubinet::nn::call("pdist", {input, p}); }

// Padding and resampling

inline Tensor pad(const Tensor& input, const PadFuncOptions& options) {
    return cubinet::nn::call("pad", {input}, {OPTION(pad), OPTION(mode), OPTION(value)});
}
inline Tensor interpolate(const Tensor& input, const InterpolateFuncOptions& options = {}) {
    return cubinet::nn::call("interpolate", {input}, {OPTION(size), OPTION(scale_factor), OPTION(mode),
                             OPTION(align_corners), OPTION(recompute_scale_factor), OPTION(antialias)});
}
inline Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleFuncOptions& options = {}) {
    return cubinet::nn::call("grid_sample", {input, grid}, {OPTION(mode), OPTION(padding_mode), OPTION(align_corners)});
}
inline Tensor affine_grid(const Tensor& theta, const at::IntArrayRef& size, bool align_corners = false) {
    return cubinet::nn::call("affine_grid", {theta, size.vec(), align_corners});
}
inline Tensor fold(const Tensor& input, const FoldFuncOptions& options) {
    return cubinet::nn::call("fold", {input}, {OPTION(output_size), OPTION(kernel_size), OPTION(dilation),
                             OPTION(padding), OPTION(stride)});
}
inline Tensor unfold(const Tensor& input, const UnfoldFuncOptions& options) {
    return cubinet::nn::call("unfold", {input}, {OPTION(kernel_size), OPTION(dilation), OPTION(padding),
                             OPTION(stride)});
}
inline Tensor pixel_shuffle(const Tensor& input, const PixelShuffleFuncOptions& options) {
    return cubinet::nn::call("pixel_shuffle", {input}, {OPTION(upscale_factor)});
}
inline Tensor pixel_unshuffle(const Tensor& input, const PixelUnshuffleFuncOptions& options) {
    return cubinet::nn::call("pixel_unshuffle", {input}, {OPTION(downscale_factor)});
}

// Convolution and pooling

#define CUBINET_FOR_DIMENSIONS(D) \
    inline Tensor conv##D##d(const Tensor& input, const Tensor& weight, const Conv##D##dFuncOptions& options = {}) { \
        return cubinet::nn::call("conv" #D "d", {input, weight}, {OPTION(bias), OPTION(stride), OPTION(padding), \
                                 OPTION(dilation), OPTION(groups)}); \
    } \
    inline Tensor conv_transpose##D##d(const Tensor& input, const Tensor& weight, \
                                   const ConvTranspose##D##dFuncOptions& options = {}) { \
        return cubinet::nn::call("conv_transpose" #D "d", {input, weight}, {OPTION(bias), OPTION(stride), \
            OPTION(padding), \
                                 OPTION(output_padding), OPTION(groups), OPTION(dilation)}); \
    } \
    inline Tensor max_pool##D##d(const Tensor& input, const MaxPool##D##dFuncOptions& options) { \
        return cubinet::nn::call("max_pool" #D "d", {input}, {OPTION(kernel_size), OPTION(stride), OPTION(padding), \
                                 OPTION(dilation), OPTION(ceil_mode)}); \
    } \
    inline std::tuple<Tensor, Tensor> max_pool##D##d_with_indices(const Tensor& input, \
            const MaxPool##D##dFuncOptions& options) { \
        return cubinet::nn::call_for_two("max_pool" #D "d_with_indices", {input}, {OPTION(kernel_size), \
            OPTION(stride), \
                                         OPTION(padding), OPTION(dilation), OPTION(ceil_mode)}); \
    } \
    inline Tensor max_unpool##D##d(const Tensor& input, const Tensor& indices, \
            const MaxUnpool##D##dFuncOptions& options) { \
        return cubinet::nn::call("max_unpool" #D "d", {input, indices}, {OPTION(kernel_size), OPTION(stride), \
            OPTION(padding), \
                                 OPTION(output_size)}); \
    } \
    inline Tensor lp_pool##D##d(const Tensor& input, const LPPool##D##dFuncOptions& options) { \
        return cubinet::nn::call("lp_pool" #D "d", {input}, {OPTION(norm_type), OPTION(kernel_size), OPTION(stride), \
                                 OPTION(ceil_mode)}); \
    } \
    inline Tensor adaptive_avg_pool##D##d(const Tensor& input, const AdaptiveAvgPool##D##dFuncOptions& options) { \
        return cubinet::nn::call("adaptive_avg_pool" #D "d", {input}, {OPTION(output_size)}); \
    } \
    inline Tensor adaptive_max_pool##D##d(const Tensor& input, const AdaptiveMaxPool##D##dFuncOptions& options) { \
        return cubinet::nn::call("adaptive_max_pool" #D "d", {input}, {OPTION(output_size)}); \
    } \
    inline std::tuple<Tensor, Tensor> adaptive_max_pool##D##d_with_indices(const Tensor& input, \
            const AdaptiveMaxPool##D##dFuncOptions& options) { \
        return cubinet::nn::call_for_two("adaptive_max_pool" #D "d_with_indices", {input}, {OPTION(output_size)}); \
    }
CUBINET_FOR_DIMENSIONS(1)
CUBINET_FOR_DIMENSIONS(2)
CUBINET_FOR_DIMENSIONS(3)
#undef CUBINET_FOR_DIMENSIONS

inline Tensor avg_pool1d(const Tensor& input, const AvgPool1dFuncOptions& options) {
    return cubinet::nn::call("avg_pool1d", {input}, {OPTION(kernel_size), OPTION(stride), OPTION(padding),
                             OPTION(ceil_mode), OPTION(count_include_pad)});
}
inline Tensor avg_pool2d(const Tensor& input, const AvgPool2dFuncOptions& options) {
    return cubinet::nn::call("avg_pool2d", {input}, {OPTION(kernel_size), OPTION(stride), OPTION(padding),
                             OPTION(ceil_mode), OPTION(count_include_pad), OPTION(divisor_override)});
}
inline Tensor avg_pool3d(const Tensor& input, const AvgPool3dFuncOptions& options) {
    return cubinet::nn::call("avg_pool3d", {input}, {OPTION(kernel_size), OPTION(stride), OPTION(padding),
                             OPTION(ceil_mode), OPTION(count_include_pad), OPTION(divisor_override)});
}

// Losses

inline Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossFuncOptions& options = {}) {
    return cubinet::nn::call("l1_loss", {input, target}, {OPTION(reduction)});
}
inline Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossFuncOptions& options = {}) {
    return cubinet::nn::call("mse_loss", {input, target}, {OPTION(reduction)});
}
inline Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossFuncOptions& options = {}) {
    return cubinet::nn::call("smooth_l1_loss", {input, target}, {OPTION(reduction),
                             {"beta", options.beta().value_or(1)}});
}
inline Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossFuncOptions& options = {}) {
    return cubinet::nn::call("huber_loss", {input, target}, {OPTION(reduction), OPTION(delta)});
}
inline Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivFuncOptions& options = {}) {
    return cubinet::nn::call("kl_div", {input, target}, {OPTION(reduction), OPTION(log_target)});
}
inline Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                                   const BinaryCrossEntropyFuncOptions& options = {}) {
    return cubinet::nn::call("binary_cross_entropy", {input, target}, {OPTION(reduction), OPTION(weight)});
}
inline Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                               const BinaryCrossEntropyWithLogitsFuncOptions& options = {}) {
    return cubinet::nn::call("binary_cross_entropy_with_logits", {input, target}, {OPTION(reduction), OPTION(weight),
                             OPTION(pos_weight)});
}
inline Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options = {}) {
    return cubinet::nn::call("nll_loss", {input, target}, {OPTION(reduction), OPTION(weight), OPTION(ignore_index)});
}
inline Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyFuncOptions& options = {}) {
    return cubinet::nn::call("cross_entropy", {input, target}, {OPTION(reduction), OPTION(weight), OPTION(ignore_index),
                             OPTION(label_smoothing)});
}
inline Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                               const PoissonNLLLossFuncOptions& options = {}) {
    return cubinet::nn::call("poisson_nll_loss", {input, target}, {OPTION(reduction), OPTION(log_input), OPTION(full),
                             OPTION(eps)});
}
inline Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                       const Tensor& target_lengths, const CTCLossFuncOptions& options = {}) {
    return cubinet::nn::call("ctc_loss", {log_probs, targets, input_lengths, target_lengths}, {OPTION(reduction),
                             OPTION(blank), OPTION(zero_infinity)});
}
inline Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                               const SoftMarginLossFuncOptions& options = {}) {
    return cubinet::nn::call("soft_margin_loss", {input, target}, {OPTION(reduction)});
}
inline Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                                const MultiMarginLossFuncOptions& options = {}) {
    return cubinet::nn::call("multi_margin_loss", {input, target}, {OPTION(reduction), OPTION(p), OPTION(margin),
                             OPTION(weight)});
}
inline Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                                     const MultilabelMarginLossFuncOptions& options = {}) {
    return cubinet::nn::call("multilabel_margin_loss", {input, target}, {OPTION(reduction)});
}
inline Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                          const MultilabelSoftMarginLossFuncOptions& options = {}) {
    return cubinet::nn::call("multilabel_soft_margin_loss", {input, target}, {OPTION(reduction), OPTION(weight)});
}
inline Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                                   const HingeEmbeddingLossFuncOptions& options = {}) {
    return cubinet::nn::call("hinge_embedding_loss", {input, target}, {OPTION(reduction), OPTION(margin)});
}
inline Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                    const CosineEmbeddingLossFuncOptions& options = {}) {
    return cubinet::nn::call("cosine_embedding_loss", {input1, input2, target}, {OPTION(reduction), OPTION(margin)});
}
inline Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  const MarginRankingLossFuncOptions& options = {}) {
    return cubinet::nn::call("margin_ranking_loss", {input1, input2, target}, {OPTION(reduction), OPTION(margin)});
}
inline Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                                  const TripletMarginLossFuncOptions& options = {}) {
    return cubinet::nn::call("triplet_margin_loss", {anchor, positive, negative}, {OPTION(reduction), OPTION(margin),
                             OPTION(p), OPTION(eps), OPTION(swap)});
}
inline Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, SmoothL1LossFuncOptions options, double beta) {
    TORCH_CHECK(!options.beta(), "beta is given both in the options and as an argument");
    return smooth_l1_loss(input, target, options.beta(beta));
}

}  // namespace torch::nn::functional

#pragma pop_macro("OPTION")
