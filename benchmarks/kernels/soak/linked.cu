// For a typedef with an alignment, the layout takes a second run of the front end. Some builds are killed during it.
typedef int* Output __attribute__((aligned(8)));

struct Job {
  char before[1 + 8 * VERSION];
  Output out;
};

__device__ int offset(int x);

template <int N>
__global__ void linked(Job job) {
  *job.out = offset(N + 1000 * VERSION);
}
