// Loops over a range. As under PyTorch, they use several threads only in a source that is compiled with -fopenmp.
#pragma once

#include <c10/util/Exception.h>
#include <cubinet/tensors/device.h>

#include <exception>
#include <vector>

namespace at {

int get_num_threads();
void set_num_threads(int count);
int get_num_interop_threads();
int get_thread_num();
bool in_parallel_region();
inline void init_num_threads() {}
inline int64_t divup(int64_t number, int64_t divisor) { return (number + divisor - 1) / divisor; }

namespace internal {

constexpr int64_t GRAIN_SIZE = 32768;

// Sets what `get_thread_num` and `in_parallel_region` give, for a scope.
class Chunk {
public:
    Chunk(int number, bool is_parallel);
    ~Chunk();

private:
    int outer_number_;
    bool outer_is_parallel_;
};

}  // namespace internal

template <class Function>
void parallel_for(int64_t begin, int64_t end, [[maybe_unused]] int64_t grain_size, const Function& function) {
    if (begin >= end) return;
#ifdef _OPENMP
    int64_t count = end - begin;
    int64_t threads = count > grain_size && count > 1 && !in_parallel_region() ? get_num_threads() : 1;
    if (grain_size > 0 && threads > divup(count, grain_size)) threads = divup(count, grain_size);
    if (threads > 1) {
        int64_t step = divup(count, threads);
        std::exception_ptr failure;
#pragma omp parallel for num_threads(threads)
        for (int64_t number = 0; number < threads; number++) {
            int64_t first = begin + number * step;
            try {
                internal::Chunk chunk(static_cast<int>(number), true);
                if (first < end) function(first, end - first > step ? first + step : end);
            } catch (...) {
#pragma omp critical(cubinet_parallel_failure)
                if (!failure) failure = std::current_exception();
            }
        }
        if (failure) std::rethrow_exception(failure);
        return;
    }
#endif
    internal::Chunk chunk(0, in_parallel_region());
    function(begin, end);
}

template <class T, class Function, class Combine>
T parallel_reduce(int64_t begin, int64_t end, [[maybe_unused]] int64_t grain_size, T identity, const Function& function,
                  [[maybe_unused]] const Combine& combine) {
    if (begin >= end) return identity;
#ifdef _OPENMP
    if (end - begin > grain_size && !in_parallel_region()) {
        struct Part {  // since threads cannot share a std::vector<bool>
            T value;
        };
        std::vector<Part> parts(static_cast<size_t>(get_num_threads()), Part{identity});
        parallel_for(begin, end, grain_size, [&](int64_t first, int64_t last) {
            parts[static_cast<size_t>(get_thread_num())].value = function(first, last, identity);
        });
        T result = identity;
        for (const Part& part : parts) result = combine(result, part.value);
        return result;
    }
#endif
    internal::Chunk chunk(0, in_parallel_region());
    return function(begin, end, identity);
}

}  // namespace at
