#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "lib/ceph/census.hpp"
#include "lib/ceph/data/allocation.hpp"
#include "lib/ceph/data/comparer.hpp"
#include "lib/ceph/data/differences.hpp"
#include "lib/ceph/data/head_copier.hpp"
#include "lib/ceph/data/object_pairs.hpp"
#include "lib/ceph/data/overlay.hpp"
#include "lib/ceph/data/qcow2.hpp"
#include "lib/ceph/lock_owner.hpp"
#include "lib/ceph/metadata.hpp"
#include "lib/ceph/obstacles.hpp"
#include "lib/ceph/parents.hpp"
#include "lib/ceph/removal.hpp"
#include "lib/ceph/survey.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

std::vector<std::string> addresses_of(const std::vector<Watcher>& watchers) {
    std::vector<std::string> addresses;
    for (const auto& watcher : watchers) addresses.push_back(watcher.address);
    return addresses;
}

std::vector<Monitor> every_address(const Cluster& cluster) {
    std::vector<Monitor> all;
    for (const auto& addresses : cluster.monitors())
        all.insert(all.end(), addresses.begin(), addresses.end());
    return all;
}

class CephStorage : public Storage {
public:
    CephStorage(Clusters clusters, OnConnect on_connect)
        : configs_(std::move(clusters)), on_connect_(std::move(on_connect)) {}

    void ask_together(Calls calls) override { at_once(calls); }

    ClusterMap clusters() override {
        const std::scoped_lock lock(mutex_);
        ClusterMap map;
        for (const auto& [name, config] : configs_) {
            if (!from_conf_.contains(name)) from_conf_[name] = Cluster::configured_monitors(config);
            auto& all = map[name] = config.monitors;
            for (const auto* more :
                 {&std::as_const(from_conf_[name]), &std::as_const(from_monitors_[name]),
                  &config.former_monitors}) {
                for (const auto& monitor : *more) {
                    if (std::ranges::count(all, monitor) == 0) all.push_back(monitor);
                }
            }
        }
        return map;
    }

    std::vector<Monitor> monitors(const std::string& name) override {
        auto chosen = config_of(configs_, name).monitors;
        if (!chosen.empty()) return chosen;
        for (const auto& addresses : cluster(name).monitors()) chosen.push_back(addresses.at(0));
        return chosen;
    }

    std::vector<Monitor> monitor_addresses(const std::string& name) override {
        return every_address(cluster(name));
    }

    CephClient self(const std::string& name) override { return {name, cluster(name).address()}; }

    void blocklist(const std::vector<CephClient>& clients) override {
        for (const auto& client : clients) cluster(client.cluster).blocklist(client.address);
    }

    Survey survey(const std::vector<PoolSpec>& also) override {
        Survey result;
        for (const auto& [name, config] : configs_) {
            try {
                add_to_survey(result, cluster(name), also);
            } catch (const Error& error) {
                result.pools.push_back({{name}, error.problem()});
            }
        }
        return result;
    }

    bool exists(const PoolSpec& spec) override {
        const auto whole = Pool::open(cluster(spec.cluster), {spec.cluster, spec.name});
        bool present = whole.has_value();
        if (whole && !spec.space.empty()) {
            check(rbd_namespace_exists(whole->get(), spec.space.c_str(), &present),
                  "look for the namespace " + to_string(spec));
        }
        return present;
    }

    std::optional<Problem> unfit_for_images(const PoolSpec& spec,
                                            const std::string& data_pool) override {
        const auto map = cluster(spec.cluster).pool_map();
        const auto& pools = map->pools;
        if (pools.at(spec.name).erasure_coded) {
            return Problem{code::erasure_coded,
                           spec.name + " is erasure-coded, and cannot hold an image's header",
                           "Give a replicated pool as --to, and this one as --data-pool."};
        }
        if (!data_pool.empty() && pools.at(data_pool).erasure_coded &&
            !pools.at(data_pool).overwrites) {
            return Problem{code::erasure_coded, data_pool + " does not allow overwrites",
                           fmt::format("Run `ceph osd pool set {} allow_ec_overwrites true`.",
                                       shell_word(data_pool))};
        }
        const auto& filled = data_pool.empty() ? spec.name : data_pool;
        const auto& traits = pools.at(filled);
        return pool_hazard(
            filled, traits,
            traits.ec_optimizations ? cluster(spec.cluster).releases() : std::vector<Release>());
    }

    std::map<std::string, std::int64_t> pool_ids(const std::string& name) override {
        return cluster(name).pool_ids();
    }

    std::map<std::string, std::string> overrides(const PoolSpec& spec) override {
        return pool_overrides(pool(spec));
    }

    PoolSpace space(const PoolSpec& spec) override {
        return cluster(spec.cluster).space(spec.name);
    }

    std::vector<SurveyedPool> list(const PoolSpec& spec) override { return list_pool(pool(spec)); }

    PoolCensus census(const PoolSpec& spec) override { return take_census(pool(spec)); }

    std::set<std::string> listed_among(const PoolSpec& spec,
                                       const std::set<std::string>& names) override {
        return ceph::listed_among(pool(spec), names);
    }

    bool may_write(const PoolSpec& spec, const std::optional<CephLogin>& login) override {
        return may(spec, login,
                   [](rados_ioctx_t home) { return rados_remove(home, probe_object); });
    }

    bool may_read(const PoolSpec& spec, const std::optional<CephLogin>& login) override {
        return may(spec, login, [](rados_ioctx_t home) {
            return rados_stat(home, probe_object, nullptr, nullptr);
        });
    }

    std::optional<ImageRef> find(const ImageSpec& image) override {
        const auto id = pool(image.pool).image_id(image.name);
        if (!id) return std::nullopt;
        return ImageRef{image.pool, *id};
    }

    std::optional<ImageInfo> inspect(const ImageRef& image) override {
        const auto home = Pool::open(cluster(image.pool.cluster), image.pool);
        return home ? ceph::inspect(*home, image.id) : std::nullopt;
    }

    std::optional<Problem> unfit_to_move(const ImageSpec& image) override {
        return ceph::unfit_to_move(pool(image.pool), image.name);
    }

    std::vector<std::string> watchers(const ImageRef& image) override {
        return addresses_of(pool(image.pool).watchers(image.id));
    }

    std::vector<std::string> live_watchers(const ImageRef& image) override {
        return addresses_of(pool(image.pool).answering_watchers(image.id));
    }

    std::vector<std::string> lock_owners(const ImageRef& image) override {
        return pool(image.pool).lock_owners(image.id);
    }

    void ask_to_unlock(const ImageRef& image) override { pool(image.pool).ask_to_unlock(image.id); }

    std::vector<std::string> children(const ImageRef& image) override {
        std::vector<std::string> names;
        for (const auto& [name, id] : clones_of(image, false)) names.push_back(to_string(name));
        return names;
    }

    std::vector<Descendant> descendants(const ImageRef& image) override {
        std::vector<Descendant> all;
        for (const auto& [name, id] : clones_of(image, true))
            all.push_back({name, watchers({name.pool, id})});
        return all;
    }

    bool change_parent(const ImageRef& clone, const Parent& from, const Parent& to) override {
        return ceph::change_parent(cluster(clone.pool.cluster), clone, from, to);
    }

    void disown(const Parent& snapshot, const ImageRef& clone) override {
        ceph::disown(cluster(clone.pool.cluster), snapshot, clone);
    }

    void note_twin(const Parent& snapshot, const Parent& twin) override {
        ceph::note_twin(cluster(snapshot.image.pool.cluster), snapshot, twin);
    }

    std::optional<Parent> twin_of(const Parent& snapshot, const std::string& other) override {
        return ceph::twin_of(cluster(snapshot.image.pool.cluster), snapshot, other);
    }

    std::uint64_t used_bytes(const ImageRef& image, bool with_parent) override {
        return ceph::used_bytes(head(image), with_parent);
    }

    void create_namespace(const PoolSpec& spec) override {
        const int result =
            rbd_namespace_create(pool({spec.cluster, spec.name}).get(), spec.space.c_str());
        if (result != -EEXIST) check(result, "create the namespace " + to_string(spec));
    }

    ImageRef create(const NewImage& image) override {
        return {image.spec.pool, create_image(pool(image.spec.pool), image)};
    }

    void remove(const ImageSpec& image) override { remove_image(pool(image.pool), image.name); }

    void rename(const ImageRef& image, const std::string& from, const std::string& to,
                Leave leave) override {
        rename_image(pool(image.pool), image.id, from, to, leave);
    }

    bool has_tombstone(const ImageSpec& name) override {
        return ceph::has_tombstone(pool(name.pool), name.name);
    }

    void remove_tombstone(const ImageSpec& name) override {
        ceph::remove_tombstone(pool(name.pool), name.name);
    }

    void resize(const ImageRef& image, std::uint64_t size) override {
        OpenImage::writing(pool(image.pool), image.id).resize(size);
    }

    void configure(const ImageRef& image, const ImageSettings& settings) override {
        OpenImage::writing(pool(image.pool), image.id).configure(settings);
    }

    void trash(const ImageRef& image, const std::string& name, Millis deferment) override {
        trash_image(pool(image.pool), image.id, name, deferment);
    }

    void lock_retired(const ImageRef& image) override {
        ceph::lock_retired(pool(image.pool), image.id);
    }

    void restore(const ImageRef& image, const std::string& name) override {
        restore_image(pool(image.pool), image.id, name);
    }

    void purge(const ImageRef& image, Deferment deferment) override {
        purge_image(pool(image.pool), image.id, deferment);
    }

    SnapshotId create_snapshot(const ImageRef& image, const std::string& name) override {
        const auto home = pool(image.pool);
        through_lock_owner(home, image.id, StaleLock::take, [&](const OpenImage& opened) {
            // Quiescing would run other clients' hooks, which poolshift has no right to ask for.
            check(rbd_snap_create2(opened.get(), name.c_str(), RBD_SNAP_CREATE_SKIP_QUIESCE,
                                   no_progress, nullptr),
                  "create the snapshot " + name);
        });
        for (const auto& snapshot : snapshots_of(home, image.id)) {
            if (snapshot.name == name) return snapshot.id;
        }
        fail(-ENOENT, "find the snapshot " + name);
    }

    void remove_snapshot(const ImageRef& image, SnapshotId id, StaleLock lock) override {
        const auto home = pool(image.pool);
        through_lock_owner(home, image.id, lock, [&](const OpenImage& opened) {
            for (const auto& snapshot : snapshots_of(home, image.id)) {
                if (snapshot.id == id) opened.remove_snapshot(snapshot);
            }
        });
    }

    void roll_back(const ImageRef& image, const std::string& snapshot) override {
        check(rbd_snap_rollback(OpenImage::writing(pool(image.pool), image.id).get(),
                                snapshot.c_str()),
              "roll back to the snapshot " + snapshot);
    }

    void relabel_snapshot(const ImageRef& image, const Snapshot& wanted) override {
        const auto home = pool(image.pool);
        const auto opened = OpenImage::writing(home, image.id);
        for (const auto& snapshot : snapshots_of(home, image.id)) {
            if (snapshot.id != wanted.id) continue;
            opened.set_protection(snapshot, wanted.is_protected);
            if (snapshot.name == wanted.name) return;
            check(rbd_snap_rename(opened.get(), snapshot.name.c_str(), wanted.name.c_str()),
                  "rename the snapshot " + snapshot.name);
        }
    }

    std::optional<std::uint64_t> compare(const Comparison& sides,
                                         const OnProgress& progress) override {
        const auto from = pool(sides.source.pool);
        const auto to = pool(sides.destination.pool);
        const auto left = Image::read(from, sides.source.id, sides.source_snapshot);
        const auto right = Image::read(to, sides.destination.id, sides.destination_snapshot);
        if (left.size() != right.size()) return std::min(left.size(), right.size());
        std::optional<std::uint64_t> first;
        const auto note = [&](Extent extent) {
            first = extent.offset;
            return false;
        };
        (sides.exhaustive ? compare_bytes : compare_checksums)(left, right, note, progress);
        // A snapshot that has gone meanwhile is an error, not a difference.
        left.reread(sides.source_snapshot);
        return first;
    }

    std::string copy_head(const HeadPass& pass, Versions& versions,
                          const OnProgress& progress) override {
        return ceph::copy_head(pool(pass.source.pool), pool(pass.destination.pool), pass, versions,
                               progress);
    }

    SweptCopy sweep_copy(const ImageRef& copy, const OnProgress& progress) override {
        return ceph::sweep_copy(head(copy), progress);
    }

    SweepCost cost_of_sweep(const ImageRef& image) override {
        return ceph::cost_of_sweep(pool(image.pool), image.id);
    }

    bool has_unmapped_object(const ImageRef& image, const OnProgress& progress) override {
        return ceph::has_unmapped_object(head(image), progress);
    }

    std::vector<Millis> change_ages(const HeadPass& pass, const Versions& versions,
                                    const OnProgress& progress) override {
        return ceph::change_ages(head(pass.source), head(pass.destination), versions, progress);
    }

    std::string version_digest(const ImageRef& image, const OnProgress& progress) override {
        const auto header = head(image);
        return ceph::version_digest(header, possible_objects(header), progress);
    }

    TakeDigest prepare_digest(const ImageRef& overlay) override {
        return [header = head(overlay)] {
            return ceph::version_digest(header, flushed_objects(header), ignore_progress);
        };
    }

    bool disks_differ(const JobSides& sides, const ImageRef& base, std::uint64_t written_after,
                      const OnProgress& progress) override {
        return ceph::disks_differ(sides, head(sides.top), head(base), head(sides.target),
                                  written_after, progress);
    }

    std::vector<Difference> differences(const JobSides& sides,
                                        const std::optional<std::vector<Difference>>& earlier,
                                        const OnProgress& progress) override {
        return find_differences(sides, head(sides.top), head(sides.target), earlier, progress);
    }

    void free_zero_objects(const JobSides& sides, const OnProgress& progress) override {
        if (sides.format != DiskFormat::raw) return;
        ceph::free_zero_objects(head(sides.top), head(sides.target), progress);
    }

    ImageRef create_overlay(const ImageSpec& overlay, std::uint64_t disk_size,
                            const Versions& versions) override {
        return {overlay.pool,
                ceph::create_overlay(pool(overlay.pool), overlay, disk_size, versions)};
    }

    Versions versions_in(const ImageRef& overlay) override {
        return ceph::versions_in(head(overlay));
    }

    void remove_overlay(const ImageSpec& overlay) override {
        ceph::remove_overlay(pool(overlay.pool), overlay.name);
    }

    std::uint64_t qcow2_size(const ImageRef& image) override {
        const Qcow2 disk(head(image));
        disk.require_only_a_disk();
        return disk.size();
    }

    void format_like(const ImageRef& source, const ImageRef& destination) override {
        const auto empty = empty_qcow2(qcow2_size(source));
        const auto home = pool(destination.pool);
        const auto image = OpenImage::writing(home, destination.id);
        image.resize(0);
        image.resize(std::max(head(source).size(), empty.size()));
        image.write(0, empty);
    }

    std::uint64_t time_of_day() override { return ceph::time_of_day(); }

    std::uint64_t last_write(const ImageRef& image, DiskFormat format) override {
        const auto header = head(image);
        return ceph::last_write(header, format == DiskFormat::overlay ? overlay_objects(header)
                                                                      : possible_objects(header));
    }

    std::uint64_t last_write_below(const ImageRef& overlay, const ImageRef& base) override {
        const auto header = head(base);
        return ceph::last_write(header, objects_below(head(overlay), header));
    }

    std::string read_claim(const ImageRef& image) override {
        return ceph::read_claim(pool(image.pool), image.id);
    }

    bool swap_claim(const ImageRef& image, const std::string& expected,
                    const std::string& next) override {
        return ceph::swap_claim(pool(image.pool), image.id, expected, next);
    }

    bool overlay_is_ahead(const ImageRef& overlay, const ImageRef& base) override {
        return ceph::overlay_is_ahead(head(overlay), head(base));
    }

    void merge_overlay(const ImageRef& overlay, const ImageRef& base,
                       const OnProgress& progress) override {
        ceph::merge_overlay(head(overlay), OpenImage::writing(pool(base.pool), base.id), progress);
    }

private:
    static int no_progress(std::uint64_t /*done*/, std::uint64_t /*total*/, void* /*argument*/) {
        return 0;
    }

    std::vector<std::pair<ImageSpec, std::string>> clones_of(const ImageRef& image, bool deep) {
        const auto home = pool(image.pool);
        if (!has_snapshots(home, image.id) || !Image::try_read(home, image.id)) return {};
        return OpenImage::reading(home, image.id).clones(deep);
    }

    bool may(const PoolSpec& spec, const std::optional<CephLogin>& login,
             int (*probe)(rados_ioctx_t)) {
        std::optional<Cluster> other;
        if (login)
            other.emplace(spec.cluster, config_of(configs_, spec.cluster), Cluster::default_timeout,
                          login);
        const auto& logged_in = other ? *other : cluster(spec.cluster);
        try {
            found(probe(Pool(logged_in, spec).get()), "try the access to " + to_string(spec));
            return true;
        } catch (const Error& error) {
            if (error.code() != code::no_access) throw;
            return false;
        }
    }

    /// Threads that need a cluster at the same time share one attempt to connect. A cluster that is
    /// down holds up no user of another.
    const Cluster& cluster(const std::string& name) {
        std::unique_lock lock(mutex_);
        auto& entry = connections_[name];
        if (!entry.valid())
            entry = std::async(std::launch::deferred, [this, name] { return connect(name); });
        const auto connection = entry;
        lock.unlock();
        return connection.get();
    }

    Cluster connect(const std::string& name) try {
        Cluster made(name, config_of(configs_, name));
        auto all = every_address(made);
        if (const std::scoped_lock announcing(announcing_); on_connect_)
            on_connect_({name, made.address()});
        const std::scoped_lock lock(mutex_);
        from_monitors_[name] = std::move(all);
        from_conf_.try_emplace(name, made.configured_monitors());
        return made;
    } catch (...) {
        const std::scoped_lock lock(mutex_);
        connections_.erase(name);
        throw;
    }

    Pool pool(const PoolSpec& spec) { return {cluster(spec.cluster), spec}; }
    Image head(const ImageRef& image) { return Image::read(pool(image.pool), image.id); }

    const Clusters configs_;
    /// This is declared before the connections, so that it outlives them.
    const OnConnect on_connect_;
    std::mutex announcing_;

    std::mutex mutex_;
    std::map<std::string, std::shared_future<Cluster>> connections_;
    ClusterMap from_conf_;
    ClusterMap from_monitors_;
};

}  // namespace

std::unique_ptr<Storage> open_storage(Clusters clusters, OnConnect on_connect) {
    return std::make_unique<CephStorage>(std::move(clusters), std::move(on_connect));
}

}  // namespace poolshift::ceph
