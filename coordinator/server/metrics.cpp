#include "coordinator/server/metrics.hpp"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace poolshift {
namespace {

double in_seconds(Millis duration) { return std::chrono::duration<double>(duration).count(); }

class Metrics {
public:
    auto& gauge(const std::string& name, const char* help) {
        return prometheus::BuildGauge().Name("poolshift_" + name).Help(help).Register(registry_);
    }

    void set(const std::string& name, const char* help, double value) {
        gauge(name, help).Add({}).Set(value);
    }

    auto& counter(const std::string& name, const char* help) {
        return prometheus::BuildCounter().Name("poolshift_" + name).Help(help).Register(registry_);
    }

    void add_moves(const Journal& journal) {
        const auto tally = journal.moves.tally();
        auto& unfinished = gauge("moves", "Unfinished moves.");
        auto& ended = counter("moves_ended_total", "Moves that ended under this leader.");
        std::map<MoveState, double> counts(tally.ended.begin(), tally.ended.end());
        double left = 0;
        journal.moves.with_unfinished([&](const Unfinished& jobs) {
            for (const auto& [id, move] : jobs.moves) {
                ++counts[move.state];
                left += double(move.route.plan.bytes_to_copy -
                               std::min(move.route.plan.bytes_to_copy, move.bytes_copied));
            }
        });
        for (const auto& name : names<MoveState>()) {
            const auto state = enum_named<MoveState>(name).value();
            const prometheus::Labels labels{{"state", name}};
            has_ended(state) ? ended.Add(labels).Increment(counts[state])
                             : unfinished.Add(labels).Set(counts[state]);
        }
        counter("copied_bytes_total", "Bytes written under this leader.")
            .Add({})
            .Increment(double(tally.bytes_copied));
        set("remaining_bytes", "An upper bound on what unfinished moves have to copy.", left);
        set("webhook_backlog", "Events that the webhook has not taken.",
            double(journal.notices.count()));
        set("open_hand_overs", "Moves whose workflow has not finished its own part.",
            double(journal.moves.open_hand_overs().size()));
        auto& pauses = prometheus::BuildHistogram()
                           .Name("poolshift_pause_seconds")
                           .Help("The longest suspension of each ended move's guest.")
                           .Register(registry_)
                           .Add({}, std::vector<double>{0.1, 0.2, 0.35, 0.5, 1, 2, 5, 15, 60});
        for (const auto& [pause, times] : tally.pauses) {
            for (std::uint64_t time = 0; time < times; ++time) pauses.Observe(in_seconds(pause));
        }
    }

    void add_members(Members& members, Time now) {
        auto& online = gauge("members_online", "Members that send heartbeats.");
        auto& offline =
            gauge("members_offline", "Members that send none, and are not in maintenance.");
        auto& maintained = gauge("members_in_maintenance", "Hosts that take no cutover.").Add({});
        auto earliest = Time::max();
        for (const auto& member : members.status().members) {
            const prometheus::Labels labels{{"role", std::string(name_of(member.role))}};
            online.Add(labels).Increment(member.online ? 1 : 0);
            offline.Add(labels).Increment(member.online || member.maintenance ? 0 : 1);
            maintained.Increment(member.maintenance ? 1 : 0);
            if (member.maintenance) continue;
            earliest = std::min(earliest, member.certificate_expires.value_or(earliest));
        }
        set("certificate_remaining_seconds", "Until the first member's certificate expires.",
            in_seconds(earliest - now));
        auto& suspended =
            gauge("guest_suspended_seconds", "For how long a cutover has held a guest.");
        for (const auto& [host, duration] : members.suspensions())
            suspended.Add({{"host", host}}).Set(in_seconds(duration));
    }

    void add_findings(const AuditSummary& audit) {
        auto& findings = gauge("findings", "Of the last audit of the whole fleet.");
        for (const auto& [severity, count] : audit.findings)
            findings.Add({{"severity", std::string(name_of(severity))}}).Set(double(count));
        set("audit_timestamp_seconds", "When that audit ran.",
            in_seconds(audit.at.time_since_epoch()));
    }

    std::string text() { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

private:
    prometheus::Registry registry_;
};

}  // namespace

std::string metrics_of(Leader* leader, Time now) {
    Metrics metrics;
    metrics.set("leader", "Whether this coordinator leads.", leader == nullptr ? 0 : 1);
    metrics.gauge("build_info", "This program's version.")
        .Add({{"version", std::string(version())}})
        .Set(1);
    metrics.set("level", "The fleet's level.", fleet_level().level);
    if (leader == nullptr) return metrics.text();
    metrics.add_moves(leader->journal);
    metrics.add_members(leader->members, now);
    if (const auto audit = leader->audits.summary()) metrics.add_findings(*audit);
    return metrics.text();
}

}  // namespace poolshift
