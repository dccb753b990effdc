#include "agents/host/guard_keeper.hpp"

#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

TEST(GuardKeeper, WritesAtTheNextSaveWhatAFullDiskRefused) {
    World world;
    FakeFolder folder(world);
    agent::GuardKeeper keeper(folder);
    const CutoverRequest request{.move = "01"};
    const GuardEntry entry{ImageSpec::parse("slow/x"), GuardReason::cutting_over,
                           ImageSpec::parse("fast/x"), request.move};
    const auto refuses = [&] {
        return find_in_guard_file(folder.files["guard"], {"slow/x"}).has_value();
    };
    keeper.follow(request, std::vector{entry});

    folder.full_until = Time::max();
    keeper.follow(request, std::vector<GuardEntry>());
    EXPECT_TRUE(refuses());

    folder.full_until = {};
    keeper.follow(request, std::vector<GuardEntry>());
    EXPECT_FALSE(refuses());
}

}  // namespace
}  // namespace poolshift::testing
