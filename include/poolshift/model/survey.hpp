#pragma once

// A survey is a quick look at every image of every pool, for an audit.

#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct SurveyedImage {
    std::string id{};
    /// A trashed image has the name that it had before.
    std::string name{};
    bool trashed = false;
    std::vector<std::string> watchers{};
    std::vector<std::string> lock_owners{};
    /// Only the snapshots that a move made are listed.
    std::vector<Snapshot> work_snapshots{};
    /// This is set if a parent, at any depth, or a data pool is gone.
    std::optional<Problem> broken{};
    /// This is set if a parent or a data pool could not be checked.
    std::optional<Problem> ancestry_error{};
    /// The image is a move's overlay, and a guest has written to it.
    bool holds_writes = false;
    std::string data_pool{};
    /// The parent may be that of the head, or of any snapshot.
    std::optional<ImageRef> parent{};
};

struct SurveyedPool {
    /// The pool has no name if the whole cluster could not be asked.
    PoolSpec pool{};
    /// If this is set, the pool's images are unknown, not absent.
    std::optional<Problem> failure{};
    std::vector<SurveyedImage> images{};
};

struct Survey {
    /// Each cluster that answered has given these as its monitors.
    ClusterMap monitors{};
    std::vector<SurveyedPool> pools{};
};

/// The RADOS objects of one namespace that belong to one image, or to no image.
struct ObjectGroup {
    std::string space{};
    std::string image_id{};
    std::uint64_t count = 0;
    std::vector<std::string> examples{};
    /// All of the objects are removed. Ceph lists them only for snapshots, kept or not yet trimmed.
    bool only_snapshots = true;
};

/// What a pool holds, judged by its RADOS objects, whatever RBD lists.
struct PoolCensus {
    static constexpr std::size_t most_objects = 1'000'000;

    std::vector<std::string> applications{};
    /// This is the `rbd_default_data_pool` of our own Ceph user.
    std::string client_data_pool{};
    /// RBD's objects for lists and names hold no data, and are left out.
    std::vector<ObjectGroup> objects{};
    bool whole = true;
    /// This many objects are those of a journal of poolshift's, and are in no group.
    std::size_t journal_objects = 0;
};

}  // namespace poolshift
