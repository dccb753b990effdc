#pragma once

// This file estimates how long a batch will take, before it starts and while it runs.

#include <deque>

#include "coordinator/records/batch.hpp"
#include "coordinator/records/move_record.hpp"

namespace poolshift {

struct Workload {
    /// The plan of the largest move stands for all of them.
    Plan like{};
    std::size_t moves = 0;
    std::uint64_t bytes = 0;
    std::size_t at_once = 1;
    /// These limit each move, and all of the batch's moves together. Zero is no limit.
    std::uint64_t bandwidth = 0;
    std::uint64_t fleet_bandwidth = 0;
};

/// Uses the complete moves of `history` between the same pools, or else the same clusters.
Estimate estimate(const Workload& work, const std::vector<MoveRecord>& history);

/// Remembers what a running batch has done in the last minute.
class Pace {
public:
    /// Samples the batch's `bytes_copied` and `bytes_done`.
    void note(Time now, const Batch& batch);
    /// Sets the batch's rate and time left, as far as they are known.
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
