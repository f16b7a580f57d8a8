// c10::call_once. If the function throws, the next call tries again.
#pragma once

#include <functional>
#include <mutex>

namespace c10 {

class once_flag {
public:
    bool test_once() { return __atomic_load_n(&is_done_, __ATOMIC_ACQUIRE); }

private:
    template <class Flag, class Function, class... Arguments>
    friend void call_once(Flag& flag, Function&& function, Arguments&&... arguments);

    std::mutex lock_;
    bool is_done_ = false;
};

template <class Flag, class Function, class... Arguments>
void call_once(Flag& flag, Function&& function, Arguments&&... arguments) {
    if (flag.test_once()) return;
    std::lock_guard<std::mutex> locked(flag.lock_);
    if (flag.test_once()) return;
    std::invoke(std::forward<Function>(function), std::forward<Arguments>(arguments)...);
    __atomic_store_n(&flag.is_done_, true, __ATOMIC_RELEASE);
}

}  // namespace c10
