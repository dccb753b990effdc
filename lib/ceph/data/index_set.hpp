#pragma once

#include <algorithm>
#include <boost/dynamic_bitset/dynamic_bitset.hpp>
#include <cstdint>

namespace poolshift::ceph {

/// Holds numbers of objects or periods. It grows as needed, since snapshots differ in size.
class IndexSet {
public:
    static constexpr std::uint64_t none = boost::dynamic_bitset<>::npos;

    /// Returns the set of all numbers below `end`.
    static IndexSet below(std::uint64_t end) {
        IndexSet all;
        all.grown_to(end).set();
        return all;
    }

    void set(std::uint64_t index) { grown_to(index + 1).set(index); }
    void reset(std::uint64_t index) { grown_to(index + 1).reset(index); }
    bool test(std::uint64_t index) const { return index < bits_.size() && bits_[index]; }
    /// Returns the first member that is not below `from`, or `none`.
    std::uint64_t next(std::uint64_t from) const {
        return test(from) ? from : bits_.find_next(from);
    }
    std::uint64_t count() const { return bits_.count(); }
    void operator|=(IndexSet other) {
        grown_to(other.bits_.size()) |= other.grown_to(bits_.size());
    }

private:
    boost::dynamic_bitset<>& grown_to(std::uint64_t size) {
        bits_.resize(std::max(bits_.size(), size));
        return bits_;
    }

    boost::dynamic_bitset<> bits_;
};

}  // namespace poolshift::ceph
