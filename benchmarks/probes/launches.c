/* Preloaded in place of the CUDA runtime's launch path, which cannot start on the stand-in. It only counts. */
long counted_launches;

int cudaFuncSetAttribute(void) { return 0; }
int __cudaPushCallConfiguration(void) { return 0; }
int __cudaPopCallConfiguration(void) { return 0; }
int __cudaGetKernel(void) { return 0; }
int __cudaLaunchKernel(void) { return counted_launches++, 0; }
int cudaLaunchKernel(void) { return counted_launches++, 0; }
