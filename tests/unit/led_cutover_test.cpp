// The cutover of a detached image, which the coordinator leads.

#include <rbd/features.h>

#include "agents/host/starts.hpp"
#include "coordinator/fleet/guard_list.hpp"
#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/plan/planner.hpp"
#include "tests/fakes/fake_host.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

struct Detached : ::testing::Test, Hosts {
    std::vector<HostReport> inventory(const InventoryRequest& /*request*/) override {
        return hosts;
    }
    CutoverStatus cutover(const std::string& /*host*/, const CutoverRequest& /*request*/) override {
        throw std::logic_error("no agent has a part in this");
    }
    void check_access(const std::string& /*host*/, const AccessRequest& /*request*/) override {}
    std::optional<HostStack> stack(const std::string& /*host*/) override { return {}; }
    void repoint(const std::string& /*host*/, const RepointRequest& /*request*/) override {}
    void wake() override {}

    void begin() {
        image().head[0] = 1;
        image().info.layout.features = RBD_FEATURE_EXCLUSIVE_LOCK;
        const MoveRequest request{.source = name, .to = PoolSpec{.name = "fast"}};
        const auto planned = plan_move(
            resolve(request, {}), {{}, journal.retired.index(), *ceph.connect(), *this, level});
        journal.moves.add({.id = "01", .request = request, .route = planned.route});
        mover.emplace(fleet, "01");
    }

    void run_until(const std::function<bool()>& done) {
        for (int steps = 0; !done(); ++steps) {
            ASSERT_LT(steps, 100);
            mover.value().step();
        }
    }

    void finish() {
        run_until([&] { return is_at_rest(record().state); });
    }

    /// As an agent does, with the coordinator standing still.
    StartReply ask_to_start() {
        const auto list = guard_list({}, journal.moves.unfinished(), journal.retired.index());
        return admit_start(host, {list.entries.at(0), "uuid"}, name, {}, afterwards);
    }

    MoveRecord record() const { return journal.moves.get("01"); }
    FakeImage& image() { return ceph.images.at(source.id); }

    World world;
    Effects effects;
    FakeCeph ceph{world};
    FakeStore store{world};
    FakeFolder folder{world};
    Journal journal{store, {"coordinator"}};
    const ImageSpec name = ImageSpec::parse("slow/x");
    const ImageRef source = ceph.add(name);
    FakeHost libvirt{ceph, {name}};
    FakeResumer resumer{libvirt};
    agent::Host host{libvirt, [this](const OnConnect& announce) { return ceph.connect(announce); },
                     folder,  world,
                     effects, {},
                     resumer, {},
                     {},      {}};
    std::vector<HostReport> hosts{{"host"}};
    int level = 3;
    Pacer pacer;
    MoveServices fleet{journal,
                       *this,
                       host.open_storage,
                       world,
                       effects,
                       {.coordinator = CoordinatorConfig{}},
                       [this] { return Permit{.level = level}; },
                       pacer};
    std::optional<Mover> mover;
    std::optional<RepointRequest> afterwards;
};

TEST_F(Detached, AMoveEndsAlthoughItsVersionsCannotBeStored) {
    begin();
    store.unavailable = "poolshift.versions";
    run_until([&] { return record().state == MoveState::catching_up; });
    world.sleep(std::chrono::seconds(1));
    finish();
    EXPECT_EQ(record().state, MoveState::complete);
    EXPECT_EQ(store.refusals, 1);
}

TEST_F(Detached, AGuestStartsOnItsFencedSourceWithNoCoordinatorAndKeepsItsWrites) {
    begin();
    run_until([&] { return record().copy.compared; });
    ASSERT_EQ(ceph.named(name), nullptr);
    EXPECT_TRUE(ask_to_start().allowed);
    ceph.named(name)->head[0] = 2;
    finish();
    EXPECT_EQ(record().state, MoveState::complete);
    EXPECT_EQ(record().cutovers.attempts, 2);
    EXPECT_EQ(ceph.named(ImageSpec::parse("fast/x"))->head[0], 2);
}

TEST_F(Detached, AStartAfterTheCommitPointIsSentToTheDestination) {
    begin();
    run_until([&] { return record().committed(); });
    EXPECT_FALSE(ask_to_start().allowed);
    EXPECT_EQ(afterwards.value_or(RepointRequest{}).relocation.to.image.path(), "fast/x");
}

TEST_F(Detached, NoGuestStartsOnACopyWhoseSourceWasWrittenToBehindTheFence) {
    begin();
    run_until([&] { return record().committed(); });
    ceph.put(source.id, 0, 2);
    EXPECT_FALSE(ask_to_start().allowed);
    EXPECT_FALSE(afterwards);
}

TEST_F(Detached, HasNoClaimWhileVersion02MayCarryItOn) {
    level = 2;
    begin();
    finish();
    EXPECT_EQ(record().state, MoveState::complete);
    EXPECT_EQ(image().claim, "");
    EXPECT_EQ(image().deferment, std::chrono::days(7));
}

TEST_F(Detached, ItsSourceIsLeftToPurgeAlone) {
    begin();
    finish();
    EXPECT_EQ(image().deferment, until_purged);
    EXPECT_FALSE(image().barred);
}

TEST_F(Detached, ItsSourceIsBarredToAGuestOnAHostThatIsDown) {
    hosts.push_back({.host = "down", .failure = Problem{}, .last_seen = Sighting{}});
    begin();
    run_until([&] { return record().state == MoveState::retiring; });
    // Its agent may be back before its QEMU is.
    hosts.back() = {"down"};
    finish();
    EXPECT_EQ(record().state, MoveState::complete);
    EXPECT_TRUE(image().barred);
}

TEST_F(Detached, ARecordFromABackupTakesItsVerdictFromTheClaim) {
    begin();
    run_until([&] { return record().state == MoveState::cutting_over; });
    auto backup = record();
    run_until([&] { return record().state == MoveState::verifying; });
    backup.restored = true;
    journal.moves.put(backup);
    mover.emplace(fleet, "01");
    finish();
    EXPECT_EQ(record().state, MoveState::complete);
}

}  // namespace
}  // namespace poolshift::testing
