#include "coordinator/move/plan/planner.hpp"
#include "tests/fakes/fake_ceph.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

const ImageSpec disk_to_move{{.name = "slow"}, "disk"};

struct OneHost : Inspection {
    std::vector<HostReport> inventory(const InventoryRequest& /*request*/) override {
        const Disk disk{definition, "vda", {disk_to_move.path()}};
        return {{.host = "host-a", .domains = {{.uuid = "1", .name = "web", .disks = {disk}}}}};
    }
    void check_access(const std::string& /*host*/, const AccessRequest& /*request*/) override {}
    std::optional<HostStack> stack(const std::string& /*host*/) override { return installed; }

    std::optional<HostStack> installed = HostStack{release(11, 3), release(10, 1, 2)};
    Definition definition = Definition::live;
};

/// The code of the refusal, or nothing.
std::string refusal(OneHost& host, Method method) try {
    World world;
    FakeCeph ceph(world);
    ceph.add(disk_to_move);
    if (host.definition == Definition::live)
        ceph.named(disk_to_move)->watchers["qemu"] = Time::max();
    plan_move(
        resolve({.source = disk_to_move, .to = PoolSpec{.name = "fast"}, .method = method}, {}),
        {{}, {}, *ceph.connect(), host});
    return {};
} catch (const Error& error) {
    return error.code();
}

TEST(Releases, AreUnsafeOnlyWithinTheirRanges) {
    for (const auto qemu :
         {release(7, 1), release(10, 1), release(10, 1, 4), release(10, 2), release(10, 2, 1)})
        EXPECT_TRUE(block_copy_hazard({release(11, 3), qemu})) << qemu;
    for (const auto qemu :
         {release(7, 2), release(10, 0, 13), release(10, 1, 5), release(10, 2, 2), release(11, 0)})
        EXPECT_FALSE(block_copy_hazard({release(8, 0), qemu})) << qemu;
    EXPECT_TRUE(block_copy_hazard({.libvirt = release(7, 10), .patched_qemu = true}));
}

TEST(Releases, AreTestedByTheirFirstTwoNumbers) {
    EXPECT_TRUE(is_tested(StackPart::ceph, release(18, 2, 99)));
    EXPECT_FALSE(is_tested(StackPart::ceph, release(17, 2, 7)));
    EXPECT_FALSE(is_tested(StackPart::libvirt, release(9, 10)));
    EXPECT_EQ(release_text(release(9, 10, 1)), "9.10.1");
}

TEST(Planning, RefusesAnUnsafeReleaseUnderARunningGuest) {
    OneHost host;
    EXPECT_EQ(refusal(host, Method::precopy), code::unsafe_release);
    EXPECT_EQ(refusal(host, Method::mirror), code::unsafe_release);
    host.definition = Definition::persistent;
    EXPECT_EQ(refusal(host, Method::precopy), "");
}

TEST(Planning, AcceptsAPatchedQemuAndAnAgentThatCannotSay) {
    OneHost host;
    host.installed->patched_qemu = true;
    EXPECT_EQ(refusal(host, Method::precopy), "");
    host.installed.reset();
    EXPECT_EQ(refusal(host, Method::mirror), "");
}

}  // namespace
}  // namespace poolshift::testing
