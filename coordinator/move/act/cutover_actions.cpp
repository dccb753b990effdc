// These are the actions of a cutover. Any of them may be repeated after a crash.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/recover/claims.hpp"
#include "poolshift/cutover/rescue.hpp"

namespace poolshift {
namespace {

/// A restarting agent gets this long, since it knows more about its cutover than the claim does.
constexpr Millis agent_restart_time = std::chrono::seconds(10);

void require_not_stuck(const std::string& host, const CutoverStatus& status) {
    if (status.outcome != CutoverOutcome::running || !status.problem) return;
    throw Error(code::cutover_stuck,
                fmt::format("{} cannot end the cutover yet: {}", host, status.problem->message),
                status.problem->remedy);
}

}  // namespace

void Mover::create_overlay(std::uint64_t disk_size) {
    // A new worker may have old versions, or none, and the agent would compare too much.
    if (passes_.count == 0 && !record_.reopens()) copy_head();
    if (may_have_remains(record_.overlay())) storage().remove_overlay(record_.overlay());
    const auto made = storage().create_overlay(record_.overlay(), disk_size, versions());
    record_.attempt.value().request.overlay = made;
}

void Mover::create_claim() {
    auto& attempt = record_.attempt.value();
    if (!attempt.agent_leads())
        return StoredClaim::create(storage(), attempt.request, record_.clients);
    StoredClaim::create(storage(), attempt.request);
    attempt.sent = true;
    // The agent changes the destination from here on.
    passes_ = {};
    formatted_ = false;
}

/// Notes this worker's connections in the claim, so that whoever takes the claim blocklists them.
void Mover::hold_claim() {
    auto claim = claim_of(storage(), record_);
    if (claim && (*claim)->holder == Holder::agent)
        claim->change(storage(), [&](Claim& held) { held.clients = record_.clients; });
}

/// Ends a cutover that the coordinator leads, or that has left its source fenced. A rescuer's
/// verdict overrides the record's.
void Mover::end_cutover() {
    const auto request = record_.cutover();
    auto data = record_.committed() && !request.reopens() ? DataIn::destination : DataIn::source;
    auto claim = read_claim();
    if (!claim || !(*claim)->is_of(request)) {
        settle_names(storage(), services_.effects, request, data);
    } else if (!(*claim)->closed()) {
        if (request.has_writer()) throw cutover_not_ended(record_.id);
        claim->change(storage(), [&](Claim& verdict) {
            if (verdict.data != DataIn::destination) verdict.data = data;
            verdict.digest = record_.attempt.value().status.proof;
            verdict.clients = record_.clients;
        });
        claim->close(storage(), services_.effects);
    }
    if (record_.state != MoveState::cutting_over) return;
    auto& attempt = record_.attempt.value();
    if (claim && (*claim)->is_of(request)) data = (*claim)->data;
    attempt.status.committed = data == DataIn::destination;
    if (attempt.status.committed) {
        attempt.request.terms.proceed = attempt.readers.has_value();
        if (!attempt.readers) attempt.status.outcome = CutoverOutcome::switched;
        return;
    }
    attempt.status.outcome = CutoverOutcome::backed_out;
    if (!attempt.status.problem)
        attempt.status.problem = status_of(claim ? **claim : Claim{}).problem;
    record_.cutovers.overlay_exists = attempt.claimed();
}

CutoverStatus Mover::ask(const std::string& host, const CutoverStatus& before) {
    auto& request = record_.attempt.value().request;
    request.bandwidth = bandwidth();
    auto status = services_.hosts.cutover(host, request);
    const auto fresh = status.bytes_written - std::min(status.bytes_written, before.bytes_written);
    record_.bytes_copied += fresh;
    // QEMU keeps a mirror to its share, and the other moves get what is left. The charge is capped:
    // QEMU counts holes, which it passes at any speed, and this call takes about a second.
    delay_for(std::min(fresh, request.bandwidth * 2));
    record_.cutovers.pause_ms = std::max(record_.cutovers.pause_ms, status.pause_ms);
    record_.extra.overlay_ms = std::max(record_.extra.overlay_ms, status.overlay_ms);
    return status;
}

/// Reads the claim, and first finishes any rescue that was interrupted.
std::optional<StoredClaim> Mover::read_claim() {
    auto claim = claim_of(storage(), record_);
    if (!claim || (*claim)->holder != Holder::rescuer) return claim;
    Rescue{storage(), services_.clock, services_.effects}.run((*claim)->request);
    return claim_of(storage(), record_);
}

/// Returns the status from a closed claim, since the guest's host may never return.
std::optional<CutoverStatus> Mover::rescued_status() {
    const auto delay = std::min(agent_restart_time, own().patience / 2);
    if (!record_.waiting || services_.clock.now() - record_.waiting_since < delay)
        return std::nullopt;
    try {
        const auto claim = read_claim();
        if (!claim || !(*claim)->closed()) return std::nullopt;
        if ((*claim)->rescued && (*claim)->data == DataIn::destination)
            record_.extra.rescued = true;
        return status_of(**claim);
    } catch (const Error& error) {
        if (!services_.journal.open() || error.code() == code::images_diverged) throw;
        if (error.outcome() == Outcome::unknown) storage_.reset();
    }
    return std::nullopt;
}

void Mover::ask_agent() {
    auto& attempt = record_.attempt.value();
    try {
        attempt.status = ask(attempt.host, attempt.status);
    } catch (const Error& error) {
        const auto rescued = rescued_status();
        if (!rescued) {
            throw Error(
                {error.code()}, fmt::format("{} cannot be asked: {}", attempt.host, error.what()),
                fmt::format(
                    "If the guest has died with its host, start the guest on another, or run "
                    "`poolshift recover {}`. Otherwise start that host's agent.",
                    record_.id));
        }
        attempt.status = *rescued;
    }
    if (attempt.status.outcome == CutoverOutcome::switched) attempt.status.committed = true;
    require_not_stuck(attempt.host, attempt.status);
}

void Mover::ask_readers() {
    auto& attempt = record_.attempt.value();
    const bool deciding = attempt.request.abandon || attempt.status.committed;
    std::exception_ptr failure;
    for (auto& reader : attempt.readers.value()) {
        // Each call waits for news, and a reader that is ready has none until the verdict.
        if (!reader.running() || (reader.status.awaiting && !deciding)) continue;
        try {
            attempt.request.disk = reader.disk;
            reader.status = ask(reader.host, reader.status);
            require_not_stuck(reader.host, reader.status);
        } catch (const Error& error) {
            // The reader's host has been removed from the fleet.
            if (error.code() == code::not_found) {
                reader.status = {.outcome = CutoverOutcome::backed_out, .problem = error.problem()};
                continue;
            }
            // The other hosts must still hear the verdict.
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

void Mover::repoint_overlay(const MoveView& view) {
    if (!view.hosts) return;
    const bool switched = !record_.reopens() && (record_.state == MoveState::verifying ||
                                                 record_.state == MoveState::retiring);
    const Relocation relocation{
        record_.overlay(), switched ? record_.route.destination : Location{record_.request.source},
        view.clusters};
    for (const auto& user : attachments_of(relocation.from, *view.hosts, view.clusters))
        services_.hosts.repoint(user.host->host, {user.domain->uuid, relocation});
}

void Mover::remove_overlay(const MoveView& view) {
    const auto& attempt = record_.attempt;
    const auto overlay = record_.overlay();
    auto claim = read_claim();
    const bool vouched_for = claim || !attempt || !attempt->sent || attempt->status.overlay_spent;
    require_spent(storage(), record_, claim ? std::optional(**claim) : std::nullopt, vouched_for);
    repoint_overlay(view);
    // The claim is erased first, so that no agent can take it up. After a switch the claim stays,
    // for a host that returns late.
    if (claim && (*claim)->data == DataIn::source) claim->erase(storage());
    // Try both names, since an interrupted removal leaves the overlay listed under neither.
    for (const auto& name : {ImageSpec{overlay.pool, MoveNames::spent(overlay.name)}, overlay}) {
        if (may_have_remains(name)) storage().remove_overlay(name);
    }
    record_.cutovers.overlay_exists = false;
}

}  // namespace poolshift
