#pragma once

// Which objects of a source and its copy have changed, by the versions that RADOS gives them.

#include <functional>

#include "lib/ceph/data/object_view.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift::ceph {

/// One object in both images.
struct ObjectPair {
    std::uint64_t object = 0;
    std::uint64_t length = 0;
    ObjectVersion source{};
    ObjectVersion copy{};
    /// It was equal at some earlier versions.
    bool compared_before = false;
};

/// It only reads.
class ObjectPairs {
public:
    using OnChanged = std::function<void(std::vector<ObjectPair>&)>;

    ObjectPairs(const Image& source, const Image& destination);

    const ObjectView& from() const { return from_; }
    const ObjectView& to() const { return to_; }

    /// Hands over, a batch at a time, the pairs whose versions are not the `known` ones. Returns
    /// the source's `version_digest`, by the versions that `visit` has left in the pairs.
    std::string for_each_changed(const Versions& known, const OnChanged& visit) const;
    /// What `Versions` keeps of a pair that is equal.
    std::uint64_t digest_of(const ObjectPair& pair) const;

private:
    Geometry geometry_;
    std::uint64_t size_;
    ObjectView from_;
    ObjectView to_;
    IndexSet candidates_;
};

/// As in Copies.
std::vector<Millis> change_ages(const Image& source, const Image& destination,
                                const Versions& known, const OnProgress& progress);
std::string version_digest(const Image& image, const IndexSet& objects);
/// When the last of these objects was written.
std::uint64_t last_write(const Image& image, const IndexSet& objects);
/// The objects whose last write has a later stamp.
IndexSet written_after(const Image& image, std::uint64_t stamp);

}  // namespace poolshift::ceph
