// How much a move may write, and to which pools.

#include "coordinator/move/plan/room.hpp"

#include <fmt/core.h>

#include "lib/ceph/pool_map.hpp"
#include "poolshift/support/units.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

/// One small SSD beside a disk of nine times its size. `fast` is on the SSD, with two replicas.
ceph::PoolMap map_with(const std::string& flags) {
    return ceph::read_pool_map(
        R"({"epoch":7,"full_ratio":0.95,"nearfull_ratio":0.85,"pools":[{"pool_name":"fast","type":1,
            "crush_rule":1,"quota_max_bytes":0,"application_metadata":{},"score":inf,"flags_names":")" +
            flags + R"("}]})",
        R"({"buckets":[{"id":-1,"items":[{"id":-3,"weight":10}]},{"id":-2,"items":[{"id":-4,"weight":1}]},
            {"id":-3,"items":[{"id":0,"weight":9},{"id":1,"weight":1}]},{"id":-4,"items":[{"id":1,"weight":1}]}],
            "rules":[{"rule_id":1,"steps":[{"op":"take","item":-2},{"op":"emit"}]}]})");
}

PoolSpace space_with(const std::string& flags) {
    return ceph::read_space(map_with(flags),
                            R"({"stats":{"total_bytes":10000,"total_avail_bytes":9000},"pools":[
            {"name":"fast","stats":{"stored":275,"objects":3,"max_avail":200,"avail_raw":400}}]})",
                            "fast");
}

TEST(Room, EndsWhereThePoolsOwnOsdsAreNearfull) {
    const auto space = space_with("hashpspool");
    EXPECT_EQ(space.free, 200U);
    EXPECT_NEAR(double(space.below_nearfull), 150, 1);
    EXPECT_EQ(space.osds, std::set{1});
    for (const char* flag : {"nearfull", "backfillfull"})
        EXPECT_EQ(space_with(flag).below_nearfull, 0U);
}

TEST(Room, EndsAtEitherQuota) {
    const auto free_with = [](std::uint64_t bytes, std::uint64_t objects) {
        return ceph::within_quota(
                   {.free = 100 * mib},
                   fmt::format(
                       R"({{"quota_max_bytes":{},"current_num_bytes":1000,"quota_max_objects":{},"current_num_objects":10}})",
                       bytes, objects))
            .free;
    };
    EXPECT_EQ(free_with(1500, 0), 500U);
    EXPECT_EQ(free_with(900, 12), 0U);
    EXPECT_EQ(free_with(0, 12), 8 * mib);
    EXPECT_EQ(free_with(UINT64_MAX, UINT64_MAX), 100 * mib);
}

TEST(Room, IsSharedByThePoolsOnTheSameOsds) {
    const PoolSpec own{.name = "own"};
    const PoolSpec beside{.name = "beside"};
    const PoolSpec apart{.name = "apart"};
    const Spaces spaces{
        {own, {.free = 900, .below_nearfull = 800, .raw_rate = 1.5, .osds = {1, 2}}},
        {beside, {.raw_rate = 3, .osds = {2, 3}}},
        {apart, {.osds = {4}}}};
    EXPECT_EQ(room_in(own, {{own, 100}, {beside, 100}, {apart, 100}}, spaces), 500U);
    EXPECT_FALSE(lack_of_room(own, 700, {{own, 100}}, spaces));
    EXPECT_TRUE(mentions(lack_of_room(own, 701, {{own, 100}}, spaces).value_or(Problem{}).message,
                         "nearfull, beside what other moves need"));
}

TEST(Room, IsPromisedToAMoveUntilCephsStatisticsShowItsWrites) {
    const PoolSpec pool{.name = "fast"};
    const Time start;
    MoveRecord move{.state = MoveState::copying,
                    .route = {{.destination = {pool, "x"}, .space_needed = 100}},
                    .timeline = {{MoveState::copying, start}}};
    move.bytes_copied = 40;
    std::map<std::string, MoveRecord> moves{{"2", move}, {"3", move}};
    moves["3"].state = MoveState::queued;
    RecentWrites writes;
    writes.note(moves, start);
    EXPECT_EQ(writes.unreported()[pool], 40U);
    EXPECT_EQ(writes.promised(moves)[pool], 200U);
    EXPECT_EQ(writes.promised(moves, "1")[pool], 100U);
    EXPECT_EQ(writes.promised(moves, "3")[pool], 100U);
    writes.note(moves, start + seconds(31));
    EXPECT_EQ(writes.unreported()[pool], 0U);
    EXPECT_EQ(writes.promised(moves, "3")[pool], 60U);
    writes.note({}, start + seconds(60));
    EXPECT_EQ(writes.promised({})[pool], 60U);
    writes.note({}, start + seconds(62));
    EXPECT_EQ(writes.promised({})[pool], 0U);
}

TEST(Pools, ThatACopyCouldHurtAreRefused) {
    const auto hurts = [](const std::string& flags, const std::string& version) {
        const auto releases =
            ceph::read_releases(R"({"osd":{"ceph version )" + version + R"( tentacle":3}})");
        return ceph::pool_hazard("fast", map_with(flags).pools.at("fast"), releases).has_value();
    };
    EXPECT_TRUE(hurts("ec_overwrites,ec_optimizations", "20.2.0"));
    EXPECT_TRUE(hurts("ec_overwrites,ec_optimizations", "20.2.2"));
    EXPECT_FALSE(hurts("ec_overwrites,ec_optimizations", "20.2.3"));
    EXPECT_FALSE(hurts("ec_overwrites", "20.2.0"));
    EXPECT_TRUE(hurts("crimson", "20.2.4"));
}

}  // namespace
}  // namespace poolshift::testing
