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
    std::string data_pool{};
    /// Of its head, or of any snapshot.
    std::optional<ImageRef> parent{};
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

/// Those of one namespace that belong to one image, or to none.
struct ObjectGroup {
    std::string space{};
    std::string image_id{};
    std::uint64_t count = 0;
    std::vector<std::string> examples{};
    /// All are removed, and listed only because snapshots of them are kept or not yet trimmed.
    bool only_snapshots = true;
};

/// What a pool holds, by its RADOS objects and whatever RBD lists.
struct PoolCensus {
    static constexpr std::size_t most_objects = 1'000'000;

    std::vector<std::string> applications{};
    /// The `rbd_default_data_pool` of our own Ceph user.
    std::string client_data_pool{};
    /// Without RBD's lists and names, which hold no data.
    std::vector<ObjectGroup> objects{};
    bool whole = true;
};

}  // namespace poolshift
