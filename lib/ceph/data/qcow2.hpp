#pragma once

// The qcow2 format, as QEMU's docs/interop/qcow2.txt describes it.

#include <functional>
#include <mutex>

#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

using Bytes = std::vector<char>;

inline constexpr std::uint64_t own_cluster_bytes = 64 * 1024;

/// The start of a file that holds an empty disk. QEMU will not use the `reserved` bytes after it.
Bytes empty_qcow2(std::uint64_t disk_size, std::uint64_t reserved = 0);
/// Of a file that began as `empty_qcow2`, with nothing reserved.
std::uint64_t empty_qcow2_bytes(std::uint64_t disk_size);
/// The most that QEMU can add to such a file.
std::uint64_t most_qcow2_growth(std::uint64_t disk_size);
/// The end of the last cluster that the stored refcounts of such a file count as used.
std::uint64_t flushed_bytes(const std::function<std::string(std::uint64_t offset)>& cluster_at);

/// Reads a qcow2 image. QEMU keeps its tables in memory until a flush, so what a running guest has
/// written since the last one may not show. For any number of threads.
class Qcow2 {
public:
    struct File {
        std::uint64_t size = 0;
        /// From an offset within the file. What lies beyond its end is left as zeros.
        std::function<void(std::uint64_t, std::span<char>)> read;
    };

    /// Throws `unsupported-disk` for any feature that it cannot read.
    explicit Qcow2(File file);
    explicit Qcow2(const Image& image)
        : Qcow2(File{image.size(), std::bind_front(&Image::read, &image)}) {}

    std::uint64_t size() const { return size_; }
    /// QEMU has written nothing beyond this offset of the image, flushed or not.
    std::uint64_t used_bytes() const;

    /// Each table maps this much of the disk.
    std::uint64_t table_span() const;
    /// The parts of one table's span that hold data, or zeros in place of what lies below.
    std::vector<Extent> allocated(std::uint64_t offset) const;
    /// Zeros where nothing is allocated.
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
    Table l1_;
    mutable std::mutex mutex_;
    mutable std::map<std::uint64_t, std::shared_ptr<const Table>> tables_;
};

}  // namespace poolshift::ceph
