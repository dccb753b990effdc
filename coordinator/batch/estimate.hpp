#pragma once

// How long a batch will take: before it starts, and while it runs.

#include <deque>

#include "coordinator/records/batch.hpp"
#include "coordinator/records/move_record.hpp"

namespace poolshift {

struct Workload {
    /// One of its moves.
    Plan like{};
    std::size_t moves = 0;
    std::uint64_t bytes = 0;
    std::size_t at_once = 1;
    /// Of each move, and of all together. Zero is no limit.
    std::uint64_t bandwidth = 0;
    std::uint64_t fleet_bandwidth = 0;
};

/// From the complete moves of `history` that went between the same pools, or else from all.
Estimate estimate(const Workload& work, const std::vector<MoveRecord>& history);

/// What a running batch has done in the last minute.
class Pace {
public:
    /// Takes its `bytes_copied` and `bytes_done`.
    void note(Time now, const Batch& batch);
    /// Sets its rate and the time left, as far as they are known.
    void add_to(Batch& batch) const;

private:
    struct Sample {
        Time at{};
        std::uint64_t copied = 0;
        std::uint64_t done = 0;
    };

    std::deque<Sample> samples_;
};

}  // namespace poolshift
