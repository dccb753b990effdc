#pragma once

// This file finds the objects of a source and its copy that have changed, by their RADOS versions.

#include <functional>

#include "lib/ceph/data/object_view.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift::ceph {

/// A pair is the object of one number in both images.
struct ObjectPair {
    std::uint64_t object = 0;
    std::uint64_t length = 0;
    ObjectVersion source{};
    ObjectVersion copy{};
    /// The two objects were equal at some earlier versions.
    bool compared_before = false;
};

/// This class only reads.
class ObjectPairs {
public:
    using OnChanged = std::function<void(std::vector<ObjectPair>&)>;

    ObjectPairs(const Image& source, const Image& destination);

    const ObjectView& from() const { return from_; }
    const ObjectView& to() const { return to_; }

    /// Calls `visit` with each batch of pairs whose versions are not the `known` ones. Returns the
    /// source's `version_digest`, by the versions that `visit` has left in the pairs.
    std::string for_each_changed(const Versions& known, const OnChanged& visit) const;
    /// Returns the number that `Versions` stores for a pair that is equal.
    std::uint64_t digest_of(const ObjectPair& pair) const;

private:
    Geometry geometry_;
    std::uint64_t size_;
    ObjectView from_;
    ObjectView to_;
    IndexSet candidates_;
};

/// Implements Copies::change_ages.
std::vector<Millis> change_ages(const Image& source, const Image& destination,
                                const Versions& known, const OnProgress& progress);
std::string version_digest(const Image& image, const IndexSet& objects);
/// Returns the time of the latest write to any of these objects.
std::uint64_t last_write(const Image& image, const IndexSet& objects);
/// Returns the objects whose last write is later than `stamp`.
IndexSet written_after(const Image& image, std::uint64_t stamp);

}  // namespace poolshift::ceph
