// Random histories on real Ceph. RC_PARAMS sets the seed and the number of them.

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <atomic>
#include <random>

#include "lib/ceph/data/allocation.hpp"
#include "lib/ceph/data/object_view.hpp"
#include "lib/ceph/data/overlay.hpp"
#include "lib/ceph/metadata.hpp"
#include "lib/ceph/open_image.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/units.hpp"
#include "tests/contracts/lab.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using ceph::Image;
using ceph::OpenImage;
using Random = std::mt19937_64;

constexpr std::uint64_t largest = mib;

std::vector<char> content(const OpenImage& image) {
    std::vector<char> bytes(image.size());
    if (!bytes.empty()) image.read(0, bytes);
    return bytes;
}

/// A write, a discard or a resize. Half are aligned, so that whole objects come and go.
void change(const OpenImage& image, Random& random) {
    const std::uint64_t unit = random() % 2 == 0 ? 64 * kib : 512;
    const auto kind = random() % 8;
    if (kind == 0 || image.size() == 0) return image.resize(random() % (largest + 1) / unit * unit);
    const auto offset = random() % image.size() / unit * unit;
    const auto length = std::min(image.size() - offset, (random() % (200 * kib) / unit + 1) * unit);
    if (kind < 4) {
        ceph::check(rbd_discard(image.get(), offset, length), "discard");
        return;
    }
    std::vector<char> data(length);
    if (kind > 4) std::ranges::generate(data, [&] { return char(random()); });
    image.write(offset, data);
}

/// A source with a history, and a destination that the same passes as a move's bring level.
class History {
public:
    History(Lab& lab, std::uint64_t seed) : lab_(lab), storage_(*lab.storage), random_(seed) {
        const auto features = random_() % 4 == 0 ? RBD_FEATURE_LAYERING : RBD_FEATURES_DEFAULT;
        const bool striped = random_() % 3 == 0;
        layout_ = {features, 64 * kib, striped ? 16 * kib : 64 * kib, striped ? 3U : 1U};
        if (random_() % 2 == 0) {
            const auto parent = storage_.create({{lab.slow.spec(), unique_name()},
                                                 largest,
                                                 {RBD_FEATURES_DEFAULT, 128 * kib, 128 * kib, 1}});
            run(parent, 6);
            // Ceph clones no snapshot of size 0.
            if (storage_.inspect(parent).value().size == 0) storage_.resize(parent, largest);
            parent_ = {parent, storage_.create_snapshot(parent, "base")};
        }
        pass_.source =
            storage_.create({{lab.slow.spec(), unique_name()}, largest, layout_, "", parent_});
        const bool flatten = random_() % 3 == 0;
        pass_.destination = storage_.create(
            {{lab.fast.spec(), unique_name()}, 0, layout_, "", flatten ? std::nullopt : parent_});
    }

    void copy_and_check() {
        std::vector<SnapshotId> originals;
        for (auto count = random_() % 4; count > 0; --count) {
            run(pass_.source, random_() % 7);
            originals.push_back(storage_.create_snapshot(pass_.source, unique_name()));
        }
        run(pass_.source, random_() % 7);
        originals.push_back(no_snapshot);

        std::vector<SnapshotId> copies;
        for (const auto original : originals) {
            copy_by_objects(original);
            copies.push_back(original == no_snapshot
                                 ? no_snapshot
                                 : storage_.create_snapshot(pass_.destination, unique_name()));
        }
        check_content(originals, copies);
        check_fast_diff(copies);
        // A flatten loses what a snapshot inherits, if the head got that object without a copy-up.
        if (Image::read(lab_.fast, pass_.destination.id).parent() &&
            (layout_.features & RBD_FEATURE_DEEP_FLATTEN) != 0) {
            RC_ASSERT(rbd_flatten(OpenImage::writing(lab_.fast, pass_.destination.id).get()) == 0);
            check_content(originals, copies);
        }
        check_that_a_flipped_byte_is_found();
    }

private:
    void check_content(const std::vector<SnapshotId>& originals,
                       const std::vector<SnapshotId>& copies) {
        for (std::size_t index = 0; index < originals.size(); ++index) {
            const auto wanted =
                content(OpenImage::reading(lab_.slow, pass_.source.id, originals[index]));
            const bool same = wanted == content(OpenImage::reading(lab_.fast, pass_.destination.id,
                                                                   copies[index]));
            RC_ASSERT(same);
            std::vector<char> viewed(wanted.size());
            ceph::ObjectView(Image::read(lab_.fast, pass_.destination.id, copies[index]))
                .read(0, viewed);
            const bool viewed_alike = viewed == wanted;
            RC_ASSERT(viewed_alike);
            RC_ASSERT(!storage_.compare({pass_.source, originals[index], pass_.destination,
                                         copies[index], random_() % 2 == 0},
                                        ignore_progress));
        }
    }

    void run(const ImageRef& ref, std::uint64_t changes) {
        const auto image = OpenImage::writing(lab_.slow, ref.id);
        for (; changes > 0; --changes) change(image, random_);
    }

    /// The source changes under some passes and between them, and so does the destination.
    void copy_by_objects(SnapshotId snapshot) {
        const HeadPass pass{pass_.source, pass_.destination, random_() % 8 == 0 ? 64 * kib : 0,
                            snapshot};
        for (auto passes = random_() % 3; passes > 0; --passes) {
            try {
                storage_.copy_head(pass, versions_, [&](const PassProgress& /*progress*/) {
                    if (random_() % 16 == 0) run(pass_.source, 1);
                    if (random_() % 64 == 0) throw Error(code::interrupted, "as by a crash");
                });
            } catch (const Error& error) {
                if (error.code() != code::interrupted) throw;
            }
            run(pass_.source, random_() % 4);
            if (const auto destination = OpenImage::writing(lab_.fast, pass_.destination.id);
                random_() % 4 == 0 && destination.size() > 0)
                destination.write(random_() % destination.size(), std::string_view("x"));
        }
        // The agent's last pass follows a sweep of the copy, and the source changes in between.
        auto last = pass;
        const auto sweep = storage_.sweep_copy(pass_.destination, ignore_progress);
        run(pass_.source, random_() % 3);
        const auto source = Image::read(lab_.slow, pass_.source.id, snapshot);
        const auto copy = Image::read(lab_.fast, pass_.destination.id);
        if (source.size() == copy.size() && source.parent_overlap() >= copy.parent_overlap())
            last.sweep = &sweep;
        const auto digest = storage_.copy_head(last, versions_, ignore_progress);
        if (snapshot != no_snapshot) return;
        RC_ASSERT(digest == storage_.version_digest(pass_.source, ignore_progress));
        // With its versions lost, it is compared again, and no data is copied twice.
        Versions lost;
        std::atomic<std::uint64_t> written = 0;
        storage_.copy_head(pass, lost,
                           [&](const PassProgress& progress) { written = progress.bytes_written; });
        RC_ASSERT(written.load() == 0U || refills_zeros());
    }

    /// No checksum shows whether a hole that an earlier pass left has been filled since.
    bool refills_zeros() {
        const auto source = Image::read(lab_.slow, pass_.source.id);
        const auto bytes = content(OpenImage::reading(lab_.slow, pass_.source.id));
        return ceph::is_thick(source) && !std::ranges::search_n(bytes, 512, 0).empty();
    }

    /// The OSDs' copies go past librbd. Every object must be in the map all the same, and marked
    /// if it differs from the snapshot before.
    void check_fast_diff(const std::vector<SnapshotId>& copies) {
        const auto head = Image::read(lab_.fast, pass_.destination.id);
        if (!head.valid_fast_diff()) RC_ASSERT(layout_.features == RBD_FEATURE_LAYERING);
        if (!head.valid_fast_diff()) return;
        const auto listed = ceph::existing_objects(head);
        const auto present =
            ceph::probe_objects(head, ceph::IndexSet::below(ceph::Geometry(head).objects()));
        const auto earlier = copies.size() > 1 ? copies[copies.size() - 2] : no_snapshot;
        const auto marked = ceph::load_object_map(head).value().written;
        const ceph::DataObjects now(head);
        const ceph::DataObjects before(head.reread(earlier));
        for (auto object = present.next(0); object != ceph::IndexSet::none;
             object = present.next(object + 1)) {
            const std::array one{object};
            RC_ASSERT(listed.test(object));
            RC_ASSERT(marked.test(object) || now.versions(one) == before.versions(one));
        }
    }

    void check_that_a_flipped_byte_is_found() {
        const auto destination = OpenImage::writing(lab_.fast, pass_.destination.id);
        if (destination.size() == 0) return;
        const auto offset = random_() % destination.size();
        destination.write(offset, std::array{char(~content(destination).at(offset))});
        ceph::check(rbd_flush(destination.get()), "flush");
        RC_ASSERT(storage_
                      .compare({.source = pass_.source, .destination = pass_.destination},
                               ignore_progress)
                      .value_or(largest) == offset / (4 * kib) * (4 * kib));
    }

    Lab& lab_;
    Storage& storage_;
    Random random_;
    Layout layout_;
    std::optional<Parent> parent_;
    HeadPass pass_;
    Versions versions_;
};

TEST(Copier, MakesEverySnapshotAndTheHeadIdenticalAfterAnyHistory) {
    Lab lab;
    EXPECT_TRUE(rc::check([&] {
        const auto seed = *rc::gen::noShrink(
            rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>()));
        // RapidCheck reports only a second run, and a race need not fail twice.
        try {
            History(lab, seed).copy_and_check();
        } catch (const rc::detail::CaseResult& failure) {
            ADD_FAILURE() << failure.description;
            throw;
        } catch (const std::exception& failure) {
            ADD_FAILURE() << failure.what();
            throw;
        }
    }));
}

TEST(Copier, ReadsNothingThatACloneInheritsFromAParentThatHasMoved) {
    Lab lab;
    const Layout layout{RBD_FEATURES_DEFAULT, 64 * kib, 64 * kib, 1};
    std::vector<ImageRef> clones;
    for (const auto* pool : {&lab.slow, &lab.fast}) {
        const auto parent = lab.storage->create({{pool->spec(), unique_name()}, mib, layout});
        OpenImage::writing(*pool, parent.id).write(0, std::vector<char>(mib, 'p'));
        const Parent base{parent, lab.storage->create_snapshot(parent, "base")};
        clones.push_back(
            lab.storage->create({{pool->spec(), unique_name()}, mib, layout, "", base}));
    }
    OpenImage::writing(lab.slow, clones[0].id).write(0, std::string_view("own"));
    Versions versions;
    PassProgress last;
    lab.storage->copy_head({clones[0], clones[1]}, versions,
                           [&](const auto& progress) { last = progress; });
    EXPECT_EQ(last.objects_compared, 1U);
    EXPECT_FALSE(lab.storage->compare(
        {.source = clones[0], .destination = clones[1], .exhaustive = true}, ignore_progress));
}

/// A clone of a full parent of 1,024 objects, with a snapshot.
struct CloneCopy : ::testing::Test {
    static constexpr std::uint64_t size = 4 * mib;
    static constexpr Layout layout{RBD_FEATURES_DEFAULT, 4 * kib, 4 * kib, 1};

    CloneCopy() {
        OpenImage::writing(lab.slow, parent.id).write(0, inherited);
        base = {parent, lab.storage->create_snapshot(parent, "base")};
        pass.source =
            lab.storage->create({{lab.slow.spec(), unique_name()}, size, layout, "", base});
        pass.at = lab.storage->create_snapshot(pass.source, "one");
    }

    /// Returns the problem that ends a pass in which `meddle` is called once, after the first
    /// object.
    Problem pass_with(const std::function<void()>& meddle) {
        bool meddled = false;
        return problem_of([&] {
            lab.storage->copy_head(pass, versions, [&](const PassProgress& progress) {
                if (progress.objects_compared > 0 && !std::exchange(meddled, true)) meddle();
            });
        });
    }

    void create_copy(const std::optional<Parent>& of) {
        pass.destination = lab.storage->create({{lab.fast.spec(), name}, size, layout, "", of});
    }

    Lab lab;
    const std::vector<char> inherited = std::vector<char>(size, 'p');
    const std::string name = unique_name();
    const ImageRef parent = lab.storage->create({{lab.slow.spec(), name}, size, layout});
    Parent base;
    HeadPass pass;
    Versions versions;
};

TEST_F(CloneCopy, IsRefusedWhileItsParentIsInAnRbdMigration) {
    create_copy({});
    rbd_image_options_t options = nullptr;
    rbd_image_options_create(&options);
    ASSERT_EQ(rbd_migration_prepare(lab.slow.get(), name.c_str(), lab.slow.get(),
                                    (name + "-new").c_str(), options),
              0);
    rbd_image_options_destroy(options);
    const ImageSpec clone{lab.slow.spec(), lab.storage->inspect(pass.source).value().name};
    EXPECT_EQ(lab.storage->unfit_to_move(clone).value_or(Problem{}).code, code::image_migrating);
    EXPECT_EQ(pass_with([] {}).code, code::image_migrating);
    EXPECT_EQ(rbd_migration_abort(lab.slow.get(), (name + "-new").c_str()), 0);
}

TEST_F(CloneCopy, TakesNoZerosFromAParentThatIsRemovedUnderThePass) {
    create_copy({});
    const auto remove_parent = [&] {
        ASSERT_EQ(rbd_flatten(OpenImage::writing(lab.slow, pass.source.id).get()), 0);
        lab.storage->remove({lab.slow.spec(), name});
    };
    EXPECT_EQ(pass_with(remove_parent).code, code::ceph_error);
    lab.storage->copy_head(pass, versions, ignore_progress);
    EXPECT_TRUE(content(OpenImage::reading(lab.fast, pass.destination.id)) == inherited);
}

TEST_F(CloneCopy, KeepsItsSnapshotsWholeIfItIsFlattenedWhileAPassIsUnfinished) {
    create_copy(base);
    const auto copied = lab.storage->create_snapshot(pass.destination, "one");
    OpenImage::writing(lab.slow, pass.source.id).write(0, std::vector<char>(size, 'n'));
    pass.at = no_snapshot;
    EXPECT_EQ(pass_with([] { throw Error(code::interrupted, "paused"); }).code, code::interrupted);
    ASSERT_EQ(rbd_flatten(OpenImage::writing(lab.fast, pass.destination.id).get()), 0);
    EXPECT_TRUE(content(OpenImage::reading(lab.fast, pass.destination.id, copied)) == inherited);
}

TEST_F(CloneCopy, CannotBeRemovedUnderAPass) {
    create_copy({});
    const auto remove_copy = [&] { lab.storage->remove({lab.fast.spec(), name}); };
    EXPECT_EQ(pass_with(remove_copy).code, code::ceph_error);
    EXPECT_TRUE(lab.storage->inspect(pass.destination));
    EXPECT_TRUE(lab.storage->watchers(pass.destination).empty());
}

TEST(Copier, FailsIfTheCopysObjectMapLosesAnObjectDuringThePass) {
    Lab lab;
    const HeadPass pass{
        lab.storage->create({{lab.slow.spec(), unique_name()}, mib, default_layout}),
        lab.storage->create({{lab.fast.spec(), unique_name()}, mib, default_layout})};
    OpenImage::writing(lab.slow, pass.source.id).write(0, std::string_view("data"));
    const auto copy = Image::read(lab.fast, pass.destination.id);
    const auto unlist = [&](const PassProgress& progress) {
        if (progress.objects_compared > 0)
            ceph::MapKeeper(copy, ceph::load_object_map(copy)).note_absent(0);
    };
    Versions versions;
    EXPECT_EQ(problem_of([&] { lab.storage->copy_head(pass, versions, unlist); }).code,
              code::data_mismatch);
}

}  // namespace
}  // namespace poolshift::testing
