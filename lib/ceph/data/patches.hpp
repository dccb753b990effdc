#pragma once

// This file works out what to write to make one object equal to another, from block checksums.

#include <vector>

#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

/// Holds the XXH64 of each block of an object. Each process picks a random seed, so that no guest
/// can choose data whose checksum is that of other data.
struct BlockSums {
    static std::uint64_t seed();
    static BlockSums of(const char* data, std::uint64_t length);

    /// Adds blocks of zeros until the checksums cover `to_length` bytes.
    void pad(std::uint64_t to_length);
    /// Returns true if any block holds only zeros.
    bool has_zeros() const;
    bool operator==(const BlockSums&) const = default;

    std::vector<std::uint64_t> sums{};
    std::uint64_t length = 0;
};

struct Patch {
    Extent part{};
    bool zeros = false;
};

/// `punch` allocates nothing for a block of zeros. `write` writes it where it differs, like any
/// data. `fill` writes it everywhere, since a hole would read the same.
enum class Zeros { punch, write, fill };

/// Returns the writes that turn `present` into `wanted`. Less than `shortest_skip` of unchanged
/// data between two changes is written again, which saves a request.
std::vector<Patch> patches(const BlockSums& wanted, const BlockSums& present, Zeros handling,
                           std::uint64_t shortest_skip);
/// Returns the runs of zeros in the first `length` bytes that are long enough for a hole.
std::vector<Patch> holes_in(const BlockSums& object, std::uint64_t length);
std::uint64_t data_bytes(const std::vector<Patch>& patches);

}  // namespace poolshift::ceph
