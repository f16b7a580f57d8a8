// The options of activations and of dropout.
#pragma once

#include <cubinet/nn/option.h>

namespace torch::nn {

struct ELUOptions {
    CUBINET_OPTION(double, alpha) = 1;
    CUBINET_OPTION(bool, inplace) = false;
};

struct SELUOptions {
    SELUOptions(bool inplace = false) : inplace_(inplace) {}
    CUBINET_OPTION(bool, inplace);
};

struct ReLUOptions {
    ReLUOptions(bool inplace = false) : inplace_(inplace) {}
    CUBINET_OPTION(bool, inplace);
};

struct ReLU6Options {
    ReLU6Options(bool inplace = false) : inplace_(inplace) {}
    CUBINET_OPTION(bool, inplace);
};

struct CELUOptions {
    CUBINET_OPTION(double, alpha) = 1;
    CUBINET_OPTION(bool, inplace) = false;
};

struct GLUOptions {
    GLUOptions(int64_t dim = -1) : dim_(dim) {}
    CUBINET_OPTION(int64_t, dim);
};

struct GELUOptions {
    CUBINET_OPTION(std::string, approximate) = "none";
};

struct HardshrinkOptions {
    HardshrinkOptions(double lambda = 0.5) : lambda_(lambda) {}
    CUBINET_OPTION(double, lambda);
};

struct SoftshrinkOptions {
    SoftshrinkOptions(double lambda = 0.5) : lambda_(lambda) {}
    CUBINET_OPTION(double, lambda);
};

struct HardtanhOptions {
    CUBINET_OPTION(double, min_val) = -1;
    CUBINET_OPTION(double, max_val) = 1;
    CUBINET_OPTION(bool, inplace) = false;
};

struct LeakyReLUOptions {
    CUBINET_OPTION(double, negative_slope) = 0.01;
    CUBINET_OPTION(bool, inplace) = false;
};

struct SoftplusOptions {
    CUBINET_OPTION(double, beta) = 1;
    CUBINET_OPTION(double, threshold) = 20;
};

struct ThresholdOptions {
    ThresholdOptions(double threshold, double value) : threshold_(threshold), value_(value) {}
    CUBINET_OPTION(double, threshold);
    CUBINET_OPTION(double, value);
    CUBINET_OPTION(bool, inplace) = false;
};

}  // namespace torch::nn

namespace torch::nn::functional {

using ELUFuncOptions = ELUOptions;
using SELUFuncOptions = SELUOptions;
using ReLUFuncOptions = ReLUOptions;
using ReLU6FuncOptions = ReLU6Options;
using CELUFuncOptions = CELUOptions;
using GLUFuncOptions = GLUOptions;
using GELUFuncOptions = GELUOptions;
using HardshrinkFuncOptions = HardshrinkOptions;
using SoftshrinkFuncOptions = SoftshrinkOptions;
using HardtanhFuncOptions = HardtanhOptions;
using LeakyReLUFuncOptions = LeakyReLUOptions;
using SoftplusFuncOptions = SoftplusOptions;
using ThresholdFuncOptions = ThresholdOptions;

struct SoftmaxFuncOptions {
    SoftmaxFuncOptions(int64_t dim) : dim_(dim) {}
    CUBINET_OPTION(int64_t, dim);
    CUBINET_OPTION(std::optional<at::ScalarType>, dtype);
};

struct SoftminFuncOptions {
    SoftminFuncOptions(int64_t dim) : dim_(dim) {}
    CUBINET_OPTION(int64_t, dim);
    CUBINET_OPTION(std::optional<at::ScalarType>, dtype);
};

struct LogSoftmaxFuncOptions {
    LogSoftmaxFuncOptions(int64_t dim) : dim_(dim) {}
    CUBINET_OPTION(int64_t, dim);
    CUBINET_OPTION(std::optional<at::ScalarType>, dtype);
};

struct GumbelSoftmaxFuncOptions {
    CUBINET_OPTION(double, tau) = 1;
    CUBINET_OPTION(bool, hard) = false;
    CUBINET_OPTION(int, dim) = -1;
};

struct RReLUFuncOptions {
    CUBINET_OPTION(double, lower) = 1.0 / 8;
    CUBINET_OPTION(double, upper) = 1.0 / 3;
    CUBINET_OPTION(bool, training) = false;
    CUBINET_OPTION(bool, inplace) = false;
};

struct DropoutFuncOptions {
    CUBINET_OPTION(double, p) = 0.5;
    CUBINET_OPTION(bool, training) = true;
    CUBINET_OPTION(bool, inplace) = false;
};

struct AlphaDropoutFuncOptions {
    CUBINET_OPTION(double, p) = 0.5;
    CUBINET_OPTION(bool, training) = false;
    CUBINET_OPTION(bool, inplace) = false;
};

struct FeatureAlphaDropoutFuncOptions {
    CUBINET_OPTION(double, p) = 0.5;
    CUBINET_OPTION(bool, training) = false;
    CUBINET_OPTION(bool, inplace) = false;
};

using Dropout2dFuncOptions = DropoutFuncOptions;
using Dropout3dFuncOptions = DropoutFuncOptions;

}  // namespace torch::nn::functional
