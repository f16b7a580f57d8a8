// C++'s binary operators on tensors and scalars, and the other functions of namespace at that have no schema.
#pragma once

namespace at {

#define CUBINET_BINARY_OPERATOR(sign) \
    Tensor operator sign(const Tensor& x, const Tensor& y); \
    Tensor operator sign(const Tensor& x, const at::Scalar& y); \
    Tensor operator sign(const at::Scalar& x, const Tensor& y);
CUBINET_BINARY_OPERATOR(+)
CUBINET_BINARY_OPERATOR(-)
CUBINET_BINARY_OPERATOR(*)
CUBINET_BINARY_OPERATOR(/)
CUBINET_BINARY_OPERATOR(%)
CUBINET_BINARY_OPERATOR(&)
CUBINET_BINARY_OPERATOR(|)
CUBINET_BINARY_OPERATOR(^)
CUBINET_BINARY_OPERATOR(<)
CUBINET_BINARY_OPERATOR(<=)
CUBINET_BINARY_OPERATOR(>)
CUBINET_BINARY_OPERATOR(>=)
CUBINET_BINARY_OPERATOR(==)
CUBINET_BINARY_OPERATOR(!=)
#undef CUBINET_BINARY_OPERATOR

// Without these, the dimension would be taken for `bool unbiased`.
Tensor var(const Tensor& self, int dim);
Tensor std(const Tensor& self, int dim);
::std::tuple<Tensor, Tensor> var_mean(const Tensor& self, int dim);
::std::tuple<Tensor, Tensor> std_mean(const Tensor& self, int dim);

}  // namespace at
