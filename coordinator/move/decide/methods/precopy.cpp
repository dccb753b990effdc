// The coordinator copies the head while the guest runs. The agent copies the rest while an overlay
// takes the guest's writes.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

/// A full verification reads both images while the overlay is on, and is taken to be this fast.
constexpr std::uint64_t compared_per_second = 20 * mib;
constexpr int most_doublings = 4;
/// The agent and QEMU take this long for an empty disk, by measurement.
constexpr int round_trips_on_overlay = 130;
constexpr Millis libvirt_time{300};

class Precopy : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        const Room room{disk.storage.space(disk.source.pool).free,
                        disk.storage.space(disk.destination.pool).free};
        const bool there = overlay_goes_to_destination(room, disk.size);
        notes.push_back(fmt::format(
            "During the cutover the guest writes to an overlay in {}, which has {} free. It grows "
            "by what the guest writes meanwhile, at most {}.",
            to_string((there ? disk.destination : disk.source).pool),
            format_size(there ? room.destination : room.source), format_size(disk.size)));
        const auto sweep = disk.storage.cost_of_sweep(disk.image);
        const auto time = sweep.duration + round_trips_on_overlay * sweep.round_trip + libvirt_time;
        notes.push_back(fmt::format(
            "The overlay is on for about {}, to look at {} objects. It stays longer under a guest "
            "that writes much.",
            format_duration(std::chrono::ceil<std::chrono::seconds>(time)), sweep.objects));
    }

    std::optional<Decision> copy_ahead(Decider& decider) const override {
        return first_pass(decider);
    }

    std::optional<Decision> prepare(Decider& decider,
                                    const Placement& /*placement*/) const override {
        if (auto step = first_pass(decider)) return step;
        if (auto step = await_room(decider)) return step;
        return next_pass(decider);
    }

    void begin(Decider& decider, const Placement& /*placement*/) const override {
        const auto& record = decider.record;
        auto& request = decider.attempt().request;
        const bool there =
            overlay_goes_to_destination(decider.view.room.value(), decider.source().size);
        plan_overlay(decider, there ? record.route.destination : Location{record.request.source});
        // A link can be cut, and would then hold a guest whose writes wait for the other side.
        if (!there && request.source.pool.cluster != request.destination.pool.cluster)
            prefer_background(decider);
        if (request.exhaustive)
            request.terms.overlay_limit_ms +=
                std::chrono::seconds(record.route.plan.bytes_to_copy / compared_per_second);
    }

    Decision cut_over(Decider& decider) const override { return with_agent(decider, true); }

    std::string data_proof(std::string_view extent) const override {
        return fmt::format(
            "{} compared at its last version, and then the overlay's writes; QEMU mirrored those "
            "that came after",
            extent);
    }
    std::string source_proof() const override { return unchanged_versions; }
};

}  // namespace

void plan_overlay(Decider& decider, const Location& where) {
    const auto& record = decider.record;
    auto& request = decider.attempt().request;
    request.terms.overlay = where;
    request.terms.overlay.image.name = record.names().overlay(request.attempt);
    // The limit doubles after each failure, in case it is too short for this cluster.
    request.terms.overlay_limit_ms =
        decider.context.max_overlay_time *
        (1 << std::min(record.cutovers.failed_attempts, most_doublings));
}

/// With the overlay in the source's pool, the guest depends on no other pool. But a pool is often
/// drained because it is nearly full, and an overlay can grow as large as its disk.
bool overlay_goes_to_destination(Room room, std::uint64_t disk_size) {
    return room.source < disk_size && room.destination / 2 > room.source;
}

const MoveMethod& precopy_method() {
    static const Precopy method;
    return method;
}

}  // namespace poolshift
