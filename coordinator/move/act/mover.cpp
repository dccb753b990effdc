#include "coordinator/move/act/mover.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "coordinator/fleet/absence.hpp"
#include "coordinator/move/recover/claims.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

std::set<PoolSpec> pools_named_by(const MoveRecord& record) {
    const auto& route = record.route;
    if (record.work() != Work::follow) return {route.source.pool, route.destination.image.pool};
    return {route.source.pool, route.source_parent.value().image.pool,
            route.destination_parent.value().image.pool};
}

constexpr Millis shortest_rest{100};
constexpr Millis longest_rest{1000};
constexpr Millis look_lasts{250};

}  // namespace

Mover::Mover(const MoveServices& services, const std::string& id)
    : services_(services),
      record_(services.journal.moves.get(id)),
      versions_kept_(services.clock.now()),
      resumed_(record_.state != MoveState::queued) {}

Storage& Mover::storage() {
    if (!storage_) {
        predecessors_ = record_.clients;
        storage_ = services_.open_storage([this](const CephClient& client) {
            record_.clients.push_back(client);
            save();
        });
    }
    // A deposed leader, or a request of our own that timed out, could still write to the copy.
    for (; !predecessors_.empty(); predecessors_.pop_back()) {
        storage_->blocklist({predecessors_.back()});
        std::erase(record_.clients, predecessors_.back());
    }
    return *storage_;
}

void Mover::save() {
    const auto stored = services_.journal.moves.put(record_);
    // The record is not assigned as a whole, because callers hold references into it.
    record_.asked = stored.asked;
    // A batch's cancel ends a queued move without asking its worker.
    if (has_ended(stored.state)) record_.state = stored.state;
}

void Mover::journal_intent(MoveRecord record) {
    const bool guard_changes = guards_source(record) != guards_source(record_);
    if (record.state != record_.state) {
        log::info(log::job(record.id),
                  fmt::format("{}{}", name_of(record.state),
                              record.error ? ": " + record.error->message : ""));
    } else if (record.waiting && record.waiting != record_.waiting) {
        log::warning(log::job(record.id), "waiting: " + record.waiting->message);
    }
    // Observing may have opened a connection since the decision copied the record.
    record.clients = record_.clients;
    record_ = std::move(record);
    save();
    if (guard_changes) services_.hosts.wake();
}

void Mover::rest() {
    rest_ = std::clamp(rest_ * 2, shortest_rest, longest_rest);
    services_.clock.sleep(rest_);
}

Versions& Mover::versions() {
    if (!versions_) versions_ = services_.journal.versions.load(record_);
    return *versions_;
}

void Mover::keep_versions(Millis every) {
    const auto now = services_.clock.now();
    if (!versions_ || now - versions_kept_ < every || record_.committed()) return;
    try {
        services_.journal.versions.save(record_, *versions_);
        versions_kept_ = now;
    } catch (const Error& error) {
        // The move can do without them, and must not wait for them at every step.
        log::warning(log::job(record_.id), error.what());
        versions_kept_ = services_.clock.now() + std::chrono::minutes(10);
    }
}

bool Mover::may_have_remains(const ImageSpec& image) {
    return resumed_ || met_error_ || storage().find(image);
}

void Mover::park() {
    keep_versions({});
    // A connection that has met no unknown outcome, and is closed, needs no blocklisting.
    if (!storage_ || !predecessors_.empty()) return;
    storage_.reset();
    record_.clients.clear();
    save();
}

bool Mover::step() {
    record_.asked = services_.journal.moves.get(record_.id).asked;
    if (is_at_rest(record_.state)) return false;
    try {
        keep_versions(checkpoint_interval);
        MoveView view;
        const auto decision = observe_and_decide(view);
        journal_intent(decision.record);
        if (decision.action == Action::wait) {
            rest();
        } else if (decision.action == Action::park) {
            park();
            return false;
        } else if (decision.action != Action::note) {
            services_.effects.run(record_.id, name_of(decision.action),
                                  [&] { perform(decision, view); });
            record_.waiting.reset();
            rest_ = {};
            save();
        }
    } catch (const std::exception& exception) {
        if (!services_.journal.open()) throw;
        const auto error = as_error(exception);
        met_error_ = true;
        last_look_.reset();
        if (error.outcome() == Outcome::unknown && (needs_view(record_) || can_park(record_)))
            storage_.reset();
        if (error.code() == code::interrupted) {
            // Writes may still be in flight, so the connections must be blocklisted.
            storage_.reset();
            return true;
        }
        const auto decision = decide_after(error, record_, context());
        journal_intent(decision.record);
        if (decision.action == Action::wait) rest();
    }
    return !is_at_rest(record_.state);
}

std::unique_ptr<Storage> Mover::spare_storage() {
    return record_.state == MoveState::complete && !met_error_ ? std::move(storage_) : nullptr;
}

Decision Mover::observe_and_decide(MoveView& view) {
    auto seen = std::exchange(last_look_, std::nullopt);
    const auto now = services_.clock.now();
    if (!needs_view(record_)) {
        seen.reset();
    } else if (!seen || now < seen->second || now - seen->second > look_lasts) {
        seen.emplace(observe(), now);
    }
    if (seen) view = seen->first;
    auto decision = decide(record_, view, context());
    while (observe(decision.action, view)) decision = decide(record_, view, context());
    if (decision.action == Action::note) last_look_ = std::move(seen);
    return decision;
}

void Mover::note_pool_ids() {
    auto& noted = record_.extra.pool_ids.emplace();
    for (const auto& pool : pools_named_by(record_)) {
        const auto ids = storage().pool_ids(pool.cluster);
        if (ids.contains(pool.name))
            noted[to_string(PoolSpec{pool.cluster, pool.name})] = ids.at(pool.name);
    }
}

/// Throws if a pool was renamed: its images would look removed, and guests' XML has the old name.
void Mover::require_pool_names() {
    for (const auto& pool : pools_named_by(record_)) {
        const auto name = record_.present_name_of(pool, storage());
        if (name == pool.name) continue;
        throw Error(code::pool_renamed,
                    fmt::format("the pool {} has been renamed to {}",
                                to_string(PoolSpec{pool.cluster, pool.name}), name),
                    fmt::format("Run `ceph osd pool rename {} {}` for the rest of the move.",
                                shell_word(name), shell_word(pool.name)));
    }
}

MoveView Mover::observe() {
    try {
        auto view = look();
        if (view.source.info && (view.destination.info || record_.copy.destination_id.empty()))
            return view;
    } catch (const Error& error) {
        // Ceph's capabilities go by a pool's name, so a renamed pool can cause these errors.
        if (error.code() != code::ceph_error && error.code() != code::no_access) throw;
    }
    // This call also brings the connection's OSD map up to date.
    require_pool_names();
    return look();
}

std::vector<std::string> Mover::watchers_of(const ImageRef& image) {
    auto listed = storage_->watchers(image);
    // A dead client's watch can fail to lapse until someone asks for its answer.
    if (!listed.empty() && record_.waiting && rest_ == longest_rest) storage_->live_watchers(image);
    return listed;
}

ImageView Mover::look_at(const ImageRef& image, const std::function<Naming()>& naming) {
    ImageView seen;
    try {
        storage_->ask_together({[&] { seen.info = storage_->inspect(image); },
                                [&] { seen.naming = naming(); },
                                [&] { seen.watchers = watchers_of(image); }});
    } catch (const Error& error) {
        // Only `inspect` answers for an image whose pool is gone.
        if (error.code() != code::ceph_error || storage_->inspect(image)) throw;
        return {};
    }
    return seen.info ? seen : ImageView{};
}

MoveView Mover::look() {
    auto& ceph = storage();
    const auto& destination = record_.route.destination.image;
    const auto& attempt = record_.attempt;
    MoveView view;
    const auto source = [&] {
        view.source = look_at(record_.route.source, [&] { return record_.source().naming(ceph); });
    };
    const auto copy = [&] {
        if (record_.copy.destination_id.empty()) return;
        view.destination = look_at(record_.destination(), [&] {
            return naming_of(ceph, record_.destination(), destination.name,
                             record_.names().staging());
        });
    };
    const auto name = [&] {
        if (record_.state == MoveState::backing_out) return;
        const auto holder = ceph.find(destination);
        view.name_taken = holder && *holder != record_.destination() &&
                          holder != record_.route.placeholder &&
                          !(record_.in_place() && holder == record_.route.source);
    };
    const auto overlay = [&] {
        if (!record_.cutovers.overlay_exists) return;
        const auto image = find_overlay(ceph, record_.overlay()).second;
        view.overlay_watchers = image ? watchers_of(*image) : std::vector<std::string>();
    };
    ceph.ask_together({source, copy, name, overlay});
    // The claim is read last, so that it shows any rescuer who has changed the names.
    if (attempt && attempt->claimed() &&
        (record_.restored ||
         (record_.state == MoveState::cutting_over && !attempt->agent_leads()))) {
        if (const auto claim = claim_of(ceph, record_); claim && (*claim)->is_of(attempt->request))
            view.claim = **claim;
    }
    view.clusters = storage().clusters();
    view.passes = passes_;
    view.formatted = formatted_;
    return view;
}

bool Mover::observe(Action action, MoveView& view) {
    if (action == Action::observe_hosts && record_.work() == Work::follow &&
        record_.state == MoveState::retiring && !record_.restored) {
        observe_readers(view);
    } else if (action == Action::observe_hosts) {
        view.hosts = services_.hosts.inventory(
            {{record_.request.source.path(), record_.route.destination.image.path(),
              record_.overlay().path()}});
        view.removed_hosts = services_.hosts.removed_hosts();
        if (record_.state == MoveState::catching_up)
            view.source_unfit = storage().unfit_to_move(record_.request.source);
        if (view.source.info && unreachable_host(*view.hosts))
            view.source_lock_owners = storage().lock_owners(record_.route.source);
    } else if (action == Action::observe_changes) {
        view.change_ages = storage().change_ages({record_.route.source, record_.destination()},
                                                 versions(), checkpoints());
    } else if (action == Action::observe_digest) {
        view.source_digest = storage().version_digest(record_.route.source, ignore_progress);
    } else if (action == Action::observe_room) {
        view.room = {storage().space(record_.route.source.pool).free,
                     storage().space(record_.destination().pool).free};
    } else {
        return false;
    }
    return true;
}

}  // namespace poolshift
