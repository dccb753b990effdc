#pragma once

#include <cstdint>

#include "coordinator/records/job.hpp"

namespace poolshift::testing {

/// Runs one move with the real coordinator and agent against the fakes, with the faults that the
/// seed chooses, and checks the promises after every step. Throws a Violation if one is broken.
MoveState run_schedule(std::uint64_t seed, bool trace);

}  // namespace poolshift::testing
