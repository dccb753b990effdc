// These are the state machine's actions. Any of them may be repeated after a crash.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/decide/methods/method.hpp"
#include "coordinator/move/plan/placeholder.hpp"
#include "coordinator/move/plan/planner.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr std::uint64_t checkpoint_bytes = 64 * mib;
/// Sleeps are short, so that the move soon sees a new limit or a cancel.
constexpr Millis longest_nap{100};

}  // namespace

void Mover::perform(const Decision& decision, const MoveView& view) {
    const auto& source = record_.route.source;
    const auto& snapshot = decision.snapshot;
    switch (decision.action) {
        case Action::plan: return plan();
        case Action::create_destination: return create_destination(view.source.info.value());
        case Action::reclaim_source: return reclaim_source(view.source.info.value());
        case Action::return_source: return return_source();
        case Action::resize_destination:
            return storage().resize(record_.destination(), view.source.info.value().size);
        case Action::configure_destination:
            return storage().configure(record_.destination(), view.source.info.value().settings);
        case Action::replay_snapshot: return replay(snapshot);
        case Action::relabel_snapshot:
            return storage().relabel_snapshot(record_.destination(), snapshot);
        case Action::remove_destination_snapshot:
            return storage().remove_snapshot(record_.destination(), snapshot.id, decision.lock);
        case Action::remove_work_snapshot:
            return storage().remove_snapshot(source, snapshot.id, decision.lock);
        case Action::copy: return copy(snapshot);
        case Action::copy_head: copy_head(); return;
        case Action::format_destination:
            storage().format_like(source, record_.destination());
            formatted_ = true;
            return;
        case Action::compare: return compare();
        case Action::create_overlay: return create_overlay(view.source.info.value().size);
        case Action::create_claim: return create_claim();
        case Action::hold_claim: return hold_claim();
        case Action::ask_agent: return ask_agent();
        case Action::ask_readers: return ask_readers();
        case Action::fence_source: return fence(storage(), record_.attempt.value().request);
        case Action::copy_final: return copy_final();
        case Action::publish_destination:
            return publish(storage(), record_.attempt.value().request);
        case Action::end_cutover: return end_cutover();
        case Action::repoint: return repoint(view);
        case Action::note_missed: return note_missed(unasked_hosts(view.hosts.value()));
        case Action::change_parent: return change_parent(view);
        case Action::give_up_following: return give_up_following();
        case Action::release_parent: return release_parent();
        case Action::prove_copy: return prove_copy();
        case Action::remove_overlay: return remove_overlay(view);
        case Action::retire_source: return retire_source(view);
        case Action::trash_source:
            return storage().trash(source, record_.source().name_for_trash(storage()),
                                   trash_deferment(own().deferment));
        case Action::lock_source:
            storage().lock_retired(source);
            record_.extra.barred = true;
            return;
        case Action::trash_remains: return trash_remains();
        case Action::remove_destination: return remove_destination();
        default:
            throw std::logic_error(fmt::format("{} is not an action", name_of(decision.action)));
    }
}

void Mover::plan() {
    auto planned = plan_move(
        resolve(record_.request, services_.config),
        {services_.config, services_.journal.retired.index(), storage(), services_.hosts.recently(),
         services_.permit().level, services_.promised(), record_.work() == Work::follow});
    if (planned.route.source != record_.route.source ||
        planned.route.destination.image != record_.route.destination.image) {
        throw Error(
            code::changed,
            "the source was replaced, or its volume type changed, after the move was asked for",
            "Move again.");
    }
    if (record_.route.destination_parent && !planned.route.destination_parent) {
        // The clone would be flattened, only because its parent has not arrived.
        if (const auto parent = services_.journal.moves.look_up(record_.after);
            parent && parent->state != MoveState::complete)
            throw Error(
                code::parent_first,
                fmt::format("its parent's move {} is {}", parent->id, name_of(parent->state)),
                fmt::format("Mend that, and run `poolshift retry {}`.", record_.batch));
    }
    if (planned.delay && planned.delay->code == code::host_unreachable) throw Error(*planned.delay);
    if (planned.delay) throw Error(code::busy, planned.delay->message, planned.delay->remedy);
    // If the move is planned again, the placeholder has been set aside and is not found.
    if (!planned.route.placeholder) planned.route.placeholder = record_.route.placeholder;
    record_.route = std::move(planned.route);
    note_pool_ids();
    if (record_.work() == Work::move &&
        storage().has_unmapped_object(record_.route.source, checkpoints())) {
        const auto& source = record_.request.source;
        throw Error(code::object_map_wrong,
                    to_string(source) + " has an object that its object map lacks",
                    fmt::format("Run `rbd object-map rebuild {}`, and move again.",
                                shell_word(source.path())));
    }
    record_.note_guests(std::move(planned.guests));
    record_.enter(record_.work() == Work::prove ? MoveState::verifying : MoveState::copying,
                  services_.clock.now());
}

void Mover::create_destination(const ImageInfo& source) {
    if (const auto& placeholder = record_.route.placeholder) {
        const auto& name = record_.route.destination.image;
        const auto aside = record_.names().placeholder();
        // The placeholder's owner may have deleted it. Once aside, it cannot be opened by name.
        if (naming_of(storage(), *placeholder, name.name, aside) != Naming::neither) {
            storage().rename(*placeholder, name.name, aside);
            require_empty(storage(), *placeholder, name);
        }
    }
    if (const auto& pool = record_.route.destination.image.pool;
        record_.request.vacates() && !pool.space.empty())
        storage().create_namespace(pool);
    if (may_have_remains(record_.staging())) storage().remove(record_.staging());
    versions_.emplace();
    passes_ = {};
    record_.copy.layout = source.layout;
    // Each pass sets the size. A thin image costs little to grow, and much to shrink.
    const auto size = !source.snapshots.empty()                      ? source.snapshots.front().size
                      : record_.route.plan.method == Method::precopy ? source.size
                                                                     : 0;
    record_.copy.destination_id =
        storage()
            .create({record_.staging(), size, source.layout, record_.route.plan.data_pool,
                     record_.route.destination_parent})
            .id;
    // The compression hint decides how data is stored, so it cannot wait for the other settings.
    if (const auto hint = source.settings.meta.find(fmt::format("conf_{}", compression_hint));
        hint != source.settings.meta.end())
        storage().configure(record_.destination(), {{*hint}});
}

/// Returns the move's own limit, or its share of its batch's if that is lower.
std::uint64_t Mover::own_bandwidth() const {
    return lower_limit(record_.asked.bandwidth, services_.permit().batch_share);
}

/// Also heeds the move's share of the fleet's limit.
std::uint64_t Mover::bandwidth() const {
    const auto permit = services_.permit();
    return lower_limit(own_bandwidth(), permit.fleet_bandwidth / permit.sharers);
}

Millis Mover::delay_for(std::uint64_t bytes) {
    const auto now = services_.clock.now();
    return std::max(pacer_.delay_for(bytes, own_bandwidth(), now),
                    services_.pacer.delay_for(bytes, services_.permit().fleet_bandwidth, now));
}

OnProgress Mover::checkpoints() {
    return [this, before = record_.bytes_copied, saved = PassProgress(),
            saved_at = services_.clock.now()](const PassProgress& progress) mutable {
        const auto fresh = before + progress.bytes_written - record_.bytes_copied;
        record_.bytes_copied += fresh;
        for (auto debt = fresh > 0 ? delay_for(fresh) : Millis(0);; debt = delay_for(0)) {
            const bool wrote_much =
                progress.bytes_written - saved.bytes_written >= checkpoint_bytes;
            if (wrote_much || services_.clock.now() - saved_at >= checkpoint_interval) {
                services_.effects.run(record_.id, "checkpoint", [&] {
                    // Only real progress ends a wait. A pass that keeps starting from nothing, or
                    // failing at one place, must run out of patience.
                    if (wrote_much || progress.objects_gained > saved.objects_gained)
                        record_.waiting.reset();
                    save();
                    keep_versions(checkpoint_interval);
                });
                saved = progress;
                saved_at = services_.clock.now();
                if (record_.asked.cancel_requested ||
                    (can_park(record_) && !services_.permit().copy))
                    throw Error(code::interrupted, "the move was cancelled or held");
            }
            if (debt == Millis(0)) return;
            services_.clock.sleep(std::min(debt, longest_nap));
        }
    };
}

void Mover::copy(const Snapshot& snapshot) {
    storage().copy_head({record_.route.source, record_.destination(), bandwidth(), snapshot.id},
                        versions(), checkpoints());
    passes_ = {};
    formatted_ = false;
    record_.copy.base = std::exchange(record_.copy.target, no_snapshot);
    record_.copy.dirty = false;
}

std::string Mover::copy_head() {
    const auto start = services_.clock.now();
    const auto checkpoint = checkpoints();
    PassProgress done;
    auto digest = storage().copy_head({record_.route.source, record_.destination(), bandwidth()},
                                      versions(), [&](const PassProgress& progress) {
                                          done = progress;
                                          checkpoint(progress);
                                      });
    const auto now = services_.clock.now();
    const auto sweep = std::min(now - start, std::chrono::floor<Millis>(done.sweeping));
    passes_ = {
        passes_.count + 1, now - start - sweep, passes_.last, now, done.objects_compared, sweep};
    formatted_ = false;
    return digest;
}

void Mover::copy_final() {
    auto digest = copy_head();
    record_.attempt.value().status.proof = std::move(digest);
    // Each object was compared when it was copied.
    record_.copy.compared = record_.request.verify != Verification::full;
}

/// After a crash, a snapshot that the record does not list is removed and made again.
void Mover::replay(const Snapshot& snapshot) {
    const auto made = storage().create_snapshot(record_.destination(), snapshot.name);
    compare_snapshot(snapshot, {record_.destination(), made});
    record_.copy.replayed.push_back({snapshot.id, made});
}

void Mover::compare_snapshot(const Snapshot& snapshot, const Parent& copy) {
    if (record_.request.verify != Verification::full) return;
    require_identical(storage(),
                      {.source = record_.route.source,
                       .source_snapshot = snapshot.id,
                       .destination = copy.image,
                       .destination_snapshot = copy.snapshot,
                       .exhaustive = true},
                      "the snapshot " + snapshot.name, checkpoints());
}

/// Reading back showed that the writes arrived. This comparison shows that no write was left out,
/// and that nothing has touched the copy since.
void Mover::compare() {
    const Comparison sides{.source = record_.route.source,
                           .destination = record_.destination(),
                           .exhaustive = record_.request.verify == Verification::full};
    require_identical(storage(), sides, to_string(record_.request.source), checkpoints());
    record_.copy.compared = true;
}

void Mover::repoint(const MoveView& view) {
    repoint_overlay(view);
    const Relocation relocation{record_.request.source, record_.route.destination, view.clusters};
    for (const auto& attachment :
         attachments_of(relocation.from, view.hosts.value(), view.clusters)) {
        services_.hosts.repoint(attachment.host->host, {attachment.domain->uuid, relocation});
    }
    record_.attempt.value().repointed = true;
}

std::string Mover::source_versions() {
    const auto& attempt = record_.attempt.value();
    return method_of(attempt).source_stands_still()
               ? attempt.status.proof
               : storage().version_digest(record_.route.source, ignore_progress);
}

/// Ceph's own purge makes none of `poolshift purge`'s checks, so only the journal has the real
/// deferment. Below level 3 the trash has it too, since version 0.2 heeds the trash's deferment.
Millis Mover::trash_deferment(Millis real) const {
    return services_.permit().level < 3 ? real : until_purged;
}

void Mover::note_missed(std::vector<std::string> hosts) {
    const auto& route = record_.route;
    services_.journal.hosts.put_missed(
        {record_.id, record_.request.source, route.source, route.destination,
         record_.reopens() ? route.source : record_.destination(), hosts});
    record_.unasked = std::move(hosts);
}

void Mover::retire_source(const MoveView& view) {
    const auto& destination = record_.route.destination.image;
    // A record from a backup may be from before the copy was made.
    if (record_.restored)
        record_.copy.destination_id =
            storage().find(destination).value_or(record_.destination()).id;
    // A placeholder that someone has used meanwhile is left, and `verify` lists it.
    const ImageSpec aside{destination.pool, record_.names().placeholder()};
    if (const auto& placeholder = record_.route.placeholder;
        placeholder && storage().find(aside).value_or(*placeholder) == *placeholder &&
        is_empty(storage(), *placeholder))
        storage().remove(aside);
    // If the volume has come back to an earlier name, guests may start on that name again.
    for (auto earlier : services_.journal.retired.index().named(destination)) {
        if (!earlier.guarded || record_.restored) continue;
        earlier.guarded = false;
        services_.journal.retired.put(earlier);
    }
    if (const auto& undone = record_.request.undo) {
        services_.journal.history.amend(
            *undone, [&](MoveRecord& move) { move.extra.undone_by = record_.id; });
        services_.journal.retired.erase(*undone);
    }
    Retired retired{.move = record_.id,
                    .name = record_.request.source,
                    .image = record_.route.source,
                    .location = record_.route.destination,
                    .successor = record_.destination(),
                    .snapshots = record_.copy.replayed,
                    .expires = services_.clock.now() + own().deferment,
                    .guarded = !record_.in_place(),
                    .at = services_.clock.now(),
                    .undid = record_.request.undo,
                    .replaced = record_.route.replaced};
    if (view.source.info && !record_.restored)
        retired.digest = retired.digest_with(*view.source.info, source_versions());
    // After a restore, the journal may still have the fuller record of the real retirement.
    if (!record_.restored || !services_.journal.retired.index().find(record_.route.source))
        services_.journal.retired.put(retired);
    if (record_.unasked) note_missed(*record_.unasked);
    storage().remove_tombstone(record_.request.source);
    record_.cleanup.source_retired = true;
    save();
    services_.hosts.wake();
}

/// Removes the tombstone if someone has removed the source. Any other source has its name back.
void Mover::lift_tombstone() {
    if (storage().exists(record_.request.source.pool) && !storage().inspect(record_.route.source))
        storage().remove_tombstone(record_.request.source);
}

void Mover::trash_remains() {
    if (const auto [name, image] = find_overlay(storage(), record_.overlay()); image)
        storage().trash(*image, name.name, until_purged);
    record_.cutovers.overlay_exists = false;
    if (record_.route.reused) return return_source();
    storage().trash(record_.destination(), record_.staging().name, until_purged);
}

void Mover::remove_destination() {
    lift_tombstone();
    if (storage().exists(record_.route.destination.image.pool)) {
        // If the source is gone, the copy is in the trash by now.
        if (record_.copy.destination_id.empty() || storage().inspect(record_.route.source))
            storage().remove(record_.staging());
        return_placeholder(storage(), record_);
    }
    record_.cleanup.destination_removed = true;
}

}  // namespace poolshift
