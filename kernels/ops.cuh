// The values of the OP template parameters. Each acts on an accumulator type and passes NaN on.
#pragma once

namespace demo {

// Activations. Where exp overflows, the result is still the function's limit.

struct Relu {
  template <class A> __device__ A operator()(A x) const { return x < 0 ? A(0) : x; }
};

struct Relu6 {
  template <class A> __device__ A operator()(A x) const { return x > 6 ? A(6) : Relu{}(x); }
};

struct LeakyRelu {
  template <class A> __device__ A operator()(A x) const { return x < 0 ? A(0.01) * x : x; }
};

struct Elu {
  template <class A> __device__ A operator()(A x) const { return x < 0 ? expm1(x) : x; }
};

struct Sigmoid {
  template <class A> __device__ A operator()(A x) const { return 1 / (1 + exp(-x)); }
};

struct Tanh {
  template <class A> __device__ A operator()(A x) const { return tanh(x); }
};

struct Silu {
  template <class A> __device__ A operator()(A x) const { return x * Sigmoid{}(x); }
};

// The exact form, x times the normal distribution function.
struct Gelu {
  template <class A> __device__ A operator()(A x) const {
    return A(0.5) * x * (1 + erf(x * A(0.7071067811865476)));
  }
};

struct Softplus {
  template <class A> __device__ A operator()(A x) const { return Relu{}(x) + log1p(exp(-fabs(x))); }
};

// Other functions of one argument.

struct Abs {
  template <class A> __device__ A operator()(A x) const { return fabs(x); }
};

struct Square {
  template <class A> __device__ A operator()(A x) const { return x * x; }
};

struct Sqrt {
  template <class A> __device__ A operator()(A x) const { return sqrt(x); }
};

struct Exp {
  template <class A> __device__ A operator()(A x) const { return exp(x); }
};

struct Log {
  template <class A> __device__ A operator()(A x) const { return log(x); }
};

// Functions of two arguments. Those with an identity can also reduce and scan.

struct Add {
  static __device__ float identity() { return 0; }
  template <class A> __device__ A operator()(A a, A b) const { return a + b; }
};

struct Mul {
  static __device__ float identity() { return 1; }
  template <class A> __device__ A operator()(A a, A b) const { return a * b; }
};

struct Min {
  static __device__ float identity() { return __int_as_float(0x7f800000); }  // infinity
  template <class A> __device__ A operator()(A a, A b) const { return a < b || a != a ? a : b; }
};

struct Max {
  static __device__ float identity() { return -Min::identity(); }
  template <class A> __device__ A operator()(A a, A b) const { return a > b || a != a ? a : b; }
};

struct Sub {
  template <class A> __device__ A operator()(A a, A b) const { return a - b; }
};

struct Div {
  template <class A> __device__ A operator()(A a, A b) const { return a / b; }
};

// The gated linear units: Gated<Sigmoid> is GLU, Gated<Silu> SwiGLU, Gated<Gelu> GEGLU.
template <class Activation>
struct Gated {
  template <class A> __device__ A operator()(A a, A b) const { return Activation{}(a) * b; }
};

}  // namespace demo
