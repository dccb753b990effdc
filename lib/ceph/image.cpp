#include "lib/ceph/image.hpp"

#include <fmt/core.h>
#include <rbd/librbd.h>

#include "lib/ceph/class_calls.hpp"
#include "lib/ceph/metadata.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

/// An image is created with these features. The others follow from its state or its options.
constexpr std::uint64_t chosen_features = RBD_FEATURE_LAYERING | RBD_FEATURE_EXCLUSIVE_LOCK |
                                          RBD_FEATURE_OBJECT_MAP | RBD_FEATURE_FAST_DIFF |
                                          RBD_FEATURE_DEEP_FLATTEN;
/// poolshift either keeps these features right or refuses them. A later one could put data
/// anywhere.
constexpr std::uint64_t known_features = chosen_features | RBD_FEATURE_STRIPINGV2 |
                                         RBD_FEATURE_JOURNALING | RBD_FEATURE_DATA_POOL |
                                         RBD_FEATURE_OPERATIONS | RBD_FEATURE_MIGRATING |
                                         RBD_FEATURE_NON_PRIMARY | RBD_FEATURE_DIRTY_CACHE;
constexpr int most_rereads = 10;

std::string snapshot_argument(SnapshotId at) {
    return encoded(at == no_snapshot ? std::uint64_t(LIBRADOS_SNAP_HEAD) : at);
}

const ClassReads::Reply& add_metadata_list(ClassReads& reads) {
    return reads.add("metadata_list", encoded(std::string()) + encoded(std::uint64_t(INT32_MAX)));
}

std::map<std::string, std::string> decode_metadata(Decoder reply) {
    std::map<std::string, std::string> all;
    for (auto count = reply.number<std::uint32_t>(); count > 0; --count) {
        auto key = reply.text();
        all.emplace(std::move(key), reply.text());
    }
    return all;
}

std::uint64_t decode_overlap(Decoder reply) {
    return reply.number<std::uint8_t>() == 0 ? 0 : reply.number<std::uint64_t>();
}

}  // namespace

std::optional<Image> Image::try_read(const Pool& pool, const std::string& id, SnapshotId at) {
    const auto snapshot = snapshot_argument(at);
    ClassReads reads;
    const auto& size = reads.add("get_size", snapshot);
    const auto& features = reads.add("get_features", snapshot + encoded(std::uint8_t(1)));
    const auto& flags = reads.add("get_flags", snapshot);
    const auto& striping = reads.add_optional("get_stripe_unit_count");
    const auto& prefix = reads.add("get_object_prefix");
    const auto& snapshots = reads.add("get_snapcontext");
    const auto& data_pool = reads.add("get_data_pool");
    const auto& parent = reads.add("parent_get");
    const auto& overlap = reads.add("parent_overlap_get", snapshot);
    const auto& group = reads.add("image_group_get");
    const auto& limit = reads.add("snapshot_get_limit");
    const auto& meta = add_metadata_list(reads);
    const auto action = fmt::format("read the image {} in {}", id, to_string(pool.spec()));
    if (!found(reads.run(pool, header_of(id)), action)) return std::nullopt;

    Image image(pool, id, at);
    auto& info = image.info_;
    image.features_ = features.read().number<std::uint64_t>();
    const auto has = [&](std::uint64_t feature) { return (image.features_ & feature) != 0; };
    if (has(~known_features)) fail(-ENOSYS, action + ", which has a feature of a later Ceph");
    auto sizes = size.read();
    const auto object_size = std::uint64_t(1) << sizes.number<std::uint8_t>();
    info.size = sizes.number<std::uint64_t>();
    info.layout = {image.features_ & chosen_features, object_size, object_size, 1};
    if (auto stripes = striping.read(); has(RBD_FEATURE_STRIPINGV2)) {
        info.layout.stripe_unit = stripes.number<std::uint64_t>();
        info.layout.stripe_count = stripes.number<std::uint64_t>();
    }
    const auto invalid = flags.read().number<std::uint64_t>();
    image.valid_object_map_ =
        has(RBD_FEATURE_OBJECT_MAP) && (invalid & RBD_FLAG_OBJECT_MAP_INVALID) == 0;
    info.valid_fast_diff = image.valid_object_map_ && has(RBD_FEATURE_FAST_DIFF) &&
                           (invalid & RBD_FLAG_FAST_DIFF_INVALID) == 0;
    info.migrating = has(RBD_FEATURE_MIGRATING);
    info.journaled = has(RBD_FEATURE_JOURNALING | RBD_FEATURE_DIRTY_CACHE);
    info.grouped = group.read().structure().number<std::int64_t>() >= 0;
    info.settings.meta = decode_metadata(meta.read());
    if (const auto most = limit.read().number<std::uint64_t>(); most != UINT64_MAX)
        info.settings.snapshot_limit = most;
    image.object_prefix_ = prefix.read().text();
    image.data_pool_ = data_pool.read().number<std::int64_t>();
    auto context = snapshots.read();
    context.bytes(sizeof(SnapshotId));
    image.snapshot_ids_.resize(context.number<std::uint32_t>());
    for (auto& one : image.snapshot_ids_) one = context.number<SnapshotId>();

    // As for librbd, an image that inherits nothing has no parent.
    info.parent_overlap = decode_overlap(overlap.read());
    if (info.parent_overlap == 0) return image;
    const auto link = decode_parent(parent.read());
    const auto home = pool.cluster().find_pool(link.pool);
    if (!home) return std::nullopt;
    info.parent = {{{pool.spec().cluster, *home, link.space}, link.id}, link.snapshot};
    return image;
}

Image Image::read(const Pool& pool, const std::string& id, SnapshotId at) {
    if (auto image = try_read(pool, id, at)) return std::move(*image);
    fail(-ENOENT, at == no_snapshot
                      ? fmt::format("open the image {} in {}", id, to_string(pool.spec()))
                      : "open a snapshot");
}

bool Image::is_bare() const {
    return features_ == RBD_FEATURE_LAYERING && snapshot_ids_.empty() && !parent() &&
           !info_.grouped;
}

Pool Image::data_pool() const {
    auto spec = pool_.spec();
    if (data_pool_ >= 0) spec.name = pool_.cluster().pool_name(data_pool_);
    Pool pool(pool_.cluster(), spec);
    if (at_ != no_snapshot) rados_ioctx_snap_set_read(pool.get(), at_);
    return pool;
}

bool Image::add_snapshots(ImageInfo& info) const {
    if (snapshot_ids_.empty()) return true;
    const bool keeps_parent = !parent() && (features_ & RBD_FEATURE_DEEP_FLATTEN) == 0;
    ClassReads reads;
    std::vector<std::array<const ClassReads::Reply*, 3>> replies;
    for (auto id = snapshot_ids_.rbegin(); id != snapshot_ids_.rend(); ++id) {
        replies.push_back(
            {&reads.add("snapshot_get", encoded(*id)),
             &reads.add("get_protection_status", encoded(*id)),
             keeps_parent ? &reads.add("parent_overlap_get", encoded(*id)) : nullptr});
    }
    if (!found(reads.run(pool_, header_of(id_)), "read an image's snapshots")) return false;
    for (const auto& [described, protection, overlap] : replies) {
        auto fields = described->read().structure();
        const auto id = fields.number<SnapshotId>();
        if (fields.structure().number<std::uint32_t>() != RBD_SNAP_NAMESPACE_TYPE_USER) {
            info.has_hidden_snapshots = true;
            continue;
        }
        if (info.snapshots.empty() && keeps_parent)
            info.partly_flattened = decode_overlap(overlap->read()) > 0;
        info.snapshots.push_back({id, fields.text(), fields.number<std::uint64_t>(),
                                  protection->read().number<std::uint8_t>() != 0});
    }
    return true;
}

std::optional<Image> Image::try_read_with_snapshots(const Pool& pool, const std::string& id) {
    for (int rereads = 0; rereads < most_rereads; ++rereads) {
        auto image = try_read(pool, id);
        if (!image || image->add_snapshots(image->info_)) return image;
    }
    fail(-EAGAIN, "read the snapshots of an image, which keep being removed");
}

std::optional<ImageInfo> inspect(const Pool& pool, const std::string& id) {
    std::optional<Image> image;
    std::optional<Listing> listing;
    at_once({[&] { image = Image::try_read_with_snapshots(pool, id); },
             [&] { listing = listing_of(pool, id); }});
    if (!image || !listing) return std::nullopt;
    auto info = image->info_;
    info.name = listing->name;
    info.trashed = listing->trashed;
    info.half_trashed = listing->half_trashed;
    info.mirrored = listing->mirrored;
    if (image->data_pool_ >= 0) info.data_pool = pool.cluster().pool_name(image->data_pool_);
    return info;
}

std::vector<Snapshot> snapshots_of(const Pool& pool, const std::string& id) {
    const auto image = Image::try_read_with_snapshots(pool, id);
    return image ? image->info_.snapshots : std::vector<Snapshot>{};
}

std::map<std::string, std::string> pool_overrides(const Pool& pool) {
    const Pool whole(pool.cluster(), {pool.spec().cluster, pool.spec().name});
    ClassReads reads;
    const auto& meta = add_metadata_list(reads);
    std::map<std::string, std::string> overrides;
    if (!found(reads.run(whole, "rbd_info"), "read the settings of " + pool.spec().name))
        return overrides;
    constexpr std::string_view prefix = "conf_";
    for (auto& [key, value] : decode_metadata(meta.read())) {
        if (key.starts_with(prefix)) overrides[key.substr(prefix.size())] = std::move(value);
    }
    return overrides;
}

}  // namespace poolshift::ceph
