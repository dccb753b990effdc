// This file has the last two commands in a pool's life: `purge` and `safe-to-delete`.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/input/clusters.hpp"
#include "coordinator/cli/table.hpp"
#include "coordinator/records/deletion.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis longest_purge = std::chrono::hours(12);
constexpr Millis longest_check = std::chrono::minutes(30);
constexpr std::size_t most_shown_of_a_kind = 20;

struct RetiringOptions {
    PurgeRequest purge{};
    bool now = false;
    bool yes = false;
    DeletionRequest deletion{};
};

PurgeReport ask(Session& session, const PurgeRequest& request) {
    return session.post<PurgeReport>("/v1/purges", request, longest_purge);
}

/// The leader checks each source again, just before it removes it.
PurgeReport purge_one_by_one(Session& session, PurgeRequest request) {
    request.dry_run = true;
    auto report = ask(session, request);
    std::size_t number = 0;
    bool began = false;
    std::optional<std::string> failure;
    for (auto& source : report.sources) {
        fmt::print(stderr, "{} of {}: {}\n", ++number, report.sources.size(),
                   printable(to_string(source.image)));
        if (!source.removed) continue;
        try {
            if (!failure) {
                const auto again =
                    ask(session, {.now = request.now, .ids = std::vector{source.move}});
                began = true;
                // An empty reply means that someone else has purged the source meanwhile.
                if (!again.sources.empty()) source = again.sources.front();
                continue;
            }
        } catch (const Error& error) {
            if (error.code() == code::forbidden && !began) throw;
            // What has been removed is reported all the same.
            failure = error.what();
        }
        source = {
            source.image, source.image_id,
            source.move,  false,
            true,         "purge again, since this one was cut short: " + failure.value_or("")};
    }
    return report;
}

int purge(Session& session, const RetiringOptions& options) {
    auto request = options.purge;
    // The field is sent only when true, since a coordinator of version 0.1 would refuse it.
    if (options.now) request.now = true;
    const bool unconfirmed = options.now && !options.yes && !request.dry_run;
    request.dry_run = request.dry_run || unconfirmed;
    const auto report = request.dry_run || !request.selects() ? ask(session, request)
                                                              : purge_one_by_one(session, request);
    std::vector<Row> rows{{"SOURCE", "IMAGE ID", "MOVE", "RESULT"}};
    const char* removed = request.dry_run ? "would be removed" : "removed";
    int status = done;
    std::uint64_t freed = 0;
    for (const auto& source : report.sources) {
        rows.push_back({to_string(source.image), source.image_id, source.move,
                        fmt::format("{}: {}", source.removed ? removed : "kept", source.detail)});
        if (source.failed || (options.now && !source.removed)) status = failed;
        freed += source.bytes_freed;
    }
    session.print(
        encode(report),
        table(rows) + fmt::format("{} of {} {}, with up to {}.\n",
                                  std::ranges::count(report.sources, true, &PurgedSource::removed),
                                  report.sources.size(), removed, format_size(freed)));
    if (unconfirmed) complain("nothing was removed", "Run it again with --yes.");
    return unconfirmed ? failed : status;
}

std::string text_of(const DeletionReport& report) {
    std::map<std::string, std::size_t> counts;
    RowsByRemedy reasons;
    for (const auto& reason : report.reasons) {
        if (++counts[reason.code] <= most_shown_of_a_kind)
            reasons.add({reason.code, reason.subject + ": " + reason.message}, reason.remedy);
    }
    auto rows = reasons.rows();
    for (const auto& [code, count] : counts) {
        if (count <= most_shown_of_a_kind) continue;
        rows.push_back({code, fmt::format("{} more; --format json lists them all",
                                          count - most_shown_of_a_kind)});
    }
    constexpr auto verdicts = std::to_array<std::string_view>(
        {"Nothing that was checked needs {1} {0}.\n", "It is unknown whether {} is needed.\n",
         "Do not delete {}.\n"});
    return table(rows) + "checked " + join(report.checked) + "\n" +
           cli::describe(report.unchecked) +
           fmt::format(fmt::runtime(verdicts.at(std::size_t(report.verdict))),
                       printable(report.cluster ? *report.cluster + "::" : to_string(report.pool)),
                       report.cluster ? "the cluster" : "the pool");
}

int safe_to_delete(Session& session, const DeletionRequest& request) {
    try {
        const auto report =
            session.post<DeletionReport>("/v1/deletion-checks", request, longest_check);
        session.print(encode(report), text_of(report));
        return std::array{done, unreachable, failed}.at(std::size_t(report.verdict));
    } catch (const Error& error) {
        if (exit_status_of(error) != failed) throw;
        // Status 1 would say that something needs the pool.
        session.print(encode(ErrorReply{error.problem()}), "");
        complain(error.problem());
        return unreachable;
    }
}

}  // namespace

void add_retiring_commands(Command& root, Session& session) {
    static RetiringOptions options;
    auto& ids = options.purge.ids;
    session
        .add(root, "purge", "Remove retired sources whose deferment has ended",
             [&] { return purge(session, options); })
        .many("ID", "", "Only those of these moves or batches",
              [&](const auto& text) { (ids ? *ids : ids.emplace()).push_back(text); })
        .one("--pool", "POOL", "Only those that are in this pool, or have data or a parent there",
             [](const auto& text) { options.purge.pool = PoolSpec::parse(text); })
        .flag("--now", "Even before their deferment has ended; needs --pool or an ID", options.now)
        .flag("--yes", "Confirm --now", options.yes)
        .flag("--dry-run", "Only list them", options.purge.dry_run);
    session
        .add(root, "safe-to-delete",
             "Give every reason not to delete a pool or a cluster; it only reads",
             [&] { return safe_to_delete(session, options.deletion); })
        .one("POOL", "", "[CLUSTER::]POOL, or CLUSTER::",
             [](const auto& text) {
                 auto& request = options.deletion;
                 request.cluster = whole_cluster(text);
                 if (!request.cluster) request.pool = PoolSpec::parse(text);
             })
        .required();
}

}  // namespace poolshift::cli
