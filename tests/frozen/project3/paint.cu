struct Span {
  float* data;
  int size;
};
enum class Result { painted, empty };

void clear(float* data, int size, cudaStream_t stream);

__global__ void paint_kernel(Span span, float value) { span.data[threadIdx.x] += value; }

Result paint(const Span& span, int& calls, cudaStream_t stream, float value = 2.5f) {
  ++calls;
  if (span.size == 0) return Result::empty;
  clear(span.data, span.size, stream);
  paint_kernel<<<1, span.size, 0, stream>>>(span, value);
  return Result::painted;
}
