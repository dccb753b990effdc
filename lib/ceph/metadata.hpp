#pragma once

// These functions read and change RBD's own objects without librbd. They rely on RBD's object names
// and class methods, which the kernel client and every older librbd use too. docs/stacks.md lists
// the releases that they were checked against.

#include <string>

#include "lib/ceph/rados.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift::ceph {

/// Lets a write of a few bytes into a pool that is full or at its quota. Such a write is a step
/// toward emptying that pool.
inline constexpr int despite_full = LIBRADOS_OPERATION_FULL_FORCE;

std::string data_object(const std::string& prefix, std::uint64_t number);
/// Returns the id of the image that an object belongs to, or an empty string.
std::string image_of_object(const std::string& object);
/// An image of RBD's format 1 has no id, so this looks for its header, `NAME.rbd`.
bool is_of_format_1(const Pool& pool, const std::string& name);
/// Returns true if the object is one of the lists and names that RBD leaves in a pool.
bool is_bookkeeping(const std::string& object);

/// Makes the three writes of librbd's rename, any of which may have been made already.
///
/// librbd itself hands a rename to the owner of the image's lock, and breaks that lock if the owner
/// is silent for 30 s. An open image is known by its id, so its users need not hear of a rename.
void rename_image(const Pool& pool, const std::string& id, const std::string& from,
                  const std::string& to, Leave leave);
/// These two functions change only what a name opens, and not the pool's directory.
void add_name(const Pool& pool, const std::string& name, const std::string& id);
void remove_name(const Pool& pool, const std::string& name);
/// A tombstone is a name's object that librbd cannot decode. Opening the name then fails with EIO,
/// and creating it with EEXIST.
bool has_tombstone(const Pool& pool, const std::string& name);
void remove_tombstone(const Pool& pool, const std::string& name);

/// librbd creates a pool's trash when it is first used, which it cannot do in a full pool.
void create_trash(const Pool& pool);
/// A move to the trash is four writes. Until the last, the image can be neither restored nor
/// removed.
bool is_half_trashed(const Pool& pool, const std::string& id);
/// Changes the size in the header alone. The image must have no object beyond it.
void set_recorded_size(const Pool& pool, const std::string& id, std::uint64_t size);

/// Lists the other places that an image's header says its data is in. librbd cannot report them if
/// the parent is gone, since it then cannot open the image.
struct Dependencies {
    std::int64_t data_pool = -1;
    std::int64_t parent_pool = -1;
    std::string parent_space{};
    std::string parent_id{};
    SnapshotId parent_snapshot = no_snapshot;
};
/// Returns nothing if there is no such image.
std::optional<Dependencies> read_reliances(const Pool& pool, const std::string& id);
bool has_snapshot(const Pool& pool, const std::string& id, SnapshotId snapshot);
/// Counts snapshots of any kind. Only a snapshot can have children.
bool has_snapshots(const Pool& pool, const std::string& id);
std::set<std::string> listed_among(const Pool& pool, const std::set<std::string>& names);

/// Holds all that an ImageInfo depends on, for an image that is neither trashed nor mirrored.
struct PlainImage {
    std::string name{};
    /// Holds the header's keys and values, without the claim and the times of last use.
    std::string header{};
    std::uint64_t version = 0;
};
/// Returns nothing if the image is missing, trashed or mirrored, or if its header is too long for
/// one answer, as with 1,000 snapshots.
std::optional<PlainImage> read_plain_image(const Pool& pool, const std::string& id);
/// Any write to the header changes this version.
std::uint64_t header_version(const Pool& pool, const std::string& id);

/// The claim is poolshift's own key in the image's header. librbd ignores that key.
std::string read_claim(const Pool& pool, const std::string& id);
bool swap_claim(const Pool& pool, const std::string& id, const std::string& expected,
                const std::string& next);
}  // namespace poolshift::ceph
