#include "lib/ceph/data/patches.hpp"

#include <xxhash.h>

#include <algorithm>
#include <random>

#include "lib/ceph/data/blocks.hpp"

namespace poolshift::ceph {
namespace {

std::uint64_t sum_of_zeros(std::uint64_t length) {
    static constexpr std::array<char, block_bytes> zeros{};
    static const auto whole = XXH64(zeros.data(), block_bytes, BlockSums::seed());
    return length == block_bytes ? whole : XXH64(zeros.data(), length, BlockSums::seed());
}

std::uint64_t block_length(const BlockSums& object, std::uint64_t at) {
    return std::min(block_bytes, object.length - at);
}

bool is_blank(const BlockSums& object, std::uint64_t at) {
    return object.sums.at(at / block_bytes) == sum_of_zeros(block_length(object, at));
}

}  // namespace

std::uint64_t BlockSums::seed() {
    static const auto drawn = [] {
        std::random_device device;
        return std::uniform_int_distribution<std::uint64_t>()(device);
    }();
    return drawn;
}

BlockSums BlockSums::of(const char* data, std::uint64_t length) {
    BlockSums object{.length = length};
    for (std::uint64_t at = 0; at < length; at += block_bytes)
        object.sums.push_back(XXH64(data + at, block_length(object, at), seed()));
    return object;
}

void BlockSums::pad(std::uint64_t to_length) {
    length = to_length;
    for (auto at = sums.size() * block_bytes; at < length; at += block_bytes)
        sums.push_back(sum_of_zeros(block_length(*this, at)));
}

bool BlockSums::has_zeros() const {
    for (std::uint64_t at = 0; at < length; at += block_bytes) {
        if (is_blank(*this, at)) return true;
    }
    return false;
}

std::vector<Patch> patches(const BlockSums& wanted, const BlockSums& present, Zeros handling,
                           std::uint64_t shortest_skip) {
    std::vector<Patch> all;
    bool data_since = false;
    bool zeros_since = false;
    bool any_data = false;
    for (std::uint64_t at = 0; at < wanted.length; at += block_bytes) {
        const bool blank = is_blank(wanted, at);
        const bool zeros = blank && handling == Zeros::punch;
        const bool same = wanted.sums[at / block_bytes] == present.sums.at(at / block_bytes);
        any_data = any_data || !zeros;
        if (same && !(blank && handling == Zeros::fill)) {
            (zeros ? zeros_since : data_since) = true;
            continue;
        }
        const auto gap = all.empty() ? 0 : at - all.back().part.end();
        const bool joins =
            !all.empty() && all.back().zeros == zeros &&
            (zeros ? !data_since : gap < (zeros_since ? smallest_hole : shortest_skip));
        if (!joins) all.push_back({{at, 0}, zeros});
        all.back().part.length = at + block_length(wanted, at) - all.back().part.offset;
        data_since = zeros_since = false;
    }
    // Zeros that cover all of an object remove it.
    if (!any_data && !all.empty()) all = {{{0, wanted.length}, true}};
    return all;
}

std::vector<Patch> holes_in(const BlockSums& object, std::uint64_t length) {
    std::vector<Patch> all;
    for (std::uint64_t at = 0; at < length; at += block_bytes) {
        if (!is_blank(object, at)) continue;
        if (all.empty() || all.back().part.end() != at) all.push_back({{at, 0}, true});
        all.back().part.length += block_length(object, at);
    }
    std::erase_if(all, [](const Patch& hole) { return hole.part.length < smallest_hole; });
    return all;
}

std::uint64_t data_bytes(const std::vector<Patch>& patches) {
    std::uint64_t bytes = 0;
    for (const auto& patch : patches) bytes += patch.zeros ? 0 : patch.part.length;
    return bytes;
}

}  // namespace poolshift::ceph
