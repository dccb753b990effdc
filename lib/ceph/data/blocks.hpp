#pragma once

// The units in which the copiers tell data from zeros.

#include <array>
#include <cstring>

#include "poolshift/support/units.hpp"

namespace poolshift::ceph {

inline constexpr std::uint64_t sector_bytes = 512;
inline constexpr std::uint64_t block_bytes = 4 * kib;
/// Fewer zeros than this between data are written, which is cheaper than another request.
inline constexpr std::uint64_t smallest_hole = 16 * kib;

/// Of at most one block.
inline bool all_zero(const char* data, std::size_t length) {
    static constexpr std::array<char, block_bytes> zeros{};
    return std::memcmp(data, zeros.data(), length) == 0;
}

}  // namespace poolshift::ceph
