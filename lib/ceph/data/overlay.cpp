#include "lib/ceph/data/overlay.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <boost/endian/arithmetic.hpp>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/data/object_view.hpp"
#include "lib/ceph/data/qcow2.hpp"
#include "lib/ceph/metadata.hpp"
#include "lib/ceph/removal.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t object_bytes = 4 * mib;
constexpr std::size_t parts_at_once = 16;

/// The versions lie in reserved clusters after the qcow2 tables: the number of pages, then each
/// page's number and content, as little-endian words.
using VersionWord = boost::endian::little_uint64_t;
constexpr std::size_t page_words = 1 + Versions::page_objects;
/// If there are more pages, the agent compares the remaining objects by their checksums.
constexpr std::size_t most_pages = 256 * mib / (page_words * sizeof(VersionWord));

Bytes stored(const Versions& versions) {
    std::vector<VersionWord> words{VersionWord(std::min(versions.pages.size(), most_pages))};
    for (auto page = versions.pages.begin(); words.size() / page_words < words[0]; ++page) {
        words.emplace_back(page->first);
        words.insert(words.end(), page->second.begin(), page->second.end());
    }
    const auto* bytes = reinterpret_cast<const char*>(words.data());
    return {bytes, bytes + words.size() * sizeof(VersionWord)};
}

std::vector<VersionWord> read_words(const ObjectView& image, std::uint64_t offset,
                                    std::size_t count) {
    std::vector<VersionWord> words(count);
    if (count > 0)
        image.read(offset, {reinterpret_cast<char*>(words.data()), count * sizeof(VersionWord)});
    return words;
}

/// Calls `visit`, from several threads, with each part of the disk that the overlay holds.
void for_each_part(const Qcow2& disk,
                   const std::function<void(std::uint64_t, const Bytes&)>& visit) {
    for (std::uint64_t offset = 0; offset < disk.size(); offset += disk.table_span()) {
        const auto parts = disk.allocated(offset);
        for_each_index(parts.size(), parts_at_once, [&](std::size_t index) {
            visit(parts[index].offset, disk.read(parts[index]));
        });
    }
}

IndexSet objects_up_to(std::uint64_t end) {
    return IndexSet::below((end + object_bytes - 1) / object_bytes);
}

/// Shortens the overlay to what QEMU may have written, which a repeated removal can no longer read.
/// Returns those objects.
IndexSet cut_off_unused(const Image& overlay) try {
    const auto used = Qcow2(overlay).used_bytes();
    set_recorded_size(overlay.pool(), overlay.id(), used);
    return objects_up_to(used);
} catch (const Error& error) {
    // An overlay without a qcow2 header was never grown, or a removal has shortened it.
    if (error.code() != code::unsupported_disk) throw;
    return objects_up_to(overlay.size());
}

void remove_objects(const Image& overlay, const IndexSet& possible) {
    const DataObjects objects(overlay);
    for_each_batch(probe_objects(overlay, possible), UINT64_MAX, [&](const auto& batch) {
        for_each_index(batch.size(), parts_at_once,
                       [&](std::size_t index) { objects.clear(batch[index], false); });
    });
}

}  // namespace

std::string create_overlay(const Pool& pool, const ImageSpec& spec, std::uint64_t disk_size,
                           const Versions& versions) {
    const auto carried = stored(versions);
    auto bytes = empty_qcow2(disk_size, carried.size());
    bytes.insert(bytes.end(), carried.begin(), carried.end());
    const auto used =
        (bytes.size() + own_cluster_bytes - 1) / own_cluster_bytes * own_cluster_bytes;
    // The overlay has no lock and no object map, so QEMU opens it and writes to it quickly. It gets
    // its full size last: until it has a qcow2 header, nothing tells how little of it is in use.
    auto id =
        create_image(pool, {spec, used, {RBD_FEATURE_LAYERING, object_bytes, object_bytes, 1}});
    const DataObjects objects(Image::read(pool, id));
    for_each_index(objects_up_to(bytes.size()).count(), parts_at_once, [&](std::size_t object) {
        const auto length = std::min(object_bytes, bytes.size() - object * object_bytes);
        std::array<librados::bufferlist, 1> data;
        data[0].append(&bytes[object * object_bytes], unsigned(length));
        objects.write(object, std::array{Patch{{0, length}}}, data);
    });
    set_recorded_size(pool, id, used + most_qcow2_growth(disk_size));
    return id;
}

Versions versions_in(const Image& overlay) {
    const auto start = empty_qcow2_bytes(Qcow2(overlay).size());
    const ObjectView view(overlay);
    const auto pages = std::min<std::size_t>(read_words(view, start, 1)[0], most_pages);
    const auto words = read_words(view, start + sizeof(VersionWord), pages * page_words);
    Versions versions;
    for (std::size_t at = 0; at < words.size(); at += page_words)
        std::copy_n(&words[at + 1], Versions::page_objects, versions.pages[words[at]].begin());
    return versions;
}

bool holds_writes(const Image& overlay) try {
    const Qcow2 disk(overlay);
    for (std::uint64_t offset = 0; offset < disk.size(); offset += disk.table_span()) {
        if (!disk.allocated(offset).empty()) return true;
    }
    return false;
} catch (const Error& error) {
    if (error.code() != code::unsupported_disk) throw;
    // An overlay without a qcow2 header was never used, unless it is damaged.
    return overlay.size() > 0 && existing_objects(overlay).count() > 0;
}

void merge_overlay(const Image& overlay, const OpenImage& base, const OnProgress& progress) {
    const Qcow2 disk(overlay);
    // The guest may have been given a larger disk meanwhile.
    if (disk.size() > base.size()) base.resize(disk.size());
    std::mutex mutex;
    PassProgress state;
    for_each_part(disk, [&](std::uint64_t offset, const Bytes& data) {
        if (std::ranges::all_of(data, [](char byte) { return byte == 0; })) {
            check(rbd_write_zeroes(base.get(), offset, data.size(), 0, 0), "write an image");
        } else {
            base.write(offset, data);
        }
        const std::scoped_lock lock(mutex);
        state.bytes_written += data.size();
        progress(state);
    });
    base.flush();
}

IndexSet overlay_objects(const Image& overlay) {
    return objects_up_to(Qcow2(overlay).used_bytes());
}

IndexSet flushed_objects(const Image& overlay) {
    const ObjectView view(overlay);
    const auto read = [&](std::uint64_t offset, std::uint64_t length) {
        std::string bytes(length, '\0');
        view.read(offset, bytes);
        return bytes;
    };
    // One request gets the refcount table and its first block, which covers 2 GiB.
    const auto start = read(0, 3 * own_cluster_bytes);
    const auto cluster_at = [&](std::uint64_t offset) {
        return offset < start.size() ? start.substr(offset, own_cluster_bytes)
                                     : read(offset, own_cluster_bytes);
    };
    return objects_up_to(flushed_bytes(cluster_at));
}

IndexSet objects_below(const Image& overlay, const Image& base) {
    const Qcow2 disk(overlay);
    const Geometry geometry(base);
    const auto per_period = geometry.objects_per_period();
    IndexSet objects;
    for (std::uint64_t offset = 0; offset < disk.size(); offset += disk.table_span()) {
        for (const auto& part : disk.allocated(offset)) {
            const auto end = ((part.end() - 1) / geometry.period_bytes() + 1) * per_period;
            for (auto object = part.offset / geometry.period_bytes() * per_period; object < end;
                 ++object)
                objects.set(object);
        }
    }
    return objects;
}

void remove_overlay(const Pool& pool, const std::string& name) {
    const auto id = pool.image_id(name);
    const auto overlay = id ? Image::try_read(pool, *id) : std::nullopt;
    if (overlay && pool.watchers(*id).empty()) {
        const auto used = cut_off_unused(*overlay);
        if (overlay->is_bare() &&
            remove_bare_image(pool, *id, name, [&] { remove_objects(*overlay, used); }))
            return;
    }
    remove_image(pool, name);
}

}  // namespace poolshift::ceph
