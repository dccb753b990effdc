#include "lib/ceph/obstacles.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <charconv>

#include "lib/ceph/data/object_view.hpp"
#include "lib/ceph/metadata.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t batch_objects = 4096;
/// librbd puts these bytes in place of LUKS's own magic when it encrypts a clone.
constexpr std::string_view own_encryption = "RBDL\xba\xbe";

/// Opening a parent through librbd would take most of a plan's time.
bool starts_encrypted(const Image& image) {
    if (!image.parent()) return false;
    const Lineage lineage(image);
    const auto* layer = &image;
    for (auto below = lineage.ancestors().begin();; layer = &*below++) {
        librados::bufferlist start;
        if (DataObjects(*layer).read(0, own_encryption.size(), start).exists())
            return start.to_str() == own_encryption;
        if (below == lineage.ancestors().end() || layer->parent_overlap() == 0) return false;
    }
}

/// The parent of an encrypted clone has another key and other offsets, so even which objects the
/// clone lacks is part of its data.
bool has_own_encryption(const Image& image) {
    if (starts_encrypted(image)) return true;
    // Without deep-flatten, the snapshots keep their parent when the head is flattened.
    if ((image.layout().features & RBD_FEATURE_DEEP_FLATTEN) != 0) return false;
    return std::ranges::any_of(image.snapshot_ids(), [&](SnapshotId id) {
        const auto snapshot = Image::try_read(image.pool(), image.id(), id);
        return snapshot && starts_encrypted(*snapshot);
    });
}

std::optional<Problem> unfit_ancestor(const Image& image) try {
    Lineage(image).require_still_there();
    return std::nullopt;
} catch (const Error& error) {
    if (error.code() != code::unreadable_image && error.code() != code::image_migrating) throw;
    return error.problem();
}

IndexSet listed_objects(const Image& image, const OnProgress& progress) {
    const auto prefix = image.object_prefix() + ".";
    const auto end = Geometry(image).objects();
    IndexSet objects;
    std::size_t seen = 0;
    image.data_pool().for_each_object(
        [&](std::string_view name, const char* /*space*/, const char* /*locator*/) {
            if (++seen % batch_objects == 0) progress({});
            auto number = end;
            if (name.starts_with(prefix))
                std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number, 16);
            if (number < end) objects.set(number);
            return true;
        });
    return objects;
}

}  // namespace

std::optional<Problem> unfit_to_move(const Pool& pool, const std::string& name) {
    const ImageSpec spec{pool.spec(), name};
    const auto id = pool.image_id(name);
    if (!id && is_of_format_1(pool, name)) {
        return Problem{code::old_format, to_string(spec) + " is of RBD's format 1",
                       remedy_for_format_1(spec)};
    }
    if (!id) return std::nullopt;
    std::vector<Lock> locks;
    std::optional<Image> image;
    at_once({[&] { locks = pool.locks(*id); }, [&] { image = Image::try_read(pool, *id); }});
    if (auto lock = advisory_lock(spec, locks)) return lock;
    if (!image) return std::nullopt;
    if (auto flaw = unfit_ancestor(*image)) return flaw;
    if (!has_own_encryption(*image)) return std::nullopt;
    return Problem{
        code::encrypted_clone,
        to_string(spec) +
            " is a clone with its own librbd encryption, and needs the keys to be read",
        fmt::format("Run `rbd flatten {}` with an --encryption-passphrase-file for it and for each "
                    "encrypted ancestor.",
                    shell_word(spec.path()))};
}

std::optional<Problem> advisory_lock(const ImageSpec& image, const std::vector<Lock>& locks) {
    for (const auto& lock : locks) {
        if (lock.cookie.starts_with("auto ")) continue;
        return Problem{code::image_locked,
                       fmt::format("{} has the lock '{}' of {} at {}", to_string(image),
                                   lock.cookie, lock.client, lock.address),
                       fmt::format("Have its holder release it, or run `rbd lock rm {} {} {}`.",
                                   shell_word(image.path()), shell_word(lock.cookie), lock.client)};
    }
    return std::nullopt;
}

bool has_unmapped_object(const Image& image, const OnProgress& progress) {
    const auto map = load_object_map(image);
    if (!map) return false;
    const auto end = Geometry(image).objects();
    const auto& mapped = map->existing;
    const auto absent = end - std::min(end, mapped.count());
    // A listing of the pool is used if it is much less work than a request for each object. It is
    // slow for a while after many objects were removed.
    std::optional<IndexSet> listed;
    if (absent > batch_objects &&
        image.pool().cluster().space(image.data_pool().spec().name).objects < absent)
        listed = listed_objects(image, progress);
    const DataObjects objects(image);
    for (std::uint64_t next = 0; next < end; progress({})) {
        std::vector<std::uint64_t> batch;
        for (; next < end && batch.size() < batch_objects; ++next) {
            if (!mapped.test(next) && (!listed || listed->test(next))) batch.push_back(next);
        }
        const auto before = objects.versions(batch);
        if (std::ranges::none_of(before, &ObjectVersion::exists)) continue;
        // librbd adds an object to the map before writing it, and takes it off after removing it.
        const auto now_mapped = existing_objects(image);
        const auto after = objects.versions(batch);
        for (std::size_t index = 0; index < batch.size(); ++index) {
            if (before[index].exists() && before[index] == after[index] &&
                !now_mapped.test(batch[index]))
                return true;
        }
    }
    return false;
}

}  // namespace poolshift::ceph
