#include "lib/ceph/metadata.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/ceph/pending_read.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::ceph {
namespace {

constexpr auto directory = "rbd_directory";
constexpr auto claim_key = "poolshift.claim";

/// librbd reads these bytes as the length of an id, and fails since the object is shorter.
constexpr std::string_view tombstone = "\xff\xff\xff\xff";

constexpr std::size_t length_bytes = sizeof(std::uint32_t);

std::string name_object(const std::string& name) { return "rbd_id." + name; }

/// Returns false and changes nothing unless the name's object begins with `expected`. An empty
/// `next` removes the object.
bool swap_name(const Pool& pool, const std::string& name, std::string_view expected,
               std::string_view next) {
    const int result = write_record(pool, name_object(name), [&](rados_write_op_t operation) {
        rados_write_op_assert_exists(operation);
        rados_write_op_cmpext(operation, expected.data(), expected.size(), 0, nullptr);
        next.empty() ? rados_write_op_remove(operation)
                     : rados_write_op_write_full(operation, next.data(), next.size());
    });
    // cmpext reports a mismatch as this number minus the mismatch's offset.
    constexpr int first_mismatch = -4095;
    return result > first_mismatch &&
           found(result, "change the name " + to_string(ImageSpec{pool.spec(), name}));
}

/// Reads these omap keys of an object, while the caller does something else.
struct KeysRead {
    KeysRead(librados::IoCtx& context, const std::string& object,
             const std::set<std::string>& keys) {
        operation.omap_get_vals_by_keys(keys, &values, nullptr);
        read.emplace(context, object, operation);
    }

    bool any() { return found(read.value().result(), "read RBD's records") && !values.empty(); }
    std::string first() { return values.begin()->second.to_str(); }

    std::map<std::string, librados::bufferlist> values;
    librados::ObjectReadOperation operation;
    std::optional<PendingRead> read;
};

std::optional<Listing> read_listing(const Pool& pool, const std::string& id) {
    auto context = cxx_context(pool.get());
    KeysRead listed(context, directory, {"id_" + id});
    KeysRead trashed(context, "rbd_trash", {"id_" + id});
    KeysRead mirrored(context, "rbd_mirroring", {"image_" + id});
    Listing listing{.trashed = trashed.any(), .mirrored = mirrored.any()};
    if (listing.trashed) {
        // An entry holds who trashed the image, its name, two times and a state.
        constexpr char moving = 1;
        const auto entry = trashed.first();
        auto fields = Decoder(entry).structure();
        fields.bytes(1);
        listing.name = fields.text();
        fields.bytes(2 * sizeof(std::uint64_t));
        listing.half_trashed = !fields.at_end() && fields.number<char>() == moving;
    }
    if (listed.any()) listing.name = Decoder(listed.first()).text();
    return listed.any() || listing.trashed ? std::optional(listing) : std::nullopt;
}

}  // namespace

std::string data_object(const std::string& prefix, std::uint64_t number) {
    return fmt::format("{}.{:016x}", prefix, number);
}

std::string image_of_object(const std::string& object) {
    const auto parts = split(object, ".");
    if (parts.size() < 2) return {};
    if (object.starts_with("rb.") || object.ends_with(".rbd")) return std::string(format_1_id);
    const auto& kind = parts.front();
    // These names end with the id and a number. The id of the header's pool may come before that.
    if (kind == "rbd_data" || kind == "journal_data")
        return parts.size() > 2 ? parts[parts.size() - 2] : "";
    return kind == "rbd_header" || kind == "rbd_object_map" || kind == "journal" ? parts[1] : "";
}

bool is_of_format_1(const Pool& pool, const std::string& name) {
    return found(rados_stat(pool.get(), (name + ".rbd").c_str(), nullptr, nullptr),
                 "look up " + to_string(ImageSpec{pool.spec(), name}));
}

bool is_bookkeeping(const std::string& object) {
    constexpr auto lists = std::to_array<std::string_view>(
        {directory, "rbd_children", "rbd_group_directory", "rbd_info", "rbd_mirror_leader",
         "rbd_mirror_snapshot_schedule", "rbd_mirroring", "rbd_namespace", "rbd_task", "rbd_trash",
         "rbd_trash_purge_schedule", "rbd_trash_trash_purge_schedule"});
    return std::ranges::count(lists, object) > 0 || object.starts_with(name_object(""));
}

std::optional<std::string> Pool::image_id(const std::string& name) const {
    std::array<char, 256> content{};
    const int length =
        rados_read(get(), name_object(name).c_str(), content.data(), content.size(), 0);
    if (!found(length, "look up " + to_string(ImageSpec{spec_, name})) ||
        std::size_t(length) <= length_bytes) {
        return std::nullopt;
    }
    return std::string(content.data() + length_bytes, std::size_t(length) - length_bytes);
}

void add_name(const Pool& pool, const std::string& name, const std::string& id) {
    const auto content = encoded(id);
    const int result = write_record(pool, name_object(name), [&](rados_write_op_t operation) {
        rados_write_op_create(operation, LIBRADOS_CREATE_EXCLUSIVE, nullptr);
        rados_write_op_write_full(operation, content.data(), content.size());
    });
    if (result == -EEXIST && swap_name(pool, name, tombstone, content)) return;
    check(result, "give an image the name " + to_string(ImageSpec{pool.spec(), name}));
}

bool has_tombstone(const Pool& pool, const std::string& name) {
    std::array<char, tombstone.size()> start{};
    return found(rados_read(pool.get(), name_object(name).c_str(), start.data(), start.size(), 0),
                 "look up " + to_string(ImageSpec{pool.spec(), name})) &&
           std::ranges::equal(start, tombstone);
}

void remove_tombstone(const Pool& pool, const std::string& name) {
    swap_name(pool, name, tombstone, {});
}

void remove_name(const Pool& pool, const std::string& name) {
    found(rados_remove(pool.get(), name_object(name).c_str()),
          "remove the name " + to_string(ImageSpec{pool.spec(), name}));
}

void rename_image(const Pool& pool, const std::string& id, const std::string& from,
                  const std::string& to, Leave leave) {
    const auto action = fmt::format("rename {} to {}", to_string(ImageSpec{pool.spec(), from}), to);
    std::optional<std::string> listed;
    std::optional<std::string> holder;
    at_once({[&] { listed = pool.read_key(directory, "id_" + id); },
             [&] { holder = pool.image_id(to); }});
    if (listed != encoded(from) && listed != encoded(to)) fail(-ENOENT, action);
    if (holder.value_or(id) != id) fail(-EEXIST, action);
    if (!holder) add_name(pool, to, id);
    if (listed == encoded(from)) {
        check(call_class(pool, directory, "dir_rename_image",
                         encoded(from) + encoded(to) + encoded(id)),
              action);
    }
    swap_name(pool, from, encoded(id), leave == Leave::tombstone ? tombstone : "");
}

void create_trash(const Pool& pool) {
    check(write_record(pool, "rbd_trash",
                       [](rados_write_op_t operation) {
                           rados_write_op_create(operation, LIBRADOS_CREATE_IDEMPOTENT, nullptr);
                       }),
          "create the trash of " + to_string(pool.spec()));
}

std::optional<Listing> listing_of(const Pool& pool, const std::string& id) {
    // An image that enters or leaves the trash between the two reads is in neither list.
    const auto listing = read_listing(pool, id);
    return listing ? listing : read_listing(pool, id);
}

void set_recorded_size(const Pool& pool, const std::string& id, std::uint64_t size) {
    check(call_class(pool, header_of(id), "set_size", encoded(size)), "resize an image");
}

bool remove_bare_image(const Pool& pool, const std::string& id, const std::string& name,
                       const std::function<void()>& remove_data) {
    if (pool.read_key(directory, "id_" + id) != encoded(name)) return false;
    remove_data();
    // This is librbd's order, so librbd can finish what a crash leaves.
    const auto action = "remove " + to_string(ImageSpec{pool.spec(), name});
    found(rados_remove(pool.get(), header_of(id).c_str()), action);
    swap_name(pool, name, encoded(id), {});
    found(call_class(pool, directory, "dir_remove_image", encoded(name) + encoded(id)), action);
    return true;
}

ParentLink decode_parent(Decoder reply) {
    auto fields = reply.structure();
    return {fields.number<std::int64_t>(), fields.text(), fields.text(),
            fields.number<SnapshotId>()};
}

std::optional<Dependencies> read_dependencies(const Pool& pool, const std::string& id) {
    ClassReads reads;
    const auto& data_pool = reads.add("get_data_pool");
    const auto& parent = reads.add("parent_get");
    if (!found(reads.run(pool, header_of(id)),
               "read the header of an image in " + to_string(pool.spec())))
        return std::nullopt;
    return Dependencies{data_pool.read().number<std::int64_t>(), decode_parent(parent.read())};
}

bool has_snapshot(const Pool& pool, const std::string& id, SnapshotId snapshot) {
    return pool.read_key(header_of(id), fmt::format("snapshot_{:016x}", snapshot)).has_value();
}

bool has_snapshots(const Pool& pool, const std::string& id) {
    return !pool.list_keys(header_of(id), "snapshot_", {}, 1).empty();
}

std::set<std::string> listed_among(const Pool& pool, const std::set<std::string>& names) {
    const std::string prefix = "name_";
    std::set<std::string> keys;
    for (const auto& name : names) keys.insert(prefix + name);
    auto context = cxx_context(pool.get());
    KeysRead read(context, directory, keys);
    std::set<std::string> listed;
    if (!read.any() || keys.empty()) return listed;
    for (const auto& [key, value] : read.values) listed.insert(key.substr(prefix.size()));
    return listed;
}

std::string read_claim(const Pool& pool, const std::string& id) {
    return pool.read_key(header_of(id), claim_key).value_or("");
}

bool swap_claim(const Pool& pool, const std::string& id, const std::string& expected,
                const std::string& next) {
    const int result = write_record(pool, header_of(id), [&](rados_write_op_t operation) {
        rados_write_op_assert_exists(operation);
        rados_write_op_omap_cmp(operation, claim_key, LIBRADOS_CMPXATTR_OP_EQ, expected.data(),
                                expected.size(), nullptr);
        next.empty() ? remove_key(operation, claim_key) : set_key(operation, claim_key, next);
    });
    return result != -ECANCELED && found(result, "write the cutover's claim");
}

}  // namespace poolshift::ceph
