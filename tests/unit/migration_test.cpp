// What release 0.1 stored. `tests/run mixed` does the same with that release's own programs.

#include "coordinator/journal/migration.hpp"

#include <nlohmann/json.hpp>

#include "agents/host/levelled_folder.hpp"
#include "coordinator/journal/journal.hpp"
#include "poolshift/model/guard.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

nlohmann::json released(std::string_view kind) {
    const auto text = read_file("tests/golden/level-1/formats.jsonl", mib).value();
    for (const auto line : lines_of(text)) {
        if (auto document = nlohmann::json::parse(line); document.at("kind") == kind)
            return document;
    }
    throw std::logic_error("level 1 has no such kind");
}

struct Level1 : ::testing::Test {
    Level1() {
        move["id"] = "01";
        move["state"] = "catching-up";
        move["restored"] = move["copy"]["dirty"] = false;
        store.objects["poolshift.journal"]["level"] = released("level").dump();
    }
    ~Level1() override { write_at(3); }

    void migrate() { migrate_journal(store, Time(Millis(fleet_level().generation + 1))); }
    void put_move() { store.objects["poolshift.journal"]["move/01"] = move.dump(); }

    World world;
    FakeStore store{world};
    nlohmann::json move = released("move");
};

TEST_F(Level1, ACopyThatWasMadeFromWorkSnapshotsIsComparedAgainAtLevel2) {
    move.erase("attempt");
    move.erase("throttle");
    put_move();
    migrate();
    EXPECT_EQ(stored_levels(store).value().oldest, 2);
    EXPECT_EQ(nlohmann::json::parse(store.objects["poolshift.journal"]["move/01"]).at("level"), 2);
    const auto record = Journal(store, {"leader"}).moves.get("01");
    EXPECT_TRUE(record.copy.dirty && !record.restored);
    EXPECT_EQ(record.copy.destination_id, "text");
}

TEST_F(Level1, AnUnfinishedCutoverIsRefusedWithNothingChanged) {
    for (const char* other : {"attempt", "throttle"}) {
        const auto whole = move;
        move.erase(other);
        put_move();
        const auto before = store.objects;
        const auto problem = problem_of([&] { migrate(); });
        EXPECT_EQ(problem.code, code::unsupported_level);
        EXPECT_TRUE(mentions(problem.remedy, "poolshift wait 01"));
        EXPECT_EQ(store.objects, before);
        move = whole;
    }
}

TEST_F(Level1, NothingIsDoneOnTheWordOfItsCutover) {
    EXPECT_TRUE(decode<MoveRecord>(move.dump()).restored);
    move["state"] = "complete";
    EXPECT_FALSE(decode<MoveRecord>(move.dump()).restored);
}

TEST_F(Level1, AnAgentKeepsItsFilesUntilTheFleetHasLeftIt) {
    auto inner = std::make_unique<FakeFolder>(world);
    auto& files = inner->files;
    auto cutover = released("cutover");
    cutover["status"]["outcome"] = "switched";
    const auto before = files = {{"level", released("seen-level").dump()},
                                 {"epoch", released("seen-epoch").dump()},
                                 {"cutover-01", cutover.dump()}};
    agent::LevelledFolder folder(std::move(inner));
    EXPECT_EQ(files, before);
    write_at(2);
    folder.follow_fleet();
    EXPECT_FALSE(files.contains("cutover-01"));
    EXPECT_EQ(nlohmann::json::parse(files.at("epoch")).at("level"), 2);
}

TEST_F(Level1, AnAgentRefusesAGuestThatIsInACutoverOrThrottledForOne) {
    for (const std::string kind : {"cutover", "throttle"}) {
        auto inner = std::make_unique<FakeFolder>(world);
        inner->files[kind + "-01"] = released(kind).dump();
        EXPECT_EQ(problem_of([&] { const agent::LevelledFolder folder(std::move(inner)); }).code,
                  code::unsupported_level);
    }
}

TEST_F(Level1, ItsGuardFileStillRefusesAMovedImage) {
    const auto file = released("guard-list").dump() + "\n" + released("guard-entry").dump() + "\n";
    EXPECT_TRUE(find_in_guard_file(file, {"pool/space/image", {{"127.0.0.1"}}}));
}

}  // namespace
}  // namespace poolshift::testing
