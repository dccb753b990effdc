#pragma once

#include "coordinator/records/move_record.hpp"
#include "tests/fakes/fake_host.hpp"

namespace poolshift::testing {

/// What the guest and its owner have been told about one disk, to judge the fakes' state by.
struct Promises {
    FakeCeph& ceph;
    FakeHost& host;
    std::size_t disk;
    std::string move;
    ImageSpec source;
    ImageSpec destination;
    std::string source_id{};
    Blocks acknowledged{};

    /// Must hold after every step.
    void check_always() const;
    void check_ended(const MoveRecord& record, bool should_be_paused) const;
};

}  // namespace poolshift::testing
