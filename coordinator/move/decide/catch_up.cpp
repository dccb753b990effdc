// Once every snapshot is copied, this decider chooses between another pass and the cutover.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/decide/methods/method.hpp"
#include "coordinator/move/plan/owners.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift {
namespace {

/// What changes during a pass this short is left for the cutover.
constexpr Millis short_pass = std::chrono::seconds(1);
constexpr Millis stale_pass = std::chrono::seconds(10);
/// The cutover copies this many objects as quickly as it copies one.
constexpr std::size_t few_objects = 8;
/// A pass that would take longer than this is made, rather than left to the cutover on a guess.
constexpr Millis longest_guess = std::chrono::seconds(30);
constexpr Millis longest_back_off = std::chrono::seconds(30);

bool in_cutover(const Disk& disk) {
    return disk.job || disk.source.path.find(own_prefix) != std::string::npos;
}

Decision pass(Decider& decider) {
    decider.record.copy.dirty = true;
    return decider.act(Action::copy_head);
}

/// Assumes that the guest writes to as many objects during a pass as in the same time before it.
bool would_gain(const Passes& passes, const std::vector<Millis>& ages) {
    if (ages.size() <= few_objects) return false;
    const Millis duration(passes.objects == 0
                              ? 0
                              : std::uint64_t(passes.last.count()) * ages.size() / passes.objects);
    const auto again =
        std::ranges::count_if(ages, [&](Millis age) { return age < duration + passes.sweep; });
    return duration > longest_guess || 3 * std::size_t(again) < 2 * ages.size();
}

/// Returns why a cutover must not begin just now, although the scheduler would allow it.
std::optional<Problem> reason_to_wait(const Decider& decider, const Placement& placement) {
    const auto& record = decider.record;
    if (auto low = level_obstacle(record.request, record.in_place(), decider.context.permit.level))
        return low;
    for (const auto& user : placement.attachments) {
        if (!user.live()) continue;
        if (record.cutovers.guest_busy && std::ranges::any_of(user.domain->disks, in_cutover))
            return Problem{code::busy, "another disk of the guest is being switched",
                           "Let that move end."};
        if (decider.context.permit.held_hosts.contains(user.host->host))
            return host_held(user.host->host);
    }
    const auto back_off =
        std::min(longest_back_off, Millis(250) * (1 << record.cutovers.failed_attempts));
    if (record.cutovers.failed_attempts > 1 &&
        decider.context.now - record.timeline.back().at < back_off)
        return Problem{code::busy, fmt::format("{} cutovers have backed out, and the next is soon",
                                               record.cutovers.failed_attempts)};
    return std::nullopt;
}

Decision begin_attempt(Decider& decider, const Placement& placement, const MoveMethod& method) {
    auto& record = decider.record;
    if (method.has_copy()) record.set_check(check_snapshots(decider));
    if (method.has_copy() && !record.passed("snapshots")) {
        return decider.back_out(
            {code::snapshots_differ,
             "the destination's snapshots or image-meta differ from the source's"});
    }
    auto& attempt = record.attempt.emplace();
    auto& request = attempt.request = {
        .move = record.id,
        .attempt = ++record.cutovers.attempts,
        .method = placement.method,
        .relocation = {record.request.source, record.route.destination, decider.view.clusters},
        .source = record.route.source,
        .destination = record.destination(),
        .max_pause_ms = record.request.max_pause_ms,
        .bandwidth = record.asked.bandwidth,
        .exhaustive = record.request.verify == Verification::full};
    if (placement.guest) {
        attempt.host = placement.guest->host->host;
        request.disk = {placement.guest->domain->uuid, placement.guest->disk->target};
        request.watcher = decider.view.source.watchers.at(0);
    }
    request.terms.tombstone = decider.context.permit.level > 2;
    record.copy.compared = false;
    method.begin(decider, placement);
    request.source_fingerprint = fingerprint(decider.source(), request);
    if (method.has_copy())
        request.destination_fingerprint = fingerprint(decider.destination(), request);
    return decider.go(MoveState::cutting_over);
}

}  // namespace

Problem host_held(const std::string& host) {
    return {code::busy, host + " is being upgraded, or is in maintenance",
            "See `poolshift upgrade status` and `poolshift fleet status`."};
}

const MoveMethod& method_for(const Placement& placement) {
    if (placement.reconnects) return reopen_method();
    if (!placement.guest) return offline_method();
    if (!placement.readers.empty()) return shared_method();
    return placement.method == Method::precopy ? precopy_method() : mirror_method();
}

const MoveMethod& method_of(const Attempt& attempt) {
    if (attempt.request.reopens()) return reopen_method();
    if (!attempt.live()) return offline_method();
    if (attempt.readers) return shared_method();
    return attempt.request.method == Method::precopy ? precopy_method() : mirror_method();
}

std::optional<Decision> first_pass(Decider& decider) {
    return decider.view.passes.count == 0 ? std::optional(pass(decider)) : std::nullopt;
}

std::optional<Decision> next_pass(Decider& decider) {
    if (auto step = first_pass(decider)) return step;
    // The agent's own pass must not have to resize the destination, whose fingerprint it checks.
    if (decider.destination().size != decider.source().size ||
        decider.destination().parent_overlap > decider.source().parent_overlap)
        return pass(decider);
    const auto& passes = decider.view.passes;
    // A pass copies what changed during the previous pass. Once passes stop getting much shorter,
    // the guest writes as fast as the coordinator copies, or most of their time is the sweep.
    const bool shortens = passes.last > std::max(short_pass, passes.sweep / 2) &&
                          (passes.count == 1 || 3 * passes.last < 2 * passes.before_last);
    if (!shortens && decider.context.now - passes.ended <= stale_pass) return std::nullopt;
    const auto& ages = decider.view.change_ages;
    if (!ages) return decider.act(Action::observe_changes);
    return would_gain(passes, *ages) ? std::optional(pass(decider)) : std::nullopt;
}

std::optional<Decision> await_room(Decider& decider) {
    if (!decider.view.room) return decider.act(Action::observe_room);
    if (decider.view.room->source > 0) return std::nullopt;
    const auto& pool = decider.record.route.source.pool.name;
    return decider.wait(
        {code::source_full,
         pool + " is full, so the guest's QEMU could not flush or close its image there"});
}

Decision decide_catch_up(Decider& decider) {
    auto& record = decider.record;
    const auto& permit = decider.context.permit;
    if (!decider.view.hosts) return decider.act(Action::observe_hosts);

    const auto placement = decider.placement();
    if (placement.refusal && !is_temporary(*placement.refusal))
        return decider.back_out(*placement.refusal);
    if (placement.refusal) return decider.wait(*placement.refusal);
    if (placement.delay)
        return permit.awaits_host ? decider.park() : decider.wait(*placement.delay);
    record.note_in_use(placement.guest.has_value());
    // The scheduler groups a guest's disks by these fields of the plan.
    auto& plan = record.route.plan;
    plan.method = placement.method;
    plan.domain = placement.guest ? placement.guest->domain->name : "";
    plan.host = placement.guest ? placement.guest->host->host : "";

    const auto& method = method_for(placement);
    if (!permit.cut_over) {
        if (auto step = record.cutovers.ready ? std::nullopt : method.copy_ahead(decider))
            return *step;
        record.cutovers.ready = true;
        return decider.park();
    }
    if (const auto why = unasked_server(record.request, placement.attachments, permit.parties))
        return decider.back_out(*why);
    if (const auto why = reason_to_wait(decider, placement)) return decider.wait(*why);
    if (auto step = method.prepare(decider, placement)) return *step;
    // The settings come late, because image-meta can hold QoS limits that would slow the copy.
    if (method.has_copy() && decider.destination().settings != decider.source().settings)
        return decider.act(Action::configure_destination);
    if (record.state == MoveState::copying) return decider.go(MoveState::catching_up);
    return begin_attempt(decider, placement, method);
}

}  // namespace poolshift
