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

/// Says whether two different parents have to be compared too. See `HeadPass`.
enum class Parents { compared, proved_equal };

/// This class only reads.
class ObjectPairs {
public:
    using OnChanged = std::function<void(std::vector<ObjectPair>&)>;

    ObjectPairs(const Image& source, const Image& destination, Parents parents);

    const ObjectView& from() const { return from_; }
    const ObjectView& to() const { return to_; }
    const std::optional<ObjectMap>& map_of_copy() const { return to_map_; }

    /// Calls `visit` with each batch of pairs whose versions are not the `known` ones. Returns the
    /// source's `version_digest`, by the versions that `visit` has left in the pairs. With `sweep`,
    /// the destination is asked only about the pairs that seem to have changed.
    std::string for_each_changed(const Versions& known, const OnChanged& visit,
                                 const SweptCopy* sweep = nullptr) const;
    /// Returns the number that `Versions` stores for a pair that is equal.
    std::uint64_t digest_of(const ObjectPair& pair) const;

private:
    /// `copy_part` is the digest of the copy's version, which is zero for an absent object.
    std::uint64_t digest_of(const ObjectPair& pair, std::uint64_t copy_part) const;
    bool is_unchanged(const ObjectPair& pair, std::uint64_t copy_part, const Versions& known) const;

    Geometry geometry_;
    ObjectView from_;
    ObjectView to_;
    std::optional<ObjectMap> from_map_;
    std::optional<ObjectMap> to_map_;
    /// In these periods the two images may differ although neither has an object.
    IndexSet inherited_;
    IndexSet candidates_;
};

/// These three implement the calls of `Storage` that have the same names.
std::vector<Millis> change_ages(const Image& source, const Image& destination,
                                const Versions& known, const OnProgress& progress);
SweptCopy sweep_copy(const Image& copy, const OnProgress& progress);
SweepCost cost_of_sweep(const Pool& pool, const std::string& id);

std::string version_digest(const Image& image, const IndexSet& objects, const OnProgress& progress);
/// Returns the time of the latest write to any of these objects.
std::uint64_t last_write(const Image& image, const IndexSet& objects);
/// Returns the objects whose last write is later than `stamp`.
IndexSet written_after(const Image& image, std::uint64_t stamp);

}  // namespace poolshift::ceph
