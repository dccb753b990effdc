#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/model/image.hpp"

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
    /// HOST@BACKEND#POOL
    std::string host{};
    bool encrypted = false;
    std::vector<VolumeAttachment> attachments{};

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
    bool has_poolshift = false;
};

/// Cinder and Nova, as the admin that the OS_* variables name.
class Cloud {
public:
    static bool configured();
    Cloud();

    /// Of all projects.
    std::vector<Volume> volumes();
    Volume volume(const std::string& id);
    /// Fills in the paths, with one request for each attachment.
    void add_paths(std::vector<Volume>& volumes);
    /// By their volumes' host.
    std::map<std::string, Backend> backends();
    /// The name of the type with that name or id.
    std::string type_name(const std::string& type);
    std::string server_status(const std::string& id);
    void retype(const std::string& volume, const std::string& type);

private:
    void authenticate();
    std::string call(const std::string& service, const std::string& route,
                     const std::string& body = {});

    std::mutex mutex_;
    std::string token_;
    std::map<std::string, std::string> endpoints_;
};

}  // namespace poolshift::cli::openstack
