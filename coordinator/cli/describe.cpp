#include "coordinator/cli/describe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/cli/input/csv.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

std::string guest_of(const std::string& domain, const std::string& host) {
    return host.empty() ? "none running" : domain + " on " + host;
}

std::string section(const char* title, const std::vector<Row>& rows) {
    return rows.empty() ? "" : fmt::format("{}\n{}", title, table(rows, 2));
}

std::string space(std::uint64_t needed, std::uint64_t free) {
    return fmt::format("up to {} needed, {} free{}", format_size(needed), format_size(free),
                       needed > free ? ": it may not all fit" : "");
}

void add_changes(std::vector<Row>& rows, const std::optional<std::vector<std::string>>& changes) {
    for (const auto& change : changes.value_or(std::vector<std::string>()))
        rows.push_back({"changes", change});
}

std::string reason_of(const BatchEntry& entry) {
    if (!entry.reason) return {};
    return entry.reason->message +
           (entry.reason->remedy.empty() ? "" : ". " + entry.reason->remedy);
}

std::string table_of(const std::vector<PoolNeed>& needs) {
    if (needs.empty()) return {};
    std::vector<Row> rows{{"POOL", "COPIES", "OVERLAYS", "KEPT UNTIL PURGE", "FREE NOW"}};
    for (const auto& need : needs) {
        rows.push_back({to_string(need.pool), format_size(need.copies), format_size(need.overlays),
                        format_size(need.retired), format_size(need.free)});
    }
    return section("space, at most", rows);
}

std::string table_of(const std::vector<PlannedGuest>& guests) {
    std::map<std::string, std::vector<std::string>> by_host;
    for (const auto& guest : guests)
        by_host[guest.host].push_back(guest.domain + (guest.running ? "" : " (stopped)"));
    std::vector<Row> rows;
    for (const auto& [host, domains] : by_host) rows.push_back({host, join(domains)});
    return section("guests", rows);
}

std::string table_of(const std::vector<Refusals>& refusals) {
    std::vector<Row> rows;
    for (const auto& [first, volumes, examples] : refusals) {
        rows.push_back({first.code, std::to_string(volumes),
                        (volumes > 1 ? "the first: " : "") + first.message});
    }
    return section("refused", rows);
}

}  // namespace

void add_error(std::vector<Row>& rows, const std::optional<Problem>& error) {
    if (!error) return;
    rows.insert(
        rows.end(),
        {{"error", error->message}, {"remedy", error->remedy}, {"error code", error->code}});
}

std::string describe(const std::vector<Gap>& unchecked) {
    std::vector<Row> rows;
    for (const auto& gap : unchecked) rows.push_back({gap.name, gap.detail});
    return section("not checked", rows);
}

std::string describe(const Job& job) {
    std::vector<Row> rows{
        {"move", job.id},
        {"state", std::string(name_of(job.state)) +
                      (job.undone_by ? ", and undone by move " + *job.undone_by : "")},
        {"source", to_string(job.source)},
        {"destination", to_string(job.destination)},
        {"guest", guest_of(job.domain, job.host)},
        {"method", std::string(job.work ? name_of(*job.work) : name_of(job.method))},
        {"copied", format_size(job.bytes_copied)},
        {"pause", format_duration(job.pause_ms)}};
    if (job.overlay_ms) rows.push_back({"on overlay", format_duration(*job.overlay_ms)});
    if (!job.batch.empty()) rows.push_back({"batch", job.batch});
    if (job.bandwidth > 0) rows.push_back({"limit", format_size(job.bandwidth) + "/s"});
    if (job.waiting) rows.push_back({"waiting", job.waiting->message});
    add_error(rows, job.error);
    for (const auto& note : job.notes) rows.push_back({"note", note});
    std::vector<Row> checks;
    for (const auto& check : job.checks)
        checks.push_back({check.ok ? "ok" : "FAILED", check.name, check.detail});
    return table(rows) + section("checks", checks) +
           describe(job.unchecked.value_or(std::vector<Gap>()));
}

std::string describe(const Plan& plan) {
    std::vector<Row> rows{
        {"source", to_string(plan.source)},
        {"destination", to_string(plan.destination) +
                            (plan.data_pool.empty() ? "" : ", data in " + plan.data_pool)},
        {"guest", guest_of(plan.domain, plan.host)},
        {"method", fmt::format("{}: {}", plan.work ? name_of(*plan.work) : name_of(plan.method),
                               plan.reason)},
        {"to copy", "up to " + format_size(plan.bytes_to_copy)},
        {"space", space(plan.space_needed, plan.space_free)},
        {"pause", plan.host.empty() ? "none" : "about " + format_duration(plan.shortest_pause_ms)}};
    for (const auto& note : plan.notes) rows.push_back({"note", note});
    return table(rows);
}

std::string tally(const Batch& batch) {
    const auto& counts = batch.counts;
    auto text = fmt::format("{} of {} complete", counts.complete, counts.volumes);
    const auto undone =
        std::size_t(std::ranges::count_if(batch.entries, [](const BatchEntry& entry) {
            return entry.report && entry.report->undone_by;
        }));
    for (const auto& [count, what] : {std::pair{undone, "of them undone since"},
                                      {counts.skipped, "skipped"},
                                      {counts.refused, "refused"},
                                      {counts.failed, "failed"},
                                      {counts.cancelled, "cancelled"},
                                      {batch.need_attention, "in need of attention"}}) {
        if (count > 0) text += fmt::format(", {} {}", count, what);
    }
    return text;
}

std::vector<std::string> waits_of(const Batch& batch) {
    std::vector<std::string> all;
    for (const auto& [first, volumes] : batch.waits)
        all.push_back(volumes > 1 ? fmt::format("{} (and {} more)", first.message, volumes - 1)
                                  : first.message);
    if (all.empty() && batch.waiting) all.push_back(batch.waiting->message);
    return all;
}

std::string describe(const Batch& batch) {
    std::vector<Row> rows{{"batch", batch.id},
                          {"state", std::string(name_of(batch.state))},
                          {"volumes", tally(batch)},
                          {"copied", format_size(batch.bytes_copied)}};
    if (batch.bytes_per_second)
        rows.push_back({"rate", format_size(*batch.bytes_per_second) + "/s"});
    if (batch.left_ms) rows.push_back({"time left", "about " + format_duration(*batch.left_ms)});
    if (batch.bandwidth)
        rows.push_back({"limit", format_size(*batch.bandwidth) + "/s for the batch"});
    if (!batch.window.empty())
        rows.push_back({"window", batch.window + (batch.window_opens
                                                      ? fmt::format("; opens at {:.16}Z",
                                                                    to_string(*batch.window_opens))
                                                      : "")});
    for (const auto& text : waits_of(batch)) rows.push_back({"waiting", text});
    if (!batch.checked.empty()) rows.push_back({"checked", join(batch.checked)});
    add_changes(rows, batch.changes);
    for (const auto& warning : batch.warnings) rows.push_back({"warning", warning});
    constexpr std::size_t most_skipped_shown = 20;
    std::vector<Row> skipped;
    RowsByRemedy others;
    std::vector<Row> since;
    for (const auto& entry : batch.entries) {
        if (entry.state == EntryState::skipped && skipped.size() < most_skipped_shown)
            skipped.push_back({to_string(entry.source), reason_of(entry)});
        if (entry.report && !entry.report->since.empty())
            since.push_back({to_string(entry.source), join(entry.report->since, "; ")});
        if (entry.state == EntryState::complete || entry.state == EntryState::skipped) continue;
        const auto job = std::ranges::find(batch.active, entry.move, &Job::id);
        const auto reason = entry.reason.value_or(Problem{});
        others.add(
            {std::string(job == batch.active.end() ? name_of(entry.state) : name_of(job->state)),
             to_string(entry.source), entry.move, reason.message},
            reason.remedy);
    }
    std::vector<Row> pins;
    for (const auto& pin : batch.pins)
        pins.push_back(pin.image.name.empty() ? Row{pin.reason}
                                              : Row{to_string(pin.image), pin.reason});
    return table(rows) + section("skipped", skipped) + section("not complete", others.rows()) +
           section("since", since) + section("still in the pool", pins) + describe(batch.unchecked);
}

std::string describe(const BatchPlan& plan, bool reconnects) {
    RowsByRemedy entries;
    entries.add({"SOURCE", "PLAN", "UP TO", "DESTINATION OR REASON"}, {});
    for (const auto& entry : plan.entries) {
        const bool moves = entry.state == EntryState::planned;
        const auto how = entry.work                          ? name_of(*entry.work)
                         : entry.destination == entry.source ? "in place"
                                                             : "move";
        const auto reason = entry.reason.value_or(Problem{});
        entries.add({to_string(entry.source), std::string(moves ? how : name_of(entry.state)),
                     moves ? format_size(entry.bytes_to_copy) : "",
                     moves ? to_string(entry.destination) : reason.message},
                    reason.remedy);
    }
    const auto count = [&](EntryState state) {
        return std::ranges::count(plan.entries, state, &BatchEntry::state);
    };
    std::vector<Row> rows{
        {"volumes", fmt::format("{} to {}, {} skipped, {} refused", count(EntryState::planned),
                                reconnects ? "reconnect" : "move", count(EntryState::skipped),
                                count(EntryState::refused))}};
    if (!reconnects) rows.push_back({"to copy", "up to " + format_size(plan.bytes_to_copy)});
    if (!reconnects && count(EntryState::planned) > 0)
        rows.push_back({"space", space(plan.space_needed, plan.space_free)});
    if (const auto& estimate = plan.estimate) {
        auto time =
            fmt::format("about {}, without waits for a window", format_duration(estimate->time_ms));
        if (!reconnects)
            time += fmt::format("; at {}/s, {}", format_size(estimate->bytes_per_second),
                                estimate->basis);
        rows.push_back({"time", time});
    }
    if (plan.request && !plan.request->window.empty())
        rows.push_back({"window", plan.request->window});
    add_changes(rows, plan.changes);
    for (const auto& warning : plan.warnings) rows.push_back({"warning", warning});
    return table(entries.rows()) + "\n" + table(rows) + table_of(plan.space) +
           table_of(plan.guests) + table_of(plan.refusals);
}

std::string as_csv(const Batch& batch) {
    auto text = csv_line({"source", "destination", "state", "move", "bytes_to_copy", "code",
                          "reason", "remedy", "work", "started", "ended", "guests", "pause_ms",
                          "bytes_copied", "checks", "since"});
    for (const auto& entry : batch.entries) {
        const auto reason = entry.reason.value_or(Problem{});
        const auto report = entry.report.value_or(EntryReport{});
        std::vector<std::string> guests;
        for (const auto& guest : report.guests)
            guests.push_back(guest_of(guest.domain, guest.host));
        text += csv_line(
            {to_string(entry.source), to_string(entry.destination),
             std::string(name_of(entry.state)), entry.move, std::to_string(entry.bytes_to_copy),
             reason.code, reason.message, reason.remedy,
             entry.report ? std::string(name_of(entry.work.value_or(Work::move))) : "",
             report.started ? to_string(*report.started) : "",
             report.ended ? to_string(*report.ended) : "", join(guests, "; "),
             std::to_string(report.pause_ms.count()), std::to_string(report.bytes_copied),
             join(report.checks, " "), join(report.since, "; ")});
    }
    return text;
}

std::string timeline(const std::vector<Order>& orders, const std::vector<StateChange>& changes) {
    std::vector<Row> rows;
    for (const auto& order : orders)
        rows.push_back({to_string(order.at), order.by + " asks: " + order.what +
                                                 (order.note ? " (" + *order.note + ")" : "")});
    for (const auto& change : changes)
        rows.push_back({to_string(change.at), std::string(name_of(change.state))});
    std::ranges::stable_sort(rows, {}, [](const Row& row) { return row[0]; });
    return section("timeline", rows);
}

}  // namespace poolshift::cli
