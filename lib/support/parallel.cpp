#include "poolshift/support/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace poolshift {

void for_each_index(std::size_t count, std::size_t threads,
                    const std::function<void(std::size_t)>& work) {
    std::atomic<std::size_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
    const auto drain = [&] {
        try {
            for (std::size_t index = next++; index < count; index = next++) work(index);
        } catch (...) {
            next = count;
            const std::scoped_lock lock(mutex);
            if (!failure) failure = std::current_exception();
        }
    };
    {
        std::vector<std::jthread> helpers;
        for (std::size_t made = 1; made < std::min(count, threads); ++made)
            helpers.emplace_back(drain);
        drain();
    }
    if (failure) std::rethrow_exception(failure);
}

void at_once(Calls calls) {
    for_each_index(calls.size(), calls.size(), [&](std::size_t index) { calls.begin()[index](); });
}

}  // namespace poolshift
