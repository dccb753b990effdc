#pragma once

// This file implements the qcow2 format, as QEMU's docs/interop/qcow2.txt describes it.

#include <functional>
#include <mutex>
#include <span>

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

using Bytes = std::vector<char>;

inline constexpr std::uint64_t own_cluster_bytes = 64 * 1024;

/// Returns the start of an empty qcow2 file. QEMU will not use the `reserved` bytes after it.
Bytes empty_qcow2(std::uint64_t disk_size, std::uint64_t reserved = 0);
/// Returns the length of what `empty_qcow2` returns, without the reserved bytes.
std::uint64_t empty_qcow2_bytes(std::uint64_t disk_size);
/// Returns the most bytes that QEMU can add to a file from `empty_qcow2`.
std::uint64_t most_qcow2_growth(std::uint64_t disk_size);
/// Returns the end of the last used cluster, by the stored refcounts of a file from `empty_qcow2`.
std::uint64_t flushed_bytes(const std::function<std::string(std::uint64_t offset)>& cluster_at);

/// Reads a qcow2 image, and is thread-safe. QEMU keeps its tables in memory until a flush, so what
/// a running guest has written since its last flush may not show.
class Qcow2 {
public:
    struct File {
        std::uint64_t size = 0;
        /// Reads from an offset within the file. Bytes beyond the file's end are left as zeros.
        std::function<void(std::uint64_t, std::span<char>)> read;
    };

    /// Throws `unsupported-disk` for any feature that it cannot read.
    explicit Qcow2(File file);
    explicit Qcow2(const Image& image);

    /// Throws `unsupported-disk` if the image also holds something that a block copy would lose.
    void require_only_a_disk() const;

    std::uint64_t size() const { return size_; }
    /// QEMU has written nothing beyond this offset of the image, flushed or not.
    std::uint64_t used_bytes() const;

    /// Returns how many bytes of the disk each table maps.
    std::uint64_t table_span() const;
    /// Returns the parts of one table's span that hold data, or zeros that hide what lies below.
    std::vector<Extent> allocated(std::uint64_t offset) const;
    /// Returns zeros where nothing is allocated.
    Bytes read(Extent extent) const;

private:
    using Table = std::vector<std::uint64_t>;

    Table read_table(std::uint64_t offset, std::uint64_t entries) const;
    std::shared_ptr<const Table> table_at(std::uint64_t offset) const;
    Bytes inflate_cluster(std::uint64_t entry) const;

    File file_;
    std::uint64_t size_ = 0;
    std::uint64_t cluster_bits_ = 0;
    std::uint64_t cluster_bytes_ = 0;
    Extent refcount_table_;
    std::uint64_t refcount_bits_ = 0;
    bool has_snapshots_ = false;
    bool has_bitmaps_ = false;
    Table l1_;
    mutable std::mutex mutex_;
    mutable std::map<std::uint64_t, std::shared_ptr<const Table>> tables_;
};

}  // namespace poolshift::ceph
