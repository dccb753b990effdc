#pragma once

#include <array>
#include <map>
#include <memory>
#include <set>

#include "poolshift/model/storage/storage.hpp"
#include "tests/fakes/world.hpp"

namespace poolshift::testing {

using Blocks = std::array<int, 6>;

struct FakeImage {
    PoolSpec pool{};
    ImageInfo info{};
    Blocks head{};
    std::map<SnapshotId, Blocks> snapshots{};
    /// What QEMU has written, if this is an overlay.
    std::map<std::size_t, int> clusters{};
    /// Each watcher, with the time at which its watch lapses.
    std::map<std::string, Time> watchers{};
    std::string claim{};
    Time written{};
    /// Grows with each write of QEMU's.
    int version = 0;
    /// It outlasts an owner that dies.
    std::string lock_owner{};
    bool has_lock = true;
    bool barred = false;
    Millis deferment{};

    const Blocks& at(SnapshotId id) const;
};

/// A cluster's state. As in Ceph, a rename is three writes, a dead client's watch lingers, and a
/// write whose call has failed may still arrive until its client is blocklisted.
class FakeCeph {
public:
    explicit FakeCeph(World& simulated) : world(simulated) {}

    std::unique_ptr<Storage> connect(const OnConnect& on_connect = {});

    ImageRef add(const ImageSpec& spec);
    SnapshotId snapshot(const std::string& id, const std::string& name);
    FakeImage* named(const ImageSpec& spec);
    std::vector<std::string> watchers(const std::string& id);
    void deliver_late_writes();
    Time stamp() const { return world.now() + clock_error; }
    /// Changes the head, and notes the time if that changes anything.
    void put(const std::string& id, std::size_t block, int value, std::optional<Time> at = {});

    struct LateWrite {
        std::string client;
        std::string image;
        std::size_t block;
        int value;
    };

    World& world;
    std::map<std::string, FakeImage> images;
    std::map<ImageSpec, std::string> names;
    std::set<ImageSpec> tombstones;
    /// How wrong the clock is with which QEMU stamps its writes, and that of whoever calls now.
    Millis clock_error{};
    std::function<Millis()> callers_clock_error = [this] { return clock_error; };
    std::set<std::string> blocklist;
    std::vector<LateWrite> late_writes;
    PoolSpec full_pool;
    Time full_until{};
    Survey survey;
    /// At most this pool is in another cluster.
    PoolSpec far_pool;
    ImageSpec image_at(const std::string& path) const;
    DiskSource source_at(const std::string& path, std::optional<unsigned> node) const;
    /// Asked at each ping of an image's watchers: does a stalled OSD lose their answers?
    std::function<bool()> loses_answers = [] { return false; };
    std::uint64_t counter = 0;
};

}  // namespace poolshift::testing
