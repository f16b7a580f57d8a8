// Kernels that are slow to compile, in a source that has no use for PyTorch.
#include <cub/block/block_radix_sort.cuh>

template <class Key, int Items>
__global__ void sort(Key* keys) {
    using Sort = cub::BlockRadixSort<Key, 128, Items>;
    __shared__ typename Sort::TempStorage storage;
    Key own[Items];
    for (int item = 0; item < Items; item++) own[item] = keys[threadIdx.x * Items + item];
    Sort(storage).Sort(own);
    for (int item = 0; item < Items; item++) keys[threadIdx.x * Items + item] = own[item];
}

template <class Key, int... Items>
void sort_each(Key* keys) {
    (sort<Key, Items><<<1, 128>>>(keys), ...);
}

template <class... Key>
void sort_all(void* keys) {
    (sort_each<Key, 4, 8, 12, 16, 20, 24, 28, 32>(static_cast<Key*>(keys)), ...);
}

void run(void* keys) { sort_all<short, int, unsigned, long long, float, double>(keys); }
