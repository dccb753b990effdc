#include "data_objects.hpp"

#include <boost/endian/conversion.hpp>
#include <deque>

#include "metadata.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t stats_in_flight = 64;

void release(librados::AioCompletion* completion) {
    completion->wait_for_complete();
    completion->release();
}

}  // namespace

/// A stat, in one operation with whatever `prepare` adds. The version is the completion's own: the
/// one that the context remembers is shared by all threads.
class DataObjects::Request {
public:
    template <class Prepare>
    Request(const DataObjects& objects, std::uint64_t object, const Prepare& prepare) {
        operation_.stat2(&size_, &written_, nullptr);
        prepare(operation_);
        auto* completion = librados::Rados::aio_create_completion();
        const int result = objects.context_.aio_operate(data_object(objects.prefix_, object),
                                                        completion, &operation_, nullptr);
        if (result < 0) completion->release();
        check(result, "ask about an object");
        completion_.reset(completion);
    }

    ObjectVersion answer() {
        completion_->wait_for_complete();
        if (!found(completion_->get_return_value(), "read an object")) return {};
        return {std::max<std::uint64_t>(1, completion_->get_version64()), size_,
                std::uint64_t(written_.tv_sec * 1'000'000'000 + written_.tv_nsec)};
    }

private:
    std::uint64_t size_ = 0;
    timespec written_{};
    librados::ObjectReadOperation operation_;
    Handle<librados::AioCompletion*, release> completion_;
};

DataObjects::DataObjects(const Image& image)
    : pool_(image.data_pool()),
      context_(cxx_context(pool_.get())),
      prefix_(image.object_prefix()) {}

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

ObjectVersion DataObjects::checksum(std::uint64_t object, std::optional<std::uint64_t>& sum) const {
    librados::bufferlist seed;
    librados::bufferlist reply;
    seed.append_zero(sizeof(std::uint64_t));
    // A length of zero is the whole object.
    const auto version =
        Request(*this, object, [&](auto& read) {
            read.checksum(LIBRADOS_CHECKSUM_TYPE_XXHASH64, seed, 0, 0, 0, &reply, nullptr);
        }).answer();
    // A 32-bit count, and that many checksums.
    constexpr std::size_t count_bytes = sizeof(std::uint32_t);
    if (version.size > 0 && reply.length() == count_bytes + sizeof(std::uint64_t))
        sum = boost::endian::load_little_u64(reinterpret_cast<unsigned char*>(reply.c_str()) +
                                             count_bytes);
    return version;
}

void DataObjects::write_after(const std::vector<Snapshot>& snapshots) {
    std::vector<librados::snap_t> newest_first;
    for (const auto& snapshot : snapshots) newest_first.insert(newest_first.begin(), snapshot.id);
    check(context_.selfmanaged_snap_set_write_ctx(snapshots.empty() ? 0 : newest_first.front(),
                                                  newest_first),
          "name an image's snapshots");
}

void DataObjects::empty(std::uint64_t object, const ObjectVersion& seen, bool keep_object) const {
    librados::ObjectWriteOperation operation;
    operation.assert_exists();
    operation.assert_version(seen.version);
    keep_object ? operation.truncate(0) : operation.remove();
    // A rescue judges by these times who wrote last.
    timespec written{time_t(seen.written_ns / 1'000'000'000),
                     long(seen.written_ns % 1'000'000'000)};
    operation.mtime2(&written);
    const int result = context_.operate(data_object(prefix_, object), &operation);
    if (result != -ERANGE && result != -EOVERFLOW) found(result, "free an object of zeros");
}

}  // namespace poolshift::ceph
