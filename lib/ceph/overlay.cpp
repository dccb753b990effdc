#include "overlay.hpp"

#include <algorithm>
#include <functional>

#include "poolshift/model/text.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t cluster_bits = 16;
constexpr std::uint64_t cluster_bytes = 1U << cluster_bits;
constexpr std::uint64_t entry_bytes = 8;
constexpr std::uint64_t l2_entries = cluster_bytes / entry_bytes;
constexpr std::uint64_t offset_mask = 0x00fffffffffffe00;
constexpr std::uint64_t reads_as_zeros = 1;
constexpr std::uint64_t compressed = 1ULL << 62U;
constexpr std::uint64_t magic = 0x514649fb;

/// Where a header field is, and how many bytes it has.
struct Field {
    std::size_t offset;
    std::size_t bytes;
};
constexpr Field magic_field{0, 4};
constexpr Field version_field{4, 4};
constexpr Field cluster_bits_field{20, 4};
constexpr Field size_field{24, 8};
constexpr Field l1_entries_field{36, 4};
constexpr Field l1_offset_field{40, 8};
constexpr Field refcount_table_offset_field{48, 8};
constexpr Field refcount_table_clusters_field{56, 4};
constexpr Field refcount_order_field{96, 4};
constexpr Field header_length_field{100, 4};

using Bytes = std::vector<char>;

void put(Bytes& bytes, Field field, std::uint64_t value) {
    for (auto index = field.bytes; index-- > 0; value >>= 8U)
        bytes.at(field.offset + index) = char(value);
}

std::uint64_t get(const Bytes& bytes, Field field) {
    std::uint64_t value = 0;
    for (std::size_t index = 0; index < field.bytes; ++index) {
        value = value << 8U | static_cast<unsigned char>(bytes.at(field.offset + index));
    }
    return value;
}

Bytes read(const Image& image, std::uint64_t offset, std::uint64_t length) {
    Bytes bytes(length);
    // QEMU grows the image only as far as it has written; the rest of a cluster is zeros.
    if (offset < image.size()) image.read(offset, bytes);
    return bytes;
}

/// Calls `visit` with the disk offset and the data of each cluster that the overlay holds.
void for_each_cluster(const Image& overlay, std::uint64_t disk_size,
                      const std::function<void(std::uint64_t, const Bytes&)>& visit) {
    const auto unreadable = [] {
        return Error("overlay-unreadable", "the overlay is not the qcow2 image that poolshift made",
                     "Inspect it with `qemu-img check`.");
    };
    const auto header = read(overlay, 0, header_length_field.offset);
    if (get(header, magic_field) != magic || get(header, cluster_bits_field) != cluster_bits) {
        throw unreadable();
    }
    const auto tables = get(header, l1_entries_field);
    const auto l1 = read(overlay, get(header, l1_offset_field), tables * entry_bytes);
    for (std::uint64_t table = 0; table < tables; ++table) {
        const auto l2_offset = get(l1, {table * entry_bytes, entry_bytes}) & offset_mask;
        if (l2_offset == 0) continue;
        const auto l2 = read(overlay, l2_offset, cluster_bytes);
        for (std::uint64_t index = 0; index < l2_entries; ++index) {
            const auto entry = get(l2, {index * entry_bytes, entry_bytes});
            const auto offset = (table * l2_entries + index) * cluster_bytes;
            if ((entry & (offset_mask | reads_as_zeros)) == 0) continue;
            if ((entry & compressed) != 0 || offset >= disk_size) throw unreadable();
            const auto length = std::min(cluster_bytes, disk_size - offset);
            visit(offset, (entry & reads_as_zeros) != 0
                              ? Bytes(length)
                              : read(overlay, entry & offset_mask, length));
        }
    }
}

}  // namespace

std::string create_overlay(const Pool& pool, const ImageSpec& spec, std::uint64_t disk_size) {
    // Cluster 0 is the header, 1 the refcount table, 2 its one block, and the L1 table follows.
    constexpr std::uint64_t fixed_clusters = 3;
    constexpr std::uint64_t table_span = l2_entries * cluster_bytes;
    const auto tables = std::max<std::uint64_t>(1, (disk_size + table_span - 1) / table_span);
    const auto clusters =
        fixed_clusters + (tables * entry_bytes + cluster_bytes - 1) / cluster_bytes;
    Bytes bytes(fixed_clusters * cluster_bytes);
    put(bytes, magic_field, magic);
    put(bytes, version_field, 3);
    put(bytes, cluster_bits_field, cluster_bits);
    put(bytes, size_field, disk_size);
    put(bytes, l1_entries_field, tables);
    put(bytes, l1_offset_field, fixed_clusters * cluster_bytes);
    put(bytes, refcount_table_offset_field, cluster_bytes);
    put(bytes, refcount_table_clusters_field, 1);
    put(bytes, refcount_order_field, 4);
    put(bytes, header_length_field, header_length_field.offset + header_length_field.bytes);
    put(bytes, {cluster_bytes, entry_bytes}, 2 * cluster_bytes);
    for (std::uint64_t cluster = 0; cluster < clusters; ++cluster) {
        put(bytes, {2 * cluster_bytes + 2 * cluster, 2}, 1);
    }
    // No lock and no object map, so that QEMU opens it quickly. QEMU grows it if it writes.
    auto id = create_image(
        pool, {spec, clusters * cluster_bytes, {RBD_FEATURE_LAYERING, 4 * mib, 4 * mib, 1}});
    Image::writing(pool, id).write(0, bytes);
    return id;
}

OverlayState overlay_state(const Image& overlay, const Image& base) {
    auto state = OverlayState::unwritten;
    for_each_cluster(overlay, base.size(), [&](std::uint64_t offset, const Bytes& data) {
        const bool same = read(base, offset, data.size()) == data;
        state = std::max(state, same ? OverlayState::same_as_base : OverlayState::ahead_of_base);
    });
    return state;
}

void merge_overlay(const Image& overlay, const Image& base) {
    for_each_cluster(overlay, base.size(),
                     [&](std::uint64_t offset, const Bytes& data) { base.write(offset, data); });
    check(rbd_flush(base.get()), "flush the merged overlay");
}

}  // namespace poolshift::ceph
