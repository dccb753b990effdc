#include "lib/ceph/parents.hpp"

#include <fmt/core.h>
#include <rbd/librbd.h>

#include "lib/ceph/class_calls.hpp"
#include "lib/ceph/image.hpp"
#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {
namespace {

/// A clone of format 1 is listed in this object of its own pool, and one of format 2 in its
/// parent's header.
constexpr auto children_object = "rbd_children";
constexpr auto parent_key = "parent";
constexpr std::uint8_t protected_status = 2;

std::string structure(std::uint8_t version, const std::string& fields) {
    return encoded(version) + encoded(std::uint8_t(1)) + encoded(fields);
}

std::string id_of(const Pool& pool) {
    return encoded(std::int64_t(rados_ioctx_get_id(pool.get())));
}

/// Holds a clone and a snapshot, with the arguments by which one is listed as the other's child.
struct Kinship {
    Kinship(const Cluster& cluster, const Parent& snapshot, const ImageRef& clone)
        : home(cluster, clone.pool),
          parents(cluster, snapshot.image.pool),
          header(header_of(snapshot.image.id)),
          in_format_1(id_of(parents) + encoded(snapshot.image.id) + encoded(snapshot.snapshot) +
                      encoded(clone.id)),
          in_format_2(encoded(snapshot.snapshot) +
                      structure(2, id_of(home) + encoded(clone.id) + encoded(clone.pool.space))) {}

    Pool home;
    Pool parents;
    std::string header;
    std::string in_format_1;
    std::string in_format_2;
};

bool is_of_clone_format_2(const Pool& pool, const std::string& id) {
    ClassReads reads;
    const auto& features = reads.add("op_features_get");
    check(reads.run(pool, header_of(id)), "read a clone's format");
    return (features.read().number<std::uint64_t>() & RBD_OPERATION_FEATURE_CLONE_CHILD) != 0;
}

/// Returns false if the snapshot could be removed from under the clone.
bool adopt(const Kinship& kin, const Parent& snapshot, const ImageRef& clone) {
    constexpr auto action = "list a clone as a child of its new parent";
    if (is_of_clone_format_2(kin.home, clone.id)) {
        const int result = call_class(kin.parents, kin.header, "child_attach", kin.in_format_2);
        return result == -EEXIST || found(result, action);
    }
    // librbd looks for such children only in the parent's namespace.
    if (clone.pool.space != snapshot.image.pool.space) return false;
    if (const int result = call_class(kin.home, children_object, "add_child", kin.in_format_1);
        result != -EEXIST)
        check(result, action);
    // librbd first takes the protection away, and then looks for children. So this comes second.
    ClassReads reads;
    const auto& status = reads.add("get_protection_status", encoded(snapshot.snapshot));
    return found(reads.run(kin.parents, kin.header), action) &&
           status.read().number<std::uint8_t>() == protected_status;
}

std::string twin_key(SnapshotId snapshot, const std::string& cluster) {
    return fmt::format("poolshift.twin.{}.{}", snapshot, cluster);
}

}  // namespace

bool change_parent(const Cluster& cluster, const ImageRef& clone, const Parent& from,
                   const Parent& to) {
    const Kinship kin(cluster, to, clone);
    // A flatten or a shrink after this read changes the link, and then fails the write below.
    const auto link = kin.home.read_key(header_of(clone.id), parent_key);
    const auto image = Image::try_read(kin.home, clone.id);
    if (!link || !image || image->parent() != from || !adopt(kin, to, clone)) return false;
    const auto parent = structure(1, id_of(kin.parents) + encoded(to.image.pool.space) +
                                         encoded(to.image.id) + encoded(to.snapshot));
    const auto arguments = parent + encoded(image->parent_overlap()) + encoded(std::uint8_t(1));
    const int result = write_record(kin.home, header_of(clone.id), [&](rados_write_op_t operation) {
        rados_write_op_assert_exists(operation);
        rados_write_op_omap_cmp(operation, parent_key, LIBRADOS_CMPXATTR_OP_EQ, link->data(),
                                link->size(), nullptr);
        rados_write_op_exec(operation, "rbd", "parent_attach", arguments.data(), arguments.size(),
                            nullptr);
    });
    return result != -ECANCELED && found(result, "give a clone its new parent");
}

void disown(const Cluster& cluster, const Parent& snapshot, const ImageRef& clone) {
    if (!Pool::open(cluster, snapshot.image.pool) || !Pool::open(cluster, clone.pool)) return;
    const Kinship kin(cluster, snapshot, clone);
    // The link outlives a flatten for as long as one of the clone's snapshots needs it.
    const auto link = read_dependencies(kin.home, clone.id).value_or(Dependencies{}).parent;
    if (link.id == snapshot.image.id && link.snapshot == snapshot.snapshot) return;
    // A clone that is gone no longer tells its format.
    constexpr auto action = "take a clone off a snapshot's children";
    found(call_class(kin.parents, kin.header, "child_detach", kin.in_format_2), action);
    found(call_class(kin.home, children_object, "remove_child", kin.in_format_1), action);
}

void note_twin(const Cluster& cluster, const Parent& snapshot, const Parent& twin) {
    const auto& pool = twin.image.pool;
    const auto key = twin_key(snapshot.snapshot, pool.cluster);
    const auto note = structure(1, encoded(pool.name) + encoded(pool.space) +
                                       encoded(twin.image.id) + encoded(twin.snapshot));
    check(write_record({cluster, snapshot.image.pool}, header_of(snapshot.image.id),
                       [&](rados_write_op_t operation) {
                           rados_write_op_assert_exists(operation);
                           set_key(operation, key, note);
                       }),
          "note an image's proved copy");
}

std::optional<Parent> twin_of(const Cluster& cluster, const Parent& snapshot,
                              const std::string& other) {
    const auto note =
        Pool(cluster, snapshot.image.pool)
            .read_key(header_of(snapshot.image.id), twin_key(snapshot.snapshot, other));
    if (!note) return std::nullopt;
    auto fields = Decoder(*note).structure();
    return Parent{{{other, fields.text(), fields.text()}, fields.text()},
                  fields.number<SnapshotId>()};
}

}  // namespace poolshift::ceph
