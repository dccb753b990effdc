#include "agents/host/cutover/cutover.hpp"

#include "agents/host/cutover/ender.hpp"
#include "agents/host/cutover/forward.hpp"
#include "agents/host/starts.hpp"
#include "poolshift/model/codec.hpp"
#include "tests/fakes/fake_host.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// A running guest whose one disk is to be mirrored or moved in place, on a host whose processes
/// cannot be seen.
struct CuttingOver : ::testing::Test {
    agent::Cutover& begin(const char* to = "fast/x") {
        const auto destination = ImageSpec::parse(to);
        request.relocation = {name, {destination}};
        request.destination = ceph.add({destination.pool, "poolshift-01-staging"});
        request.method = destination == name ? Method::precopy : Method::mirror;
        if (request.method == Method::precopy) {
            request.terms = {.overlay = {{name.pool, "poolshift-01-overlay-1"}},
                             .overlay_limit_ms = std::chrono::minutes(1),
                             .tombstone = true};
            request.overlay = ceph.add(request.terms.overlay.image);
        }
        request.max_pause_ms = std::chrono::seconds(1);
        request.source_fingerprint = fingerprint(ceph.named(name)->info, request);
        request.destination_fingerprint =
            fingerprint(ceph.images.at(request.destination.id).info, request);
        libvirt.start(false);
        StoredClaim::create(*ceph.connect(), request);
        return resume({.phase = agent::Phase::starting, .disks = {{request}}}, false);
    }

    agent::Cutover& resume(agent::CutoverRecord record, bool recovered) {
        return cutovers.emplace_back(host, std::move(record), recovered,
                                     [](const agent::CutoverRecord&) {});
    }

    /// Acts once, at the next step of that name.
    void at(const std::string& step, const std::function<void()>& action) {
        world.on_step = [step, action, done = false](std::string_view what) mutable {
            if (what == step && !std::exchange(done, true)) action();
        };
    }

    StartReply ask_to_start() {
        std::optional<RepointRequest> afterwards;
        return admit_start(host, {guard_entries(request).front(), "uuid"}, name, {request},
                           afterwards);
    }

    World world;
    Effects effects;
    FakeCeph ceph{world};
    FakeFolder folder{world};
    const ImageSpec name = ImageSpec::parse("slow/x");
    CutoverRequest request{
        .move = "01", .disk = {"uuid", "vda"}, .source = ceph.add(name), .watcher = "qemu-1"};
    FakeHost libvirt{ceph, {name}};
    FakeResumer resumer{libvirt};
    agent::Host host{
        .hypervisor = libvirt,
        .open_storage = [this](const OnConnect& announce) { return ceph.connect(announce); },
        .folder = folder,
        .clock = world,
        .effects = effects,
        .set_alarm = [](Time, const std::function<bool()>&) { return nullptr; },
        .resumer = resumer,
        .find_lost_guest = {},
        .find_qemu = [](const Domain&) { return std::nullopt; }};
    std::deque<agent::Cutover> cutovers;
};

TEST_F(CuttingOver, TouchesNoClaimBeforeItsRunIsSaved) {
    auto& cutover = begin();
    folder.full_until = Time::max();
    go_forward(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.problem.value_or(Problem{}).code,
              code::file_error);
    folder.full_until = {};
    const auto before = ceph.named(name)->claim;
    end(cutover);
    EXPECT_EQ(ceph.named(name)->claim, before);
}

TEST_F(CuttingOver, SwitchesOnlyOnceTheClaimHasQemusConnectionToTheDestination) {
    auto& cutover = begin();
    auto& watchers = ceph.images.at(request.destination.id).watchers;
    at("resumed", [&] { watchers.clear(); });
    int looks = 0;
    world.on_step = [&, lapse = world.on_step](std::string_view what) {
        lapse(what);
        if (what != "watchers" || !libvirt.describe().disks.front().job || ++looks != 3) return;
        EXPECT_EQ(ceph.named(request.relocation.to.image), nullptr);
        watchers["qemu-too"] = Time::max();
    };
    go_forward(cutover);
    const auto claim = *StoredClaim::read(*ceph.connect(), request).value();
    EXPECT_EQ(claim.data, DataIn::destination);
    EXPECT_EQ(claim.qemu.back().address, "qemu-too");
}

TEST_F(CuttingOver, LeavesASourceAloneThatItsOwnerRenamedBeforeTheFence) {
    auto& cutover = begin();
    at("copy started", [&] { ceph.connect()->rename(request.source, "x", "y", Leave::nothing); });
    go_forward(cutover);
    end(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::backed_out);
    EXPECT_EQ(ceph.images.at(request.source.id).info.name, "y");
}

TEST_F(CuttingOver, UnfencesARenamedSourceWhoseSecondFenceWasCutShort) {
    begin("slow/x");
    const auto storage = ceph.connect();
    fence(*storage, request);
    storage->rename(request.source, MoveNames(request.move).fenced(), "y", Leave::nothing);
    at("rename's first write", [] { throw Error(code::unreachable, "cut off"); });
    EXPECT_THROW(fence(*storage, request), Error);
    Source::of(request).unfence(*storage);
    EXPECT_EQ(Source::of(request).naming(*storage), Naming::permanent);
    EXPECT_EQ(ceph.named({name.pool, "y"}), nullptr);
}

TEST_F(CuttingOver, EndsTheUnfencingOfARenamedSourceThatWasCutShort) {
    begin("slow/x");
    const auto storage = ceph.connect();
    for (const bool fenced_again : {false, true}) {
        fence(*storage, request);
        storage->rename(request.source, MoveNames(request.move).fenced(), "y", Leave::nothing);
        at("rename's first write", [] { throw Error(code::unreachable, "cut off"); });
        EXPECT_THROW(Source::of(request).unfence(*storage), Error);
        if (fenced_again) fence(*storage, request);
        settle_names(*storage, effects, request, DataIn::source);
        EXPECT_EQ(ceph.images.at(request.source.id).info.name, "x");
        const auto is_sources = [&](const auto& one) { return one.second == request.source.id; };
        EXPECT_EQ(std::ranges::count_if(ceph.names, is_sources), 1);
    }
}

TEST_F(CuttingOver, AStartTakesAnOverlayWhoseClaimIsGoneOutOfTheDefinition) {
    begin("slow/x");
    libvirt.kill_qemu({});
    StoredClaim::read(*ceph.connect(), request).value().erase(*ceph.connect());
    std::optional<RepointRequest> afterwards;
    const StartRequest start{guard_entries(request).back(), "uuid"};
    EXPECT_FALSE(admit_start(host, start, name, {request}, afterwards).allowed);
    EXPECT_EQ(afterwards.value_or(RepointRequest{}).relocation.to.image, name);
}

TEST_F(CuttingOver, InPlaceAdmitsNoStartBetweenItsLookAtTheClaimAndTheCopy) {
    auto& cutover = begin("slow/x");
    StartReply reply{true};
    at("job aborted", [&] {
        libvirt.kill_qemu({});
        reply = ask_to_start();
    });
    go_forward(cutover);
    EXPECT_FALSE(reply.allowed);
    EXPECT_TRUE(ask_to_start().allowed);
}

TEST_F(CuttingOver, InPlaceTheVolumesNameOpensWholeDataOrIsATombstone) {
    auto& cutover = begin("slow/x");
    int value = 0;
    int copy_had_it = 0;
    world.on_step = [&](std::string_view /*what*/) {
        if (!libvirt.paused) libvirt.write(0, 0, ++value);
        const auto* image = ceph.named(name);
        EXPECT_TRUE(image == nullptr ? ceph.tombstones.contains(name) : image->head[0] == value);
        copy_had_it += image == &ceph.images.at(request.destination.id) ? 1 : 0;
    };
    go_forward(cutover);
    end(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::switched);
    EXPECT_GT(copy_had_it, 0);
}

TEST_F(CuttingOver, AdmitsNoStartIfACallBeganDuringTheRescue) {
    begin();
    libvirt.kill_qemu({});
    std::shared_ptr<void> call;
    at("watchers", [&] { call = host.calls.add("uuid"); });
    EXPECT_FALSE(ask_to_start().allowed);
    call.reset();
    EXPECT_TRUE(ask_to_start().allowed);
}

TEST_F(CuttingOver, DoesNotBringBackALostGuestThatAnotherHostHasRescued) {
    host.find_qemu = [&](const Domain&) { return agent::QemuProcess{"guest", "uuid", 7}; };
    int searches = 0;
    host.find_lost_guest = [&](const std::string&) {
        ++searches;
        return Problem{code::guest_lost_by_libvirt, "it stays lost"};
    };
    auto& cutover = begin();
    at("resumed", [&] { libvirt.lost = true; });
    go_forward(cutover);
    world.on_sleep = [&, done = false]() mutable {
        if (std::exchange(done, true)) return;
        const auto storage = ceph.connect();
        StoredClaim::read(*storage, request).value().change(*storage, [](Claim& claim) {
            claim.holder = Holder::nobody;
            claim.rescued = true;
        });
    };
    end(cutover);
    EXPECT_EQ(searches, 0);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::backed_out);
}

TEST_F(CuttingOver, SavesNoGuestUnaskedAndCorrectsItsDefinitionMeanwhile) {
    auto& cutover = begin();
    // libvirtd dies when QEMU has pivoted.
    libvirt.dies = [&, calls = 0]() mutable {
        return cutover.record().phase == agent::Phase::switching && ++calls == 2;
    };
    go_forward(cutover);
    end(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.problem.value_or(Problem{}).code,
              code::libvirt_wrong);
    EXPECT_TRUE(libvirt.alive() && !libvirt.paused && libvirt.pid() == 1);
    EXPECT_EQ(libvirt.describe().disk(Definition::persistent, "vda")->source.path, "fast/x");
}

TEST_F(CuttingOver, DoesNotResumeTheGuestsNextRun) {
    auto& cutover = begin();
    at("suspended", [&] {
        libvirt.kill_qemu({});
        libvirt.start(true);
    });
    go_forward(cutover);
    end(cutover);
    EXPECT_TRUE(libvirt.paused);
}

TEST_F(CuttingOver, WaitsForABackupWithNothingChanged) {
    auto& cutover = begin();
    ASSERT_TRUE(libvirt.begin_backup());
    int rests = 0;
    world.on_sleep = [&] {
        if (!libvirt.backing_up) return;
        EXPECT_EQ(cutover.record().phase, agent::Phase::starting);
        libvirt.backing_up = ++rests < 10;
    };
    go_forward(cutover);
    end(cutover);
    EXPECT_EQ(rests, 10);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::switched);
}

TEST_F(CuttingOver, WaitsForABackupThatBeginsJustBeforeItsSuspension) {
    auto& cutover = begin("slow/x");
    at("suspend", [&] { libvirt.begin_backup(); });
    int rests = 0;
    world.on_sleep = [&] {
        if (!libvirt.backing_up) return;
        EXPECT_FALSE(libvirt.paused);
        libvirt.backing_up = ++rests < 10;
    };
    go_forward(cutover);
    EXPECT_EQ(rests, 10);
    end(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::switched);
}

TEST_F(CuttingOver, DoesNotPutBackASnapshotThatCameAsTheDiskWasReadAndHasGone) {
    auto& cutover = begin("slow/x");
    int reads = 0;
    world.on_step = [&](std::string_view what) {
        if (what == "read disk" && ++reads == 2) libvirt.cover(0);
        if (what == "watchers") libvirt.uncover(0);
    };
    go_forward(cutover);
    libvirt.uncover(0);
    end(cutover);
    EXPECT_GE(reads, 2);
    EXPECT_FALSE(cutover.record().disks.at(0).original.persistent.starts_with("backups/"));
    EXPECT_EQ(libvirt.describe().disk(Definition::persistent, "vda")->source.path, name.path());
}

/// Someone's snapshot comes between the agent's look and its overlay, and then the host dies.
struct OverlayOnASnapshot : CuttingOver {
    struct HostDies {};

    void SetUp() override {
        auto& cutover = begin("slow/x");
        world.on_step = [&](std::string_view what) {
            if (what == "overlays added") throw HostDies{};
            if (what == "add overlays" && libvirt.cover(0) && !libvirt.paused)
                libvirt.write(0, 1, acknowledged.at(1) = 7);
        };
        EXPECT_THROW(go_forward(cutover), HostDies);
        world.on_step = [](std::string_view /*what*/) {};
        cutovers.clear();
        libvirt.kill_qemu({});
        ASSERT_EQ(libvirt.describe().disk(Definition::persistent, "vda")->backing.size(), 2);
    }

    Blocks acknowledged = ceph.named(name)->head;
};

TEST_F(OverlayOnASnapshot, AnotherHostStartsTheGuestOnEveryWrite) {
    EXPECT_TRUE(ask_to_start().allowed);
    EXPECT_EQ(ceph.named(name)->head, acknowledged);
}

TEST_F(OverlayOnASnapshot, AStartOnItsOwnHostLeavesTheSnapshotInTheDefinition) {
    std::optional<RepointRequest> afterwards;
    const StartRequest start{guard_entries(request).back(), "uuid", FakeHost::cover_of(0).path()};
    EXPECT_THROW(admit_start(host, start, name, {request}, afterwards), Error);
    EXPECT_TRUE(StoredClaim::read(*ceph.connect(), request).value()->on_snapshot);
    EXPECT_FALSE(afterwards);
}

TEST_F(CuttingOver, KeepsItsMirrorThroughALongCommitOnAnotherDisk) {
    auto& cutover = begin();
    at("copy started", [&] { libvirt.layer_commit_until = world.now() + std::chrono::hours(1); });
    go_forward(cutover);
    end(cutover);
    EXPECT_GT(world.now(), libvirt.layer_commit_until);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::switched);
}

TEST_F(CuttingOver, InPlaceLetsTheGuestBeEvacuatedWhileItWaitsForACommit) {
    auto& cutover = begin("slow/x");
    at("copy started", [&] { libvirt.layer_commit_until = world.now() + std::chrono::minutes(1); });
    int rests = 0;
    world.on_sleep = [&] {
        if (world.now() >= libvirt.layer_commit_until) return;
        ++rests;
        EXPECT_FALSE(decode<Claim>(ceph.images.at(request.source.id).claim).opening);
    };
    go_forward(cutover);
    end(cutover);
    EXPECT_GT(rests, 10);
    EXPECT_EQ(cutover.record().disks.at(0).status.outcome, CutoverOutcome::switched);
}

TEST_F(CuttingOver, ARetryLeavesAGuestSavedThatItsOwnerHasSaved) {
    auto& cutover = begin();
    // libvirtd dies when QEMU has pivoted.
    libvirt.dies = [&, calls = 0]() mutable {
        return cutover.record().phase == agent::Phase::switching && ++calls == 2;
    };
    libvirt.saves_fail = true;
    cutover.record().may_save = true;
    go_forward(cutover);
    end(cutover);
    auto record = cutover.record();
    ASSERT_EQ(record.disks.at(0).status.problem.value_or(Problem{}).code, code::libvirt_wrong);

    libvirt.saves_fail = false;
    libvirt.save("uuid");
    record.disks.at(0).status.outcome = CutoverOutcome::running;
    auto& retry = resume(record, true);
    end(retry);
    EXPECT_EQ(retry.record().disks.at(0).status.outcome, CutoverOutcome::switched);
    EXPECT_FALSE(libvirt.alive());
    EXPECT_EQ(libvirt.describe().disk(Definition::saved, "vda")->source.path, "fast/x");
}

}  // namespace
}  // namespace poolshift::testing
