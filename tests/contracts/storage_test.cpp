// The fakes and real Ceph pass the same tests.

#include "lib/ceph/open_image.hpp"
#include "tests/contracts/lab.hpp"
#include "tests/fakes/fake_ceph.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

struct Contract : ::testing::TestWithParam<bool> {
    std::unique_ptr<Storage> connect(const OnConnect& announce = {}) {
        return GetParam() ? ceph::open_storage(lab_clusters(), announce) : fake.connect(announce);
    }

    ImageRef create(const std::string& called) {
        return storage->create({{pool, called}, 1U << 20U, default_layout});
    }

    void write(const ImageRef& image, int value) {
        if (!GetParam()) return fake.put(image.id, 0, value);
        const ceph::Cluster cluster(image.pool.cluster, lab_clusters().at(image.pool.cluster));
        const ceph::Pool home(cluster, image.pool);
        ceph::OpenImage::writing(home, image.id).write(0, std::string(4096, char(value)));
    }

    World world;
    FakeCeph fake{world};
    std::unique_ptr<Storage> storage = connect();
    const PoolSpec pool{.name = "volumes"};
    const std::string name = unique_name();
};

TEST_P(Contract, AStoreCommitsOnlyOnTheExpectedRevisionAndListsInPages) {
    const auto store = GetParam() ? ceph::open_store(lab_clusters(), {.name = "poolshift"})
                                  : std::make_unique<FakeStore>(world);
    EXPECT_FALSE(store->get(name, "a/1"));
    EXPECT_TRUE(
        store->commit(name, {"", "1", {{"a/1", "x"}, {"a/2", "y"}, {"a/3", "z"}, {"b", "w"}}}));
    EXPECT_FALSE(store->commit(name, {"", "2", {{"a/1", "lost"}}}));
    EXPECT_TRUE(store->commit(name, {"1", "2", {}, {"a/2"}}));
    using Page = std::map<std::string, std::string>;
    EXPECT_EQ(store->list(name, "a/", "", 1), (Page{{"a/1", "x"}}));
    EXPECT_EQ(store->list(name, "a/", "a/1", 9), (Page{{"a/3", "z"}}));
}

TEST_P(Contract, ARenameCanBeRepeatedAndTakesNoOtherImagesName) {
    const auto image = create(name);
    create(name + "-taken");
    storage->rename(image, name, name + "-new");
    storage->rename(image, name, name + "-new");
    EXPECT_EQ(naming_of(*storage, image, name, name + "-new"), Naming::temporary);
    EXPECT_EQ(problem_of([&] { storage->rename(image, name + "-new", name + "-taken"); }).code,
              code::name_taken);
}

TEST_P(Contract, ATombstoneCanBeNeitherFoundNorCreatedAndGivesWayToARename) {
    const auto image = create(name);
    storage->remove_tombstone({pool, name});
    for (int times = 0; times < 2; ++times)
        storage->rename(image, name, name + "-new", Leave::tombstone);
    EXPECT_TRUE(storage->has_tombstone({pool, name}));
    EXPECT_FALSE(storage->find({pool, name}));
    EXPECT_EQ(problem_of([&] { create(name); }).code, code::name_taken);
    storage->rename(image, name + "-new", name, Leave::tombstone);
    EXPECT_EQ(storage->find({pool, name}), image);
    EXPECT_FALSE(storage->has_tombstone({pool, name}));
    storage->remove_tombstone({pool, name + "-new"});
    create(name + "-new");
}

TEST_P(Contract, ATrashedImageHasAnIdAndNoName) {
    const auto image = create(name);
    storage->trash(image, name, {});
    storage->trash(image, name, {});
    EXPECT_FALSE(storage->find({pool, name}));
    EXPECT_TRUE(storage->inspect(image).value_or(ImageInfo()).trashed);
    storage->purge(image, Deferment::keep);
    EXPECT_FALSE(storage->inspect(image));
}

TEST_P(Contract, AnImageThatIsBarredAndDeferredForEverGoesWithAPurge) {
    const auto image = create(name);
    storage->trash(image, name, until_purged);
    for (int times = 0; times < 2; ++times) storage->lock_retired(image);
    storage->restore(image, name);
    EXPECT_TRUE(storage->lock_owners(image).empty());
    storage->trash(image, name, until_purged);
    storage->lock_retired(image);
    storage->purge(image, Deferment::keep);
    EXPECT_FALSE(storage->inspect(image));
}

TEST_P(Contract, ABlocklistedClientCanChangeNothing) {
    const auto image = create(name);
    std::vector<CephClient> clients;
    const auto deposed = connect([&](const CephClient& client) { clients.push_back(client); });
    EXPECT_TRUE(deposed->inspect(image));
    storage->blocklist(clients);
    EXPECT_TRUE(storage->inspect(image));
    EXPECT_EQ(problem_of([&] { deposed->rename(image, name, name + "-new"); }).code,
              code::unreachable);
    EXPECT_EQ(storage->find({pool, name}), image);
}

TEST_P(Contract, AClaimChangesOnlyFromWhatWasRead) {
    const auto image = create(name);
    EXPECT_EQ(storage->read_claim(image), "");
    EXPECT_TRUE(storage->swap_claim(image, "", "one"));
    EXPECT_FALSE(storage->swap_claim(image, "", "lost"));
    EXPECT_TRUE(storage->swap_claim(image, "one", "two"));
    EXPECT_EQ(connect()->read_claim(image), "two");
    EXPECT_TRUE(storage->swap_claim(image, "two", ""));
    EXPECT_EQ(storage->read_claim(image), "");
    EXPECT_EQ(storage->read_claim({image.pool, "gone"}), "");
}

TEST_P(Contract, AnImageIsListedUntilItIsRemovedAndARemovalCanBeRepeated) {
    const auto image = create(name);
    EXPECT_TRUE(storage->exists(pool) && storage->may_write(pool, {}) &&
                storage->may_read(pool, {}));
    EXPECT_EQ(storage->listed_among(pool, {name, name + "-not"}), std::set{name});
    EXPECT_FALSE(storage->unfit_for_images(pool, "") || storage->unfit_to_move({pool, name}));
    EXPECT_TRUE(storage->watchers(image).empty() && storage->live_watchers(image).empty());
    EXPECT_TRUE(storage->children(image).empty());
    for (int times = 0; times < 2; ++times) storage->remove({pool, name});
    EXPECT_FALSE(storage->inspect(image));
    EXPECT_TRUE(storage->listed_among(pool, {name}).empty());
}

TEST_P(Contract, TheSizeAndTheSettingsAreWhatWasLastSet) {
    const auto image = create(name);
    storage->resize(image, 3U << 20U);
    storage->configure(image, {{{"a", "1"}, {"b", "2"}}, 5});
    const ImageSettings last{{{"b", "3"}}};
    storage->configure(image, last);
    EXPECT_EQ(storage->inspect(image).value().size, 3U << 20U);
    EXPECT_EQ(storage->inspect(image).value().settings, last);
}

TEST_P(Contract, ASnapshotKeepsItsIdAndItsDataUnderAnotherName) {
    const auto image = create(name);
    write(image, 1);
    const auto id = storage->create_snapshot(image, "first");
    EXPECT_EQ(problem_of([&] { storage->create_snapshot(image, "first"); }).code, code::name_taken);
    auto snapshot = storage->inspect(image).value().snapshots.at(0);
    snapshot.name = "kept";
    snapshot.is_protected = true;
    storage->relabel_snapshot(image, snapshot);
    EXPECT_EQ(storage->inspect(image).value().snapshots, std::vector{snapshot});
    write(image, 2);
    EXPECT_TRUE(storage->compare({image, id, image}, ignore_progress));
    storage->roll_back(image, "kept");
    EXPECT_FALSE(storage->compare({image, id, image}, ignore_progress));
    for (int times = 0; times < 2; ++times) storage->remove_snapshot(image, id, StaleLock::take);
    EXPECT_TRUE(storage->inspect(image).value().snapshots.empty());
}

TEST_P(Contract, EveryComparisonSeesAWriteUntilAPassHasCopiedIt) {
    const HeadPass pass{create(name), create(name + "-copy")};
    const JobSides sides{pass.source, DiskFormat::raw, pass.destination};
    const auto findings = [&] {
        return std::vector{
            storage
                ->compare({.source = pass.source, .destination = pass.destination}, ignore_progress)
                .has_value(),
            storage
                ->compare(
                    {.source = pass.source, .destination = pass.destination, .exhaustive = true},
                    ignore_progress)
                .has_value(),
            !storage->differences(sides, std::nullopt, ignore_progress).empty(),
            storage->disks_differ(sides, pass.source, 0, ignore_progress)};
    };
    Versions versions;
    for (const int value : {1, 2}) {
        const auto before = storage->version_digest(pass.source, ignore_progress);
        write(pass.source, value);
        EXPECT_NE(storage->version_digest(pass.source, ignore_progress), before);
        EXPECT_EQ(findings(), std::vector(4, true));
        EXPECT_FALSE(storage->change_ages(pass, versions, ignore_progress).empty());
        const auto sweep = storage->sweep_copy(pass.destination, ignore_progress);
        EXPECT_EQ(storage->copy_head(
                      {.source = pass.source, .destination = pass.destination, .sweep = &sweep},
                      versions, ignore_progress),
                  storage->version_digest(pass.source, ignore_progress));
        EXPECT_EQ(findings(), std::vector(4, false));
        EXPECT_TRUE(storage->change_ages(pass, versions, ignore_progress).empty());
    }
    EXPECT_GT(storage->cost_of_sweep(pass.source).objects, 0U);
    EXPECT_FALSE(storage->has_unmapped_object(pass.destination, ignore_progress));
}

TEST_P(Contract, OnlyAWriteAfterTheStampCountsAsALaterOne) {
    const JobSides sides{create(name), DiskFormat::raw, create(name + "-copy")};
    const auto before = storage->time_of_day();
    world.sleep(Millis(1));
    write(sides.target, 1);
    const auto stamp = storage->last_write(sides.target, DiskFormat::raw);
    EXPECT_TRUE(before < stamp && stamp <= storage->time_of_day());
    EXPECT_TRUE(storage->disks_differ(sides, sides.top, before, ignore_progress));
    EXPECT_FALSE(storage->disks_differ(sides, sides.top, stamp, ignore_progress));
}

TEST_P(Contract, ANewOverlayHoldsNothingAndMergingItChangesNothing) {
    const auto base = create(name);
    write(base, 1);
    const auto before = storage->version_digest(base, ignore_progress);
    const ImageSpec spec{pool, name + "-overlay"};
    const auto overlay = storage->create_overlay(spec, storage->inspect(base).value().size, {});
    const auto digest = storage->prepare_digest(overlay)();
    EXPECT_FALSE(storage->overlay_is_ahead(overlay, base));
    EXPECT_TRUE(storage->versions_in(overlay).pages.empty());
    storage->merge_overlay(overlay, base, ignore_progress);
    EXPECT_EQ(storage->version_digest(base, ignore_progress), before);
    EXPECT_EQ(connect()->prepare_digest(overlay)(), digest);
    for (int times = 0; times < 2; ++times) storage->remove_overlay(spec);
    EXPECT_FALSE(storage->find(spec));
}

TEST(Connections, KeepAnObjectMapValidAfterATimeout) {
    const ceph::Cluster cluster("ceph", lab_clusters().at("ceph"));
    EXPECT_EQ(cluster.setting("rbd_invalidate_object_map_on_timeout"), "false");
}

INSTANTIATE_TEST_SUITE_P(, Contract, ::testing::Bool(),
                         [](const auto& one) { return one.param ? "Ceph" : "Fake"; });

}  // namespace
}  // namespace poolshift::testing
