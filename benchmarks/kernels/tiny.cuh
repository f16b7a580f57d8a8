// So little to compile that what is timed is the tool around the compiler.
template <int N>
__global__ void tiny(int* out) {
  *out = N;
}
