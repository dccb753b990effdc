#include "lib/ceph/data/qcow2.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <boost/endian/buffers.hpp>
#include <cstring>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/data/object_view.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t entry_bytes = 8;
constexpr std::uint64_t offset_mask = 0x00fffffffffffe00;
constexpr std::uint64_t reads_as_zeros = 1;
constexpr unsigned compressed_bit = 62;
constexpr std::uint64_t compressed = 1ULL << compressed_bit;
constexpr std::uint64_t magic = 0x514649fb;

/// These clusters hold the header, the refcount table and its one block. The L1 table follows.
constexpr std::uint64_t fixed_clusters = 3;
constexpr std::uint64_t own_table_span = own_cluster_bytes / entry_bytes * own_cluster_bytes;
/// This is QEMU's own limit.
constexpr std::uint64_t most_table_bytes = 32 * mib;
constexpr std::uint64_t cached_table_bytes = 16 * mib;
/// Reads and writes of this size are efficient, and many of them fit into memory.
constexpr std::uint64_t longest_extent = mib;

/// Gives the place of a header field.
struct Field {
    std::size_t offset;
    std::size_t bytes;
};
constexpr Field magic_field{0, 4};
constexpr Field version_field{4, 4};
constexpr Field backing_file_field{8, 8};
constexpr Field cluster_bits_field{20, 4};
constexpr Field size_field{24, 8};
constexpr Field encryption_field{32, 4};
constexpr Field l1_entries_field{36, 4};
constexpr Field l1_offset_field{40, 8};
constexpr Field refcount_table_offset_field{48, 8};
constexpr Field refcount_table_clusters_field{56, 4};
constexpr Field snapshots_field{60, 4};
constexpr Field incompatible_field{72, 8};
constexpr Field autoclear_field{88, 8};
constexpr Field refcount_order_field{96, 4};
constexpr Field header_length_field{100, 4};
constexpr std::size_t header_bytes = header_length_field.offset + header_length_field.bytes;
constexpr std::uint64_t usual_refcount_order = 4;

/// A field holds the last bytes of a big-endian word.
using Word = boost::endian::big_uint64_buf_t;

void put(Bytes& bytes, Field field, std::uint64_t value) {
    std::memcpy(&bytes.at(field.offset), Word(value).data() + sizeof(Word) - field.bytes,
                field.bytes);
}

std::uint64_t get(const Bytes& bytes, Field field) {
    Word word(0);
    std::memcpy(word.data() + sizeof word - field.bytes, &bytes.at(field.offset), field.bytes);
    return word.value();
}

std::uint64_t units(std::uint64_t bytes, std::uint64_t unit) { return (bytes + unit - 1) / unit; }

std::uint64_t own_tables(std::uint64_t disk_size) {
    return std::max<std::uint64_t>(1, units(disk_size, own_table_span));
}

void read_into(const Qcow2::File& file, std::uint64_t offset, std::span<char> into) {
    // QEMU grows the image only as far as it has written; the rest of a cluster is zeros.
    if (offset < file.size && !into.empty()) file.read(offset, into);
}

Bytes read_bytes(const Qcow2::File& file, std::uint64_t offset, std::uint64_t length) {
    Bytes bytes(length);
    read_into(file, offset, bytes);
    return bytes;
}

void refuse_if(bool holds, std::string_view what) {
    if (!holds) return;
    throw Error(code::unsupported_disk, fmt::format("the qcow2 image {}", what));
}

}  // namespace

std::uint64_t empty_qcow2_bytes(std::uint64_t disk_size) {
    return (fixed_clusters + units(own_tables(disk_size) * entry_bytes, own_cluster_bytes)) *
           own_cluster_bytes;
}

std::uint64_t most_qcow2_growth(std::uint64_t disk_size) {
    // The tables take 10 bytes for each cluster of 64 KiB, so a thousandth is ample.
    return units(disk_size + disk_size / 1000, mib) * mib + 4 * mib;
}

Bytes empty_qcow2(std::uint64_t disk_size, std::uint64_t reserved) {
    Bytes bytes(empty_qcow2_bytes(disk_size));
    put(bytes, magic_field, magic);
    put(bytes, version_field, 3);
    put(bytes, cluster_bits_field, std::uint64_t(std::countr_zero(own_cluster_bytes)));
    put(bytes, size_field, disk_size);
    put(bytes, l1_entries_field, own_tables(disk_size));
    put(bytes, l1_offset_field, fixed_clusters * own_cluster_bytes);
    put(bytes, refcount_table_offset_field, own_cluster_bytes);
    put(bytes, refcount_table_clusters_field, 1);
    put(bytes, refcount_order_field, usual_refcount_order);
    put(bytes, header_length_field, header_bytes);
    put(bytes, {own_cluster_bytes, entry_bytes}, 2 * own_cluster_bytes);
    const auto used = units(bytes.size() + reserved, own_cluster_bytes);
    if (2 * used > own_cluster_bytes)
        throw std::length_error("one refcount block cannot cover the reserved clusters");
    for (std::uint64_t cluster = 0; cluster < used; ++cluster)
        put(bytes, {2 * own_cluster_bytes + 2 * cluster, 2}, 1);
    return bytes;
}

std::uint64_t flushed_bytes(const std::function<std::string(std::uint64_t offset)>& cluster_at) {
    constexpr std::uint64_t refcount_bytes = 2;
    const auto table = cluster_at(own_cluster_bytes);
    const auto last_byte = table.find_last_not_of('\0');
    refuse_if(last_byte == std::string::npos, "has no refcounts");
    const auto last_block = last_byte / entry_bytes;
    const auto block =
        cluster_at(get(Bytes(table.begin(), table.end()), {last_block * entry_bytes, entry_bytes}));
    // For a block that counts nothing yet, this wraps to zero.
    const auto counted = units(block.find_last_not_of('\0') + 1, refcount_bytes);
    return (last_block * (own_cluster_bytes / refcount_bytes) + counted) * own_cluster_bytes;
}

Qcow2::Qcow2(const Image& image)
    : Qcow2(File{image.size(),
                 std::bind_front(&ObjectView::read, std::make_shared<ObjectView>(image))}) {}

Qcow2::Qcow2(File file) : file_(std::move(file)) {
    const auto header = read_bytes(file_, 0, header_bytes);
    const auto version = get(header, version_field);
    cluster_bits_ = get(header, cluster_bits_field);
    refuse_if(get(header, magic_field) != magic || version < 2 || version > 3 ||
                  cluster_bits_ < 9 || cluster_bits_ > 21,
              "has no valid header");
    refuse_if(get(header, backing_file_field) != 0, "has a backing file");
    refuse_if(get(header, encryption_field) != 0, "is encrypted");
    has_snapshots_ = get(header, snapshots_field) != 0;
    auto refcount_order = usual_refcount_order;
    if (version == 3) {
        // The first bit says only that the refcounts may be out of date.
        refuse_if(get(header, incompatible_field) > 1,
                  "has subclusters, a data file or zstd compression, or is marked as corrupt");
        has_bitmaps_ = get(header, autoclear_field) != 0;
        refcount_order = get(header, refcount_order_field);
    }
    size_ = get(header, size_field);
    cluster_bytes_ = 1ULL << cluster_bits_;
    refcount_table_ = {get(header, refcount_table_offset_field),
                       get(header, refcount_table_clusters_field) * cluster_bytes_};
    const auto tables = get(header, l1_entries_field);
    refuse_if(tables * entry_bytes > most_table_bytes || tables * table_span() < size_ ||
                  refcount_table_.length > most_table_bytes || refcount_order > 6,
              "has no valid header");
    refcount_bits_ = 1ULL << refcount_order;
    l1_ = read_table(get(header, l1_offset_field), tables);
}

void Qcow2::require_only_a_disk() const {
    refuse_if(has_snapshots_, "has internal snapshots");
    refuse_if(has_bitmaps_, "has persistent bitmaps");
}

Qcow2::Table Qcow2::read_table(std::uint64_t offset, std::uint64_t entries) const {
    const auto bytes = read_bytes(file_, offset, entries * entry_bytes);
    Table table(entries);
    for (std::uint64_t index = 0; index < entries; ++index)
        table[index] = get(bytes, {index * entry_bytes, entry_bytes});
    return table;
}

std::uint64_t Qcow2::used_bytes() const {
    // QEMU stores a new refcount block before it uses any cluster that the block covers.
    auto blocks = read_table(refcount_table_.offset, refcount_table_.length / entry_bytes);
    while (!blocks.empty() && blocks.back() == 0) blocks.pop_back();
    const auto covered = cluster_bytes_ * 8 / refcount_bits_ * cluster_bytes_;
    return std::min(file_.size, blocks.size() * covered + cluster_bytes_);
}

std::uint64_t Qcow2::table_span() const { return cluster_bytes_ / entry_bytes * cluster_bytes_; }

std::shared_ptr<const Qcow2::Table> Qcow2::table_at(std::uint64_t offset) const {
    const auto place = l1_.at(offset / table_span()) & offset_mask;
    if (place == 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (tables_.size() * cluster_bytes_ > cached_table_bytes) tables_.clear();
    auto& table = tables_[place];
    if (!table) table = std::make_shared<Table>(read_table(place, cluster_bytes_ / entry_bytes));
    return table;
}

std::vector<Extent> Qcow2::allocated(std::uint64_t offset) const {
    std::vector<Extent> extents;
    const auto table = table_at(offset);
    for (std::size_t index = 0; table && index < table->size(); ++index) {
        const auto start = offset + index * cluster_bytes_;
        if (start >= size_ || ((*table)[index] & (offset_mask | reads_as_zeros | compressed)) == 0)
            continue;
        if (extents.empty() || extents.back().end() < start ||
            extents.back().length >= longest_extent)
            extents.push_back({start, 0});
        extents.back().length += std::min(cluster_bytes_, size_ - start);
    }
    return extents;
}

Bytes Qcow2::inflate_cluster(std::uint64_t entry) const {
    const auto offset_bits = compressed_bit - (cluster_bits_ - 8);
    const auto offset = entry & ((1ULL << offset_bits) - 1);
    const auto sectors = ((entry & (compressed - 1)) >> offset_bits) + 1;
    auto packed = read_bytes(file_, offset, sectors * sector_bytes - offset % sector_bytes);
    Bytes cluster(cluster_bytes_);
    z_stream stream{};
    stream.next_in = reinterpret_cast<Bytef*>(packed.data());
    stream.avail_in = uInt(packed.size());
    stream.next_out = reinterpret_cast<Bytef*>(cluster.data());
    stream.avail_out = uInt(cluster.size());
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    // A cluster that does not inflate has been reused since the table was read. It then differs
    // from its copy, and is read again.
    return cluster;
}

Bytes Qcow2::read(Extent extent) const {
    Bytes bytes(extent.length);
    // Clusters that follow each other in the image are read in one request.
    Extent run;
    std::uint64_t run_start = 0;
    const auto read_run = [&] {
        read_into(file_, run.offset, std::span(bytes).subspan(run_start, run.length));
    };
    for (auto at = extent.offset; at < extent.end(); at += cluster_bytes_ - at % cluster_bytes_) {
        const auto table = table_at(at);
        const auto entry = table ? (*table)[at % table_span() / cluster_bytes_] : 0;
        const auto inside = at % cluster_bytes_;
        const auto length = std::min(cluster_bytes_ - inside, extent.end() - at);
        const auto start = at - extent.offset;
        if ((entry & compressed) != 0) {
            std::copy_n(&inflate_cluster(entry)[inside], length, &bytes[start]);
        } else if ((entry & reads_as_zeros) == 0 && (entry & offset_mask) != 0) {
            const auto place = (entry & offset_mask) + inside;
            if (place != run.end() || start != run_start + run.length) {
                read_run();
                run = {place, 0};
                run_start = start;
            }
            run.length += length;
        }
    }
    read_run();
    return bytes;
}

}  // namespace poolshift::ceph
