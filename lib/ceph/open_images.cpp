#include "lib/ceph/open_images.hpp"

#include <algorithm>

#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {
namespace {

/// A cutover uses four images for each disk, and few guests have more than four disks.
constexpr std::size_t most_kept = 16;

}  // namespace

struct OpenImages::Opened {
    Opened(const Pool& home, const std::string& id)
        : pool(home.cluster(), home.spec()), image(Image::try_reading(pool, id)) {}

    Pool pool;
    std::optional<Image> image;
    ImageInfo info{};
    std::string header{};
};

std::shared_ptr<const OpenImages::Opened> OpenImages::find(const Pool& pool, const std::string& id,
                                                           std::string& name) {
    const auto state = read_plain_image(pool, id);
    const auto is_it = [&](const std::shared_ptr<const Opened>& one) {
        return one->image.value().id() == id && one->pool.spec() == pool.spec();
    };
    // Closing an image takes a moment, and is not done under the lock.
    decltype(newest_first_) dropped;
    std::unique_lock lock(mutex_);
    if (const auto kept = std::ranges::find_if(newest_first_, is_it); kept != newest_first_.end()) {
        const bool same = state && state->header == (*kept)->header;
        auto& list = same ? newest_first_ : dropped;
        list.splice(list.begin(), newest_first_, kept);
        if (same) name = state->name;
        if (same) return *kept;
    }
    lock.unlock();
    if (!state) return nullptr;

    const auto opened = std::make_shared<Opened>(pool, id);
    if (!opened->image) return nullptr;
    opened->info = opened->image->info();
    opened->header = state->header;
    name = opened->info.name;
    // What librbd read matches `state` only if nothing was written to the header meanwhile.
    if (opened->info.trashed || opened->info.mirrored || header_version(pool, id) != state->version)
        return opened;
    lock.lock();
    newest_first_.push_front(opened);
    if (newest_first_.size() > most_kept)
        dropped.splice(dropped.begin(), newest_first_, std::prev(newest_first_.end()));
    return opened;
}

std::optional<ImageInfo> OpenImages::inspect(const Pool& pool, const std::string& id) {
    std::string name;
    if (const auto opened = find(pool, id, name)) {
        auto info = opened->info;
        info.name = name;
        // The header has only the ids of pools, and a pool can be renamed.
        const auto& image = opened->image.value();
        if (!info.data_pool.empty()) info.data_pool = image.data_pool().spec().name;
        if (info.parent) info.parent = image.parent();
        return info;
    }
    const auto image = Image::try_reading(pool, id);
    return image ? std::optional(image->info()) : std::nullopt;
}

std::shared_ptr<const Image> OpenImages::cached_head(const Pool& pool, const std::string& id) {
    std::string name;
    auto opened = find(pool, id, name);
    if (!opened) opened = std::make_shared<Opened>(pool, id);
    if (!opened->image) fail(-ENOENT, "open the image " + id + " in " + to_string(pool.spec()));
    return {opened, &*opened->image};
}

}  // namespace poolshift::ceph
