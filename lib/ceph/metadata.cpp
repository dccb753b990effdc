#include "lib/ceph/metadata.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>

#include "lib/ceph/pending_read.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::ceph {
namespace {

constexpr auto directory = "rbd_directory";
constexpr auto claim_key = "poolshift.claim";

/// librbd reads these bytes as the length of an id, and fails since the object is shorter.
constexpr std::string_view tombstone = "\xff\xff\xff\xff";

std::string name_object(const std::string& name) { return "rbd_id." + name; }

/// Encodes a number as Ceph does, with the lowest byte first.
template <class Number>
std::string encoded(Number value) {
    const auto bytes =
        std::bit_cast<std::array<char, sizeof value>>(boost::endian::native_to_little(value));
    return {bytes.begin(), bytes.end()};
}

/// Ceph encodes a string as its length, and then its bytes.
constexpr std::size_t length_bytes = sizeof(std::uint32_t);
std::string encoded(const std::string& text) { return encoded(std::uint32_t(text.size())) + text; }

template <class Number>
Number next_number(librados::bufferlist::const_iterator& reply) {
    std::array<char, sizeof(Number)> bytes{};
    reply.copy(bytes.size(), bytes.data());
    return boost::endian::little_to_native(std::bit_cast<Number>(bytes));
}

std::string next_string(librados::bufferlist::const_iterator& reply) {
    std::string text;
    reply.copy(next_number<std::uint32_t>(reply), text);
    return text;
}

template <class Prepare>
int write(const Pool& pool, const std::string& object, const Prepare& prepare) {
    const Handle<rados_write_op_t, rados_release_write_op> operation(rados_create_write_op());
    prepare(operation.get());
    return rados_write_op_operate(operation.get(), pool.get(), object.c_str(), nullptr,
                                  despite_full);
}

/// An empty text removes the key.
void set_key(rados_write_op_t operation, std::string_view name, std::string_view text) {
    const char* key = name.data();
    const char* value = text.data();
    const std::size_t key_length = name.size();
    const std::size_t value_length = text.size();
    if (text.empty()) return rados_write_op_omap_rm_keys2(operation, &key, &key_length, 1);
    rados_write_op_omap_set2(operation, &key, &value, &key_length, &value_length, 1);
}

int call(const Pool& pool, const std::string& object, const char* method,
         const std::string& arguments) {
    return write(pool, object, [&](rados_write_op_t operation) {
        rados_write_op_exec(operation, "rbd", method, arguments.data(), arguments.size(), nullptr);
    });
}

/// Returns false and changes nothing unless the name's object begins with `expected`. An empty
/// `next` removes the object.
bool swap_name(const Pool& pool, const std::string& name, std::string_view expected,
               std::string_view next) {
    const int result = write(pool, name_object(name), [&](rados_write_op_t operation) {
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

/// Reads these omap keys of an object. With no `keys`, it reads as many as the OSD gives.
struct KeysRead {
    KeysRead(librados::IoCtx& context, const std::string& object,
             const std::set<std::string>& keys = {}) {
        keys.empty() ? operation.omap_get_vals2({}, UINT32_MAX, &values, &more, nullptr)
                     : operation.omap_get_vals_by_keys(keys, &values, nullptr);
        read.emplace(context, object, operation);
    }

    bool any() { return found(read.value().result(), "read RBD's records") && !values.empty(); }

    std::map<std::string, librados::bufferlist> values;
    bool more = false;
    librados::ObjectReadOperation operation;
    std::optional<PendingRead> read;
};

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
    // This takes one read, where opening the image takes six.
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
    const int result = write(pool, name_object(name), [&](rados_write_op_t operation) {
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
    const auto listed = pool.read_key(directory, "id_" + id);
    if (listed != encoded(from) && listed != encoded(to)) fail(-ENOENT, action);
    const auto holder = pool.image_id(to);
    if (holder.value_or(id) != id) fail(-EEXIST, action);
    if (!holder) add_name(pool, to, id);
    if (listed == encoded(from)) {
        check(call(pool, directory, "dir_rename_image", encoded(from) + encoded(to) + encoded(id)),
              action);
    }
    swap_name(pool, from, encoded(id), leave == Leave::tombstone ? tombstone : "");
}

void create_trash(const Pool& pool) {
    check(write(pool, "rbd_trash",
                [](rados_write_op_t operation) {
                    rados_write_op_create(operation, LIBRADOS_CREATE_IDEMPOTENT, nullptr);
                }),
          "create the trash of " + to_string(pool.spec()));
}

bool is_half_trashed(const Pool& pool, const std::string& id) {
    constexpr char moving = 1;
    librados::bufferlist entry;
    entry.append(pool.read_key("rbd_trash", "id_" + id).value_or(""));
    if (entry.length() == 0) return false;
    // An entry holds two version bytes, its length, who trashed it, a name, two times and a state.
    auto fields = entry.cbegin();
    fields += 2 + length_bytes + 1;
    next_string(fields);
    fields += 2 * sizeof(std::uint64_t);
    return !fields.end() && next_number<char>(fields) == moving;
}

void set_recorded_size(const Pool& pool, const std::string& id, std::uint64_t size) {
    check(call(pool, header_of(id), "set_size", encoded(size)), "shorten an image");
}

std::optional<Dependencies> read_reliances(const Pool& pool, const std::string& id) {
    librados::bufferlist nothing;
    librados::bufferlist replies;
    librados::ObjectReadOperation operation;
    operation.exec("rbd", "get_data_pool", nothing);
    operation.exec("rbd", "parent_get", nothing);
    if (!found(cxx_context(pool.get()).operate(header_of(id), &operation, &replies),
               "read the header of an image in " + to_string(pool.spec())))
        return std::nullopt;
    auto reply = replies.cbegin();
    Dependencies reliances{next_number<std::int64_t>(reply)};
    // A structure begins with two version bytes and its length.
    reply += 2 + length_bytes;
    reliances.parent_pool = next_number<std::int64_t>(reply);
    reliances.parent_space = next_string(reply);
    reliances.parent_id = next_string(reply);
    reliances.parent_snapshot = next_number<SnapshotId>(reply);
    return reliances;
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

std::optional<PlainImage> read_plain_image(const Pool& pool, const std::string& id) {
    auto context = cxx_context(pool.get());
    KeysRead header(context, header_of(id));
    KeysRead listed(context, directory, {"id_" + id});
    KeysRead trashed(context, "rbd_trash", {"id_" + id});
    KeysRead mirrored(context, "rbd_mirroring", {"image_" + id});
    if (!header.any() || header.more || !listed.any() || trashed.any() || mirrored.any())
        return std::nullopt;
    PlainImage image{listed.values.begin()->second.to_str().substr(length_bytes), "",
                     header.read.value().version()};
    for (const auto& [key, value] : header.values) {
        if (key != "access_timestamp" && key != "modify_timestamp" && key != claim_key)
            image.header += encoded(key) + encoded(value.to_str());
    }
    return image;
}

std::uint64_t header_version(const Pool& pool, const std::string& id) {
    auto context = cxx_context(pool.get());
    KeysRead header(context, header_of(id), {"size"});
    return header.any() ? header.read.value().version() : 0;
}

std::string read_claim(const Pool& pool, const std::string& id) {
    return pool.read_key(header_of(id), claim_key).value_or("");
}

bool swap_claim(const Pool& pool, const std::string& id, const std::string& expected,
                const std::string& next) {
    const int result = write(pool, header_of(id), [&](rados_write_op_t operation) {
        rados_write_op_assert_exists(operation);
        rados_write_op_omap_cmp(operation, claim_key, LIBRADOS_CMPXATTR_OP_EQ, expected.data(),
                                expected.size(), nullptr);
        set_key(operation, claim_key, next);
    });
    return result != -ECANCELED && found(result, "write the cutover's claim");
}

}  // namespace poolshift::ceph
