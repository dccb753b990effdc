#pragma once

#include <cstdint>
#include <functional>

namespace poolshift {

struct Extent {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;

    std::uint64_t end() const { return offset + length; }
};

struct PassProgress {
    std::uint64_t bytes_written = 0;
    std::uint64_t objects_compared = 0;
    /// Those that no earlier pass had found equal, and that no later one need copy again.
    std::uint64_t objects_gained = 0;
};

/// Called often, and by one thread at a time. It stops the work by throwing.
using OnProgress = std::function<void(const PassProgress&)>;

}  // namespace poolshift
