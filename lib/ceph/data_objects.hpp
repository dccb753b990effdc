#pragma once

// An image's RADOS objects, read without librbd, each together with the version that it had.

#include <rados/librados.hpp>
#include <span>

#include "image.hpp"

namespace poolshift::ceph {

/// All zeros for an object that does not exist: the OSD would give its placement group's version.
struct ObjectVersion {
    std::uint64_t version = 0;
    std::uint64_t size = 0;
    std::uint64_t written_ns = 0;

    bool exists() const { return version != 0; }
};

/// For any number of threads. Every request goes to the object's primary OSD.
class DataObjects {
public:
    explicit DataObjects(const Image& image);

    std::vector<ObjectVersion> versions(std::span<const std::uint64_t> objects) const;
    ObjectVersion read(std::uint64_t object, std::uint64_t length,
                       librados::bufferlist& data) const;
    /// `sum` gets the XXH64 of the whole object, unless that is empty.
    ObjectVersion checksum(std::uint64_t object, std::optional<std::uint64_t>& sum) const;

    /// Makes the OSDs keep what these snapshots hold when `empty` changes an object.
    void write_after(const std::vector<Snapshot>& snapshots);
    /// Cuts an object to no length, or removes it. Does nothing unless it still has that version.
    void empty(std::uint64_t object, const ObjectVersion& seen, bool keep_object) const;

private:
    class Request;

    Pool pool_;
    mutable librados::IoCtx context_;
    std::string prefix_;
};

}  // namespace poolshift::ceph
