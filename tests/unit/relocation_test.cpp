#include "coordinator/journal/relocation.hpp"

#include "coordinator/journal/journal.hpp"
#include "coordinator/journal/stored.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// Calls `before` ahead of each write.
struct WatchedStore : FakeStore {
    using FakeStore::FakeStore;

    bool commit(const std::string& object, const Transaction& transaction) override {
        if (before) before();
        return FakeStore::commit(object, transaction);
    }

    std::function<void()> before;
};

struct TwoPools {
    TwoPools() {
        first.emplace(*stores.at(old_pool), Member{"first"});
        first->events.put({.id = "01", .what = "purge"});
        first->fleet.modify([](FleetRecord& fleet) { fleet.bandwidth = 7; });
    }

    Journal& leader() { return first.value(); }
    void move(Journal& journal, const PoolSpec& from, const PoolSpec& to, const std::string& id) {
        journal.move_to(*stores.at(to), {from, to, id}, {.id = id});
    }
    PoolSpec found_from(PoolSpec pool) {
        find_journal([&](const PoolSpec& one) { return stores.at(one); }, pool);
        return pool;
    }
    bool can_lead_in(const PoolSpec& pool) {
        try {
            return stored_levels(*stores.at(pool)) &&
                   Journal(*stores.at(pool), {"next"}).fleet.bandwidth() == 7;
        } catch (const Error& error) {
            EXPECT_EQ(error.code(), code::not_leader);
            return false;
        }
    }
    /// Runs `interruption` once, before the write of that number to either pool.
    void interrupt(int write, const std::function<void()>& interruption) {
        for (auto& [pool, store] : stores) {
            store->before = [=, this] {
                if (writes++ == write) interruption();
            };
        }
    }

    World world;
    PoolSpec old_pool{.name = "old"};
    PoolSpec new_pool{"other", "new"};
    std::map<PoolSpec, std::shared_ptr<WatchedStore>> stores{
        {old_pool, std::make_shared<WatchedStore>(world)},
        {new_pool, std::make_shared<WatchedStore>(world)}};
    std::optional<Journal> first;
    int writes = 0;
};

int count_writes_of_a_move() {
    TwoPools fleet;
    fleet.interrupt(-1, {});
    fleet.move(fleet.leader(), fleet.old_pool, fleet.new_pool, "02");
    return fleet.writes;
}

TEST(AJournalsMove, LeavesOneJournalWhereverItsLeaderDies) {
    const auto writes_of_a_move = count_writes_of_a_move();
    std::set<PoolSpec> outcomes;
    for (int write = 0; write <= writes_of_a_move; ++write) {
        TwoPools fleet;
        fleet.interrupt(write, [] { throw Error(code::unreachable, "died"); });
        try {
            fleet.move(fleet.leader(), fleet.old_pool, fleet.new_pool, "02");
        } catch (const Error& error) {
            EXPECT_STREQ(error.what(), "died");
        }
        fleet.writes = writes_of_a_move + 1;
        EXPECT_FALSE(fleet.can_lead_in(fleet.new_pool)) << write;
        const auto home = fleet.found_from(fleet.old_pool);
        outcomes.insert(home);
        if (has_signpost(*fleet.stores.at(fleet.new_pool))) {
            EXPECT_EQ(fleet.found_from(fleet.new_pool), home);
        }
        for (const auto& [pool, store] : fleet.stores)
            EXPECT_EQ(fleet.can_lead_in(pool), pool == home) << write;
    }
    EXPECT_EQ(outcomes.size(), 2);
}

TEST(AJournalsMove, ByAStalledLeaderCannotHarmItsSuccessors) {
    const auto writes_of_a_move = count_writes_of_a_move();
    for (int write = 0; write < writes_of_a_move; ++write) {
        TwoPools fleet;
        fleet.interrupt(write, [&] {
            Journal successor(*fleet.stores.at(fleet.old_pool), {"second"});
            successor.events.put({.id = "03"});
            fleet.move(successor, fleet.old_pool, fleet.new_pool, "04");
        });
        EXPECT_THROW(fleet.move(fleet.leader(), fleet.old_pool, fleet.new_pool, "02"), Error)
            << write;
        ASSERT_EQ(fleet.found_from(fleet.old_pool), fleet.new_pool);
        const Journal last(*fleet.stores.at(fleet.new_pool), {"third"});
        std::vector<std::string> ids;
        for (const auto& event : last.events.list({}, Time(), 10))
            ids.push_back(event.id.substr(0, 2));
        EXPECT_EQ(ids, (std::vector<std::string>{"04", "03", "01"})) << write;
    }
}

TEST(AJournalsMove, CanGoBackAndDropsWhatTheOldPoolHadLeft) {
    TwoPools fleet;
    fleet.move(fleet.leader(), fleet.old_pool, fleet.new_pool, "02");
    EXPECT_FALSE(fleet.leader().open());
    Journal second(*fleet.stores.at(fleet.found_from(fleet.old_pool)), {"second"});
    EXPECT_GT(second.epoch(), fleet.leader().epoch());
    second.events.prune(Time(std::chrono::days(10'000)));
    fleet.move(second, fleet.new_pool, fleet.old_pool, "05");
    EXPECT_EQ(fleet.found_from(fleet.new_pool), fleet.old_pool);
    EXPECT_EQ(
        Journal(*fleet.stores.at(fleet.old_pool), {"third"}).events.list({}, Time(), 10).size(), 1);
}

TEST(AJournalsMove, IsRefusedOntoAnotherJournal) {
    TwoPools fleet;
    const Journal other(*fleet.stores.at(fleet.new_pool), {"other"});
    const auto before = fleet.stores.at(fleet.new_pool)->objects;
    EXPECT_EQ(
        problem_of([&] { fleet.move(fleet.leader(), fleet.old_pool, fleet.new_pool, "02"); }).code,
        code::conflict);
    EXPECT_EQ(fleet.stores.at(fleet.new_pool)->objects, before);
    EXPECT_TRUE(fleet.leader().open());
}

}  // namespace
}  // namespace poolshift::testing
