#pragma once

// The copiers tell data from zeros in these units.

#include <array>
#include <cstring>

#include "poolshift/support/units.hpp"

namespace poolshift::ceph {

inline constexpr std::uint64_t sector_bytes = 512;
inline constexpr std::uint64_t block_bytes = 4 * kib;
/// A shorter run of zeros between data is written out, which is cheaper than another request.
inline constexpr std::uint64_t smallest_hole = 16 * kib;

/// `length` must be at most one block.
inline bool all_zero(const char* data, std::size_t length) {
    static constexpr std::array<char, block_bytes> zeros{};
    return std::memcmp(data, zeros.data(), length) == 0;
}

}  // namespace poolshift::ceph
