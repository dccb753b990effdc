#pragma once

// What to write so that an object reads like another, from the checksums of their blocks.

#include <vector>

#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

/// The XXH64 of each block of an object. The seed is drawn once in each process, so that no guest
/// can choose data whose checksum is that of other data.
struct BlockSums {
    static std::uint64_t seed();
    static BlockSums of(const char* data, std::uint64_t length);

    /// Adds blocks of zeros, up to that length of the object.
    void pad(std::uint64_t to_length);
    bool operator==(const BlockSums&) const = default;

    std::vector<std::uint64_t> sums{};
    std::uint64_t length = 0;
};

struct Patch {
    Extent part{};
    bool zeros = false;
};

/// What is done with a block of zeros: nothing is allocated for it; it is written where it differs,
/// like any data; or it is written wherever it is, since a hole would read the same.
enum class Zeros { punch, write, fill };

/// What turns `present` into `wanted`. Less than `shortest_skip` of unchanged data between two
/// changes is written again, which saves a request.
std::vector<Patch> patches(const BlockSums& wanted, const BlockSums& present, Zeros handling,
                           std::uint64_t shortest_skip);
/// The runs of zeros in the first `length` bytes that are worth a hole.
std::vector<Patch> holes_in(const BlockSums& object, std::uint64_t length);
std::uint64_t data_bytes(const std::vector<Patch>& patches);

}  // namespace poolshift::ceph
