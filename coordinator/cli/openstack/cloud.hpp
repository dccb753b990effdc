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
    /// POOL/IMAGE, as Nova was told. Empty where that is not known.
    std::string path{};
    std::string id{};
};

struct Volume {
    std::string id{};
    /// The id in its image's name: its own, unless it has been migrated.
    std::string name_id{};
    std::string status{};
    std::string migration_status{};
    std::string type{};
    /// HOST@BACKEND#POOL, or the same with the cluster of an active/active back end.
    std::string host{};
    std::vector<VolumeAttachment> attachments{};
    std::string name{};
    std::string zone{};
    bool temporary = false;
    bool replicated = false;
    bool grouped = false;

    /// Its migration status keeps the last migration's result.
    bool migrating() const {
        return status == "retyping" ||
               (!migration_status.empty() && migration_status != "success" &&
                migration_status != "error" && migration_status != "none");
    }
};

struct Backend {
    /// Nothing unless it is RBD.
    std::optional<PoolSpec> pool{};
    /// The fields of a move to it, if it runs poolshift's driver.
    std::optional<MoveRequest> move{};
    Details capabilities{};
};

struct CinderType {
    std::string id{};
    std::string name{};
    bool multiattach = false;
    /// It may take a volume into another availability zone.
    bool has_zones = false;
    /// Equal for two types whose volumes are encrypted alike, or not at all.
    std::string encryption{};
    Details extra_specs{};
};

struct Server {
    std::string id{};
    std::string status{};
    std::string host{};
};

/// Cinder and Nova, as the admin that the `openstack` command would be.
class Cloud {
public:
    static bool configured();
    static void require_login();

    /// Of all projects.
    std::vector<Volume> volumes();
    Volume volume(const std::string& id);
    /// Fills in the paths, with one request for each attachment.
    void add_paths(std::vector<Volume>& volumes);
    /// By their volumes' host.
    std::map<std::string, Backend> backends();
    std::string zone_of(const std::string& backend);
    /// Takes a name or an id.
    const CinderType& type(const std::string& type);
    Server server(const std::string& id);
    /// Whether each is up.
    std::map<std::string, bool> compute_hosts();
    void retype(const std::string& volume, const std::string& type);

private:
    std::string call(const ApiRequest& request);

    Api api_;
    std::map<std::string, CinderType> types_;
};

}  // namespace poolshift::cli::openstack
