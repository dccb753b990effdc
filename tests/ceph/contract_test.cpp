// The fakes and real Ceph pass the same tests.

#include "tests/ceph/lab.hpp"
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
        return storage->create({{pool, called}, 1U << 20U, {61, 1U << 22U, 1U << 22U, 1}});
    }

    World world;
    FakeCeph fake{world};
    std::unique_ptr<Storage> storage = connect();
    const PoolSpec pool{.name = "volumes"};
    const std::string name = unique_name();
};

TEST_P(Contract, AStoreCommitsOnlyOnTheExpectedRevisionAndListsInPages) {
    const auto store = GetParam() ? ceph::open_store(lab_clusters(), "poolshift")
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
    for (int times = 0; times < 2; ++times) storage->bar_writes(image);
    storage->restore(image, name);
    EXPECT_TRUE(storage->lock_owners(image).empty());
    storage->trash(image, name, until_purged);
    storage->bar_writes(image);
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
    storage->write_note(image, "a", "note");
    EXPECT_TRUE(storage->swap_claim(image, "two", ""));
    EXPECT_EQ(storage->read_claim(image), "");
    EXPECT_EQ(connect()->read_note(image, "a"), "note");
    EXPECT_EQ(storage->read_note(image, "b"), "");
    storage->write_note(image, "a", "");
    EXPECT_EQ(storage->read_note(image, "a"), "");
    storage->write_note({image.pool, "gone"}, "a", "note");
    EXPECT_EQ(storage->read_note({image.pool, "gone"}, "a"), "");
}

INSTANTIATE_TEST_SUITE_P(, Contract, ::testing::Bool(),
                         [](const auto& one) { return one.param ? "Ceph" : "Fake"; });

}  // namespace
}  // namespace poolshift::testing
