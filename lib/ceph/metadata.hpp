#pragma once

// These functions read and change RBD's own objects without librbd. They rely on RBD's object names
// and class methods, which the kernel client and every older librbd use too. docs/stacks.md lists
// the releases that they were checked against.

#include <string>

#include "lib/ceph/class_calls.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift::ceph {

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

/// Holds what a pool's lists say of an image.
struct Listing {
    std::string name{};
    bool trashed = false;
    /// A move to the trash is four writes. Until the last, the image can be neither restored nor
    /// removed.
    bool half_trashed = false;
    bool mirrored = false;
};
/// Returns nothing if neither the pool nor its trash lists the image.
std::optional<Listing> listing_of(const Pool& pool, const std::string& id);

/// Changes the size in the header alone. The image must have no object map, and no object beyond
/// it.
void set_recorded_size(const Pool& pool, const std::string& id, std::uint64_t size);
/// Removes an image that `is_bare`. Returns false, and does nothing, unless the pool lists it so.
bool remove_bare_image(const Pool& pool, const std::string& id, const std::string& name,
                       const std::function<void()>& remove_data);

/// The pool is -1 if there is no parent.
struct ParentLink {
    std::int64_t pool = -1;
    std::string space{};
    std::string id{};
    SnapshotId snapshot = no_snapshot;
};
ParentLink decode_parent(Decoder reply);

/// Lists the other places that an image's header says its data is in, even if they are gone.
struct Dependencies {
    std::int64_t data_pool = -1;
    ParentLink parent{};
};
/// Returns nothing if there is no such image.
std::optional<Dependencies> read_dependencies(const Pool& pool, const std::string& id);
bool has_snapshot(const Pool& pool, const std::string& id, SnapshotId snapshot);
/// Counts snapshots of any kind. Only a snapshot can have children.
bool has_snapshots(const Pool& pool, const std::string& id);
std::set<std::string> listed_among(const Pool& pool, const std::set<std::string>& names);

/// The claim is poolshift's own key in the image's header. librbd ignores that key.
std::string read_claim(const Pool& pool, const std::string& id);
bool swap_claim(const Pool& pool, const std::string& id, const std::string& expected,
                const std::string& next);

}  // namespace poolshift::ceph
