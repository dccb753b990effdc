#pragma once

// These functions wait for a job to come to rest, and one starts a batch first.

#include "coordinator/cli/session.hpp"
#include "coordinator/records/batch.hpp"

namespace poolshift::cli {

inline constexpr Millis planning_time = std::chrono::minutes(30);

struct WaitOptions {
    bool detach = false;
    std::optional<Millis> timeout{};

    void add_to(Command& command, bool can_detach);
    Time deadline() const { return timeout ? real_clock().now() + *timeout : Time::max(); }
};

/// Returns the API route of a move or a batch.
std::string route_of(const std::string& id, std::string_view rest = {});

/// Both overloads print the job at the end, and succeed if it has reached `goal`.
int follow(Session& session, Job job, const WaitOptions& options,
           MoveState goal = MoveState::complete);
int follow(Session& session, Batch batch, const WaitOptions& options,
           BatchState goal = BatchState::complete,
           const std::function<std::string(const Batch&)>& as_json = encode<Batch>);

/// A dry run prints the plan instead, and fails if that refuses an image.
int run_batch(Session& session, const BatchRequest& request, bool dry_run,
              const WaitOptions& options);

}  // namespace poolshift::cli
