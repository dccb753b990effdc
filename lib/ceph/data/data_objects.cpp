#include "lib/ceph/data/data_objects.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <deque>

#include "lib/ceph/data/blocks.hpp"
#include "lib/ceph/metadata.hpp"
#include "lib/ceph/pending_read.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t stats_in_flight = 256;

}  // namespace

std::uint64_t time_of_day() {
    return std::uint64_t(std::chrono::system_clock::now().time_since_epoch() /
                         std::chrono::nanoseconds(1));
}

/// A request stats an object, in one operation with whatever `prepare` adds.
class DataObjects::Request {
public:
    template <class Prepare>
    Request(const DataObjects& objects, std::uint64_t object, const Prepare& prepare) {
        operation_.stat2(&size_, &written_, nullptr);
        prepare(operation_);
        read_.emplace(objects.context_, data_object(objects.prefix_, object), operation_);
    }

    int result() { return read_.value().result(); }

    ObjectVersion answer() {
        if (!found(result(), "read an object")) return {};
        return {std::max<std::uint64_t>(1, read_.value().version()), size_,
                std::uint64_t(written_.tv_sec * 1'000'000'000 + written_.tv_nsec)};
    }

private:
    std::uint64_t size_ = 0;
    timespec written_{};
    librados::ObjectReadOperation operation_;
    std::optional<PendingRead> read_;
};

DataObjects::DataObjects(const Image& image)
    : pool_(image.data_pool()),
      context_(cxx_context(pool_.get())),
      prefix_(image.object_prefix()),
      object_size_(image.layout().object_size) {
    auto newest_first = image.snapshot_ids();
    check(context_.selfmanaged_snap_set_write_ctx(newest_first.empty() ? 0 : newest_first.front(),
                                                  newest_first),
          "name an image's snapshots");
}

std::vector<ObjectVersion> DataObjects::versions(std::span<const std::uint64_t> objects) const {
    std::vector<ObjectVersion> all;
    for (std::deque<Request> requests; all.size() < objects.size(); requests.pop_front()) {
        while (requests.size() < stats_in_flight && all.size() + requests.size() < objects.size())
            requests.emplace_back(*this, objects[all.size() + requests.size()], [](auto&) {});
        all.push_back(requests.front().answer());
    }
    return all;
}

ObjectVersion DataObjects::read(std::uint64_t object, std::uint64_t length,
                                librados::bufferlist& data) const {
    return Request(*this, object, [&](auto& read) { read.read(0, length, &data, nullptr); })
        .answer();
}

ObjectVersion DataObjects::read(std::uint64_t object, std::span<const Extent> parts,
                                std::span<librados::bufferlist> data) const {
    const auto seen =
        Request(*this, object, [&](auto& read) {
            for (std::size_t index = 0; index < parts.size(); ++index)
                read.read(parts[index].offset, parts[index].length, &data[index], nullptr);
        }).answer();
    for (std::size_t index = 0; index < parts.size(); ++index)
        data[index].append_zero(unsigned(parts[index].length - data[index].length()));
    return seen;
}

std::optional<BlockSums> DataObjects::block_sums(std::uint64_t object, std::uint64_t length,
                                                 ObjectVersion& seen, Reuse reuse) const {
    if (length % block_bytes != 0) return std::nullopt;
    const auto number = boost::endian::native_to_little(BlockSums::seed());
    librados::bufferlist seed;
    librados::bufferlist reply;
    seed.append(reinterpret_cast<const char*>(&number), sizeof number);
    Request request(*this, object, [&](auto& read) {
        read.checksum(LIBRADOS_CHECKSUM_TYPE_XXHASH64, seed, 0, length, block_bytes, &reply,
                      nullptr);
        if (reuse == Reuse::none) read.set_op_flags2(LIBRADOS_OP_FLAG_FADVISE_DONTNEED);
    });
    if (request.result() == -EINVAL) return std::nullopt;
    seen = request.answer();
    BlockSums found{.length = std::min(length, seen.size)};
    if (found.length == 0) return found;
    // The reply is a 32-bit count, and that many checksums.
    constexpr std::size_t count_bytes = sizeof(std::uint32_t);
    if (found.length % block_bytes != 0 ||
        reply.length() != count_bytes + found.length / block_bytes * sizeof number)
        return std::nullopt;
    const auto* bytes = reinterpret_cast<unsigned char*>(reply.c_str());
    for (auto at = count_bytes; at < reply.length(); at += sizeof number)
        found.sums.push_back(boost::endian::load_little_u64(bytes + at));
    return found;
}

void DataObjects::touch(std::uint64_t object) const {
    librados::bufferlist block;
    Request(*this, object, [&](auto& read) {
        read.read(0, block_bytes, &block, nullptr);
        read.set_op_flags2(LIBRADOS_OP_FLAG_FADVISE_DONTNEED);
    }).answer();
}

void DataObjects::write(std::uint64_t object, std::span<const Patch> patches,
                        std::span<librados::bufferlist> data, std::uint32_t hint_flags) const {
    librados::ObjectWriteOperation operation;
    operation.create(false);
    operation.set_alloc_hint2(object_size_, object_size_, hint_flags);
    auto buffer = data.begin();
    for (const auto& [part, zeros] : patches)
        zeros ? operation.zero(part.offset, part.length) : operation.write(part.offset, *buffer++);
    check(context_.operate(data_object(prefix_, object), &operation), "write the destination");
}

void DataObjects::clear(std::uint64_t object, bool keep_object) const {
    librados::ObjectWriteOperation operation;
    if (keep_object) operation.create(false);
    keep_object ? operation.truncate(0) : operation.remove();
    found(context_.operate(data_object(prefix_, object), &operation), "clear an object");
}

void DataObjects::empty(std::uint64_t object, const ObjectVersion& seen, bool keep_object) const {
    librados::ObjectWriteOperation operation;
    operation.assert_exists();
    operation.assert_version(seen.version);
    keep_object ? operation.truncate(0) : operation.remove();
    // The object keeps its time of last write, by which a rescue tells who wrote last.
    timespec written{time_t(seen.written_ns / 1'000'000'000),
                     long(seen.written_ns % 1'000'000'000)};
    operation.mtime2(&written);
    const int result = context_.operate(data_object(prefix_, object), &operation);
    if (result != -ERANGE && result != -EOVERFLOW) found(result, "free an object of zeros");
}

bool DataObjects::copy_from(const DataObjects& source, std::uint64_t object,
                            const ObjectVersion& seen, std::span<const Patch> holes) const {
    librados::ObjectWriteOperation operation;
    operation.copy_from(data_object(source.prefix_, object), source.context_, seen.version,
                        LIBRADOS_OP_FLAG_FADVISE_DONTNEED);
    for (const auto& hole : holes) operation.zero(hole.part.offset, hole.part.length);
    const int result = context_.operate(data_object(prefix_, object), &operation);
    return result != -ERANGE && result != -EOVERFLOW && found(result, "write the destination");
}

}  // namespace poolshift::ceph
