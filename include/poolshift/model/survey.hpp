#pragma once

// A quick look at every image of every pool, for an audit.

#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct SurveyedImage {
    std::string id{};
    /// In the trash, the name that it had.
    std::string name{};
    bool trashed = false;
    std::vector<std::string> watchers{};
    std::vector<std::string> lock_owners{};
    /// Those that a move made.
    std::vector<Snapshot> work_snapshots{};
    /// A parent, at any depth, or a data pool is gone.
    std::optional<Problem> broken{};
    /// One of those could not be asked.
    std::optional<Problem> unfollowed{};
    /// It is an overlay of a move's, and a guest has written to it.
    bool holds_writes = false;
};

struct SurveyedPool {
    /// Has no name if the whole cluster could not be asked.
    PoolSpec pool{};
    /// If set, its images are unknown, not absent.
    std::optional<Problem> failure{};
    std::vector<SurveyedImage> images{};
};

struct Survey {
    /// What each cluster that answered says its monitors are.
    ClusterMap monitors{};
    std::vector<SurveyedPool> pools{};
};

}  // namespace poolshift
