#include "coordinator/leader.hpp"

#include <fmt/core.h>

#include <thread>

#include "coordinator/move/guard_list.hpp"
#include "coordinator/move/planner.hpp"
#include "coordinator/retirement.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift {
namespace {

constexpr std::size_t max_unfinished = 10'000;
/// The stored audit is one omap value.
constexpr std::size_t max_stored_findings = 1000;

}  // namespace

Leader::Leader(std::shared_ptr<Store> store, const Member& self, const Config& config,
               Effects& effects)
    : store_(std::move(store)),
      journal_(*store_, self),
      members_(journal_, real_clock()),
      fleet_{journal_,
             members_,
             [clusters = config.clusters](OnConnect on_connect) {
                 return ceph::open_storage(clusters, std::move(on_connect));
             },
             real_clock(),
             effects,
             config.coordinator.value(),
             config.types},
      reader_(fleet_.open_storage({})) {}

void Leader::schedule() {
    const std::scoped_lock lock(workers_mutex_);
    const auto moves = journal_.unfinished();
    // Moves that have begun go first and whatever the limit: one may have a source fenced.
    for (const bool begun : {true, false}) {
        for (const auto& move : moves) {
            if (is_at_rest(move.state) || working_.contains(move.id)) continue;
            if (begun != (move.state != MoveState::queued || move.cancel_requested)) continue;
            if (!begun && working_.size() >= fleet_.config.max_moves) return;
            working_.insert(move.id);
            std::thread([self = shared_from_this(), id = move.id] { self->work(id); }).detach();
        }
    }
}

void Leader::work(const std::string& id) {
    bool rested = false;
    try {
        for (Mover mover(fleet_, id); mover.step();) {
        }
        rested = true;
    } catch (const std::exception& error) {
        log::warning(id, fmt::format("left for the next leader: {}", error.what()));
    }
    {
        const std::scoped_lock lock(workers_mutex_);
        working_.erase(id);
    }
    if (rested && journal_.open()) schedule();
}

void Leader::housekeep() {
    try {
        release_reused_names(journal_, *reader_, names_checked_);
    } catch (const Error& error) {
        log::debug("housekeeping", error.what());
        // A connection that has timed out may never recover.
        auto fresh = fleet_.open_storage({});
        const std::scoped_lock lock(news_mutex_);
        reader_.swap(fresh);
    }
    const auto interval = fleet_.config.verify_every;
    if (interval == Millis(0) || fleet_.clock.now() - audited_ < interval) return;
    audited_ = fleet_.clock.now();
    auto report = audit({});
    if (report.status != Severity::ok)
        log::warning("audit", fmt::format("{}: {} findings", name_of(report.status),
                                          report.findings.size()));
    report.findings.resize(std::min(report.findings.size(), max_stored_findings));
    journal_.put_last_audit(encode(report));
}

Route Leader::route(const MoveRequest& request) {
    journal_.require_free(request.source, destination_of(request, fleet_.types));
    return plan_move(request, fleet_.types, journal_.retired(), *fleet_.open_storage({}), members_)
        .route;
}

Plan Leader::plan(const MoveRequest& request) { return route(request).plan; }

MoveRecord Leader::submit(const MoveRequest& request, const std::string& key) {
    auto record = journal_.find_by_key(key);
    if (!record) {
        if (journal_.unfinished().size() >= max_unfinished) {
            throw Error(code::busy, fmt::format("{} moves are unfinished already", max_unfinished),
                        "Wait for some to end.");
        }
        MoveRecord fresh{.id = new_move_id(fleet_.clock.now()), .request = request};
        try {
            fresh.route = route(request);
            fresh.enter(MoveState::queued, fleet_.clock.now());
            record = journal_.add(fresh, key);
        } catch (const Error&) {
            // A repeat of this request may have got in meanwhile, and be what stands in the way.
            record = journal_.find_by_key(key);
            if (!record) throw;
        }
    }
    if (record->request != request) {
        throw Error(
            code::conflict,
            fmt::format("that idempotency key belongs to move {}, which was asked for differently",
                        record->id),
            "Use a new key for each move.");
    }
    schedule();
    return *record;
}

MoveRecord Leader::command(const std::string& id, void (*change)(MoveRecord&, Time)) {
    auto record =
        journal_.modify(id, [&](MoveRecord& stored) { change(stored, fleet_.clock.now()); });
    schedule();
    return record;
}

HeartbeatReply Leader::heartbeat(const Heartbeat& heartbeat) {
    members_.heard_from(heartbeat.member);
    if (heartbeat.member.role != Role::agent) return {journal_.epoch()};
    const std::scoped_lock lock(news_mutex_);
    if (const auto generation = journal_.generation(); generation != news_generation_) {
        const auto moves = journal_.unfinished();
        news_ = {.epoch = journal_.epoch(),
                 .guard = guard_list(reader_->clusters(), moves, journal_.retired())};
        news_.guard_revision = std::to_string(std::hash<std::string>()(encode(*news_.guard)));
        for (const auto& move : moves) {
            if (move.attempt) news_.cutovers.push_back(move.id);
            if (move.throttle && !is_at_rest(move.state)) news_.throttles.push_back(move.id);
        }
        news_generation_ = generation;
    }
    if (heartbeat.guard_revision != news_.guard_revision) return news_;
    return {news_.epoch, news_.guard_revision, std::nullopt, news_.cutovers, news_.throttles};
}

PurgeReport Leader::purge(bool dry_run) {
    const std::scoped_lock lock(mending_mutex_);
    return purge_retired(journal_, *fleet_.open_storage({}), fleet_.clock.now(), dry_run);
}

Auditor Leader::auditor(Storage& storage) {
    return {storage, members_,
            [this] {
                return JournalContents{journal_.unfinished(), journal_.retired()};
            },
            fleet_.clock};
}

AuditReport Leader::audit(const AuditFilter& filter) {
    return auditor(*fleet_.open_storage({})).audit(filter);
}

RepairReport Leader::repair(const RepairRequest& request) {
    const std::scoped_lock lock(mending_mutex_);
    return auditor(*fleet_.open_storage({})).repair(request);
}

}  // namespace poolshift
