#pragma once

#include <memory>
#include <string>
#include <vector>

#include "coordinator/audit/auditor.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/hypervisor.hpp"

namespace poolshift::cli {

/// Audits with no coordinator and no agent. Each host is named by its libvirt URI.
class DirectAudit : private Definitions {
public:
    DirectAudit(const Config& config, const std::vector<std::string>& uris);

    Auditor auditor();

private:
    std::vector<HostReport> inventory(const InventoryRequest& request) override;
    void repoint(const std::string& host, const RepointRequest& request) override;
    JournalContents read_journal();

    Config config_;
    std::map<std::string, std::shared_ptr<DiskDefinitions>> hosts_;
    std::unique_ptr<ImageWriter> storage_;
    std::shared_ptr<Store> store_;
};

}  // namespace poolshift::cli
