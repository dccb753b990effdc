// With every snapshot copied: another round, a throttle, or the cutover?

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/turn.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

/// Up to this much is copied with the source fenced, when no guest has it open.
constexpr std::uint64_t offline_backlog = 256 * mib;
/// The first round is long, so the second is the first that shows the guest's own pace.
constexpr int rounds_before_throttle = 2;

bool in_cutover(const Disk& disk) {
    return disk.job || disk.source.path.find(own_prefix) != std::string::npos;
}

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

std::optional<Decision> follow_throttle(const Turn& turn, const Placement& placement) {
    const auto& held = turn.record.throttle;
    if (!held) return std::nullopt;
    const auto& guest = placement.guest;
    const bool in_force = held->applied && guest && guest->host->host == held->host &&
                          guest->disk->limits == held->throttle.limited;
    if (in_force && placement.method == Method::precopy) return std::nullopt;
    return turn.act(Action::unthrottle);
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

Decision begin_attempt(Turn& turn, const Placement& placement) {
    auto& record = turn.record;
    record.set_check(check_snapshots(turn));
    if (!record.passed("snapshots")) {
        return turn.back_out({"snapshots-differ",
                              "the destination's snapshots or image-meta differ from the source's",
                              "Move again."});
    }
    auto& attempt = record.attempt.emplace();
    attempt.request = {
        .move = record.id,
        .attempt = ++record.attempts,
        .method = placement.method,
        .relocation = {record.request.source, record.route.destination, turn.view.clusters},
        .source = record.route.source,
        .destination = record.destination(),
        .source_fingerprint = fingerprint(turn.source(), record.names()),
        .destination_fingerprint = fingerprint(turn.destination(), record.names()),
        .base = record.copy.base,
        .max_pause_ms = record.request.max_pause_ms,
        .bandwidth = record.bandwidth,
        .exhaustive = record.request.verify == Verification::full};
    auto& plan = record.route.plan;
    plan.method = placement.method;
    plan.domain = placement.guest ? placement.guest->domain->name : "";
    plan.host = attempt.host = placement.guest ? placement.guest->host->host : "";
    if (placement.guest) {
        attempt.request.disk = {placement.guest->domain->uuid, placement.guest->disk->target};
        attempt.request.watcher = turn.view.source.watchers.at(0);
    }
    return turn.go(MoveState::cutting_over);
}

}  // namespace

Decision decide_catch_up(Turn& turn) {
    auto& record = turn.record;
    if (!turn.view.hosts) return turn.act(Action::observe_hosts);

    const auto placement = turn.placement();
    if (placement.refusal) return turn.back_out(*placement.refusal);
    if (placement.delay) return turn.wait(*placement.delay);
    if (auto step = follow_throttle(turn, placement)) return *step;
    if (record.guest_busy && placement.guest &&
        std::ranges::any_of(placement.guest->domain->disks, in_cutover)) {
        if (auto step = turn.clear_throttle()) return *step;
        return turn.wait(
            {code::busy, "another disk of the guest is being switched", "Let that move end."});
    }

    if (!turn.moment.permit.cut_over) {
        if (placement.method == Method::precopy && !record.copy.seeded) return another_round(turn);
        record.ready = true;
        return turn.park();
    }
    if (placement.guest && turn.moment.permit.held_hosts.contains(placement.guest->host->host)) {
        if (auto step = turn.clear_throttle()) return *step;
        return turn.wait({code::busy, placement.guest->host->host + " is being upgraded",
                          "See `poolshift upgrade status`."});
    }

    auto step = !placement.guest                      ? prepare_offline(turn)
                : placement.method == Method::precopy ? prepare_precopy(turn, *placement.guest)
                                                      : prepare_mirror(turn, *placement.guest);
    if (step) return *step;
    // Late, because image-meta can hold QoS limits that would slow the copy.
    if (turn.destination().settings != turn.source().settings)
        return turn.act(Action::configure_destination);
    if (record.state == MoveState::copying) return turn.go(MoveState::catching_up);
    return begin_attempt(turn, placement);
}

}  // namespace poolshift
