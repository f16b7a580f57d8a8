__global__ void fill(int* out, int value) { *out = value + 1000 * VERSION; }

void launch(int* out) { fill<<<1, 1>>>(out, VERSION); }
