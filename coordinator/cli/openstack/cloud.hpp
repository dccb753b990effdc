#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/cli/openstack/api.hpp"
#include "coordinator/records/job.hpp"

namespace poolshift::cli::openstack {

struct VolumeAttachment {
    std::string server{};
    /// This is POOL/IMAGE as Nova was told, or empty if that is not known.
    std::string path{};
    std::string id{};
};

struct Volume {
    std::string id{};
    /// The image's name has this id. It is the volume's own, unless the volume has been migrated.
    std::string name_id{};
    std::string status{};
    std::string migration_status{};
    std::string type{};
    /// The format is HOST@BACKEND#POOL. An active/active back end has its cluster for HOST.
    std::string host{};
    std::vector<VolumeAttachment> attachments{};
    std::string name{};
    std::string zone{};
    bool temporary = false;
    bool replicated = false;
    bool grouped = false;

    /// `migration_status` keeps the last migration's result after that has ended.
    bool migrating() const {
        return status == "retyping" ||
               (!migration_status.empty() && migration_status != "success" &&
                migration_status != "error" && migration_status != "none");
    }
};

struct Backend {
    /// Only an RBD back end has a pool.
    std::optional<PoolSpec> pool{};
    /// If the back end runs poolshift's driver, this has the fields of a move to it.
    std::optional<MoveRequest> move{};
    Details capabilities{};
};

struct CinderType {
    std::string id{};
    std::string name{};
    bool multiattach = false;
    /// The type may take a volume into another availability zone.
    bool has_zones = false;
    /// This is equal for two types whose volumes are encrypted alike, or not at all.
    std::string encryption{};
    Details extra_specs{};
};

struct Server {
    std::string id{};
    std::string status{};
    std::string host{};
};

/// Calls Cinder and Nova as the admin that the `openstack` command would log in as.
class Cloud {
public:
    static bool configured();
    static void require_login();

    /// Returns the volumes of all projects.
    std::vector<Volume> volumes();
    Volume volume(const std::string& id);
    /// Fills in the paths, with one request for each attachment.
    void add_paths(std::vector<Volume>& volumes);
    /// The keys are as in Volume::host.
    std::map<std::string, Backend> backends();
    std::string zone_of(const std::string& backend);
    /// Takes a name or an id.
    const CinderType& type(const std::string& type);
    Server server(const std::string& id);
    /// Returns whether each compute host is up.
    std::map<std::string, bool> compute_hosts();
    void retype(const std::string& volume, const std::string& type);

private:
    std::string call(const ApiRequest& request);

    Api api_;
    std::map<std::string, CinderType> types_;
};

}  // namespace poolshift::cli::openstack
