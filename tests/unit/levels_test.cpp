#include "coordinator/fleet/levels.hpp"

#include <fmt/core.h>

#include <future>

#include "coordinator/journal/backup.hpp"
#include "coordinator/journal/journal.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

Member supporting(const char* name, int oldest, int newest) {
    return {name, Role::agent, "", "v", "v", oldest, newest};
}

constexpr FleetLevel second{2, 2, 2};

/// A fleet at level 2.
struct Levels : ::testing::Test {
    Levels() {
        journal.levels.change([](const FleetLevel& /*levels*/) { return second; },
                              Time(Millis(fleet_level().generation + 1)));
        journal.levels.rewrite_records();
    }
    ~Levels() override { write_at(3); }

    FleetLevel stored() { return stored_levels(store).value(); }

    World world;
    FakeStore store{world};
    Journal journal{store, {"first"}};
};

TEST(ANewFleet, StartsAtTheNewestLevel) {
    World world;
    FakeStore store(world);
    const Journal journal(store, {"first"});
    EXPECT_EQ(stored_levels(store).value().writing, 3);
}

TEST_F(Levels, Cinder_AnOldMemberCanRestartAfterEveryOtherIsUpgradedAndTheOldEntriesAreRemoved) {
    journal.fleet.put_member(supporting("old", 2, 2));
    journal.fleet.put_member(supporting("new", 2, 3));
    journal.fleet.erase_member("old", [](FleetRecord& /*fleet*/) {});
    Journal successor(store, {"second"});
    EXPECT_EQ(stored().level, 2) << "the oldest member left supports 3";
    successor.fleet.put_member(supporting("old", 2, 2));
    EXPECT_TRUE(successor.fleet.member("old"));
}

TEST_F(Levels, FinalizeNamesEachMemberThatLacksTheLevel) {
    const auto message = problem_of([] {
                             finalized(second, {supporting("a", 2, 2), supporting("b", 2, 3),
                                                supporting("c", 2, 2)});
                         }).message;
    EXPECT_TRUE(mentions(message, "a (v), c (v)"));
    EXPECT_EQ(finalized(second, {supporting("a", 2, 2)}), second);
}

TEST_F(Levels, AJoinWaitsForAFinalizeThatHasLookedAtTheMembers) {
    std::future<void> join;
    journal.levels.change(
        [&](const FleetLevel& levels) {
            join = std::async(std::launch::async,
                              [&] { journal.fleet.put_member(supporting("old", 2, 2)); });
            EXPECT_EQ(join.wait_for(Millis(50)), std::future_status::timeout);
            EXPECT_TRUE(journal.fleet.members().empty());
            return levels;
        },
        world.now());
    join.get();
    EXPECT_TRUE(mentions(problem_of([&] {
                             finalized(stored(),
                                       {supporting("new", 2, 3), journal.fleet.members().at(0)});
                         }).message,
                         "old (v)"));
}

TEST_F(Levels, TheLevelRisesAtOnceAndDropsOnlyWhenItHasSettled) {
    const std::vector members{supporting("a", 2, 3)};
    const auto raised = finalized(second, members);
    EXPECT_EQ(raised, (FleetLevel{3, 2, 3}));
    EXPECT_EQ(problem_of([&] { finalized(raised, members); }).code, code::conflict);
    const auto lowering = downgrading(settled(raised), 2, members);
    EXPECT_EQ(lowering, (FleetLevel{3, 2, 2}));
    EXPECT_EQ(settled(lowering), second);
    EXPECT_EQ(settled(downgrade_cancelled(lowering)), (FleetLevel{3, 3, 3}));
    EXPECT_TRUE(mentions(
        problem_of([&] { downgrading({3, 3, 3}, 2, {supporting("z", 3, 4)}); }).message, "z (v)"));
    EXPECT_EQ(problem_of([&] { downgrading({4, 4, 4}, 2, members); }).code, "cannot-change-level");
    EXPECT_EQ(problem_of([&] { downgrading(second, 1, {supporting("a", 1, 2)}); }).code,
              "cannot-change-level");
}

TEST_F(Levels, Etcd_AMemberThatSkipsALevelIsRefusedAndChangesNothing) {
    const auto before = store.objects;
    const auto problem = problem_of([&] { journal.fleet.put_member(supporting("far", 3, 4)); });
    EXPECT_EQ(problem.code, code::unsupported_level);
    EXPECT_TRUE(mentions(problem.remedy, "upgrade finalize"));
    EXPECT_EQ(store.objects, before);
}

TEST_F(Levels, Etcd_ARecordOfUnknownLevelKindOrKeyStopsItsReaderAndIsNotRewritten) {
    const std::vector<std::pair<std::string, std::string>> strangers{
        {"move/01", R"({"kind":"move","level":4})"},
        {"move/01", R"({"kind":"hologram","level":2})"},
        {"hologram/01", encode(MoveKey{})}};
    for (const auto& stranger : strangers) {
        store.objects["poolshift.journal"][stranger.first] = stranger.second;
        const auto before = store.objects;
        EXPECT_TRUE(
            mentions(problem_of([&] { Journal(store, {"second"}); }).message, stranger.first));
        EXPECT_TRUE(mentions(problem_of([&] { journal.levels.rewrite_records(); }).message,
                             stranger.first));
        EXPECT_EQ(store.objects, before);
        store.objects["poolshift.journal"].erase(stranger.first);
    }
}

TEST_F(Levels, Etcd_TheCompatibilityTableIsTheCodes) {
    const auto page = read_file("docs/upgrading.md", mib).value();
    const auto range = supported_levels();
    EXPECT_TRUE(
        mentions(page, fmt::format("| {} | {} | {} |", version(), range.oldest, range.newest)));
    // The second table, for a program of the levels 2 and 3.
    const std::vector<std::pair<const char*, FleetLevel>> fleets{
        {"N-2", {1, 1, 1}}, {"Between N-2 and N-1", {2, 1, 2}},
        {"N-1", {2, 2, 2}}, {"Between N-1 and N", {3, 2, 2}},
        {"N", {3, 3, 3}},   {"Between N and N+1", {4, 3, 3}},
        {"N+1", {4, 4, 4}}};
    for (const auto& [name, fleet] : fleets) {
        std::string verdict = "runs";
        try {
            require_level(fleet, {2, 3}, "it");
        } catch (const Error&) {
            verdict = "exits 78";
        }
        EXPECT_TRUE(mentions(page, fmt::format("| {} | {}", name, verdict)));
    }
}

struct Backups : Levels {
    Backups() {
        journal.fleet.put_member(supporting("host", 2, 2));
        journal.moves.add({.id = "01",
                           .request = {ImageSpec::parse("a/x")},
                           .route = {.destination = {ImageSpec::parse("b/x")}},
                           .key = "key"});
        backup = make_backup(store, {}, world.now());
    }

    std::string backup;
};

TEST_F(Backups, BringBackEveryRecordAndMarkUnfinishedMoves) {
    store.objects.clear();
    std::string on_windows = "\xef\xbb\xbf";
    for (const auto line : lines_of(backup)) on_windows += std::string(line) + "\r\n\r\n";
    EXPECT_EQ(restore_backup(store, on_windows, {}, world.now()), 1U);
    const Journal restored(store, {"second"});
    EXPECT_TRUE(restored.moves.find_by_key("key").value().restored);
    EXPECT_TRUE(restored.fleet.member("host"));
    EXPECT_GT(restored.epoch(), journal.epoch());
}

TEST_F(Backups, DoNotBringBackARemovedMemberOrDropANewOne) {
    journal.fleet.erase_member(
        "host", [&](FleetRecord& fleet) { fleet.revoked.push_back({"host", world.now()}); });
    journal.fleet.put_member(supporting("later", 2, 2));
    restore_backup(store, backup, {}, world.now());
    const Journal restored(store, {"second"});
    EXPECT_FALSE(restored.fleet.member("host"));
    EXPECT_TRUE(restored.fleet.member("later"));
    EXPECT_EQ(restored.fleet.revoked().size(), 1U);
}

TEST(AFollow, CannotBeForgottenWhileBothParentsListTheClone) {
    MoveRecord record{.route = {.plan = {.work = Work::follow}}};
    record.enter(MoveState::retiring, {});
    record.enter(MoveState::needs_attention, {});
    EXPECT_THROW(request_forget(record, {}), Error);
}

TEST_F(Backups, KeepLaterMovesAndDoNotReviveAForgottenOne) {
    journal.moves.modify("01", [&](MoveRecord& record) {
        record.enter(MoveState::needs_attention, world.now());
        request_forget(record, world.now());
    });
    journal.moves.add(
        {.id = "02", .request = {ImageSpec::parse("a/y")}, .clients = {{"ceph", "address"}}});
    restore_backup(store, backup, {}, world.now());
    const Journal restored(store, {"second"});
    EXPECT_EQ(restored.moves.get("01").state, MoveState::needs_attention);
    EXPECT_EQ(restored.moves.get("02").clients.size(), 1U);
}

TEST_F(Backups, ThatAreCutShortDamagedOrNewerAreRefusedWithNothingChanged) {
    const auto before = store.objects;
    const auto with = [&](const std::string& from, const std::string& to) {
        return std::string(backup).replace(backup.find(from), from.size(), to);
    };
    for (const auto& bad : {backup.substr(0, backup.size() / 2), with("a/x", "a/y"), std::string(),
                            std::string("text")})
        EXPECT_EQ(problem_of([&] { restore_backup(store, bad, {}, world.now()); }).code,
                  "bad-backup");
    EXPECT_EQ(problem_of([&] {
                  restore_backup(store, with(R"("level":2)", R"("level":4)"), {}, world.now());
              }).code,
              code::unsupported_level);
    EXPECT_EQ(store.objects, before);
}

}  // namespace
}  // namespace poolshift::testing
