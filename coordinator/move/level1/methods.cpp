// The methods of level 1. Its precopy copies work snapshots, and slows the guest if it must, until
// the last diff fits into the pause.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/level1/level1.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::level1 {
namespace {

/// Up to this much is copied with the source fenced, when no guest has it open.
constexpr std::uint64_t offline_backlog = 256 * mib;
/// The first round is long, so the second is the first that shows the guest's own pace.
constexpr int rounds_before_throttle = 2;
constexpr int max_rounds = 8;

Decision another_round(Decider& decider) {
    auto& copy = decider.record.copy;
    if (copy.round.empty()) {
        if (copy.rounds >= max_rounds) {
            return decider.back_out(
                {code::not_converging,
                 fmt::format("the source kept changing too fast through {} rounds", max_rounds)});
        }
        copy.round = decider.record.names().work_snapshot(++decider.record.level1.work_snapshots);
        ++copy.rounds;
    }
    copy.watchers = decider.view.source.watchers;
    return decider.act(Action::take_work_snapshot, {.name = copy.round},
                       decider.lock_for(decider.record.request.source));
}

/// Slows the guest one step more before each further round.
Decision slow_down(Decider& decider, const Attachment& guest) {
    auto& record = decider.record;
    const int wanted =
        record.copy.rounds - rounds_before_throttle + 1 + record.cutovers.failed_attempts;
    if (!record.copy.round.empty() || wanted <= 0) return another_round(decider);
    if (record.level1.throttle)
        return wanted > record.level1.throttle_step ? decider.act(Action::unthrottle)
                                                    : another_round(decider);
    record.level1.throttle_step = std::max(wanted, record.level1.throttle_step);
    const auto spare = record.request.max_pause_ms - estimate_pause(decider.source().size);
    const auto& limits = guest.disk->limits;
    record.level1.throttle = {guest.host->host,
                              {record.id,
                               {guest.domain->uuid, guest.disk->target},
                               limits,
                               throttled_limits(limits, spare, record.level1.throttle_step)}};
    return decider.act(Action::throttle);
}

/// A step that must come before the cutover, if there is one.
std::optional<Decision> prepare_offline(Decider& decider) {
    const auto& copy = decider.record.copy;
    if (copy.dirty) return another_round(decider);
    if (!decider.source().valid_fast_diff)
        return copy.seeded ? std::nullopt : std::optional(another_round(decider));
    if (!decider.view.backlog) return decider.act(Action::observe_backlog);
    // No guest can start meanwhile, and no pause can stop it, so a limit must not make it long.
    auto most = offline_backlog;
    for (const auto limit :
         {decider.record.asked.bandwidth,
          decider.context.permit.fleet_bandwidth / decider.context.permit.sharers}) {
        if (limit > 0) most = std::min(most, limit);
    }
    if (decider.view.backlog->bytes > most) return another_round(decider);
    return std::nullopt;
}

std::optional<Decision> prepare_precopy(Decider& decider, const Attachment& guest) {
    const auto& copy = decider.record.copy;
    // The last diff trusts fast-diff, which a rollback would falsify. None can have happened
    // while the same QEMU has held the image since the work snapshot.
    if (!copy.seeded || copy.dirty || !copy.round.empty() ||
        copy.watchers != decider.view.source.watchers)
        return another_round(decider);
    if (!decider.view.backlog) return decider.act(Action::observe_backlog);
    if (estimate_pause(decider.source().size, *decider.view.backlog) <=
        decider.record.request.max_pause_ms)
        return std::nullopt;
    if (guest.domain->state == DomainState::running) return slow_down(decider, guest);
    return decider.view.backlog->bytes > offline_backlog ? std::optional(another_round(decider))
                                                         : std::nullopt;
}

std::optional<Decision> prepare_mirror(Decider& decider, const Attachment& guest) {
    auto& copy = decider.record.copy;
    // QEMU opens the destination with the disk's passphrase, so it needs the source's LUKS header.
    if (guest.disk->encrypted && !copy.seeded) return another_round(decider);
    if (decider.destination().size == decider.source().size) return std::nullopt;
    copy.dirty = true;
    return decider.act(Action::resize_destination);
}

std::optional<Decision> first_round(Decider& decider) {
    return decider.record.copy.seeded ? std::nullopt : std::optional(another_round(decider));
}

class Offline : public MoveMethod {
public:
    std::optional<Decision> copy_ahead(Decider& decider) const override {
        return first_round(decider);
    }
    std::optional<Decision> prepare(Decider& decider,
                                    const Placement& /*placement*/) const override {
        return prepare_offline(decider);
    }
    Decision cut_over(Decider& decider) const override {
        return offline_method().cut_over(decider);
    }

    bool compared(const MoveRecord& record) const override { return record.copy.compared; }
    std::string data_proof(std::string_view extent) const override {
        return fmt::format("{} compared, and each later write read back", extent);
    }
    std::string source_proof() const override {
        return "the last diff, read again, has the same digest";
    }
};

class Precopy : public Offline {
public:
    std::optional<Decision> prepare(Decider& decider, const Placement& placement) const override {
        return prepare_precopy(decider, placement.guest.value());
    }
    Decision cut_over(Decider& decider) const override {
        return precopy_method().cut_over(decider);
    }
};

class Mirror : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        notes.emplace_back(
            "A mirror suspends the guest three times, once for two snapshots; --max-pause does not "
            "bound that.");
        mirror_method().add_notes(notes, disk);
    }
    std::optional<Decision> prepare(Decider& decider, const Placement& placement) const override {
        return prepare_mirror(decider, placement.guest.value());
    }
    Decision cut_over(Decider& decider) const override { return mirror_method().cut_over(decider); }

    std::string data_proof(std::string_view extent) const override {
        return fmt::format(
            "{} compared, at a snapshot of both images after the mirror had caught up", extent);
    }
    bool source_stands_still() const override { return false; }
    std::string source_proof() const override { return mirror_method().source_proof(); }
};

}  // namespace

const MoveMethod& method(bool live, Method chosen) {
    static const Offline offline;
    static const Precopy precopy;
    static const Mirror mirror;
    if (!live) return offline;
    if (chosen == Method::precopy) return precopy;
    return mirror;
}

std::optional<Decision> follow_throttle(const Decider& decider, const Placement& placement) {
    const auto& held = decider.record.level1.throttle;
    if (!held) return std::nullopt;
    const auto& guest = placement.guest;
    const bool in_force = held->applied && guest && guest->host->host == held->host &&
                          guest->disk->limits == held->throttle.limited;
    if (in_force && placement.method == Method::precopy && decider.context.permit.level == 1)
        return std::nullopt;
    return decider.act(Action::unthrottle);
}

void forget_rounds(CopyState& copy) {
    if (!copy.seeded && copy.round.empty()) return;
    copy = {.destination_id = copy.destination_id,
            .layout = copy.layout,
            .base = copy.base,
            .dirty = true,
            .replayed = copy.replayed};
}

}  // namespace poolshift::level1
