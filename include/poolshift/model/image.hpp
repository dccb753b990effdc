#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/support/fields.hpp"

namespace poolshift {

inline constexpr std::string_view default_cluster = "ceph";

/// [CLUSTER::]POOL[/NAMESPACE]
struct PoolSpec {
    std::string cluster{default_cluster};
    std::string name{};
    std::string space{};

    static PoolSpec parse(std::string_view text);
    /// Reads what `to_string` has written. Ceph allows names that `parse` refuses.
    static PoolSpec stored(std::string_view text);
    /// Returns whether `other` is this pool, or one of its namespaces.
    bool holds(const PoolSpec& other) const {
        return cluster == other.cluster && name == other.name &&
               (space.empty() || space == other.space);
    }
    auto operator<=>(const PoolSpec&) const = default;
};

/// [CLUSTER::]POOL[/NAMESPACE]/IMAGE
struct ImageSpec {
    PoolSpec pool{};
    std::string name{};

    static ImageSpec parse(std::string_view text);
    static ImageSpec stored(std::string_view text);
    /// Returns the spec without its cluster, as libvirt writes it.
    std::string path() const;
    auto operator<=>(const ImageSpec&) const = default;
};

/// Returns the pool that has the data of an image in `home`. `data_pool` may be empty.
inline PoolSpec pool_with_data(const PoolSpec& home, const std::string& data_pool) {
    return {home.cluster, data_pool.empty() ? home.name : data_pool};
}

std::string to_string(const PoolSpec& pool);
std::string to_string(const ImageSpec& image);
/// Throws unless `name` can be one part of a spec. `what` names the part in the message.
void check_name(std::string_view what, std::string_view name);

/// This id stands for every image of RBD's format 1, since those images have no id.
inline constexpr std::string_view format_1_id = "(format 1)";
std::string remedy_for_format_1(const ImageSpec& image);

/// One image, whatever it is called now and whether or not it is in the trash.
struct ImageRef {
    PoolSpec pool{};
    std::string id{};
    auto operator<=>(const ImageRef&) const = default;
};
POOLSHIFT_FIELDS(ImageRef, pool, id)

/// Ids grow with time. Zero is no snapshot, which stands for the head.
using SnapshotId = std::uint64_t;
inline constexpr SnapshotId no_snapshot = 0;

struct Snapshot {
    SnapshotId id = no_snapshot;
    std::string name{};
    std::uint64_t size = 0;
    bool is_protected = false;

    bool operator==(const Snapshot&) const = default;
};

struct Parent {
    ImageRef image{};
    SnapshotId snapshot = no_snapshot;
};
POOLSHIFT_FIELDS(Parent, image, snapshot)

/// The properties that an image is created with, and that its copy keeps.
struct Layout {
    std::uint64_t features = 0;
    std::uint64_t object_size = 0;
    std::uint64_t stripe_unit = 0;
    std::uint64_t stripe_count = 1;
};
POOLSHIFT_FIELDS(Layout, features, object_size, stripe_unit, stripe_count)

/// This is one of librbd's settings. In image-meta, their keys begin with `conf_`.
inline constexpr std::string_view compression_hint = "rbd_compression_hint";

struct ImageSettings {
    std::map<std::string, std::string> meta{};
    std::optional<std::uint64_t> snapshot_limit{};
};
POOLSHIFT_FIELDS(ImageSettings, meta, snapshot_limit)

struct ImageInfo {
    std::string name{};
    std::uint64_t size = 0;
    Layout layout{};
    std::string data_pool{};
    /// These are the snapshots that `rbd snap ls` shows, oldest first.
    std::vector<Snapshot> snapshots{};
    ImageSettings settings{};
    std::optional<Parent> parent{};
    std::uint64_t parent_overlap = 0;
    /// The head was flattened, and a snapshot still reads from a parent.
    bool partly_flattened = false;
    bool valid_fast_diff = false;
    bool trashed = false;
    bool grouped = false;
    bool mirrored = false;
    bool migrating = false;
    /// The image has an RBD journal or a dirty write cache, so acknowledged writes may lie outside
    /// its objects.
    bool journaled = false;
    /// A snapshot is hidden if, for example, it was removed and is kept for its clones.
    bool has_hidden_snapshots = false;
    /// Trashing the image was cut short, and has to be repeated.
    bool half_trashed = false;

    const Snapshot* snapshot(SnapshotId id) const;
    const Snapshot* snapshot_named(std::string_view wanted) const;
};

/// Says how a disk's bytes lie in an image. An overlay is a qcow2 image with only some of them.
BOOST_DEFINE_ENUM_CLASS(DiskFormat, raw, qcow2, overlay)

/// Every name that a move makes contains this text.
inline constexpr std::string_view own_prefix = "poolshift-";

/// The names that one move gives to what it makes. Each contains the move's id, so none is taken.
class MoveNames {
public:
    explicit MoveNames(std::string_view move);

    std::string staging() const;
    std::string placeholder() const;
    /// The name begins with `own_prefix`, so a clean-up of a server's images by prefix misses it.
    std::string fenced() const;
    /// Returns the source's name in the trash. At level 2, the fence already gives it this name.
    std::string retired(std::string_view source) const;
    std::string overlay(int attempt) const;
    /// Names the snapshot that an undo takes of the retired source, to roll back to. `set_aside`
    /// names a snapshot of that source which the undo may drop.
    std::string fallback_snapshot() const;
    std::string set_aside(std::string_view snapshot) const;
    bool owns_snapshot(std::string_view name) const;

    static std::string spent(std::string_view overlay);
    static bool is_overlay(std::string_view name);
    static bool is_source(std::string_view name);
    /// Returns the id of the move that made a name of one of the kinds above.
    static std::optional<std::string> move_of(std::string_view name);

private:
    std::string prefix_;
};

/// Returns a digest of all that a move must carry over, except data and the move's own snapshots.
std::string fingerprint(const ImageInfo& image, const MoveNames& names);

}  // namespace poolshift
