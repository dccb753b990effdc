#include "coordinator/leader.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <thread>

#include "coordinator/move/recover.hpp"
#include "coordinator/retirement.hpp"

namespace poolshift {
namespace {

/// The stored audit is one omap value.
constexpr std::size_t max_stored_findings = 1000;
constexpr Millis prune_every = std::chrono::minutes(10);

}  // namespace

Leader::Leader(std::shared_ptr<Store> store, const Member& self, const Daemon& daemon,
               http::Tls& tls, ceph::OwnConnections& connections, Effects& effects)
    : daemon_(daemon),
      connections_(connections),
      effects_(effects),
      store_(std::move(store)),
      journal_(*store_, self),
      members_(journal_, self.name, tls, clock_),
      reader_(connect()),
      reader_config_(config()) {
    if (const auto report = journal_.last_audit()) summarise(*report);
}

std::shared_ptr<Storage> Leader::reader() const {
    const std::scoped_lock lock(mutex_);
    return reader_;
}

std::unique_ptr<Storage> Leader::connect() const { return ceph::open_storage(config()->clusters); }

void Leader::plan(const std::function<void(const Planning&)>& use) {
    use({*config(), journal_.retired(), *connect(), members_});
}

void Leader::schedule() {
    const auto settings = config();
    journal_.set_notifying(!settings->coordinator->webhook.empty());
    for (const auto& id : dispatcher_.due(settings->coordinator->max_moves)) {
        try {
            std::thread([self = shared_from_this(), id] { self->work(id); }).detach();
        } catch (const std::system_error& error) {
            log::warning(id, fmt::format("cannot start its worker yet: {}", error.what()));
            dispatcher_.finished(id);
        }
    }
}

void Leader::work(const std::string& id) {
    const Fleet fleet{journal_,
                      members_,
                      [this](OnConnect on_connect) {
                          return connections_.open_storage(config()->clusters,
                                                           std::move(on_connect));
                      },
                      clock_,
                      effects_,
                      *config(),
                      [&] { return dispatcher_.permit(id); },
                      pacer_,
                      parked_versions_};
    std::optional<Mover> mover;
    bool rested = false;
    try {
        for (mover.emplace(fleet, id); mover->step();) {
        }
        rested = true;
    } catch (const std::exception& error) {
        log::warning(id, fmt::format("left for the next leader: {}", error.what()));
    }
    // Before its connections are closed, which takes a while.
    dispatcher_.finished(id);
    if (rested && journal_.open()) schedule();
    // Or each thread's arena would keep the buffers of the last copy that ran in it.
    mover.reset();
    malloc_trim(0);
}

void Leader::watch_pools() {
    const auto settings = config();
    try {
        const auto storage = reader();
        dispatcher_.look_at_pools(*storage, settings->coordinator->full_percent);
        release_reused_names(journal_, *storage, names_checked_);
        if (std::exchange(reader_config_, settings) == settings) return;
    } catch (const Error& error) {
        if (needs_operator(error) && error.code() != code::bad_config) throw;
        log::debug("housekeeping", error.what());
    }
    // A connection that has timed out may never recover, and a reload may have added a cluster.
    std::shared_ptr<Storage> fresh = connect();
    const std::scoped_lock lock(mutex_);
    reader_.swap(fresh);
}

void Leader::housekeep() {
    const auto own = config()->coordinator.value();
    const auto now = clock_.now();
    upgrader_.settle_level();
    if (own.keep_history > Millis(0) && now - pruned_ >= std::min(prune_every, own.keep_history)) {
        pruned_ = now;
        journal_.prune(now - std::min(own.keep_history, now.time_since_epoch()));
    }
    if (own.verify_every == Millis(0) || now - audited_ < own.verify_every) return;
    audited_ = now;
    auto report = audit({});
    if (report.status != Severity::ok)
        log::warning("audit", fmt::format("{}: {} findings", name_of(report.status),
                                          report.findings.size()));
    report.findings.resize(std::min(report.findings.size(), max_stored_findings));
    journal_.put_last_audit(report);
}

Route Leader::route(const MoveRequest& request) {
    if (const auto taken = journal_.taken(request.source, destination_of(request, config()->types)))
        throw Error(*taken);
    Route route;
    plan([&](const Planning& planning) { route = plan_move(request, planning).route; });
    return route;
}

MoveRecord Leader::submit(const MoveRequest& request, const std::string& key, const Order& order) {
    auto record = journal_.find_by_key(key);
    if (!record) {
        try {
            const auto planned = route(request);
            auto fresh = new_move(journal_.new_id(order.at), request, planned, order);
            fresh.key = key;
            record = journal_.add(fresh);
            log::info(record->id,
                      fmt::format("{} asks to move {} to {}", order.by, to_string(request.source),
                                  to_string(planned.destination.image)));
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

HeartbeatReply Leader::heartbeat(const Heartbeat& heartbeat, const Peer& peer) {
    const bool deploy = members_.heard_from(heartbeat, peer);
    auto reply = news_.reply_to(heartbeat, reader()->clusters());
    reply.deploy = deploy;
    reply.interval_ms = members_.interval();
    return reply;
}

PurgeReport Leader::purge(bool dry_run) {
    const std::scoped_lock lock(mending_mutex_);
    return purge_retired(journal_, *connect(), clock_.now(), dry_run);
}

Auditor Leader::auditor(Storage& storage) {
    return {storage, members_,
            [this] {
                return JournalContents{journal_.unfinished(), journal_.retired().newest()};
            },
            clock_};
}

AuditReport Leader::audit(const AuditFilter& filter) {
    auto report = auditor(*connect()).audit(filter);
    if (filter == AuditFilter{.observe = filter.observe}) summarise(report);
    return report;
}

void Leader::summarise(const AuditReport& report) {
    AuditSummary made{report.at,
                      {{Severity::warning, 0}, {Severity::unknown, 0}, {Severity::critical, 0}}};
    for (const auto& finding : report.findings) ++made.findings[finding.severity];
    const std::scoped_lock lock(mutex_);
    summary_ = made;
}

std::optional<AuditSummary> Leader::audit_summary() const {
    const std::scoped_lock lock(mutex_);
    return summary_;
}

MoveRecord Leader::recover(const std::string& id, const RecoverRequest& request,
                           const Order& order) {
    recover_guest(journal_, {*connect(), clock_, effects_}, id, request, order);
    schedule();
    return journal_.get(id);
}

RepairReport Leader::repair(const RepairRequest& request) {
    const std::scoped_lock lock(mending_mutex_);
    return auditor(*connect()).repair(request);
}

}  // namespace poolshift
