#include "coordinator/journal/journal.hpp"

#include <thread>

#include "coordinator/fleet/heartbeats.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

MoveRecord move(const std::string& id, const std::string& source, const std::string& destination) {
    return {.id = id,
            .request = {ImageSpec::parse(source)},
            .route = {.destination = {ImageSpec::parse(destination)}}};
}

struct Journals : ::testing::Test {
    World world;
    FakeStore store{world};
    Journal journal{store, {"first"}};
};

TEST_F(Journals, ASuccessorFindsEverythingAndThePredecessorCanWriteNothing) {
    auto keyed = move("01", "a/x", "b/x");
    keyed.key = "key";
    journal.moves.add(keyed);
    const Journal successor(store, {"second"});
    EXPECT_EQ(successor.epoch(), journal.epoch() + 1);
    EXPECT_EQ(successor.moves.find_by_key("key"), journal.moves.get("01"));
    const auto before = store.objects;
    EXPECT_EQ(problem_of([&] { journal.retired.put({"01"}); }).code, code::not_leader);
    EXPECT_FALSE(journal.open());
    EXPECT_EQ(store.objects, before);
}

TEST_F(Journals, TheGuardsListIsShortOnlyWhileALargeBatchKeepsChangingIt) {
    Heartbeats heartbeats(journal);
    int retired = 0;
    const auto retire_and_count = [&](int more) {
        for (; more > 0; --more) {
            const auto id = std::to_string(1000 + retired++);
            journal.retired.put({.move = id,
                                 .name = ImageSpec::parse("a/" + id),
                                 .image = {.id = id},
                                 .guarded = true});
        }
        return heartbeats.answer({}, {}, world.now()).guard.value().entries.size();
    };
    EXPECT_EQ(retire_and_count(100), 100);
    EXPECT_EQ(retire_and_count(1), 101);
    for (int count = 10; count < 40; ++count) {
        const auto id = std::to_string(count);
        journal.moves.add(move(id, "a/" + id, "b/" + id));
    }
    EXPECT_EQ(retire_and_count(1), 50);
    world.sleep(std::chrono::seconds(3));
    EXPECT_EQ(retire_and_count(0), 102);
}

TEST_F(Journals, ASuccessorGetsTheVersionsOfTheSameCopyAndErasesThemOnceTheMoveHasEnded) {
    auto record = move("01", "a/x", "b/x");
    record.copy.destination_id = "copy";
    const auto other = journal.moves.add(move("02", "a/y", "b/y"));
    journal.moves.add(record);
    Versions versions;
    for (std::uint64_t object = 0; object < 200'000; object += 97)
        versions.set(object, (object << 8U) + 256);
    journal.versions.save(record, versions);
    versions.set(5, UINT64_MAX);
    journal.versions.save(record, versions);
    Versions few;
    few.set(1, 1);
    journal.versions.save(other, few);

    Journal successor(store, {"second"});
    successor.versions.prune();
    EXPECT_EQ(successor.versions.load(record).pages, versions.pages);
    auto replanned = record;
    replanned.copy.destination_id = "another";
    EXPECT_TRUE(successor.versions.load(replanned).pages.empty());
    successor.moves.modify("01", [](MoveRecord& stored) { stored.state = MoveState::cancelled; });
    successor.versions.prune();
    EXPECT_TRUE(successor.versions.load(record).pages.empty());
    EXPECT_EQ(successor.versions.load(other).pages, few.pages);
}

TEST_F(Journals, ALeaderWhoseLeaseHasLapsedGoesOnOnlyIfNobodyHasLedMeanwhile) {
    journal.require_latest();
    const Journal successor(store, {"second"});
    EXPECT_EQ(problem_of([&] { journal.require_latest(); }).code, code::not_leader);
}

TEST_F(Journals, AReaderDoesNotWaitForAWriteAndSeesItOnlyOnceItIsStored) {
    auto record = journal.moves.add(move("01", "a/x", "b/x"));
    std::vector<std::uint64_t> seen;
    world.on_step = [&](std::string_view /*what*/) {
        const std::jthread reader([&] {
            EXPECT_TRUE(journal.fleet.revoked().empty());
            seen.push_back(journal.moves.get("01").bytes_copied);
        });
    };
    record.bytes_copied = 1;
    journal.moves.put(record);
    EXPECT_EQ(seen, std::vector<std::uint64_t>(2, 0));
    EXPECT_EQ(journal.moves.get("01"), record);
}

TEST_F(Journals, AnImageIsInOneMoveAtATimeOnEitherSide) {
    journal.moves.add(move("01", "a/x", "b/x"));
    for (const auto& other : {move("02", "a/x", "c/x"), move("02", "c/x", "b/x"),
                              move("02", "b/x", "c/x"), move("02", "c/x", "a/x")}) {
        EXPECT_EQ(problem_of([&] { journal.moves.add(other); }).code, code::conflict);
    }
    journal.moves.modify("01", [](MoveRecord& record) { record.state = MoveState::failed; });
    EXPECT_EQ(journal.moves.add(move("02", "a/x", "b/x")).id, "02");
}

TEST_F(Journals, AWorkersWriteKeepsACancelThatCameMeanwhile) {
    auto workers = journal.moves.add(move("01", "a/x", "b/x"));
    journal.moves.modify("01", [&](MoveRecord& record) { request_cancel(record, world.now()); });
    workers.bytes_copied = 1;
    EXPECT_TRUE(journal.moves.put(workers).asked.cancel_requested);
}

TEST_F(Journals, HistoryIsPagedNewestFirst) {
    for (const char* id : {"09", "0a", "10"}) {
        auto record = journal.moves.add(move(id, "a/x", "b/x"));
        record.state = MoveState::complete;
        journal.moves.put(record);
    }
    EXPECT_TRUE(journal.moves.unfinished().empty());
    EXPECT_EQ(journal.history.moves("", 2).back().id, "0a");
    EXPECT_EQ(journal.history.moves("0a", 2).back().id, "09");
}

TEST_F(Journals, PruningDropsWhatEndedBeforeAndKeepsAnOpenHandOver) {
    const auto end = [&](bool handed_over) {
        auto record = move(journal.moves.new_id(world.now()), "a/x", "b/x");
        record.key = record.id;
        if (handed_over) record.request.hand_over = HandOver{"nova"};
        journal.moves.add(record);
        return journal.moves
            .modify(record.id,
                    [&](MoveRecord& stored) { stored.enter(MoveState::complete, world.now()); })
            .id;
    };
    const auto old = end(false);
    const auto open = end(true);
    world.sleep(std::chrono::days(2));
    const auto recent = end(false);
    journal.history.prune(world.now() - std::chrono::days(1));
    EXPECT_EQ(problem_of([&] { journal.moves.get(old); }).code, code::not_found);
    EXPECT_FALSE(store.get("poolshift.keys", "key/" + old));
    EXPECT_TRUE(journal.moves.find_by_key(open) && journal.moves.find_by_key(recent));
}

TEST_F(Journals, AnAgreementOutlivesItsLeaderAndItsMoveUntilEveryPartyIsDone) {
    auto record = move("01", "a/x", "b/x");
    record.request.hand_over = {"cinder", {}, true};
    journal.moves.add(record);
    journal.moves.answer("01", {{{"volume", "x"}}, {{"a", Stance::done}, {"b", Stance::asked}}},
                         {});
    EXPECT_EQ(problem_of([&] {
                  journal.moves.answer("01", {{{"x", std::string(20'000, 'x')}}}, {});
              }).code,
              code::too_large);
    Journal successor(store, {"second"});
    successor.moves.answer("01", {.refusal = Problem{code::busy, "no"}}, {});
    EXPECT_TRUE(successor.moves.put(record).asked.refusal);
    successor.moves.modify("01", [](MoveRecord& stored) { stored.state = MoveState::failed; });
    successor.moves.answer("01", {}, {});
    EXPECT_EQ(successor.moves.open_hand_overs().size(), 1);
    successor.moves.answer("01", {{}, {{"b", Stance::done}}}, {});
    EXPECT_TRUE(Journal(store, {"third"}).moves.open_hand_overs().empty());
}

TEST_F(Journals, ARefusalDoesNotGiveUpTheLastCopy) {
    auto record = move("01", "a/x", "b/x");
    record.request.hand_over = {"cinder", {}, true};
    record.state = MoveState::needs_attention;
    record.error = Problem{code::source_gone, "gone"};
    journal.moves.add(record);
    const Answer refusal{.refusal = Problem{code::busy, "no"}};
    EXPECT_EQ(problem_of([&] { journal.moves.answer("01", refusal, {}); }).code, code::conflict);
    EXPECT_FALSE(journal.moves.get("01").asked.discard_last_copy);
}

TEST_F(Journals, ABatchsMoveThatEndsBeforeAnyoneAnsweredLeavesNoHandOver) {
    auto record = move("01", "a/x", "b/x");
    record.request.hand_over = {"cinder", {}, true};
    record.batch = "batch-01";
    journal.batches.add({.id = record.batch, .counts = {1}},
                        [&](BatchChange& made) { made.moves = {record}; });
    EXPECT_EQ(journal.moves.open_hand_overs().size(), 1);
    journal.moves.modify("01", [](MoveRecord& stored) { stored.state = MoveState::cancelled; });
    EXPECT_TRUE(journal.moves.open_hand_overs().empty());
    EXPECT_TRUE(Journal(store, {"second"}).moves.open_hand_overs().empty());
}

TEST_F(Journals, AWorkerCannotBringBackAMoveThatWasCancelledInTheQueue) {
    auto workers = journal.moves.add(move("01", "a/x", "b/x"));
    journal.moves.modify("01", [](MoveRecord& record) { record.state = MoveState::cancelled; });
    workers.state = MoveState::planning;
    EXPECT_EQ(journal.moves.put(workers).state, MoveState::cancelled);
    EXPECT_TRUE(journal.moves.unfinished().empty());
}

TEST_F(Journals, ARecordInAnUnknownStateStopsItsReader) {
    journal.moves.add(move("01", "a/x", "b/x"));
    auto& text = store.objects["poolshift.journal"]["move/01"];
    text.replace(text.rfind("queued"), 1, "Q");
    EXPECT_TRUE(mentions(problem_of([&] { Journal(store, {"second"}); }).message, "move/01"));
}

}  // namespace
}  // namespace poolshift::testing
