#include "poolshift/cutover/rescue.hpp"
#include "coordinator/move/recover/claims.hpp"
#include "tests/fakes/fake_ceph.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

/// A fenced source with 1 in its first block, an overlay with 2 there, and a QEMU that is silent.
struct Rescuing : ::testing::Test {
    Rescuing() {
        ceph.put(request.source.id, 0, 1);
        ceph.images[request.overlay.id].clusters[0] = 2;
        ceph.images[request.overlay.id].written = world.now();
        ceph.images[request.source.id].watchers["qemu"] = world.now() + seconds(30);
        StoredClaim::create(*agent, request);
        fence(*agent, request);
        claim = StoredClaim::read(*agent, request);
        note(DataIn::overlay, 0);
    }

    void note(DataIn data, std::uint64_t synced_at) {
        const auto self = agent->self("ceph");
        claim.value().change(*agent, [&](Claim& stored) {
            stored.data = data;
            stored.synced_at = synced_at;
            stored.clients = {self};
        });
    }

    void commit() {
        ceph.images[request.destination.id].head[0] = 2;
        note(DataIn::switching, agent->time_of_day());
        claim.value().change(*agent, [&](Claim& stored) {
            stored.overlay_versions = agent->prepare_digest(request.overlay)();
            stored.digest = agent->version_digest(request.source, ignore_progress);
        });
    }

    /// As the guest, through a block copy that is still there.
    void write_to_both(int value) {
        auto& overlay = ceph.images[request.overlay.id];
        overlay.clusters[0] = ceph.images[request.destination.id].head[0] = value;
        ++overlay.version;
    }

    Claim rescue(std::optional<DataIn> verdict = {}) {
        return Rescue{*ceph.connect(), world, effects, verdict}.run(request).value();
    }

    int first_block_of(const char* name) { return ceph.named(ImageSpec::parse(name))->head[0]; }

    World world;
    Effects effects;
    FakeCeph ceph{world};
    std::unique_ptr<Storage> agent = ceph.connect();
    CutoverRequest request{
        .move = "01",
        .disk = {"uuid", "vda"},
        .relocation = {ImageSpec::parse("slow/x"), {ImageSpec::parse("fast/x")}},
        .source = ceph.add(ImageSpec::parse("slow/x")),
        .destination = ceph.add(ImageSpec::parse("fast/poolshift-01-staging")),
        .overlay = ceph.add(ImageSpec::parse("slow/poolshift-01-overlay-1")),
        .watcher = "qemu",
        .terms = CutoverTerms{.overlay = {ImageSpec::parse("slow/poolshift-01-overlay-1")},
                              .tombstone = true}};
    std::optional<StoredClaim> claim;
};

TEST_F(Rescuing, MergesIntoTheSourceAndStopsTheAgentAndQemu) {
    EXPECT_EQ(rescue().data, DataIn::source);
    EXPECT_EQ(first_block_of("slow/x"), 2);
    EXPECT_TRUE(ceph.blocklist.contains("qemu"));
    EXPECT_EQ(problem_of([&] { note(DataIn::switching, 1); }).code, code::unreachable);
    EXPECT_EQ(problem_of([&] { claim.value().change(*ceph.connect(), [](Claim&) {}); }).code,
              code::claim_lost);
}

TEST_F(Rescuing, BlocklistsEveryWatcher) {
    ceph.images[request.overlay.id].watchers["qemu-too"] = world.now() + seconds(30);
    ceph.images[request.destination.id].watchers["stranger"] = Time::max();
    rescue();
    EXPECT_TRUE(ceph.blocklist.contains("qemu-too") && ceph.blocklist.contains("stranger"));
}

TEST_F(Rescuing, LeavesNoOverlayThatAGuestCouldBeGiven) {
    const auto& overlay = request.terms.overlay.image;
    rescue();
    EXPECT_EQ(ceph.named(overlay), nullptr);
    const auto storage = ceph.connect();
    EXPECT_EQ(find_overlay(*storage, overlay).second, request.overlay);
}

TEST_F(Rescuing, FromAfarWaitsUntilTheConnectionThatQemuIsOpeningCanBeBlocklisted) {
    claim.value().change(*agent, [](Claim& stored) { stored.opening = true; });
    const auto from_other_host = [&] {
        Rescue{*ceph.connect(), world, effects, {}, true}.run(request);
    };
    EXPECT_EQ(problem_of(from_other_host).code, code::guest_alive);
    EXPECT_TRUE(ceph.blocklist.empty());

    ceph.images[request.destination.id].watchers["qemu-too"] = world.now() + seconds(30);
    from_other_host();
    EXPECT_TRUE(ceph.blocklist.contains("qemu-too"));
}

TEST_F(Rescuing, TouchesNothingWhileQemuAnswers) {
    ceph.images[request.source.id].watchers["qemu"] = Time::max();
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::guest_alive);
    EXPECT_TRUE(ceph.blocklist.empty());
    note(DataIn::switching, 1);
}

TEST_F(Rescuing, GoesForwardIfTheSourcesPoolIsFull) {
    ceph.images[request.source.id].head[1] = 7;
    ceph.full_pool = request.source.pool;
    ceph.full_until = Time::max();
    EXPECT_EQ(rescue().data, DataIn::destination);
    EXPECT_EQ(ceph.named(ImageSpec::parse("fast/x"))->head, (Blocks{2, 7}));
    EXPECT_EQ(ceph.named(ImageSpec::parse("slow/x")), nullptr);
}

TEST_F(Rescuing, KeepsTheDestinationIfTheOverlayHasTheVersionsOfTheCommitPoint) {
    commit();
    ceph.put(request.destination.id, 0, 3);
    EXPECT_EQ(rescue().data, DataIn::destination);
    EXPECT_EQ(first_block_of("fast/x"), 3);
}

TEST_F(Rescuing, AsksAnOperatorIfTheGuestRanThroughItsSwitchWhateverTheClockSays) {
    commit();
    write_to_both(3);
    ceph.clock_error = -seconds(60);
    ceph.put(request.destination.id, 1, 4);
    const auto problem = problem_of([&] { rescue(); });
    EXPECT_EQ(problem.code, code::images_diverged);
    EXPECT_TRUE(mentions(problem.message, "the overlay at 20"));
    EXPECT_EQ(ceph.images[request.source.id].head[0], 1);
}

TEST_F(Rescuing, TakesAnUnchangedOverlayForNoProofOfASourceThatHasChanged) {
    commit();
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(ceph.named(ImageSpec::parse("fast/x")), nullptr);
}

TEST_F(Rescuing, KeepsNoDestinationThatLagsBehindACopyInTheBackground) {
    commit();
    claim.value().change(*agent, [](Claim& stored) { stored.overlay_versions.reset(); });
    ceph.images[request.destination.id].head[0] = 1;
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
}

TEST_F(Rescuing, NeedsNoOperatorIfBothSidesHaveWhatTheGuestWroteAfterTheCommitPoint) {
    commit();
    write_to_both(3);
    EXPECT_EQ(rescue().data, DataIn::destination);
    EXPECT_EQ(first_block_of("fast/x"), 3);
}

TEST_F(Rescuing, KnowsByQemusLockThatNobodyHasPivoted) {
    note(DataIn::overlay, agent->time_of_day());
    ceph.images[request.source.id].lock_owner = "qemu";
    ceph.put(request.destination.id, 0, 3);
    EXPECT_EQ(rescue().data, DataIn::source);
    EXPECT_EQ(first_block_of("slow/x"), 2);
}

TEST_F(Rescuing, TakesAMirrorThatLagsForAPivotOnlyIfItsAgentCannotTell) {
    claim.value().change(*agent, [](Claim& stored) { stored.request.overlay = {}; });
    note(DataIn::source, agent->time_of_day());
    ceph.put(request.destination.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    agent = ceph.connect();
    const Rescue by_its_agent{*agent, world, effects, {}, false, true};
    EXPECT_EQ(by_its_agent.run(request).value_or(Claim{}).holder, Holder::nobody);
    EXPECT_EQ(first_block_of("slow/x"), 1);
}

TEST_F(Rescuing, GivesTheVolumeItsNameWhateverItsImageIsCalled) {
    agent->rename(request.source, MoveNames("01").fenced(), "mine");
    rescue();
    EXPECT_EQ(first_block_of("slow/x"), 2);
    EXPECT_TRUE(ceph.tombstones.empty());
}

TEST_F(Rescuing, ACoordinatorRefusesAClaimThatNamesOtherImagesThanItsJournal) {
    MoveRecord move{.id = "01",
                    .request = {request.relocation.from},
                    .route = {.source = request.source, .destination = request.relocation.to},
                    .copy = {.destination_id = request.destination.id}};
    claim.value().change(*agent, [](Claim& stored) { stored.request.attempt = 1; });
    EXPECT_TRUE(claim_of(*agent, move));
    const auto other = ceph.add(ImageSpec::parse("slow/other"));
    for (const auto image : {&CutoverRequest::destination, &CutoverRequest::overlay}) {
        const auto right = request.*image;
        claim.value().change(*agent, [&](Claim& stored) { stored.request.*image = other; });
        EXPECT_EQ(problem_of([&] { claim_of(*agent, move); }).code, code::bad_record);
        claim.value().change(*agent, [&](Claim& stored) { stored.request.*image = right; });
    }
}

TEST_F(Rescuing, AsksAnOperatorIfSomeoneMayHavePivotedByHand) {
    note(DataIn::overlay, agent->time_of_day());
    ceph.put(request.destination.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(ceph.images[request.source.id].head[0], 1);
    EXPECT_EQ(rescue(DataIn::destination).data, DataIn::destination);
    EXPECT_EQ(first_block_of("fast/x"), 3);
}

TEST_F(Rescuing, NeverMergesOverASourceThatMayBeNewer) {
    note(DataIn::leaving, agent->time_of_day());
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(ceph.images[request.source.id].head[0], 3);
}

TEST_F(Rescuing, TakesQemusCommitForPivotedOnlyIfItsAgentCannotTell) {
    note(DataIn::leaving, 0);
    claim.value().change(*agent, [](Claim& stored) { stored.committing = true; });
    ceph.images[request.source.id].lock_owner = "qemu";
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(ceph.images[request.source.id].head[0], 3);
    agent = ceph.connect();
    Rescue{*agent, world, effects, {}, false, true}.run(request);
    EXPECT_EQ(first_block_of("slow/x"), 2);
}

TEST_F(Rescuing, FinishesAnEarlierRescuersMerge) {
    note(DataIn::leaving, 0);
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(rescue().data, DataIn::source);
    EXPECT_EQ(first_block_of("slow/x"), 2);
}

TEST_F(Rescuing, DoesNotMergeAnOverlayThatTheGuestHasLeft) {
    note(DataIn::source, agent->time_of_day());
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(rescue().data, DataIn::source);
    EXPECT_EQ(first_block_of("slow/x"), 3);
}

TEST_F(Rescuing, DoesNotUndoWritesThatFollowedACommitByHand) {
    ceph.put(request.source.id, 0, 3);
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(rescue(DataIn::source).data, DataIn::source);
    EXPECT_EQ(first_block_of("slow/x"), 3);
}

TEST_F(Rescuing, NoNewCutoverBeginsOverAnOverlayThatHoldsWrites) {
    request.move = "02";
    EXPECT_TRUE(mentions(problem_of([&] { StoredClaim::create(*agent, request); }).remedy,
                         "poolshift recover 01"));
}

TEST_F(Rescuing, MergesNoOverlayPastSomeonesSnapshot) {
    claim.value().change(*agent, [](Claim& stored) { stored.on_snapshot = true; });
    EXPECT_EQ(problem_of([&] { rescue(); }).code, code::images_diverged);
    EXPECT_EQ(ceph.images[request.source.id].head[0], 1);
}

}  // namespace
}  // namespace poolshift::testing
