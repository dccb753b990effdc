#include "coordinator/cli/openstack/checks/compare.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift::cli::openstack {
namespace {

constexpr auto see_recovery = "Restart and migrate nothing. Follow docs/openstack-recovery.md.";

class Comparer {
public:
    explicit Comparer(const Observations& seen) : seen_(seen) {
        for (const auto& image : seen.images) by_name_.emplace(image.image.name, &image);
    }

    void add(const Volume& volume, const PoolSpec& pool) {
        volume_ = &volume;
        recorded_ = {pool, "volume-" + volume.name_id};
        if (volume.migrating()) {
            if (volume.status != "retyping") return;
            return report("cinder-retyping", Severity::warning, "",
                          "is being retyped, and was not compared",
                          "`poolshift list --image` shows its move. One that has none is freed by "
                          "poolshift's drivers, after their `lost_after`.");
        }
        if (volume.status != "available" && volume.status != "in-use") return;
        const auto copies = copies_of(volume);
        const auto own = std::ranges::find(copies, recorded_, &ObservedImage::image);
        if (std::ranges::count(seen_.pools, pool) > 0 && (own == copies.end() || !(*own)->exists)) {
            report("cinder-image-missing", Severity::critical, "",
                   fmt::format("is recorded as {}, which does not exist", to_string(recorded_)),
                   see_recovery);
        }
        for (const auto& attachment : volume.attachments) check(attachment, copies);
        if (own == copies.end()) return;
        for (const auto& domain : (*own)->domains) {
            if (std::ranges::count(volume.attachments, domain, &VolumeAttachment::server) > 0)
                continue;
            report("cinder-attachment-unknown", Severity::warning, domain,
                   "is a disk of this domain, and Cinder has no such attachment",
                   "Cinder could give it to another server, or delete it. Detach it with virsh, or "
                   "attach it through Nova.");
        }
    }

    std::vector<Finding> findings;

private:
    std::vector<const ObservedImage*> copies_of(const Volume& volume) const {
        std::vector<std::string> names{recorded_.name, "volume-" + volume.id};
        for (const auto& attachment : volume.attachments)
            names.push_back(attachment.path.substr(attachment.path.rfind('/') + 1));
        std::vector<const ObservedImage*> copies;
        for (const auto& name : names) {
            for (auto [one, end] = by_name_.equal_range(name); one != end; ++one)
                copies.push_back(one->second);
        }
        return copies;
    }

    void check(const VolumeAttachment& attachment,
               const std::vector<const ObservedImage*>& copies) {
        const auto& server = attachment.server;
        if (server.empty()) return;
        const auto in_server = [&](const ObservedImage* copy) {
            return std::ranges::count(copy->domains, server) > 0;
        };
        const auto elsewhere = std::ranges::find_if(copies, [&](const ObservedImage* copy) {
            return in_server(copy) && copy->image != recorded_;
        });
        if (elsewhere != copies.end()) {
            report("cinder-guest-elsewhere", Severity::critical, server,
                   fmt::format("is recorded as {}, and its server's XML names {}",
                               to_string(recorded_), to_string((*elsewhere)->image)),
                   see_recovery);
        } else if (!attachment.path.empty() && attachment.path != recorded_.path()) {
            report("cinder-attachment-stale", Severity::critical, server,
                   fmt::format("is recorded as {}, and its attachment names {}",
                               to_string(recorded_), attachment.path),
                   "Follow step 4 of \"Recovering\" in docs/openstack-recovery.md.");
        } else if (seen_.every_host_answered && std::ranges::none_of(copies, in_server)) {
            report("cinder-attachment-unseen", Severity::warning, server,
                   "is attached to a server that no audited host has with this disk",
                   "Audit that server's host too, or remove the attachment.");
        }
    }

    void report(const char* code, Severity severity, const std::string& domain,
                const std::string& what, const char* remedy) {
        findings.push_back({code,
                            severity,
                            recorded_,
                            "",
                            domain,
                            fmt::format("Cinder's volume {} {}", volume_->id, what),
                            {fmt::format("Cinder: host {}, name_id {}, status {}", volume_->host,
                                         volume_->name_id, volume_->status)},
                            remedy});
    }

    const Observations& seen_;
    std::multimap<std::string, const ObservedImage*> by_name_;
    const Volume* volume_ = nullptr;
    ImageSpec recorded_;
};

}  // namespace

std::vector<Finding> compare(const std::vector<Volume>& volumes,
                             const std::map<std::string, Backend>& backends,
                             const Observations& seen) {
    Comparer comparison(seen);
    std::map<std::string, std::size_t> unknown;
    for (const auto& volume : volumes) {
        const auto backend = backends.find(volume.host);
        if (backend == backends.end()) {
            if (!volume.host.empty()) ++unknown[volume.host];
        } else if (backend->second.pool) {
            comparison.add(volume, *backend->second.pool);
        }
    }
    for (const auto& [host, count] : unknown) {
        comparison.findings.push_back(
            {.code = "cinder-unknown",
             .severity = Severity::unknown,
             .message = fmt::format("Cinder's scheduler does not know the back end {}, so its {} "
                                    "volumes were not compared",
                                    host, count),
             .remedy = "Start its cinder-volume."});
    }
    return comparison.findings;
}

}  // namespace poolshift::cli::openstack
