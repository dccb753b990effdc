#pragma once

#include <utility>

#include "poolshift/model/attachment.hpp"

namespace poolshift::agent::level1 {

/// Level 1 cannot say that a disk names its image indirectly, and its coordinator would move the
/// image from under it. It does refuse an image that is not the top of a chain.
inline void report_indirect_as_backing(std::vector<Domain>& domains) {
    for (auto& domain : domains) {
        for (auto& disk : domain.disks) {
            if (disk.source.via) disk.backing.push_back(std::exchange(disk.source, {}));
        }
    }
}

}  // namespace poolshift::agent::level1
