// A function of test_bridge.py that waits for a thread of its own.
#include <future>

#include "bridge_functions.h"

FUNCTION(on_thread) {
    auto work = [](TensorHandle tensor, Object callback) {
        callback.call();
        return empty_like(tensor);
    };
    return std::async(std::launch::async, work, given.tensor(0), given[1]).get();
}
