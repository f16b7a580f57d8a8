struct Request {
  char before[1 + 8 * VERSION];
  int value;
};

template <int N>
__global__ void launched(int* out, int value) {
  if (out) *out = value + N + 1000 * VERSION;
}

template <int N>
int launcher(Request request) {
  launched<N><<<1, 1>>>(nullptr, request.value);
  return cudaGetLastError() ? -1 : request.value + N + 1000 * VERSION;
}
