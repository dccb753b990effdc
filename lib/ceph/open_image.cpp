#include "lib/ceph/open_image.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace poolshift::ceph {

OpenImage::OpenImage(Pool pool, std::string id, rbd_image_t handle)
    : pool_(std::move(pool)), id_(std::move(id)), handle_(handle) {}

OpenImage OpenImage::reading(const Pool& pool, const std::string& id, SnapshotId at) {
    rbd_image_t handle = nullptr;
    check(rbd_open_by_id_read_only(pool.get(), id.c_str(), &handle, nullptr),
          fmt::format("open the image {} in {}", id, to_string(pool.spec())));
    OpenImage image(pool, id, handle);
    if (at != no_snapshot) check(rbd_snap_set_by_id(handle, at), "open a snapshot");
    return image;
}

OpenImage OpenImage::writing(const Pool& pool, const std::string& id) {
    rbd_image_t handle = nullptr;
    check(rbd_open_by_id(pool.get(), id.c_str(), &handle, nullptr),
          fmt::format("open the image {} in {} for writing", id, to_string(pool.spec())));
    return {pool, id, handle};
}

std::uint64_t OpenImage::size() const {
    std::uint64_t size = 0;
    check(rbd_get_size(get(), &size), "read an image's size");
    return size;
}

std::vector<std::pair<ImageSpec, std::string>> OpenImage::clones(bool deep) const {
    const auto list = deep ? rbd_list_descendants : rbd_list_children3;
    std::vector<rbd_linked_image_spec_t> listed(16);
    std::size_t count = listed.size();
    int result = 0;
    while ((result = list(get(), listed.data(), &count)) == -ERANGE) listed.resize(count);
    if (result == -EPERM || result == -EACCES) {
        throw Error(code::no_access, "the image has clones in a pool that poolshift may not read",
                    "Find that pool with `rbd children`, and add it to the capabilities of "
                    "poolshift's Ceph users.");
    }
    check(result, "list an image's children");
    std::vector<std::pair<ImageSpec, std::string>> names;
    for (const auto& child : std::span(listed).first(count)) {
        names.emplace_back(ImageSpec{{pool_.spec().cluster, child.pool_name, child.pool_namespace},
                                     child.image_name},
                           child.image_id);
    }
    rbd_linked_image_spec_list_cleanup(listed.data(), count);
    return names;
}

void OpenImage::read(std::uint64_t offset, std::span<char> into) const {
    const auto count = check(rbd_read(get(), offset, into.size(), into.data()), "read an image");
    std::ranges::fill(into.subspan(std::size_t(count)), 0);
}

void OpenImage::write(std::uint64_t offset, std::span<const char> data) const {
    check(rbd_write(get(), offset, data.size(), data.data()), "write an image");
}

void OpenImage::flush() const { check(rbd_flush(get()), "flush an image"); }

void OpenImage::resize(std::uint64_t size) const {
    if (size != this->size()) check(rbd_resize(get(), size), "resize an image");
}

void OpenImage::configure(const ImageSettings& wanted) const {
    const auto present = Image::read(pool_, id_).settings();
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

void OpenImage::set_protection(const Snapshot& snapshot, bool wanted) const {
    if (snapshot.is_protected == wanted) return;
    check((wanted ? rbd_snap_protect : rbd_snap_unprotect)(get(), snapshot.name.c_str()),
          "change the protection of the snapshot " + snapshot.name);
}

void OpenImage::remove_snapshot(const Snapshot& snapshot) const {
    set_protection(snapshot, false);
    found(rbd_snap_remove(get(), snapshot.name.c_str()), "remove the snapshot " + snapshot.name);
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
        const auto parent = inspect(parent_pool, image.parent->image.id).value_or(ImageInfo{});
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
