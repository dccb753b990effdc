#include "coordinator/server/housekeeper.hpp"

#include <fmt/core.h>

#include "coordinator/purge/reused_names.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {
namespace {

/// The findings are limited because the stored audit is one omap value.
constexpr std::size_t max_stored_findings = 1000;
constexpr Millis prune_every = std::chrono::minutes(10);

}  // namespace

void Housekeeper::watch_pools(Dispatcher& dispatcher) {
    const auto settings = daemon_.config();
    try {
        const auto storage = ceph_.shared();
        dispatcher.look_at_pools(*storage, settings->coordinator->full_percent);
        release_reused_names(journal_, *storage, names_checked_);
        if (std::exchange(connected_with_, settings) == settings) return;
    } catch (const Error& error) {
        if (needs_operator(error) && error.code() != code::bad_config) throw;
        log::debug("housekeeping", error.what());
    }
    // A connection that has timed out may never recover, and a reload may have added a cluster.
    ceph_.reconnect();
}

void Housekeeper::prune_and_audit(Audits& audits) {
    const auto own = daemon_.config()->coordinator.value();
    const auto now = real_clock().now();
    journal_.versions.prune();
    journal_.events.store_users();
    if (own.keep_history > Millis(0) && now - pruned_ >= std::min(prune_every, own.keep_history)) {
        pruned_ = now;
        const auto before = now - std::min(own.keep_history, now.time_since_epoch());
        journal_.history.prune(before);
        journal_.events.prune(before);
    }
    if (own.verify_every == Millis(0) || now - audited_ < own.verify_every) return;
    audited_ = now;
    auto report = audits.audit({});
    if (report.status != Severity::ok)
        log::warning("audit", fmt::format("{}: {} findings", name_of(report.status),
                                          report.findings.size()));
    report.findings.resize(std::min(report.findings.size(), max_stored_findings));
    journal_.history.put_last_audit(report);
}

}  // namespace poolshift
