#include "changes.hpp"

#include <algorithm>
#include <cstring>
#include <deque>

#include "blocks.hpp"
#include "object_view.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::uint64_t compare_span = 4 * mib;
constexpr std::size_t checksums_in_flight = 8;

/// One side of a comparison.
struct Side {
    Side(const Image& opened, bool exhaustive)
        : at_head(opened.at() == no_snapshot), view(opened), objects(view.listed()) {
        if (exhaustive) objects |= probe_objects(opened);
    }

    /// As librbd reads it without the lock: by the object map only at a snapshot.
    librados::bufferlist content(std::uint64_t object, std::uint64_t length) const {
        auto seen =
            at_head || view.listed().test(object) ? ObjectVersion::unknown() : ObjectVersion();
        return view.content(object, length, seen);
    }

    void ask_checksum(std::uint64_t object, std::deque<ObjectRequest>& requests) const {
        requests.emplace_back(view.objects().pool(), view.objects().prefix(), object,
                              ObjectRequest::Kind::checksum);
    }

    bool at_head;
    ObjectView view;
    IndexSet objects;
};

/// Lets the OSDs show that a period is equal on both sides, without sending its data.
class ChecksumProof {
public:
    ChecksumProof(const Side& left, const Side& right, const Geometry& geometry,
                  std::uint64_t period, bool same_parent, bool exhaustive)
        : period_(period), possible_(!exhaustive) {
        const auto first = period * geometry.objects_per_period();
        for (auto object = first; possible_ && object < first + geometry.objects_per_period();
             ++object) {
            const bool present = left.objects.test(object);
            possible_ = present == right.objects.test(object) && (present || same_parent);
            if (!possible_ || !present) continue;
            left.ask_checksum(object, requests_);
            right.ask_checksum(object, requests_);
        }
    }

    std::uint64_t period() const { return period_; }

    /// False proves nothing: objects of different lengths can hold equal data.
    bool holds() {
        for (std::size_t index = 0; possible_ && index < requests_.size(); index += 2) {
            const auto checksum = requests_[index].answer();
            possible_ = checksum && checksum == requests_[index + 1].answer();
        }
        return possible_;
    }

private:
    std::uint64_t period_;
    bool possible_;
    std::deque<ObjectRequest> requests_;
};

/// All of the period from its first block that differs.
bool report_differences(const Side& left, const Side& right, const Geometry& geometry,
                        std::uint64_t period, const OnExtent& report) {
    const auto end = geometry.extent(period).end();
    auto first = end;
    for (std::uint64_t index = 0; index < geometry.objects_per_period(); ++index) {
        const auto object = period * geometry.objects_per_period() + index;
        const auto length = geometry.bytes_before(object, end);
        if (length == 0) continue;
        auto ours = left.content(object, length);
        auto theirs = right.content(object, length);
        const char* start = ours.c_str();
        if (std::memcmp(start, theirs.c_str(), length) == 0) continue;
        const auto at =
            std::uint64_t(std::mismatch(start, start + length, theirs.c_str()).first - start);
        first = std::min(first, geometry.image_extents(object, {at, 1}).at(0).offset);
    }
    if (first == end) return true;
    for (auto offset = first - first % block_bytes; offset < end; offset += compare_span) {
        if (!report({offset, std::min(compare_span, end - offset)})) return false;
    }
    return true;
}

}  // namespace

void for_each_difference(const Image& left, const Image& right, std::uint64_t offset,
                         bool exhaustive, const OnExtent& report,
                         const std::function<void(std::uint64_t)>& reached) {
    const Geometry geometry(left);
    const Side ours(left, exhaustive);
    const Side theirs(right, exhaustive);
    const bool same_parent =
        left.parent() == right.parent() && left.parent_overlap() == right.parent_overlap();
    auto periods = geometry.periods_of(ours.objects);
    periods |= geometry.periods_of(theirs.objects);
    if (!same_parent || exhaustive) {
        periods |= inherited_periods(left);
        periods |= inherited_periods(right);
    }

    std::deque<ChecksumProof> proofs;
    auto next = periods.next(offset / geometry.period_bytes());
    while (next < geometry.periods() || !proofs.empty()) {
        for (; next < geometry.periods() && proofs.size() < checksums_in_flight;
             next = periods.next(next + 1)) {
            proofs.emplace_back(ours, theirs, geometry, next, same_parent, exhaustive);
        }
        const auto period = proofs.front().period();
        if (!proofs.front().holds() && !report_differences(ours, theirs, geometry, period, report))
            return;
        proofs.pop_front();
        reached(geometry.extent(period).end());
    }
}

std::uint64_t used_bytes(const Image& head, bool with_parent) {
    const Geometry geometry(head);
    std::uint64_t objects = 0;
    IndexSet seen;
    std::optional<std::uint64_t> inherited;
    const auto add = [&](const Image& view) {
        // Without fast-diff, only objects that are new can be told from those that are shared.
        const auto before = seen.count();
        seen |= existing_objects(view);
        objects += std::max(seen.count() - before, rewritten_objects(view).count());
        if (with_parent && !inherited) inherited = inherited_periods(view).count();
    };
    if (const auto snapshots = head.snapshots(); !snapshots.empty()) {
        // Opening an image reads all of its snapshots.
        auto view = head.reopened(no_snapshot);
        for (const auto& snapshot : snapshots) add(view.turn_to(snapshot.id));
    }
    add(head);
    return objects * head.layout().object_size + inherited.value_or(0) * geometry.period_bytes();
}

}  // namespace poolshift::ceph
