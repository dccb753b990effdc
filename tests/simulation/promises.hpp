#pragma once

#include "coordinator/records/move_record.hpp"
#include "tests/fakes/fake_host.hpp"

namespace poolshift::testing {

/// What the guest and its owner have been told, to judge the fakes' state by.
struct Promises {
    FakeCeph& ceph;
    FakeHost& host;
    ImageSpec source;
    ImageSpec destination;
    std::string source_id{};
    Blocks acknowledged{};
    /// Whether the guest's owner left it paused.
    bool should_be_paused = false;

    /// Must hold after every step.
    void check_always() const;
    void check_ended(const MoveRecord& record) const;
};

}  // namespace poolshift::testing
