#pragma once

// These calls only read Ceph. A call that cannot find out throws, and never answers "no" instead.

#include <set>

#include "poolshift/model/storage/progress.hpp"
#include "poolshift/model/survey.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift {

/// How a guest logs in. Where a field is empty, poolshift's own setting holds.
struct CephLogin {
    std::string user{};
    /// The key is in raw bytes, as libvirt holds it.
    std::string secret{};
    std::vector<Monitor> monitors{};
};

struct PoolSpace {
    std::uint64_t used = 0;
    /// Writes hang after this many more bytes. The pool's quota counts, if it has one.
    std::uint64_t free = 0;
    /// The first of the pool's OSDs is nearfull after this many more bytes, whatever the quota.
    std::uint64_t below_nearfull = UINT64_MAX;
    std::uint64_t objects = 0;
    /// Each stored byte takes this many bytes on the pool's OSDs.
    double raw_rate = 1;
    std::set<int> osds{};
};

/// A sweep asks the OSDs for the version of each object of an image.
struct SweepCost {
    std::uint64_t objects = 0;
    std::chrono::duration<double> round_trip{};
    /// This is measured on a sample, and is zero for an image of few objects.
    std::chrono::duration<double> duration{};
};

/// A descendant is a clone of an image, or of one of its descendants.
struct Descendant {
    ImageSpec name{};
    std::vector<std::string> watchers{};
};

class PoolReader {
public:
    virtual ~PoolReader() = default;

    /// Makes these calls, which use this storage, at the same time. Together they take about as
    /// long as one.
    virtual void ask_together(Calls calls) = 0;

    /// Contacts no cluster. A cluster that has not been used yet is known from its ceph.conf alone.
    virtual ClusterMap clusters() = 0;
    /// Returns the monitors to write into a disk's XML.
    virtual std::vector<Monitor> monitors(const std::string& cluster) = 0;
    /// Returns every address in the cluster's map of its monitors.
    virtual std::vector<Monitor> monitor_addresses(const std::string& cluster) = 0;
    /// Looks into every RBD pool and the pools in `also`. Takes no lock and sets no watch. The
    /// result reports what could not be asked.
    virtual Survey survey(const std::vector<PoolSpec>& also) = 0;

    virtual bool exists(const PoolSpec& pool) = 0;
    /// A pool keeps its id when it is renamed.
    virtual std::map<std::string, std::int64_t> pool_ids(const std::string& cluster) = 0;
    /// Returns why images cannot be made in this pool, if they cannot. `data_pool` may be empty.
    virtual std::optional<Problem> unfit_for_images(const PoolSpec& pool,
                                                    const std::string& data_pool) = 0;
    /// Returns what `rbd config pool set` has set, which overrides every client's own settings.
    virtual std::map<std::string, std::string> overrides(const PoolSpec& pool) = 0;
    virtual PoolSpace space(const PoolSpec& pool) = 0;
    /// Lists only image ids and names, trash included: first the pool's, then each namespace's.
    virtual std::vector<SurveyedPool> list(const PoolSpec& pool) = 0;
    virtual PoolCensus census(const PoolSpec& pool) = 0;
    /// Returns which of `names` the pool lists, in one request.
    virtual std::set<std::string> listed_among(const PoolSpec& pool,
                                               const std::set<std::string>& names) = 0;
    /// Returns whether this login, or else our own, may write to the pool. Writes nothing. Throws
    /// `no-access` if the login itself is refused.
    virtual bool may_write(const PoolSpec& pool, const std::optional<CephLogin>& login) = 0;
    virtual bool may_read(const PoolSpec& pool, const std::optional<CephLogin>& login) = 0;
};

/// Throws `no-such-pool` unless the pool or the namespace exists.
void require_pool(PoolReader& storage, const PoolSpec& pool);

class ImageReader : public PoolReader {
public:
    virtual std::optional<ImageRef> find(const ImageSpec& image) = 0;
    /// Returns whether the name can be neither opened nor created. `find` finds nothing there.
    virtual bool has_tombstone(const ImageSpec& name) = 0;
    virtual std::optional<ImageInfo> inspect(const ImageRef& image) = 0;
    /// Returns a reason not to move the image, if there is one that `inspect` does not show.
    virtual std::optional<Problem> unfit_to_move(const ImageSpec& image) = 0;
    virtual std::vector<std::string> watchers(const ImageRef& image) = 0;
    /// Returns only the watchers that answer, because a dead client's watch lingers for 30 s.
    virtual std::vector<std::string> live_watchers(const ImageRef& image) = 0;
    virtual std::vector<std::string> lock_owners(const ImageRef& image) = 0;
    /// Asks the owner of the exclusive lock to let go, which it does soon. Never breaks the lock.
    virtual void ask_to_unlock(const ImageRef& image) = 0;
    /// Returns a digest of the versions of the head's objects. Any write changes the digest.
    virtual std::string version_digest(const ImageRef& image, const OnProgress& progress) = 0;
    virtual SweepCost cost_of_sweep(const ImageRef& image) = 0;
    /// Returns an empty list if the image does not exist.
    virtual std::vector<std::string> children(const ImageRef& image) = 0;
    virtual std::vector<Descendant> descendants(const ImageRef& image) = 0;
    /// Returns the snapshot in another cluster that `Parents::note_twin` has noted as equal.
    virtual std::optional<Parent> twin_of(const Parent& snapshot, const std::string& cluster) = 0;
    /// Returns an upper bound: the bytes in allocated objects, over all snapshots.
    virtual std::uint64_t used_bytes(const ImageRef& image, bool with_parent) = 0;
    /// Returns the size of the disk in a qcow2 image. Throws `unsupported-disk` if the image uses a
    /// feature that a mirror would lose, or that `differences` cannot read.
    virtual std::uint64_t qcow2_size(const ImageRef& image) = 0;
};

/// Throws unless the OSD that has the image's header answers.
inline void require_answer(ImageReader& storage, const ImageRef& image) { storage.watchers(image); }

/// Says which of two names an image has. An RBD rename is three writes, and can be torn between
/// them. Then both names open the image, or neither does although the pool lists it under one.
enum class Naming { permanent, temporary, torn, neither };
Naming naming_of(ImageReader& storage, const ImageRef& image, const std::string& permanent,
                 const std::vector<std::string>& temporary);
inline Naming naming_of(ImageReader& storage, const ImageRef& image, const std::string& permanent,
                        const std::string& temporary) {
    return naming_of(storage, image, permanent, std::vector{temporary});
}

/// Returns whether a source is fenced, so that its own name might not open it.
constexpr bool is_fenced(Naming naming) {
    return naming == Naming::temporary || naming == Naming::torn;
}
/// Returns whether a destination is published, so that its final name might open it.
constexpr bool is_published(Naming naming) {
    return naming == Naming::permanent || naming == Naming::torn;
}

}  // namespace poolshift
