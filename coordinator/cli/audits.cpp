// This file has the commands `verify` and `repair`.

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/direct/audit.hpp"
#include "coordinator/cli/openstack/checks/compare.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis audit_time = std::chrono::minutes(10);

std::string upper(Severity severity) {
    return boost::to_upper_copy(std::string(name_of(severity)));
}

std::string summary(const AuditReport& report) {
    std::vector<std::string> counts;
    for (const auto severity : {Severity::critical, Severity::unknown, Severity::warning}) {
        const auto count = std::ranges::count(report.findings, severity, &Finding::severity);
        if (count > 0) counts.push_back(fmt::format("{} {}", count, name_of(severity)));
    }
    return fmt::format("{}: {}; {} disks on {} hosts, {} images", upper(report.status),
                       counts.empty() ? "no findings" : join(counts), report.disks, report.hosts,
                       report.images);
}

std::string plugin_line(const AuditReport& report) {
    auto text = "POOLSHIFT " + summary(report);
    if (!report.findings.empty())
        text += fmt::format("; {}: {:.200}", report.findings.front().code,
                            printable(report.findings.front().message));
    std::vector<std::string> gaps;
    for (const auto& gap : report.unchecked.value_or(std::vector<Gap>())) gaps.push_back(gap.name);
    if (!gaps.empty()) text += "; not checked: " + join(gaps);
    // In a monitoring plug-in's output, `|` begins the performance data.
    std::ranges::replace(text, '|', '/');
    return fmt::format("{} | findings={} disks={} hosts={}\n", text, report.findings.size(),
                       report.disks, report.hosts);
}

std::string details(const Finding& finding) {
    std::vector<Row> rows{{"what", finding.message}};
    for (const auto& fact : finding.evidence) rows.push_back({"seen", fact});
    rows.push_back({"do", finding.remedy});
    return table(rows, 4);
}

std::string text_of(const AuditReport& report) {
    std::vector<std::string> users;
    for (const auto& [user, disks] : report.users.value_or(std::map<std::string, std::size_t>()))
        users.push_back(fmt::format("{} ({})", printable(user), disks));
    const auto scope = (users.empty() ? "" : "disks log in as " + join(users) + "\n") +
                       (report.checked ? "checked " + join(*report.checked) + "\n" : "") +
                       cli::describe(report.unchecked.value_or(std::vector<Gap>()));
    if (report.findings.empty()) return summary(report) + "\n" + scope;
    const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
    std::vector<Row> rows{{"#", "SEVERITY", "CODE", "IMAGE", "DOMAIN", "HOST"}};
    std::string explanations;
    for (const auto& finding : report.findings) {
        const auto number = std::to_string(rows.size());
        rows.push_back({number, upper(finding.severity), finding.code,
                        or_dash(to_string(finding.image)), or_dash(finding.domain),
                        or_dash(finding.host)});
        explanations += fmt::format("\n{}. {}\n{}", number, finding.code, details(finding));
    }
    return table(rows) + explanations + "\n" + scope + summary(report) + "\n";
}

/// Returns the exit status that a monitoring plug-in would.
int print_audit(const Session& session, const AuditReport& report) {
    session.print(encode(report),
                  session.format() == Format::plugin ? plugin_line(report) : text_of(report));
    return std::array{0, 1, 3, 2}.at(std::size_t(report.status));
}

/// An audit that could not be made has the status `unknown`, whatever stopped it.
template <class Audit>
int run_audit(const Session& session, const Audit& audit) {
    try {
        return print_audit(session, audit());
    } catch (const Error& error) {
        if (error.code() == code::unsupported_level && session.format() != Format::plugin) throw;
        complain(error.problem());
        const Finding finding{.code = "audit-failed",
                              .severity = Severity::unknown,
                              .message = error.what(),
                              .remedy = error.problem().remedy};
        const AuditReport report{
            .status = Severity::unknown, .at = real_clock().now(), .findings = {finding}};
        return session.format() == Format::table ? int(unreachable) : print_audit(session, report);
    }
}

AuditReport audit(Session& session, const AuditFilter& filter,
                  const std::vector<std::string>& uris) {
    if (uris.empty()) return session.post<AuditReport>("/v1/audits", filter, audit_time);
    return DirectAudit(session.config(IfAbsent::use_defaults), uris).auditor().audit(filter);
}

/// Hosts and domains are not checked: a filter on either leaves Cinder out of the audit.
bool passes(const Finding& finding, const AuditFilter& filter) {
    return finding.image.name.empty() ||
           ((filter.images.empty() ||
             std::ranges::count(filter.images, finding.image.name, &ImageSpec::name) > 0) &&
            (filter.pools.empty() || std::ranges::count(filter.pools, finding.image.pool) > 0));
}

AuditReport audit_with_cinder(Session& session, AuditFilter filter,
                              const std::vector<std::string>& uris) {
    filter.observe = true;
    std::optional<AuditReport> report;
    std::vector<Finding> found;
    try {
        openstack::Cloud cloud;
        auto volumes = cloud.volumes();
        cloud.add_paths(volumes);
        report = audit(session, filter, uris);
        // A volume is compared with the audit only if it did not change during the audit.
        std::map<std::string, openstack::Volume> after;
        for (const auto& volume : cloud.volumes()) after[volume.id] = volume;
        std::erase_if(volumes, [&](const openstack::Volume& before) {
            const auto& now = after[before.id];
            return std::tie(now.status, now.host, now.name_id) !=
                       std::tie(before.status, before.host, before.name_id) ||
                   !std::ranges::equal(now.attachments, before.attachments, {},
                                       &openstack::VolumeAttachment::id,
                                       &openstack::VolumeAttachment::id);
        });
        found = openstack::compare(volumes, cloud.backends(), report->observed.value());
        if (report->checked) report->checked->emplace_back("cinder");
    } catch (const Error& error) {
        if (error.code() != code::openstack) throw;
        if (!report) report = audit(session, filter, uris);
        found = {{.code = "cinder-unknown",
                  .severity = Severity::unknown,
                  .message = error.what(),
                  .remedy = error.problem().remedy}};
    }
    report->observed.reset();
    for (auto& finding : found) {
        if (!passes(finding, filter)) continue;
        report->status = std::max(report->status, finding.severity);
        report->findings.push_back(std::move(finding));
    }
    std::ranges::stable_sort(report->findings, std::greater(), &Finding::severity);
    return *report;
}

int verify(Session& session, const AuditFilter& filter, const std::vector<std::string>& uris) {
    const bool with_cinder =
        openstack::Cloud::configured() && filter.hosts.empty() && filter.domains.empty();
    return run_audit(session, [&] {
        return with_cinder ? audit_with_cinder(session, filter, uris)
                           : audit(session, filter, uris);
    });
}

int verify_latest(Session& session) {
    return run_audit(session, [&] {
        auto report = decode<AuditReport>(session.call({"GET", "/v1/audits/latest"}));
        if (session.format() == Format::table) fmt::print("As of {}\n", to_string(report.at));
        return report;
    });
}

int repair(Session& session, const RepairRequest& request, const std::vector<std::string>& uris) {
    const auto report =
        uris.empty()
            ? decode<RepairReport>(
                  session.call({"POST", "/v1/repairs", encode(request)}, audit_time))
            : DirectAudit(session.config(IfAbsent::use_defaults), uris).auditor().repair(request);
    std::string text = report.repairs.empty() ? "Nothing needs repair.\n" : "";
    for (const auto& one : report.repairs) {
        text += fmt::format("{} {}: {}\n", one.finding.code,
                            printable(to_string(one.finding.image)), name_of(one.outcome));
        std::vector<Row> rows;
        if (one.outcome == RepairOutcome::refused) {
            text += details(one.finding);
        } else {
            rows.push_back({"what", one.finding.message});
        }
        for (const auto& step : one.steps) rows.push_back({request.act ? "did" : "will", step});
        if (!one.note.empty()) rows.push_back({"note", one.note});
        text += table(rows, 4);
    }
    const auto count = [&](RepairOutcome outcome) {
        return std::ranges::count(report.repairs, outcome, &Repair::outcome);
    };
    if (count(RepairOutcome::planned) > 0)
        text += "Nothing was changed. Run it again with --yes.\n";
    session.print(encode(report), text);
    return count(RepairOutcome::refused) + count(RepairOutcome::failed) > 0 ? failed : done;
}

}  // namespace

void add_audit_commands(Command& root, Session& session) {
    static RepairRequest request;
    static std::vector<std::string> uris;
    static bool latest = false;
    auto& filter = request.filter;
    const auto add_filter = [&](Command command) {
        return command
            .many("IMAGE", "", "Only what involves these images",
                  [&](const auto& text) { filter.images.push_back(ImageSpec::parse(text)); })
            .many("--pool", "POOL", "Only this pool; repeatable",
                  [&](const auto& text) { filter.pools.push_back(PoolSpec::parse(text)); })
            .many("--host", "NAME", "Only this host; repeatable",
                  [&](const auto& text) { filter.hosts.push_back(text); })
            .many("--domain", "NAME", "Only this domain; repeatable",
                  [&](const auto& text) { filter.domains.push_back(text); })
            .many("--connect", "URI",
                  "Ask this libvirt and Ceph directly, with no coordinator; repeatable",
                  [](const auto& text) { uris.push_back(text); });
    };
    const auto run_verify = [&] {
        if (latest && (filter != AuditFilter{} || !uris.empty()))
            throw Error(code::bad_request, "--latest excludes every filter and --connect");
        return latest ? verify_latest(session) : verify(session, filter, uris);
    };
    add_filter(
        session.add(root, "verify",
                    "Audit attachments: would every guest survive a reboot, on the right data?",
                    run_verify, Format::plugin))
        .one("--without-user", "NAME", "Also find each disk that still logs in as this Ceph user",
             [&](const auto& text) { filter.without_user = ceph_user(text); })
        .flag("--latest", "Print the coordinator's last scheduled audit", latest);
    add_filter(session.add(root, "repair", "Show what can be mended safely, and mend it with --yes",
                           [&] { return repair(session, request, uris); }))
        .flag("--yes", "Act", request.act);
}

}  // namespace poolshift::cli
