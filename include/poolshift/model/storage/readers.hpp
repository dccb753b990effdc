#pragma once

// What only reads Ceph. A call that cannot find out throws; none answers "no" for that.

#include <set>

#include "poolshift/model/survey.hpp"

namespace poolshift {

struct CephKey {
    std::string user{};
    /// Raw bytes, as libvirt holds them.
    std::string secret{};
};

struct PoolSpace {
    std::uint64_t used = 0;
    /// Until writes hang, within its quota if it has one.
    std::uint64_t free = 0;
    /// Until the first of its OSDs is nearfull, whatever its quota.
    std::uint64_t below_nearfull = UINT64_MAX;
    std::uint64_t objects = 0;
    /// The bytes on those OSDs for each that is stored.
    double raw_rate = 1;
    std::set<int> osds{};
};

class PoolReader {
public:
    virtual ~PoolReader() = default;

    /// Reaches no cluster: one that has not been used yet is known from its ceph.conf alone.
    virtual ClusterMap clusters() = 0;
    /// The monitors to write into a disk's XML.
    virtual std::vector<Monitor> monitors(const std::string& cluster) = 0;
    /// Looks into every RBD pool, and into those named. Takes no lock and sets no watch. What
    /// cannot be asked is reported in the result.
    virtual Survey survey(const std::vector<PoolSpec>& also) = 0;

    virtual bool exists(const PoolSpec& pool) = 0;
    /// A pool keeps its id when it is renamed.
    virtual std::map<std::string, std::int64_t> pool_ids(const std::string& cluster) = 0;
    /// Why images cannot be made in this pool with that data pool (or none), if they cannot.
    virtual std::optional<Problem> unfit_for_images(const PoolSpec& pool,
                                                    const std::string& data_pool) = 0;
    /// What `rbd config pool set` has set. It overrides every client's own settings.
    virtual std::map<std::string, std::string> overrides(const PoolSpec& pool) = 0;
    virtual PoolSpace space(const PoolSpec& pool) = 0;
    /// Ids and names alone, with the trash. The pool itself comes first, then its namespaces.
    virtual std::vector<SurveyedPool> list(const PoolSpec& pool) = 0;
    virtual PoolCensus census(const PoolSpec& pool) = 0;
    /// Those of the names that the pool lists, in one request.
    virtual std::set<std::string> listed_among(const PoolSpec& pool,
                                               const std::set<std::string>& names) = 0;
    /// Whether this user, or else our own, may write to the pool. Writes nothing.
    virtual bool may_write(const PoolSpec& pool, const std::optional<CephKey>& key) = 0;
    virtual bool may_read(const PoolSpec& pool, const std::optional<CephKey>& key) = 0;
};

/// Throws `no-such-pool` unless the pool or the namespace exists.
void require_pool(PoolReader& storage, const PoolSpec& pool);

class ImageReader : public PoolReader {
public:
    virtual std::optional<ImageRef> find(const ImageSpec& image) = 0;
    /// Whether the name can be neither opened nor created. `find` finds nothing there.
    virtual bool has_tombstone(const ImageSpec& name) = 0;
    virtual std::optional<ImageInfo> inspect(const ImageRef& image) = 0;
    /// What stands against its move, and does not show in what `inspect` gives.
    virtual std::optional<Problem> unfit_to_move(const ImageSpec& image) = 0;
    virtual std::vector<std::string> watchers(const ImageRef& image) = 0;
    /// The watchers that answer: a dead client's watch lingers for 30 s.
    virtual std::vector<std::string> live_watchers(const ImageRef& image) = 0;
    virtual std::vector<std::string> lock_owners(const ImageRef& image) = 0;
    /// A digest of the versions of the head's objects. Any write changes it.
    virtual std::string version_digest(const ImageRef& image) = 0;
    /// None also if there is no such image.
    virtual std::vector<std::string> children(const ImageRef& image) = 0;
    /// Bytes in allocated objects, over all snapshots. An upper bound.
    virtual std::uint64_t used_bytes(const ImageRef& image, bool with_parent) = 0;
    /// The size of the disk in a qcow2 image. Throws `unsupported-disk` for one that uses a feature
    /// which a mirror would lose, or which `differences` cannot read.
    virtual std::uint64_t qcow2_size(const ImageRef& image) = 0;
};

/// Throws unless the OSD that has the image's header answers.
inline void require_answer(ImageReader& storage, const ImageRef& image) { storage.watchers(image); }

/// Which of two names an image has. An RBD rename is three writes, and can be torn between them.
/// Then both names open it, or neither does although the pool lists it under one.
enum class Naming { permanent, temporary, torn, neither };
Naming naming_of(ImageReader& storage, const ImageRef& image, const std::string& permanent,
                 const std::string& temporary);

/// Of a source: it may not open by its own name.
constexpr bool is_fenced(Naming naming) {
    return naming == Naming::temporary || naming == Naming::torn;
}
/// Of a destination: it may open by its final name.
constexpr bool is_published(Naming naming) {
    return naming == Naming::permanent || naming == Naming::torn;
}

}  // namespace poolshift
