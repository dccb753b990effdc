// What poolshift does to an image's header and names past librbd, checked against librbd.

#include <gtest/gtest.h>

#include "lib/ceph/data/allocation.hpp"
#include "lib/ceph/metadata.hpp"
#include "lib/ceph/open_image.hpp"
#include "poolshift/support/units.hpp"
#include "tests/contracts/lab.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using ceph::Image;
using ceph::OpenImage;

TEST(UsedBytes, OfALargeImageWithNoObjectMapComeFromASampleAndAreNotTooFew) {
    constexpr std::uint64_t object = 4 * kib;
    constexpr std::uint64_t data = 3000 * object;
    Lab lab;
    const ImageSpec name{lab.slow.spec(), unique_name()};
    const auto image =
        lab.storage->create({name, 20'000 * object, {RBD_FEATURE_LAYERING, object, object, 1}});
    EXPECT_EQ(lab.storage->used_bytes(image, false), 0);
    OpenImage::writing(lab.slow, image.id).write(5000 * object, std::vector<char>(data, 1));
    const auto used = lab.storage->used_bytes(image, false);
    // A count of every object would be exact.
    EXPECT_GT(used, data);
    EXPECT_LT(used, data * 12 / 10);
    lab.storage->remove(name);
}

TEST(Rename, ThatWasTornIsFinishedOrUndone) {
    Lab lab;
    for (const bool nameless : {false, true}) {
        for (const bool forward : {true, false}) {
            const auto name = unique_name();
            const auto other = name + "-new";
            const auto image = lab.storage->create(
                {{lab.fast.spec(), name}, mib, {RBD_FEATURES_DEFAULT, mib, mib, 1}});
            nameless ? ceph::remove_name(lab.fast, name)
                     : ceph::add_name(lab.fast, other, image.id);
            ASSERT_EQ(naming_of(*lab.storage, image, name, other), Naming::torn);
            const auto& wanted = forward ? other : name;
            lab.storage->rename(image, forward ? name : other, wanted);
            EXPECT_EQ(naming_of(*lab.storage, image, name, other),
                      forward ? Naming::temporary : Naming::permanent);
            rbd_image_t opened = nullptr;
            ASSERT_EQ(rbd_open_read_only(lab.fast.get(), wanted.c_str(), &opened, nullptr), 0);
            rbd_close(opened);
        }
    }
}

TEST(Overlay, CarriesTheVersionsAndIsRemovedQuicklyHoweverLargeItsDisk) {
    Lab lab;
    const ImageSpec name{lab.fast.spec(), unique_name()};
    Versions versions;
    for (const std::uint64_t object : {0U, 511U, 4'000'000U}) versions.set(object, object + 1);
    const auto overlay = lab.storage->create_overlay(name, 16 * tib, versions);
    EXPECT_GT(lab.storage->inspect(overlay).value().size, 16 * tib);
    EXPECT_EQ(lab.storage->versions_in(overlay).pages, versions.pages);
    const auto header = Image::read(lab.fast, overlay.id);
    OpenImage::writing(lab.fast, overlay.id).write(gib, std::string_view("x"));
    lab.storage->remove_overlay(name);
    EXPECT_FALSE(lab.storage->find(name) || Image::try_read(lab.fast, overlay.id));
    EXPECT_TRUE(lab.storage->listed_among(name.pool, {name.name}).empty());
    EXPECT_EQ(ceph::probe_objects(header, ceph::IndexSet::below(1000)).count(), 0U);
}

/// Asks librbd for what `inspect` reads from the header.
ImageInfo info_from_librbd(const ceph::Pool& pool, const std::string& id) {
    const auto opened = OpenImage::reading(pool, id);
    auto* image = opened.get();
    std::array<char, 256> text{};
    auto length = text.size();
    rbd_get_name(image, text.data(), &length);
    ImageInfo info{.name = text.data(), .size = opened.size()};
    rbd_image_info_t stat{};
    rbd_stat(image, &stat, sizeof stat);
    info.layout.object_size = stat.obj_size;
    rbd_get_features(image, &info.layout.features);
    info.layout.features &= RBD_FEATURES_DEFAULT;
    rbd_get_stripe_unit(image, &info.layout.stripe_unit);
    rbd_get_stripe_count(image, &info.layout.stripe_count);
    std::array<rbd_snap_info_t, 8> snapshots{};
    int room = snapshots.size();
    for (const auto& one :
         std::span(snapshots).first(std::size_t(rbd_snap_list(image, snapshots.data(), &room)))) {
        int is_protected = 0;
        rbd_snap_is_protected(image, one.name, &is_protected);
        info.snapshots.push_back({one.id, one.name, one.size, is_protected != 0});
    }
    rbd_snap_list_end(snapshots.data());
    length = text.size();
    if (rbd_metadata_get(image, "key", text.data(), &length) == 0)
        info.settings.meta["key"] = text.data();
    if (std::uint64_t limit = 0; rbd_snap_get_limit(image, &limit) == 0 && limit != UINT64_MAX)
        info.settings.snapshot_limit = limit;
    rbd_trash_image_info_t entry{};
    info.trashed = rbd_trash_get(pool.get(), id.c_str(), &entry) == 0;
    rbd_trash_get_cleanup(&entry);
    rbd_group_info_t group{};
    rbd_get_group(image, &group, sizeof group);
    info.grouped = group.pool != -1;
    rbd_group_info_cleanup(&group, sizeof group);
    return info;
}

TEST(Inspect, AgreesWithLibrbdAfterEachChangeOfAnImage) {
    Lab lab;
    auto name = unique_name();
    const auto image = lab.storage->create(
        {{lab.fast.spec(), name}, mib, {RBD_FEATURES_DEFAULT, mib, 64 * kib, 3}});
    const auto other = ceph::open_storage(lab_clusters());
    const auto group = unique_name();
    auto* pool = lab.fast.get();
    Snapshot snapshot{.name = "renamed", .is_protected = true};
    const std::vector<std::function<void()>> changes{
        [&] { other->resize(image, 2 * mib); },
        [&] { snapshot.id = other->create_snapshot(image, "one"); },
        [&] { other->relabel_snapshot(image, snapshot); },
        [&] { other->configure(image, {{{"key", "value"}}}); },
        [&] { other->configure(image, {{{"key", "value"}}, 5}); },
        [&] { other->rename(image, name, name + "-new"); },
        [&] { other->rename(image, name + "-new", name); },
        [&] { other->remove_snapshot(image, snapshot.id, StaleLock::take); },
        [&] {
            rbd_update_features(OpenImage::writing(lab.fast, image.id).get(), RBD_FEATURE_FAST_DIFF,
                                0);
        },
        [&] {
            rbd_group_create(pool, group.c_str());
            rbd_group_image_add(pool, group.c_str(), pool, name.c_str());
        },
        [&] { rbd_group_remove(pool, group.c_str()); },
        [&] { other->trash(image, name, {}); },
        [&] { other->restore(image, name); }};
    const auto facts = [](const ImageInfo& info) {
        return std::tuple(info.name, info.size, info.layout, info.snapshots, info.settings,
                          info.trashed, info.grouped);
    };
    for (const auto& change : changes) {
        const auto before = facts(lab.storage->inspect(image).value());
        change();
        const auto after = facts(lab.storage->inspect(image).value());
        EXPECT_TRUE(after == facts(info_from_librbd(lab.fast, image.id)));
        EXPECT_FALSE(after == before) << &change - changes.data();
    }
    other->remove({lab.fast.spec(), name});
    EXPECT_FALSE(lab.storage->inspect(image));
}

TEST(Purge, LeavesTheSnapshotsOfAnImageThatTheTrashStillDefers) {
    Lab lab;
    const auto name = unique_name();
    const auto image =
        lab.storage->create({{lab.fast.spec(), name}, mib, {RBD_FEATURES_DEFAULT, mib, mib, 1}});
    lab.storage->create_snapshot(image, "kept");
    lab.storage->trash(image, name, std::chrono::hours(1));
    EXPECT_EQ(problem_of([&] { lab.storage->purge(image, Deferment::keep); }).code, code::conflict);
    EXPECT_EQ(ceph::snapshots_of(lab.fast, image.id).size(), 1U);
}

}  // namespace
}  // namespace poolshift::testing
