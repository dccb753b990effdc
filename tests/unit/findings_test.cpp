// The audit's rules that are hard to reach in the lab.

#include <algorithm>
#include <utility>

#include "tests/fakes/large_fleet.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

struct Findings : ::testing::Test {
    std::vector<std::string> codes() const {
        std::vector<std::string> all;
        for (const auto& diagnosis : diagnose(facts)) all.push_back(diagnosis.finding.code);
        return all;
    }

    using Codes = std::vector<std::string>;
    Facts facts = healthy_fleet(2, 1);
    std::vector<SurveyedImage>& images = facts.survey.pools[0].images;
    Domain& guest = facts.hosts[0].domains[0];
};

TEST_F(Findings, ALiveMigrationIsNotTwoWritersButASplitBrainIs) {
    facts.hosts[1].domains.push_back(guest);
    images[0].watchers.emplace_back("other");
    EXPECT_EQ(codes(), Codes{"two-writers"});
    guest.state = DomainState::paused;
    EXPECT_EQ(codes(), Codes{});
}

TEST_F(Findings, AParentThatCannotBeAskedIsUnknownAndOneThatIsGoneIsCritical) {
    images[0].ancestry_error = Problem{code::no_access, ""};
    EXPECT_EQ(diagnose(facts).at(0).finding.severity, Severity::unknown);
    images[0].broken = Problem{code::missing_parent, ""};
    EXPECT_EQ(diagnose(facts).at(0).finding.severity, Severity::critical);
    EXPECT_TRUE(passes(diagnose(facts).at(0), {.domains = {guest.name}}));
}

TEST_F(Findings, TwoWritersShowForEitherOfThemAndWhileTheImageWaitsToBeMoved) {
    facts.hosts[1].domains.emplace_back(guest).name = "second";
    images[0].watchers.emplace_back("other");
    facts.journal.moves = {{.route = {.source = {{.name = "volumes"}, images[0].id}}}};
    EXPECT_EQ(codes(), Codes{"two-writers"});
    EXPECT_TRUE(passes(diagnose(facts).at(0), {.domains = {"second"}}));
    EXPECT_FALSE(passes(diagnose(facts).at(0), {.domains = {"third"}}));
}

TEST_F(Findings, AGuestOnALocalOverlayWouldRestartOnAStaleOrMissingImage) {
    auto& live = *std::ranges::find(guest.disks, Definition::live, &Disk::definition);
    live.backing = {std::exchange(live.source, {})};
    EXPECT_EQ(codes(), Codes{"xml-mismatch"});
    auto& defined = *std::ranges::find(guest.disks, Definition::persistent, &Disk::definition);
    defined.source = {};
    defined.backing = {{"volumes/gone"}};
    EXPECT_EQ(codes(), Codes{"missing-image"});
}

TEST_F(Findings, AnImageThatCinderRenamedUnderItsGuestGetsItsNameBack) {
    const auto name = images[0].name;
    images[0].name += ".deleted";
    ASSERT_EQ(codes(), Codes{"renamed-image-in-use"});
    const auto mends = diagnose(facts)[0].mends;
    ASSERT_EQ(mends.size(), 1);
    EXPECT_EQ(mends[0].kind, Mend::Kind::rename_back);
    EXPECT_EQ(mends[0].name, name);
    images[0].trashed = true;
    ASSERT_EQ(codes(), Codes{"trashed-image-in-use"});
    EXPECT_EQ(diagnose(facts)[0].mends.at(0).name, name);
}

TEST_F(Findings, AnOverdueAuditIsUnknown) {
    AuditReport report;
    note_age(report, Time(std::chrono::hours(5)), std::chrono::hours(2));
    EXPECT_EQ(report.status, Severity::ok);
    note_age(report, Time(std::chrono::hours(7)), std::chrono::hours(2));
    EXPECT_EQ(report.status, Severity::unknown);
}

TEST_F(Findings, NothingIsCalledMissingOrStrayForWantOfAnAnswer) {
    facts.hosts[1] = {"host-1", Problem{}};
    EXPECT_EQ(codes(), Codes{"host-unreachable"});
    facts.survey.pools = {{{.name = "volumes"}, Problem{}}};
    EXPECT_EQ(codes(), (Codes{"host-unreachable", "pool-unreachable"}));
}

TEST_F(Findings, AStaleCopyIsNotSetAsideWhileAHostCannotBeAsked) {
    images[0].trashed = true;
    EXPECT_EQ(diagnose(facts).at(0).mends.size(), 1U);
    facts.hosts[1] = {"host-1", Problem{}};
    EXPECT_TRUE(diagnose(facts).at(0).mends.empty());
}

TEST_F(Findings, AGuestIsNotPointedAtAnEarlierVolumeOfTheSameName) {
    guest.disks = {{Definition::persistent, "vda", {"volumes/old"}}};
    images[0].watchers.clear();
    images[0].lock_owners.clear();
    const PoolSpec pool{.name = "volumes"};
    facts.journal.retired = {{.name = {pool, "old"},
                              .location = {{pool, images[0].name}},
                              .successor = {pool, images[0].id}}};
    EXPECT_EQ(diagnose(facts).at(0).mends.size(), 1U);
    facts.journal.retired[0].guarded = false;
    EXPECT_EQ(codes(), Codes{"missing-image"});
    EXPECT_TRUE(diagnose(facts).at(0).mends.empty());
}

TEST_F(Findings, AFencedSourceIsNeverCleanedUp) {
    images.push_back({"id", MoveNames("1a").retired("poolshift-volume")});
    EXPECT_EQ(codes(), Codes{"leftover"});
    EXPECT_TRUE(diagnose(facts).at(0).mends.empty());
}

}  // namespace
}  // namespace poolshift::testing
