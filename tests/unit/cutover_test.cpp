#include "agents/host/cutover/cutover.hpp"

#include "agents/host/cutover/ender.hpp"
#include "agents/host/cutover/forward.hpp"
#include "agents/host/starts.hpp"
#include "tests/fakes/fake_host.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// A running guest whose one disk is to be mirrored, on a host whose processes cannot be seen.
struct CuttingOver : ::testing::Test {
    agent::Cutover& begin(const char* to = "fast/x") {
        const auto destination = ImageSpec::parse(to);
        request.relocation = {name, {destination}};
        request.destination = ceph.add({destination.pool, "poolshift-01-staging"});
        request.method = Method::mirror;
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
    agent::Host host{
        .hypervisor = libvirt,
        .open_storage = [this](const OnConnect& announce) { return ceph.connect(announce); },
        .folder = folder,
        .clock = world,
        .effects = effects,
        .set_alarm = [](Time, const std::function<bool()>&) { return nullptr; },
        .find_lost_guest = {},
        .find_qemu = [](const Domain&) { return std::nullopt; },
        .unblocklist_if_ended = [](const agent::QemuProcess&) {}};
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

TEST_F(CuttingOver, InPlaceAdmitsNoStartBetweenItsLookAtTheClaimAndTheCopy) {
    auto& cutover = begin("slow/x");
    StartReply reply{true};
    at("suspend", [&] {
        libvirt.kill_qemu({});
        reply = ask_to_start();
    });
    go_forward(cutover);
    EXPECT_FALSE(reply.allowed);
    EXPECT_TRUE(ask_to_start().allowed);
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

TEST_F(CuttingOver, ARetryLeavesAGuestSavedThatItsOwnerHasSaved) {
    auto& cutover = begin();
    // libvirtd dies when QEMU has pivoted.
    libvirt.dies = [&, calls = 0]() mutable {
        return cutover.record().phase == agent::Phase::switching && ++calls == 2;
    };
    libvirt.saves_fail = true;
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
