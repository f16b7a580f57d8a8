struct Job {
  char before[1 + 8 * VERSION];
  int* out;
};

__device__ int offset(int x);

template <int N>
__global__ void linked(Job job) {
  *job.out = offset(N + 1000 * VERSION);
}
