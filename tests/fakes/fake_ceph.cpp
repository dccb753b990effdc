#include "tests/fakes/fake_ceph.hpp"

#include <algorithm>

#include "poolshift/support/units.hpp"

namespace poolshift::testing {
namespace {

[[noreturn]] void missing() { throw Error(code::ceph_error, "no such image or snapshot"); }

class Connection : public Storage {
public:
    Connection(FakeCeph& ceph, OnConnect on_connect)
        : ceph_(ceph),
          on_connect_(std::move(on_connect)),
          address_("client-" + std::to_string(++ceph.counter)) {}

    void ask_together(Calls calls) override {
        for (const auto& call : calls) call();
    }

    ClusterMap clusters() override { return ceph_.survey.monitors; }
    std::vector<Monitor> monitors(const std::string& cluster) override {
        return clusters()[cluster];
    }
    std::vector<Monitor> monitor_addresses(const std::string& /*cluster*/) override { return {}; }

    CephClient self(const std::string& cluster) override {
        require_connection();
        return {cluster, address_};
    }

    void blocklist(const std::vector<CephClient>& clients) override {
        step("blocklist");
        for (const auto& client : clients) ceph_.blocklist.insert(client.address);
    }

    Survey survey(const std::vector<PoolSpec>& /*also*/) override { return ceph_.survey; }
    bool exists(const PoolSpec& /*pool*/) override { return true; }
    std::optional<Problem> unfit_for_images(const PoolSpec& /*pool*/,
                                            const std::string& /*data_pool*/) override {
        return std::nullopt;
    }
    std::map<std::string, std::string> overrides(const PoolSpec& /*pool*/) override { return {}; }
    std::map<std::string, std::int64_t> pool_ids(const std::string& /*cluster*/) override {
        return {};
    }
    std::optional<Problem> unfit_to_move(const ImageSpec& /*image*/) override { return {}; }
    bool has_unmapped_object(const ImageRef& /*image*/, const OnProgress& /*progress*/) override {
        return false;
    }
    PoolSpace space(const PoolSpec& /*pool*/) override { return {0, tib}; }
    std::vector<SurveyedPool> list(const PoolSpec& /*pool*/) override { return ceph_.survey.pools; }
    bool may_write(const PoolSpec& /*pool*/, const std::optional<CephLogin>& /*key*/) override {
        return true;
    }

    bool may_read(const PoolSpec& pool, const std::optional<CephLogin>& key) override {
        return may_write(pool, key);
    }
    void ask_to_unlock(const ImageRef& ref) override {
        auto& one = image(ref);
        const auto owner = one.watchers.find(one.lock_owner);
        if (owner != one.watchers.end() && owner->second == Time::max()) one.lock_owner.clear();
    }

    std::vector<std::string> lock_owners(const ImageRef& ref) override {
        const auto& owner = image(ref).lock_owner;
        return owner.empty() ? std::vector<std::string>() : std::vector{owner};
    }
    void create_namespace(const PoolSpec& /*pool*/) override {}

    std::optional<ImageRef> find(const ImageSpec& spec) override {
        require_connection();
        const auto found = ceph_.names.find(spec);
        if (found == ceph_.names.end()) return std::nullopt;
        return ImageRef{spec.pool, found->second};
    }

    bool has_tombstone(const ImageSpec& name) override { return ceph_.tombstones.contains(name); }
    void remove_tombstone(const ImageSpec& name) override {
        step("remove tombstone");
        ceph_.tombstones.erase(name);
    }

    std::optional<ImageInfo> inspect(const ImageRef& ref) override {
        step("inspect");
        return ceph_.images.contains(ref.id) ? std::optional(image(ref).info) : std::nullopt;
    }

    std::vector<std::string> watchers(const ImageRef& ref) override {
        step("watchers");
        return ceph_.watchers(ref.id);
    }

    std::vector<std::string> live_watchers(const ImageRef& ref) override {
        if (ceph_.loses_answers()) return {};
        auto all = ceph_.watchers(ref.id);
        std::erase_if(all,
                      [&](const auto& one) { return image(ref).watchers[one] != Time::max(); });
        return all;
    }

    PoolCensus census(const PoolSpec& /*pool*/) override { return {}; }
    std::set<std::string> listed_among(const PoolSpec& pool,
                                       const std::set<std::string>& names) override {
        auto listed = names;
        std::erase_if(listed, [&](const std::string& name) { return !find({pool, name}); });
        return listed;
    }

    std::vector<std::string> children(const ImageRef& /*image*/) override { return {}; }
    std::vector<Descendant> descendants(const ImageRef& /*image*/) override { return {}; }
    // These images have no parents.
    std::optional<Parent> twin_of(const Parent& /*snapshot*/,
                                  const std::string& /*cluster*/) override {
        return {};
    }
    bool change_parent(const ImageRef& /*clone*/, const Parent& /*from*/,
                       const Parent& /*to*/) override {
        return false;
    }
    void disown(const Parent& /*snapshot*/, const ImageRef& /*clone*/) override {}
    void note_twin(const Parent& /*snapshot*/, const Parent& /*twin*/) override {}
    std::uint64_t used_bytes(const ImageRef& /*image*/, bool /*with_parent*/) override {
        return mib;
    }

    ImageRef create(const NewImage& wanted) override {
        step("create");
        if (ceph_.names.contains(wanted.spec) || has_tombstone(wanted.spec))
            throw Error(code::name_taken, "exists");
        auto made = ceph_.add(wanted.spec);
        image(made).info.data_pool = wanted.data_pool;
        step("created");
        return made;
    }

    void remove(const ImageSpec& spec) override {
        step("remove");
        const auto found = find(spec);
        if (!found) return;
        if (!ceph_.watchers(found->id).empty())
            throw Error(code::ceph_error, "the image has watchers");
        ceph_.images.erase(found->id);
        ceph_.names.erase(spec);
        step("removed");
    }

    void rename(const ImageRef& ref, const std::string& from, const std::string& to,
                Leave leave) override {
        step("rename");
        if (find({ref.pool, to}).value_or(ref) != ref) throw Error(code::name_taken, "exists");
        if (naming_of(*this, ref, from, to) == Naming::neither) missing();
        ceph_.names[{ref.pool, to}] = ref.id;
        ceph_.tombstones.erase({ref.pool, to});
        step("rename's first write");
        image(ref).info.name = to;
        if (find({ref.pool, from}) == ref) {
            ceph_.names.erase({ref.pool, from});
            if (leave == Leave::tombstone) ceph_.tombstones.insert({ref.pool, from});
        }
        step("renamed");
    }

    void resize(const ImageRef& ref, std::uint64_t size) override { image(ref).info.size = size; }

    void configure(const ImageRef& ref, const ImageSettings& settings) override {
        step("configure");
        image(ref).info.settings = settings;
    }

    void trash(const ImageRef& ref, const std::string& name, Millis deferment) override {
        step("trash");
        image(ref).deferment = deferment;
        image(ref).info.trashed = true;
        step("trash's first write");
        ceph_.names.erase({ref.pool, name});
        step("trashed");
    }

    void lock_retired(const ImageRef& ref) override {
        step("bar writes");
        image(ref).barred = true;
    }

    void restore(const ImageRef& ref, const std::string& name) override {
        step("restore");
        image(ref).barred = false;
        ceph_.names[{ref.pool, name}] = ref.id;
        step("restore's first write");
        image(ref).info.trashed = false;
        image(ref).info.name = name;
        step("restored");
    }

    void purge(const ImageRef& ref, Deferment /*deferment*/) override {
        ceph_.images.erase(ref.id);
    }

    SnapshotId create_snapshot(const ImageRef& ref, const std::string& name) override {
        step("snapshot");
        if (image(ref).info.snapshot_named(name) != nullptr)
            throw Error(code::name_taken, "exists");
        const auto id = ceph_.snapshot(ref.id, name);
        step("snapshot made");
        return id;
    }

    void remove_snapshot(const ImageRef& ref, SnapshotId id, StaleLock /*lock*/) override {
        step("remove snapshot");
        std::erase_if(image(ref).info.snapshots,
                      [&](const Snapshot& snapshot) { return snapshot.id == id; });
        image(ref).snapshots.erase(id);
        step("snapshot removed");
    }

    void roll_back(const ImageRef& ref, const std::string& snapshot) override {
        step("roll back");
        const auto* wanted = image(ref).info.snapshot_named(snapshot);
        if (wanted == nullptr) missing();
        image(ref).head = image(ref).at(wanted->id);
        step("rolled back");
    }

    void relabel_snapshot(const ImageRef& ref, const Snapshot& wanted) override {
        step("relabel");
        for (auto& snapshot : image(ref).info.snapshots) {
            if (snapshot.id == wanted.id) snapshot = wanted;
        }
    }

    std::optional<std::uint64_t> compare(const Comparison& sides,
                                         const OnProgress& /*progress*/) override {
        step("compare");
        if (image(sides.source).at(sides.source_snapshot) ==
            image(sides.destination).at(sides.destination_snapshot))
            return std::nullopt;
        return 0;
    }

    std::string copy_head(const HeadPass& pass, Versions& versions,
                          const OnProgress& progress) override {
        step("copy head");
        image(pass.destination).info.size = image(pass.source).info.size;
        Blocks seen{};
        for (std::size_t block = 0; block < seen.size(); ++block) {
            seen.at(block) = image(pass.source).at(pass.at).at(block);
            if (image(pass.destination).head.at(block) == seen.at(block)) continue;
            write(pass.destination, block, seen.at(block));
            versions.set(block, 1);
            progress({(block + 1) * 32 * mib});
        }
        image(pass.source).at(pass.at);
        return text_of(seen);
    }

    std::vector<Millis> change_ages(const HeadPass& pass, const Versions& /*versions*/,
                                    const OnProgress& progress) override {
        step("change ages");
        progress({});
        const auto& source = image(pass.source);
        return std::vector<Millis>(source.head == image(pass.destination).head ? 0 : 100,
                                   ceph_.world.now() - source.written);
    }

    SweptCopy sweep_copy(const ImageRef& copy, const OnProgress& progress) override {
        step("sweep the copy");
        image(copy);
        progress({});
        return {};
    }

    SweepCost cost_of_sweep(const ImageRef& ref) override { return {image(ref).head.size()}; }

    std::string version_digest(const ImageRef& ref, const OnProgress& /*progress*/) override {
        step("digest");
        return text_of(image(ref).head);
    }

    TakeDigest prepare_digest(const ImageRef& overlay) override {
        return [this, overlay] {
            step("overlay's digest");
            return std::to_string(image(overlay).version);
        };
    }

    bool disks_differ(const JobSides& sides, const ImageRef& base, std::uint64_t written_after,
                      const OnProgress& /*progress*/) override {
        step("compare disks");
        auto disk = image(base).head;
        for (const auto& [block, value] : image(sides.top).clusters) disk.at(block) = value;
        const auto& target = image(sides.target);
        return (written_after == 0 || nanoseconds(target.written) > written_after) &&
               disk != target.head;
    }

    std::vector<Difference> differences(const JobSides& sides,
                                        const std::optional<std::vector<Difference>>& /*earlier*/,
                                        const OnProgress& /*progress*/) override {
        step("differences");
        const auto& target = image(sides.target).head;
        auto wanted = sides.format == DiskFormat::overlay ? target : image(sides.top).head;
        for (const auto& [block, value] : image(sides.top).clusters) wanted.at(block) = value;
        std::vector<Difference> found;
        for (std::size_t block = 0; block < wanted.size(); ++block) {
            if (wanted.at(block) != target.at(block))
                found.push_back({{block, 1}, false, std::uint64_t(wanted.at(block))});
        }
        return found;
    }

    ImageRef create_overlay(const ImageSpec& overlay, std::uint64_t /*disk_size*/,
                            const Versions& /*versions*/) override {
        return create({overlay});
    }

    Versions versions_in(const ImageRef& /*overlay*/) override { return {}; }
    void remove_overlay(const ImageSpec& overlay) override { remove(overlay); }
    void free_zero_objects(const JobSides& /*sides*/, const OnProgress& progress) override {
        step("drop filler");
        progress({});
    }

    std::uint64_t qcow2_size(const ImageRef& ref) override { return image(ref).info.size; }
    void format_like(const ImageRef& /*source*/, const ImageRef& destination) override {
        image(destination).head = {};
    }

    std::uint64_t time_of_day() override { return nanoseconds(stamp()); }
    std::uint64_t last_write(const ImageRef& ref, DiskFormat /*format*/) override {
        step("last write");
        return nanoseconds(image(ref).written);
    }

    std::uint64_t last_write_below(const ImageRef& /*overlay*/, const ImageRef& base) override {
        return last_write(base, DiskFormat::raw);
    }

    std::string read_claim(const ImageRef& ref) override {
        step("read claim");
        return ceph_.images.contains(ref.id) ? image(ref).claim : "";
    }

    bool swap_claim(const ImageRef& ref, const std::string& expected,
                    const std::string& next) override {
        step("swap claim");
        if (image(ref).claim != expected) return false;
        image(ref).claim = next;
        step("claim swapped");
        return true;
    }

    bool overlay_is_ahead(const ImageRef& overlay, const ImageRef& base) override {
        step("read overlay");
        return std::ranges::any_of(image(overlay).clusters, [&](const auto& cluster) {
            return image(base).head.at(cluster.first) != cluster.second;
        });
    }

    void merge_overlay(const ImageRef& overlay, const ImageRef& base,
                       const OnProgress& progress) override {
        for (const auto& [block, value] : std::map(image(overlay).clusters)) {
            write(base, block, value);
            progress({});
        }
    }

private:
    Time stamp() const { return ceph_.world.now() + ceph_.callers_clock_error(); }

    static std::uint64_t nanoseconds(Time time) {
        return std::uint64_t(time.time_since_epoch() / std::chrono::nanoseconds(1));
    }

    void write(const ImageRef& ref, std::size_t block, int value) {
        if (ceph_.world.now() < ceph_.full_until && ref.pool == ceph_.full_pool)
            throw Error(code::no_space, "the pool is full");
        ceph_.late_writes.push_back({address_, ref.id, block, value});
        step("write");
        std::erase_if(ceph_.late_writes, [&](const auto& late) {
            return late.client == address_ && late.block == block;
        });
        image(ref);
        ceph_.put(ref.id, block, value, stamp());
    }

    void require_connection() {
        if (const auto announce = std::exchange(on_connect_, {})) {
            try {
                announce({std::string(default_cluster), address_});
            } catch (const Error&) {
                on_connect_ = announce;
                throw;
            }
        }
        if (ceph_.blocklist.contains(address_))
            throw Error(code::unreachable, "blocklisted", "", Outcome::unknown);
    }

    void step(std::string_view what) {
        require_connection();
        ceph_.world.step(what);
        require_connection();
    }

    FakeImage& image(const ImageRef& ref) {
        if (!ceph_.images.contains(ref.id)) missing();
        return ceph_.images.at(ref.id);
    }

    static std::string text_of(const Blocks& blocks) {
        std::string text;
        for (const int value : blocks) text += std::to_string(value) + " ";
        return text;
    }

    FakeCeph& ceph_;
    OnConnect on_connect_;
    std::string address_;
};

}  // namespace

const Blocks& FakeImage::at(SnapshotId id) const {
    if (id == no_snapshot) return head;
    if (!snapshots.contains(id)) missing();
    return snapshots.at(id);
}

std::unique_ptr<Storage> FakeCeph::connect(const OnConnect& on_connect) {
    return std::make_unique<Connection>(*this, on_connect);
}

ImageRef FakeCeph::add(const ImageSpec& spec) {
    const auto id = names[spec] = "image-" + std::to_string(++counter);
    images[id] = {spec.pool, {.name = spec.name, .size = gib, .valid_fast_diff = true}};
    return {spec.pool, id};
}

SnapshotId FakeCeph::snapshot(const std::string& id, const std::string& name) {
    auto& image = images.at(id);
    image.info.snapshots.push_back({++counter, name, image.info.size});
    image.snapshots[counter] = image.head;
    return counter;
}

ImageSpec FakeCeph::image_at(const std::string& path) const {
    auto spec = ImageSpec::parse(path);
    if (spec.pool.name == far_pool.name) spec.pool = far_pool;
    return spec;
}

DiskSource FakeCeph::source_at(const std::string& path, std::optional<unsigned> node) const {
    DiskSource source{.path = path, .node = node};
    if (!far_pool.name.empty()) source.monitors = survey.monitors.at(image_at(path).pool.cluster);
    return source;
}

FakeImage* FakeCeph::named(const ImageSpec& spec) {
    return names.contains(spec) ? &images.at(names.at(spec)) : nullptr;
}

std::vector<std::string> FakeCeph::watchers(const std::string& id) {
    std::vector<std::string> current;
    if (!images.contains(id)) return current;
    for (const auto& [address, lapses] : images.at(id).watchers) {
        if (lapses > world.now() && !blocklist.contains(address)) current.push_back(address);
    }
    return current;
}

void FakeCeph::put(const std::string& id, std::size_t block, int value, std::optional<Time> at) {
    auto& image = images.at(id);
    if (std::exchange(image.head.at(block), value) != value) image.written = at.value_or(stamp());
}

void FakeCeph::deliver_late_writes() {
    for (const auto& write : std::exchange(late_writes, {})) {
        if (!blocklist.contains(write.client) && images.contains(write.image))
            put(write.image, write.block, write.value);
    }
}

}  // namespace poolshift::testing
