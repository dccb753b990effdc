// The methods of level 1. Its precopy copies work snapshots, and slows the guest if it must, until
// the last diff fits into the pause.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/level1/level1.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift::level1 {
namespace {

/// Up to this much is copied with the source fenced, when no guest has it open.
constexpr std::uint64_t offline_backlog = 256 * mib;
/// The first round is long, so the second is the first that shows the guest's own pace.
constexpr int rounds_before_throttle = 2;
constexpr int max_rounds = 8;

Decision another_round(Turn& turn) {
    auto& copy = turn.record.copy;
    if (copy.round.empty()) {
        if (copy.rounds >= max_rounds) {
            return turn.back_out(
                {"not-converging",
                 fmt::format("the source kept changing too fast through {} rounds", max_rounds),
                 "Move again with a larger --max-pause, or with --method mirror."});
        }
        copy.round = turn.record.names().work_snapshot(++turn.record.work_snapshots);
        ++copy.rounds;
    }
    copy.watchers = turn.view.source.watchers;
    return turn.act(Action::take_work_snapshot, {.name = copy.round},
                    turn.lock_for(turn.record.request.source));
}

/// Slows the guest one step more before each further round.
Decision slow_down(Turn& turn, const Attachment& guest) {
    auto& record = turn.record;
    const int wanted = record.copy.rounds - rounds_before_throttle + 1 + record.failed_attempts;
    if (!record.copy.round.empty() || wanted <= 0) return another_round(turn);
    if (record.throttle)
        return wanted > record.throttle_step ? turn.act(Action::unthrottle) : another_round(turn);
    record.throttle_step = std::max(wanted, record.throttle_step);
    const auto spare = record.request.max_pause_ms - estimate_pause(turn.source().size);
    const auto& limits = guest.disk->limits;
    record.throttle = {guest.host->host,
                       {record.id,
                        {guest.domain->uuid, guest.disk->target},
                        limits,
                        throttled_limits(limits, spare, record.throttle_step)}};
    return turn.act(Action::throttle);
}

/// A step that must come before the cutover, if there is one.
std::optional<Decision> prepare_offline(Turn& turn) {
    const auto& copy = turn.record.copy;
    if (copy.dirty) return another_round(turn);
    if (!turn.source().valid_fast_diff)
        return copy.seeded ? std::nullopt : std::optional(another_round(turn));
    if (!turn.view.backlog) return turn.act(Action::observe_backlog);
    // No guest can start meanwhile, and no pause can stop it, so a limit must not make it long.
    auto most = offline_backlog;
    for (const auto limit :
         {turn.record.bandwidth, turn.moment.permit.fleet_bandwidth / turn.moment.permit.sharers}) {
        if (limit > 0) most = std::min(most, limit);
    }
    if (turn.view.backlog->bytes > most) return another_round(turn);
    return std::nullopt;
}

std::optional<Decision> prepare_precopy(Turn& turn, const Attachment& guest) {
    const auto& copy = turn.record.copy;
    // The last diff trusts fast-diff, which a rollback would falsify. None can have happened
    // while the same QEMU has held the image since the work snapshot.
    if (!copy.seeded || copy.dirty || !copy.round.empty() ||
        copy.watchers != turn.view.source.watchers)
        return another_round(turn);
    if (!turn.view.backlog) return turn.act(Action::observe_backlog);
    if (estimate_pause(turn.source().size, *turn.view.backlog) <= turn.record.request.max_pause_ms)
        return std::nullopt;
    if (guest.domain->state == DomainState::running) return slow_down(turn, guest);
    return turn.view.backlog->bytes > offline_backlog ? std::optional(another_round(turn))
                                                      : std::nullopt;
}

std::optional<Decision> prepare_mirror(Turn& turn, const Attachment& guest) {
    auto& copy = turn.record.copy;
    // QEMU opens the destination with the disk's passphrase, so it needs the source's LUKS header.
    if (guest.disk->encrypted && !copy.seeded) return another_round(turn);
    if (turn.destination().size == turn.source().size) return std::nullopt;
    copy.dirty = true;
    return turn.act(Action::resize_destination);
}

std::optional<Decision> first_round(Turn& turn) {
    return turn.record.copy.seeded ? std::nullopt : std::optional(another_round(turn));
}

class Offline : public MoveMethod {
public:
    std::optional<Decision> copy_ahead(Turn& turn) const override { return first_round(turn); }
    std::optional<Decision> prepare(Turn& turn, const Placement& /*placement*/) const override {
        return prepare_offline(turn);
    }
    Decision cut_over(Turn& turn) const override { return offline_method().cut_over(turn); }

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
    std::optional<Decision> prepare(Turn& turn, const Placement& placement) const override {
        return prepare_precopy(turn, placement.guest.value());
    }
    Decision cut_over(Turn& turn) const override { return precopy_method().cut_over(turn); }
};

class Mirror : public MoveMethod {
public:
    void add_notes(std::vector<std::string>& notes, const PlannedDisk& disk) const override {
        notes.emplace_back(
            "A mirror suspends the guest three times, once for two snapshots; --max-pause does not "
            "bound that.");
        mirror_method().add_notes(notes, disk);
    }
    std::optional<Decision> prepare(Turn& turn, const Placement& placement) const override {
        return prepare_mirror(turn, placement.guest.value());
    }
    Decision cut_over(Turn& turn) const override { return mirror_method().cut_over(turn); }

    std::string data_proof(std::string_view extent) const override {
        return fmt::format(
            "{} compared, at a snapshot of both images after the mirror had caught up", extent);
    }
    bool seals_source() const override { return false; }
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

std::optional<Decision> follow_throttle(const Turn& turn, const Placement& placement) {
    const auto& held = turn.record.throttle;
    if (!held) return std::nullopt;
    const auto& guest = placement.guest;
    const bool in_force = held->applied && guest && guest->host->host == held->host &&
                          guest->disk->limits == held->throttle.limited;
    if (in_force && placement.method == Method::precopy && turn.moment.permit.level == 1)
        return std::nullopt;
    return turn.act(Action::unthrottle);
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
