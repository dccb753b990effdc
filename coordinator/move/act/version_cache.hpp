#pragma once

#include <mutex>
#include <utility>

#include "poolshift/model/storage/copies.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {

/// Keeps the object versions of parked moves. Versions that are dropped, or lost with a leader, are
/// rebuilt from the OSDs' checksums with nothing copied again. The class is thread-safe.
class VersionCache {
public:
    void keep(const std::string& move, Versions versions) {
        const std::scoped_lock lock(mutex_);
        if (versions.pages.empty()) return;
        bytes_ += versions.bytes();
        bytes_ -= std::exchange(kept_[move], std::move(versions)).bytes();
        // The oldest go first, which also clears out moves that have ended without a worker.
        for (; bytes_ > most_bytes; kept_.erase(kept_.begin()))
            bytes_ -= kept_.begin()->second.bytes();
    }

    Versions take(const std::string& move) {
        const std::scoped_lock lock(mutex_);
        auto node = kept_.extract(move);
        if (node.empty()) return {};
        bytes_ -= node.mapped().bytes();
        return std::move(node.mapped());
    }

private:
    /// This is enough for 32 TiB of data.
    static constexpr std::size_t most_bytes = 64 * mib;

    std::mutex mutex_;
    std::map<std::string, Versions> kept_;
    std::size_t bytes_ = 0;
};

}  // namespace poolshift
