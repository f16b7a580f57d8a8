// In each of these sources, the soak puts a number in the place of VERSION.
template <int N>
__global__ void plain(int* out) {
  *out = N + 1000 * VERSION;
}
