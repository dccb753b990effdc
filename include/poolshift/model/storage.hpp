#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"
#include "poolshift/model/image.hpp"
#include "poolshift/model/live_copy.hpp"
#include "poolshift/model/survey.hpp"
#include "poolshift/model/time.hpp"

namespace poolshift {

/// One RADOS connection. Once it is blocklisted, nothing that it has sent can take effect.
struct CephClient {
    std::string cluster{};
    std::string address{};

    POOLSHIFT_FIELDS(cluster, address)
};

/// Called with each new connection before it is used, so that its owner can record it durably.
using OnConnect = std::function<void(const CephClient&)>;

struct CephKey {
    std::string user{};
    /// Raw bytes, as libvirt holds them.
    std::string secret{};
};

/// Within its quota, if it has one.
struct PoolSpace {
    std::uint64_t used = 0;
    std::uint64_t free = 0;
};

struct NewImage {
    ImageSpec spec{};
    std::uint64_t size = 0;
    Layout layout{};
    std::string data_pool{};
    std::optional<Parent> parent{};
};

/// How the parts of an image that need copying are found.
enum class Scan {
    /// Asks the OSDs about every allocated object. Fast-diff is wrong after a snapshot rollback.
    thorough,
    /// Asks only about the objects that fast-diff marks. For an image that one QEMU has held
    /// since the earlier snapshot.
    quick,
    /// Compares the source with the destination, whose content is not known.
    reconcile,
};

/// Makes the destination's head equal to the source at `to`, given that it equals it at `from`.
struct Pass {
    ImageRef source{};
    ImageRef destination{};
    SnapshotId from = no_snapshot;
    SnapshotId to = no_snapshot;
    Scan scan = Scan::thorough;
    /// The source is a clone and the destination is not, so the parent's data is copied too.
    bool flatten = false;
    /// Everything before this offset is done.
    std::uint64_t offset = 0;
    /// The limit that the caller will keep by waiting in its OnProgress, or zero. Under a low one
    /// the chunks are small, since large ones would make long silences.
    std::uint64_t bandwidth = 0;
    /// The caller will `compare` the two before it relies on them, so a chunk that was written
    /// whole need not be read back.
    bool compared_next = false;
};

struct Comparison {
    ImageRef source{};
    SnapshotId source_snapshot = no_snapshot;
    ImageRef destination{};
    SnapshotId destination_snapshot = no_snapshot;
    /// Looks for every object on the OSDs instead of trusting the object maps.
    bool exhaustive = false;
};

/// What a quick scan from a snapshot to the head would copy. Counting stops when it is plainly
/// too much for any pause.
struct Backlog {
    std::uint64_t extents = 0;
    std::uint64_t bytes = 0;
    Millis scan_time{};
};

/// librbd takes over an exclusive lock whose owner has no watch.
enum class StaleLock { leave, take };

enum class OverlayState { unwritten, same_as_base, ahead_of_base };

/// The RBD images of the configured clusters. A call that cannot find out throws; none answers
/// "no" for that.
class Storage : public LiveCopies {
public:
    /// Reaches no cluster: one that has not been used yet is known from its ceph.conf alone.
    virtual ClusterMap clusters() = 0;
    /// The monitors to write into a disk's XML.
    virtual std::vector<Monitor> monitors(const std::string& cluster) = 0;
    /// This connection to the cluster.
    virtual CephClient self(const std::string& cluster) = 0;
    /// Blocklists earlier connections, and returns once every OSD will refuse them.
    virtual void fence(const std::vector<CephClient>& clients) = 0;

    /// Looks into every RBD pool, and into those named. Takes no lock and sets no watch. What
    /// cannot be asked is reported in the result.
    virtual Survey survey(const std::vector<PoolSpec>& also) = 0;

    virtual bool exists(const PoolSpec& pool) = 0;
    /// Why images cannot be made in this pool with that data pool (or none), if they cannot.
    virtual std::optional<Problem> unfit_for_images(const PoolSpec& pool,
                                                    const std::string& data_pool) = 0;
    /// What `rbd config pool set` has set. It overrides every client's own settings.
    virtual std::map<std::string, std::string> overrides(const PoolSpec& pool) = 0;
    virtual PoolSpace space(const PoolSpec& pool) = 0;
    /// Ids and names alone, with the trash. The pool itself comes first, then its namespaces.
    virtual std::vector<SurveyedPool> list(const PoolSpec& pool) = 0;
    /// Whether this user, or else our own, may write to the pool. Writes nothing.
    virtual bool may_write(const PoolSpec& pool, const std::optional<CephKey>& key) = 0;

    virtual std::optional<ImageRef> find(const ImageSpec& image) = 0;
    virtual std::optional<ImageInfo> inspect(const ImageRef& image) = 0;
    virtual std::vector<std::string> watchers(const ImageRef& image) = 0;
    /// The watchers that answer: a dead client's watch lingers for 30 s.
    virtual std::vector<std::string> live_watchers(const ImageRef& image) = 0;
    virtual std::vector<std::string> children(const ImageRef& image) = 0;
    /// Bytes in allocated objects, over all snapshots. An upper bound.
    virtual std::uint64_t used_bytes(const ImageRef& image, bool with_parent) = 0;

    virtual ImageRef create(const NewImage& image) = 0;
    /// Removes the image with its snapshots, or what an interrupted creation left of it.
    virtual void remove(const ImageSpec& image) = 0;
    /// Can be repeated, and finishes or undoes a rename that was interrupted. It needs nothing of
    /// whoever has the image open, and works in a full pool.
    virtual void rename(const ImageRef& image, const std::string& from, const std::string& to) = 0;
    virtual void resize(const ImageRef& image, std::uint64_t size) = 0;
    virtual void configure(const ImageRef& image, const ImageSettings& settings) = 0;
    virtual void trash(const ImageRef& image, const std::string& name, Millis deferment) = 0;
    virtual void restore(const ImageRef& image, const std::string& name) = 0;
    /// Removes a trashed image with its snapshots.
    virtual void purge(const ImageRef& image) = 0;

    virtual SnapshotId create_snapshot(const ImageRef& image, const std::string& name,
                                       StaleLock lock) = 0;
    virtual void remove_snapshot(const ImageRef& image, SnapshotId id, StaleLock lock) = 0;
    /// Gives the snapshot of that id this name and protection.
    virtual void relabel_snapshot(const ImageRef& image, const Snapshot& wanted) = 0;

    /// Copies, reads back and compares. Returns the digest of what it read from the source.
    virtual std::string copy(const Pass& pass, const OnProgress& progress) = 0;
    /// The digest that `copy` would return now. Writes nothing.
    virtual std::string digest(const Pass& pass) = 0;
    /// The offset of the first difference, if there is one.
    virtual std::optional<std::uint64_t> compare(const Comparison& comparison,
                                                 const OnProgress& progress) = 0;
    virtual Backlog backlog(const ImageRef& image, SnapshotId from) = 0;

    virtual OverlayState overlay_state(const ImageRef& overlay, const ImageRef& base) = 0;

    /// The text of the image's claim (claim.hpp). Empty stands for none, here and below.
    virtual std::string read_claim(const ImageRef& image) = 0;
    /// False, with nothing changed, if the claim is not `expected`.
    virtual bool swap_claim(const ImageRef& image, const std::string& expected,
                            const std::string& next) = 0;
};

using OpenStorage = std::function<std::unique_ptr<Storage>(OnConnect)>;

/// Which of two names an image has. An RBD rename is three writes, and can be torn between them.
/// Then both names open it, or neither does although the pool lists it under one.
enum class Naming { usual, temporary, torn, neither };
Naming naming_of(Storage& storage, const ImageRef& image, const std::string& usual,
                 const std::string& temporary);

/// Of a source: it may not open by its own name.
constexpr bool is_fenced(Naming naming) {
    return naming == Naming::temporary || naming == Naming::torn;
}
/// Of a destination: it may open by its final name.
constexpr bool is_published(Naming naming) {
    return naming == Naming::usual || naming == Naming::torn;
}

/// Throws data-mismatch unless the two sides are identical. `what` names them in the message.
void require_identical(Storage& storage, const Comparison& comparison, const std::string& what,
                       const OnProgress& progress);

}  // namespace poolshift
