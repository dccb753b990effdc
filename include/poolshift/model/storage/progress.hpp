#pragma once

#include <chrono>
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
    /// This counts the objects found equal for the first time. No later pass need copy them again.
    std::uint64_t objects_gained = 0;
    /// The pass has spent this long on finding the objects that have changed.
    std::chrono::duration<double> sweeping{};
};

/// Is called often, by one thread at a time. The callback stops the work by throwing.
using OnProgress = std::function<void(const PassProgress&)>;
inline void ignore_progress(const PassProgress& /*progress*/) {}

}  // namespace poolshift
