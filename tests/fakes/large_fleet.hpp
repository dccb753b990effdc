#pragma once

#include <fmt/core.h>

#include "coordinator/audit/findings.hpp"

namespace poolshift::testing {

/// A healthy fleet in which every guest runs, with one disk.
inline Facts healthy_fleet(int hosts, int disks_on_each) {
    const std::vector<Monitor> monitors{
        {"10.0.0.1", "6789"}, {"10.0.0.2", "6789"}, {"10.0.0.3", "6789"}};
    Facts facts{.clusters = {{"ceph", monitors}},
                .survey = {{{"ceph", monitors}}, {{{.name = "volumes"}}}}};
    for (int host = 0; host < hosts; ++host) {
        auto& report = facts.hosts.emplace_back(
            HostReport{.host = fmt::format("host-{}", host), .guarded = true});
        for (int index = 0; index < disks_on_each; ++index) {
            const auto uuid = fmt::format("{:018}{:018}", host, index);
            const auto address = fmt::format("10.1.0.1:0/{}", uuid.substr(10));
            facts.survey.pools[0].images.push_back(
                {uuid, "volume-" + uuid, false, {address}, {address}});
            Domain domain{uuid, "guest-" + uuid, DomainState::running, index, true};
            for (const auto definition : {Definition::live, Definition::persistent}) {
                domain.disks.push_back({.definition = definition,
                                        .target = "vda",
                                        .source = {"volumes/volume-" + uuid, monitors},
                                        .credentials = Credentials{"cinder", uuid}});
            }
            report.domains.push_back(domain);
        }
    }
    return facts;
}

}  // namespace poolshift::testing
