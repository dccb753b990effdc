#include "coordinator/fleet/recent_checks.hpp"

#include "tests/fakes/world.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

struct CountingHosts : Inspection {
    std::vector<HostReport> inventory(const InventoryRequest& /*request*/) override { return {}; }
    std::optional<HostStack> stack(const std::string& /*host*/) override { return {}; }
    void check_access(const std::string& /*host*/, const AccessRequest& /*request*/) override {
        ++logins;
        if (refuses) throw Error(code::no_access, "the key is wrong");
    }

    int logins = 0;
    bool refuses = false;
};

TEST(RecentChecks, KeepOnlyTheSameLoginOnTheSameHostAndNotForLong) {
    World world;
    CountingHosts hosts;
    RecentChecks recent(hosts, world);
    for (const char* host : {"a", "a", "b"}) recent.check_access(host, {});
    recent.check_access("a", {.credentials = {.user = "another"}});
    EXPECT_EQ(hosts.logins, 3);
    hosts.refuses = true;
    world.sleep(std::chrono::seconds(6));
    for (int round = 0; round < 2; ++round)
        EXPECT_EQ(problem_of([&] { recent.check_access("a", {}); }).code, code::no_access);
}

}  // namespace
}  // namespace poolshift::testing
