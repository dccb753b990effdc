// Audits 1,000 simulated hosts with 50,000 disks, whose reports come as JSON as the agents' do.
// Fails if that takes 512 MiB, or if it misses the one fault among them.

#include <sys/resource.h>

#include "coordinator/audit/auditor.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_ceph.hpp"
#include "tests/fakes/large_fleet.hpp"

namespace poolshift::testing {
namespace {

class Agents : public Definitions {
public:
    explicit Agents(const std::vector<HostReport>& hosts) : hosts_(hosts) {}

    std::vector<HostReport> inventory(const InventoryRequest& /*request*/) override {
        std::vector<HostReport> reports;
        reports.reserve(hosts_.size());
        for (const auto& host : hosts_) reports.push_back(decode<HostReport>(encode(host)));
        return reports;
    }

    void repoint(const std::string& /*host*/, const RepointRequest& /*request*/) override {
        throw Violation{"an audit only reads"};
    }

private:
    const std::vector<HostReport>& hosts_;
};

bool audit_a_large_fleet() {
    auto fleet = healthy_fleet(1000, 50);
    fleet.survey.pools[0].images.back().trashed = true;
    World world;
    FakeCeph ceph(world);
    ceph.survey = fleet.survey;
    Agents agents(fleet.hosts);
    const auto report =
        Auditor(*ceph.connect(), agents, [] { return JournalContents(); }, world).audit({});

    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    const auto peak = std::uint64_t(usage.ru_maxrss) * kib;
    fmt::print("{} disks on {} hosts, {} findings; peak memory {}, the simulated fleet included\n",
               report.disks, report.hosts, report.findings.size(), format_size(peak));
    return report.disks == 50'000 && report.findings.size() == 1 && peak < 512 * mib;
}

}  // namespace
}  // namespace poolshift::testing

int main() { return poolshift::testing::audit_a_large_fleet() ? 0 : 1; }
