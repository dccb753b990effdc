#include "coordinator/fleet/absence.hpp"

#include <fmt/core.h>

#include "coordinator/batch/scheduler.hpp"
#include "coordinator/fleet/returns.hpp"
#include "coordinator/fleet/sightings.hpp"
#include "coordinator/journal/backup.hpp"
#include "tests/fakes/fake_ceph.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Paths = std::vector<std::string>;
using std::chrono::seconds;

HostReport naming(const Paths& paths, Definition definition = Definition::persistent) {
    HostReport report{"b"};
    for (const auto& path : paths)
        report.domains.push_back(
            {.uuid = path, .name = "web", .disks = {{definition, "vda", {path}}}});
    return report;
}

struct Absence : ::testing::Test, Definitions {
    Absence() { journal.fleet.put_member({"b", Role::agent, "", "v", "v", 2, 3}); }

    std::vector<HostReport> inventory(const InventoryRequest& /*request*/) override { return {}; }
    void repoint(const std::string& /*host*/, const RepointRequest& request) override {
        repointed[request.domain] = request.relocation.to.image.path();
    }

    void answers(const Paths& named, const Paths& asked_about = {}, Millis ago = {}) {
        world.sleep(seconds(1));
        auto report = naming(named);
        sightings.note(report, asked_about, world.now() - ago);
    }

    HostReport fails(const Paths& asked_about, Millis after = {}) {
        HostReport report{"b", Problem{code::unreachable, "down"}};
        const auto asked = world.now();
        world.sleep(after);
        sightings.note(report, asked_about, asked);
        return report;
    }

    /// Returns the copy.
    ImageRef miss(const std::string& from, const std::string& to) {
        const auto name = ImageSpec::parse(from);
        const ImageRef image{name.pool, ceph.names.contains(name) ? ceph.names[name] : from};
        ceph.names.erase(name);
        auto copy = ceph.add(ImageSpec::parse(to));
        journal.hosts.put_missed({journal.moves.new_id(world.now()),
                                  name,
                                  image,
                                  {ImageSpec::parse(to)},
                                  copy,
                                  {"b", "c"}});
        return copy;
    }

    void returns(const HostReport& report) {
        learn_missed_moves(report, journal.hosts.missed_by("b"),
                           {journal, *this, *ceph.connect(), world});
    }

    World world;
    FakeStore store{world};
    FakeCeph ceph{world};
    Journal journal{store, {"leader"}};
    Sightings sightings{journal.hosts, world};
    std::map<std::string, std::string> repointed;
};

TEST_F(Absence, AHostHoldsUpEveryImageUntilItHasListedItsDomainsAndThenOnlyItsOwn) {
    answers({"a/x"}, {"a/x"});
    EXPECT_TRUE(awaited_host({fails({"a/y"})}));
    answers({"a/x"});
    EXPECT_FALSE(awaited_host({fails({"a/y"})}));
    EXPECT_TRUE(
        mentions(awaited_host({fails({"a/x"})}).value_or(Problem{}).message, "web named a/x"));
    EXPECT_EQ(Journal(store, {"next"}).hosts.get("b").value().seen.disks.size(), 1U);
}

TEST_F(Absence, AListThatWasSlowToComeDoesNotUndoWhatAMoveHasSeenSince) {
    answers({});
    answers({"a/x"}, {"a/x"});
    answers({}, {}, Millis(1500));
    EXPECT_TRUE(awaited_host({fails({"a/x"})}));
    answers({});
    EXPECT_FALSE(awaited_host({fails({"a/x"})}));
}

TEST_F(Absence, AHostThatTimesOutIsAskedAgainOnlyAboutItsOwnImages) {
    answers({"a/x"});
    fails({});
    EXPECT_FALSE(sightings.presumed("b", {"a/y"})) << "a refused connection costs nothing";
    fails({}, seconds(10));
    EXPECT_TRUE(sightings.presumed("b", {"a/y"}));
    EXPECT_FALSE(sightings.presumed("b", {"a/x"}) || sightings.presumed("b", {}));
    answers({"a/x"});
    EXPECT_FALSE(sightings.presumed("b", {"a/y"}));
}

TEST_F(Absence, ItsDisksTakeNoWorker) {
    answers({"a/x"});
    fails({});
    Unfinished jobs;
    for (const char* name : {"x", "y"})
        jobs.moves[name] = {.id = name, .request = {ImageSpec::parse(std::string("a/") + name)}};
    const Conditions conditions{.limits = {1, 1, 1}, .absent = sightings.awaited_paths()};
    EXPECT_EQ(schedule(jobs, conditions).start, Paths{"y"});
}

TEST_F(Absence, ARestoredJournalHasNoInventory) {
    answers({});
    const auto backup = make_backup(store, {}, world.now());
    FakeStore empty(world);
    restore_backup(empty, backup, {}, world.now());
    EXPECT_FALSE(Journal(empty, {"next"}).hosts.get("b"));
}

TEST_F(Absence, AReturningHostLearnsOfMoreMovesThanTheGuardLists) {
    constexpr std::size_t moves = 2500;
    for (std::size_t move = 0; move < moves; ++move)
        miss(fmt::format("a/{}", move), fmt::format("b/{}", move));
    miss("b/0", "c/0");
    returns(naming({"a/0", "a/2499", "a/other"}));
    EXPECT_EQ(repointed, (decltype(repointed){{"a/0", "c/0"}, {"a/2499", "b/2499"}}));
    EXPECT_EQ(Journal(store, {"next"}).hosts.count_missed(),
              (std::map<std::string, std::size_t>{{"c", moves + 1}}));
}

TEST_F(Absence, ASourceThatWasWrittenToMeanwhileMayBeTheGoodCopy) {
    answers({});
    const auto name = ImageSpec::parse("a/x");
    const auto source = ceph.add(name);
    miss("a/x", "a/x");
    Retired retired{journal.hosts.missed_by("b").at(0).move, name, source};
    retired.digest =
        retired.digest_with({}, ceph.connect()->version_digest(source, ignore_progress));
    journal.retired.put(retired);
    ceph.put(source.id, 0, 1);
    returns(naming({"a/x"}));
    EXPECT_TRUE(mentions(journal.hosts.get("b").value().notes.at(0), "newest data"));
}

TEST_F(Absence, ADefinitionIsMendedOnceItsAgentHasTakenTheOverlayOutOfIt) {
    answers({});
    miss("a/x", "b/x");
    auto report = naming({"a/poolshift-01-overlay-1"});
    report.domains.at(0).disks.at(0).backing = {{"a/x"}};
    report.cutovers = {"01"};
    EXPECT_THROW(returns(report), Error);
    returns(naming({"a/x"}));
    EXPECT_EQ(repointed, (decltype(repointed){{"a/x", "b/x"}}));
}

TEST_F(Absence, WhatIsInDoubtIsReportedAndLeft) {
    answers({});
    miss("a/twice", "b/first");
    ceph.add(ImageSpec::parse("a/twice"));
    miss("a/twice", "b/second");
    miss("a/deleted", "b/deleted");
    ceph.names.erase(ImageSpec::parse("b/deleted"));
    miss("a/back", "b/back");
    miss("b/back", "a/back");
    miss("a/open", "b/open");
    auto report = naming({"a/twice", "a/deleted", "a/back"});
    report.domains.push_back(naming({"a/open"}, Definition::live).domains.at(0));
    returns(report);
    EXPECT_TRUE(repointed.empty());
    const auto notes = journal.hosts.get("b").value().notes;
    ASSERT_EQ(notes.size(), 3U);
    EXPECT_TRUE(mentions(notes[0], "several volumes"));
    EXPECT_TRUE(mentions(notes[1], "removed or replaced"));
    EXPECT_TRUE(mentions(notes[2], "the guest runs"));
}

}  // namespace
}  // namespace poolshift::testing
