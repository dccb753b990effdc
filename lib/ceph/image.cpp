#include "lib/ceph/image.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {
namespace {

/// An image is created with these features. The others follow from its state or its options.
constexpr std::uint64_t chosen_features = RBD_FEATURE_LAYERING | RBD_FEATURE_EXCLUSIVE_LOCK |
                                          RBD_FEATURE_OBJECT_MAP | RBD_FEATURE_FAST_DIFF |
                                          RBD_FEATURE_DEEP_FLATTEN;

template <class Value>
Value ask(int (*getter)(rbd_image_t, Value*), rbd_image_t image) {
    Value value{};
    check(getter(image, &value), "read an image's header");
    return value;
}

std::string image_name(rbd_image_t image) {
    std::array<char, 4096> name{};
    std::size_t length = name.size();
    check(rbd_get_name(image, name.data(), &length), "read an image's name");
    return name.data();
}

bool in_group(rbd_image_t image) {
    rbd_group_info_t group{};
    check(rbd_get_group(image, &group, sizeof group), "read an image's group");
    const bool grouped = group.pool != -1;
    rbd_group_info_cleanup(&group, sizeof group);
    return grouped;
}

bool is_mirrored(rbd_image_t image) {
    rbd_mirror_image_info_t mirror{};
    check(rbd_mirror_image_get_info(image, &mirror, sizeof mirror), "read an image's mirroring");
    const bool mirrored = mirror.state != RBD_MIRROR_IMAGE_DISABLED;
    rbd_mirror_image_get_info_cleanup(&mirror);
    return mirrored;
}

/// Only the length that ERANGE reports shows whether a value goes on after a NUL byte.
std::string meta_value(rbd_image_t image, const char* key) {
    std::string value(1, '\0');
    std::size_t length = value.size();
    int result = 0;
    while ((result = rbd_metadata_get(image, key, value.data(), &length)) == -ERANGE)
        value.resize(length);
    check(result, "read image-meta");
    value.resize(length - 1);
    return value;
}

/// Lists the keys and values of an image or a pool. A value with a NUL byte comes in several parts.
template <class List>
auto listed_metadata(List list, void* owner, std::string_view action) {
    std::string keys(1024, '\0');
    std::string values(1024, '\0');
    std::size_t keys_length = keys.size();
    std::size_t values_length = values.size();
    int result = 0;
    while ((result = list(owner, "", 0, keys.data(), &keys_length, values.data(),
                          &values_length)) == -ERANGE) {
        keys.resize(keys_length);
        values.resize(values_length);
    }
    check(result, action);
    const auto parts = [](const std::string& text, std::size_t length) {
        std::vector<std::string> all;
        for (std::size_t at = 0; at < length; at += all.back().size() + 1)
            all.emplace_back(&text[at]);
        return all;
    };
    return std::pair(parts(keys, keys_length), parts(values, values_length));
}

}  // namespace

Image::Image(const Pool& pool, std::string id, rbd_image_t handle)
    : pool_(&pool), id_(std::move(id)), handle_(handle) {}

std::optional<Image> Image::try_reading(const Pool& pool, const std::string& id) {
    rbd_image_t handle = nullptr;
    if (!found(rbd_open_by_id_read_only(pool.get(), id.c_str(), &handle, nullptr),
               fmt::format("open the image {} in {}", id, to_string(pool.spec())))) {
        return std::nullopt;
    }
    return Image(pool, id, handle);
}

Image Image::reading(const Pool& pool, const std::string& id, SnapshotId at) {
    auto image = try_reading(pool, id);
    if (!image) fail(-ENOENT, fmt::format("open the image {} in {}", id, to_string(pool.spec())));
    return std::move(image->set_snapshot(at));
}

Image& Image::set_snapshot(SnapshotId at) {
    if (at != at_) check(rbd_snap_set_by_id(get(), at), "open a snapshot");
    at_ = at;
    return *this;
}

Image Image::writing(const Pool& pool, const std::string& id) {
    rbd_image_t handle = nullptr;
    check(rbd_open_by_id(pool.get(), id.c_str(), &handle, nullptr),
          fmt::format("open the image {} in {} for writing", id, to_string(pool.spec())));
    return {pool, id, handle};
}

std::uint64_t Image::size() const { return ask(rbd_get_size, get()); }
std::uint64_t Image::features() const { return ask(rbd_get_features, get()); }
std::uint64_t Image::parent_overlap() const { return ask(rbd_get_overlap, get()); }

Layout Image::layout() const {
    rbd_image_info_t stat{};
    check(rbd_stat(get(), &stat, sizeof stat), "read an image's layout");
    return {features() & chosen_features, stat.obj_size, ask(rbd_get_stripe_unit, get()),
            ask(rbd_get_stripe_count, get())};
}

bool Image::has_valid(std::uint64_t feature, std::uint64_t invalid_flags) const {
    return (features() & feature) != 0 && (ask(rbd_get_flags, get()) & invalid_flags) == 0;
}

bool Image::valid_object_map() const {
    return has_valid(RBD_FEATURE_OBJECT_MAP, RBD_FLAG_OBJECT_MAP_INVALID);
}

bool Image::valid_fast_diff() const {
    return valid_object_map() && has_valid(RBD_FEATURE_FAST_DIFF, RBD_FLAG_FAST_DIFF_INVALID);
}

std::optional<Parent> Image::parent() const {
    rbd_linked_image_spec_t image{};
    rbd_snap_spec_t snapshot{};
    if (!found(rbd_get_parent(get(), &image, &snapshot), "read an image's parent"))
        return std::nullopt;
    Parent parent{{{pool_->spec().cluster, image.pool_name, image.pool_namespace}, image.image_id},
                  snapshot.id};
    rbd_linked_image_spec_cleanup(&image);
    rbd_snap_spec_cleanup(&snapshot);
    return parent;
}

std::vector<Snapshot> Image::snapshots_of_every_kind() const {
    std::vector<rbd_snap_info_t> listed(16);
    int room = int(listed.size());
    int count = 0;
    while ((count = rbd_snap_list(get(), listed.data(), &room)) == -ERANGE)
        listed.resize(std::size_t(room));
    std::vector<Snapshot> all;
    for (const auto& one : std::span(listed).first(std::size_t(check(count, "list snapshots"))))
        all.push_back({one.id, one.name, one.size});
    rbd_snap_list_end(listed.data());
    std::ranges::sort(all, {}, &Snapshot::id);
    return all;
}

std::vector<Snapshot> Image::snapshots() const {
    std::vector<Snapshot> visible;
    for (auto& snapshot : snapshots_of_every_kind()) {
        rbd_snap_namespace_type_t kind{};
        check(rbd_snap_get_namespace_type(get(), snapshot.id, &kind), "read a snapshot's kind");
        if (kind != RBD_SNAP_NAMESPACE_TYPE_USER) continue;
        int is_protected = 0;
        check(rbd_snap_is_protected(get(), snapshot.name.c_str(), &is_protected),
              "read a snapshot's protection");
        snapshot.is_protected = is_protected != 0;
        visible.push_back(std::move(snapshot));
    }
    return visible;
}

ImageSettings Image::settings() const {
    ImageSettings settings;
    for (const auto& key : listed_metadata(rbd_metadata_list, get(), "list image-meta").first)
        settings.meta[key] = meta_value(get(), key.c_str());
    if (const auto limit = ask(rbd_snap_get_limit, get()); limit != UINT64_MAX)
        settings.snapshot_limit = limit;
    return settings;
}

ImageInfo Image::info() const {
    ImageInfo info{
        .name = image_name(get()),
        .size = size(),
        .layout = layout(),
        .snapshots = snapshots(),
        .settings = settings(),
        .parent = parent(),
        .parent_overlap = parent_overlap(),
        .valid_fast_diff = valid_fast_diff(),
        .trashed = in_trash(*pool_, id_),
        .grouped = in_group(get()),
        .mirrored = is_mirrored(get()),
        .migrating = (features() & RBD_FEATURE_MIGRATING) != 0,
        .journaled = (features() & (RBD_FEATURE_JOURNALING | RBD_FEATURE_DIRTY_CACHE)) != 0};
    info.has_hidden_snapshots = snapshots_of_every_kind().size() > info.snapshots.size();
    info.half_trashed = info.trashed && is_half_trashed(*pool_, id_);
    if ((features() & RBD_FEATURE_DATA_POOL) != 0)
        info.data_pool = pool_->cluster().pool_name(rbd_get_data_pool_id(get()));
    if (!info.parent && !info.snapshots.empty() && (features() & RBD_FEATURE_DEEP_FLATTEN) == 0)
        info.partly_flattened = reopened(info.snapshots.front().id).parent().has_value();
    return info;
}

std::vector<std::string> Image::children() const {
    std::vector<rbd_linked_image_spec_t> listed(16);
    std::size_t count = listed.size();
    int result = 0;
    while ((result = rbd_list_children3(get(), listed.data(), &count)) == -ERANGE)
        listed.resize(count);
    check(result, "list an image's children");
    std::vector<std::string> names;
    for (const auto& child : std::span(listed).first(count)) {
        names.push_back(to_string(ImageSpec{
            {pool_->spec().cluster, child.pool_name, child.pool_namespace}, child.image_name}));
    }
    rbd_linked_image_spec_list_cleanup(listed.data(), count);
    return names;
}

Pool Image::data_pool() const {
    PoolSpec spec = pool_->spec();
    spec.name = pool_->cluster().pool_name(rbd_get_data_pool_id(get()));
    Pool pool(pool_->cluster(), spec);
    if (at_ != no_snapshot) rados_ioctx_snap_set_read(pool.get(), at_);
    return pool;
}

std::string Image::object_prefix() const {
    std::array<char, 256> prefix{};
    check(rbd_get_block_name_prefix(get(), prefix.data(), prefix.size()), "read an object prefix");
    return prefix.data();
}

void Image::read(std::uint64_t offset, std::span<char> into) const {
    const auto count = check(rbd_read(get(), offset, into.size(), into.data()), "read an image");
    std::ranges::fill(into.subspan(std::size_t(count)), 0);
}

void Image::write(std::uint64_t offset, std::span<const char> data) const {
    check(rbd_write(get(), offset, data.size(), data.data()), "write an image");
}

void Image::resize(std::uint64_t size) const {
    if (size != this->size()) check(rbd_resize(get(), size), "resize an image");
}

void Image::configure(const ImageSettings& wanted) const {
    const auto present = settings();
    for (const auto& [key, value] : present.meta) {
        if (wanted.meta.contains(key)) continue;
        check(rbd_metadata_remove(get(), key.c_str()), "remove image-meta");
    }
    for (const auto& [key, value] : wanted.meta)
        check(rbd_metadata_set(get(), key.c_str(), value.c_str()), "set image-meta");
    if (present.snapshot_limit != wanted.snapshot_limit) {
        check(rbd_snap_set_limit(get(), wanted.snapshot_limit.value_or(UINT64_MAX)),
              "set a snapshot limit");
    }
}

void Image::set_protection(const Snapshot& snapshot, bool wanted) const {
    if (snapshot.is_protected == wanted) return;
    check((wanted ? rbd_snap_protect : rbd_snap_unprotect)(get(), snapshot.name.c_str()),
          "change the protection of the snapshot " + snapshot.name);
}

void Image::remove_snapshot(const Snapshot& snapshot) const {
    set_protection(snapshot, false);
    found(rbd_snap_remove(get(), snapshot.name.c_str()), "remove the snapshot " + snapshot.name);
}

bool in_trash(const Pool& pool, const std::string& id) {
    rbd_trash_image_info_t entry{};
    const int result = rbd_trash_get(pool.get(), id.c_str(), &entry);
    if (result == -EOPNOTSUPP || !found(result, "look into the trash")) return false;
    rbd_trash_get_cleanup(&entry);
    return true;
}

std::map<std::string, std::string> pool_overrides(const Pool& pool) {
    // rbd_config_pool_list builds a whole configuration, which takes as long as opening an image.
    const Pool whole(pool.cluster(), {pool.spec().cluster, pool.spec().name});
    const auto [keys, values] = listed_metadata(rbd_pool_metadata_list, whole.get(),
                                                "read the settings of " + pool.spec().name);
    constexpr std::string_view prefix = "conf_";
    std::map<std::string, std::string> overrides;
    for (std::size_t index = 0; index < keys.size(); ++index) {
        if (keys[index].starts_with(prefix))
            overrides[keys[index].substr(prefix.size())] = values.at(index);
    }
    return overrides;
}

std::string create_image(const Pool& pool, const NewImage& image) {
    rbd_image_options_t raw = nullptr;
    rbd_image_options_create(&raw);
    const Handle<rbd_image_options_t, rbd_image_options_destroy> options(raw);
    rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_FORMAT, 2);
    rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_FEATURES, image.layout.features);
    rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_ORDER,
                                 std::uint64_t(std::countr_zero(image.layout.object_size)));
    rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_STRIPE_UNIT, image.layout.stripe_unit);
    rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_STRIPE_COUNT, image.layout.stripe_count);
    // Without this option, rbd_default_data_pool would choose. The image's own pool means none.
    const auto& data_pool = image.data_pool.empty() ? pool.spec().name : image.data_pool;
    rbd_image_options_set_string(raw, RBD_IMAGE_OPTION_DATA_POOL, data_pool.c_str());
    const char* name = image.spec.name.c_str();
    const auto action = "create " + to_string(image.spec);
    if (image.parent) {
        const Pool parent_pool(pool.cluster(), image.parent->image.pool);
        const auto parent = Image::reading(parent_pool, image.parent->image.id).info();
        const auto* snapshot = parent.snapshot(image.parent->snapshot);
        if (snapshot == nullptr || parent_pool.image_id(parent.name) != image.parent->image.id)
            fail(-ENOENT, action + " from its parent");
        if (!snapshot->is_protected)
            rbd_image_options_set_uint64(raw, RBD_IMAGE_OPTION_CLONE_FORMAT, 2);
        check(rbd_clone3(parent_pool.get(), parent.name.c_str(), snapshot->name.c_str(), pool.get(),
                         name, raw),
              action);
    } else {
        check(rbd_create4(pool.get(), name, image.size, raw), action);
    }
    auto id = pool.image_id(image.spec.name);
    if (!id) fail(-ENOENT, action);
    return std::move(*id);
}

}  // namespace poolshift::ceph
