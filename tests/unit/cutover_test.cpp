#include "agents/host/cutover/cutover.hpp"

#include "agents/host/cutover/ender.hpp"
#include "agents/host/cutover/forward.hpp"
#include "tests/fakes/fake_host.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

TEST(Cutover, TouchesNoClaimBeforeItsRunIsSaved) {
    World world;
    Effects effects;
    FakeCeph ceph(world);
    FakeFolder folder(world);
    const auto name = ImageSpec::parse("slow/x");
    CutoverRequest request{.move = "01",
                           .disk = {"uuid", "vda"},
                           .relocation = {name, {ImageSpec::parse("fast/x")}},
                           .source = ceph.add(name),
                           .destination = ceph.add(ImageSpec::parse("fast/poolshift-01-staging")),
                           .watcher = "qemu-1",
                           .terms = CutoverTerms{}};
    request.method = Method::mirror;
    request.source_fingerprint = fingerprint(ceph.named(name)->info, request);
    FakeHost libvirt(ceph, {name});
    libvirt.start(false);
    const auto storage = ceph.connect();
    StoredClaim::create(*storage, request);
    const agent::Host host{
        .hypervisor = libvirt,
        .open_storage = [&](const OnConnect& announce) { return ceph.connect(announce); },
        .folder = folder,
        .clock = world,
        .effects = effects,
        .set_alarm = {},
        .find_lost_guest = {},
        .find_qemu = [](const Domain&) { return std::nullopt; },
        .unblocklist_if_ended = {}};
    agent::Cutover cutover(host, {.phase = agent::Phase::starting, .disks = {{request}}}, false,
                           [](const agent::CutoverRecord&) {});

    folder.full_until = Time::max();
    go_forward(cutover);
    EXPECT_EQ(cutover.record().disks.at(0).status.problem.value_or(Problem{}).code,
              code::file_error);
    folder.full_until = {};
    const auto before = ceph.named(name)->claim;
    end(cutover);
    EXPECT_EQ(ceph.named(name)->claim, before);
}

}  // namespace
}  // namespace poolshift::testing
