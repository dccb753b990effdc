#include "coordinator/cli/openstack/cloud.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "poolshift/model/codec.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli::openstack {
namespace {

using nlohmann::json;

constexpr auto block_storage = "block-storage";
constexpr auto compute = "compute";
constexpr unsigned not_found = 404;

std::string text(const json& object, const char* key) {
    const auto found = object.find(key);
    return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

Details as_texts(const json& object) {
    Details all;
    for (const auto& [key, value] : object.items())
        all[key] = value.is_string() ? value.get<std::string>() : value.dump();
    return all;
}

json part(const std::string& body, const char* key) {
    auto document = json::parse(body, nullptr, false);
    if (document.contains(key)) return std::move(document[key]);
    throw Error(code::openstack, fmt::format("OpenStack's answer has no '{}'", key),
                "Check OS_AUTH_URL and the catalog.");
}

void require_success(const std::string& service, const ApiAnswer& answer) {
    if (answer.status / 100 == 2) return;
    const auto document = json::parse(answer.body, nullptr, false);
    const auto why =
        document.is_object() && !document.empty() ? text(document.front(), "message") : "";
    throw Error(code::openstack,
                fmt::format("OpenStack's {} answers {}: {:.300}", service, answer.status, why),
                answer.status == 401 || answer.status == 403
                    ? "OS_CLOUD or the OS_* variables must name an admin."
                    : "",
                answer.status / 100 == 5 ? Outcome::unknown : Outcome::known);
}

Volume volume_in(const json& one) {
    const auto cluster = text(one, "cluster_name");
    const auto replication = text(one, "replication_status");
    Volume volume{.id = text(one, "id"),
                  .name_id = text(one, "os-vol-mig-status-attr:name_id"),
                  .status = text(one, "status"),
                  .migration_status = text(one, "migration_status"),
                  .type = text(one, "volume_type"),
                  .host = cluster.empty() ? text(one, "os-vol-host-attr:host") : cluster,
                  .name = text(one, "name"),
                  .zone = text(one, "availability_zone"),
                  .temporary = one.value("consumes_quota", json()) == false,
                  .replicated = !replication.empty() && replication != "disabled" &&
                                replication != "not-capable",
                  .grouped = !(text(one, "group_id") + text(one, "consistencygroup_id")).empty()};
    if (volume.name_id.empty()) volume.name_id = volume.id;
    for (const auto& attachment : one.value("attachments", json::array()))
        volume.attachments.push_back(
            {text(attachment, "server_id"), "", text(attachment, "attachment_id")});
    return volume;
}

std::string encryption_in(const std::string& body) {
    const auto all = json::parse(body, nullptr, false);
    json kept;
    for (const char* key : {"provider", "cipher", "key_size", "control_location"}) {
        if (all.contains(key)) kept[key] = all[key];
    }
    return kept.dump();
}

}  // namespace

bool Cloud::configured() {
    return std::ranges::any_of(std::array{"OS_CLOUD", "OS_AUTH_URL"}, [](const char* name) {
        const char* value = secure_getenv(name);
        return value != nullptr && *value != '\0';
    });
}

void Cloud::require_login() {
    if (configured()) return;
    throw Error(code::bad_config, "neither OS_CLOUD nor OS_AUTH_URL is set",
                "Log in as an admin, as you would for the `openstack` command.");
}

std::string Cloud::call(const ApiRequest& request) {
    auto answer = api_.ask({request}).at(0);
    require_success(request.service, answer);
    return std::move(answer.body);
}

std::vector<Volume> Cloud::volumes() {
    std::vector<Volume> all;
    for (;;) {
        const auto marker = all.empty() ? "" : "&marker=" + percent_encode(all.back().id);
        const auto page =
            part(call({block_storage, "/volumes/detail?all_tenants=1" + marker}), "volumes");
        if (page.empty()) return all;
        for (const auto& one : page) all.push_back(volume_in(one));
    }
}

Volume Cloud::volume(const std::string& id) {
    return volume_in(part(call({block_storage, "/volumes/" + percent_encode(id)}), "volume"));
}

void Cloud::add_paths(std::vector<Volume>& volumes) {
    std::vector<ApiRequest> requests;
    std::vector<VolumeAttachment*> attachments;
    for (auto& volume : volumes) {
        for (auto& attachment : volume.attachments) {
            requests.push_back({block_storage, "/attachments/" + percent_encode(attachment.id)});
            attachments.push_back(&attachment);
        }
    }
    const auto answers = api_.ask(requests);
    for (std::size_t index = 0; index < answers.size(); ++index) {
        // The volume has been detached since it was listed.
        if (answers[index].status == not_found) continue;
        require_success(block_storage, answers[index]);
        const auto found = part(answers[index].body, "attachment");
        attachments[index]->path = text(found.value("connection_info", json::object()), "name");
    }
}

std::map<std::string, Backend> Cloud::backends() {
    std::map<std::string, Backend> all;
    for (const auto& one :
         part(call({block_storage, "/scheduler-stats/get_pools?detail=True"}), "pools")) {
        const auto traits = one.value("capabilities", json::object());
        const auto cluster = text(traits, "poolshift_cluster");
        auto& backend = all[text(one, "name")];
        backend.capabilities = as_texts(traits);
        if (const auto move = text(traits, "poolshift_move"); !move.empty())
            backend.move = decode<MoveRequest>(move, Reading::reply);
        // The format is CLUSTER:CONF:FSID:USER:POOL.
        const auto location = text(traits, "location_info");
        if (lower_case(text(traits, "storage_protocol")) == "ceph")
            backend.pool = {cluster.empty() ? std::string(default_cluster) : cluster,
                            location.substr(location.rfind(':') + 1)};
    }
    return all;
}

std::string Cloud::zone_of(const std::string& backend) {
    const auto name = backend.substr(0, backend.find('#'));
    for (const auto& one :
         part(call({block_storage, "/os-services?binary=cinder-volume"}), "services")) {
        if (name == text(one, "host") || name == text(one, "cluster")) return text(one, "zone");
    }
    throw Error(code::openstack, "Cinder has no service " + name);
}

const CinderType& Cloud::type(const std::string& type) {
    if (const auto found = types_.find(type); found != types_.end()) return found->second;
    std::vector<std::string> known;
    for (const auto& one : part(call({block_storage, "/types?is_public=None"}), "volume_types")) {
        known.push_back(text(one, "name"));
        const auto id = text(one, "id");
        if (type != known.back() && type != id) continue;
        const auto specs = one.value("extra_specs", json::object());
        return types_[type] = {id,
                               known.back(),
                               text(specs, "multiattach") == "<is> True",
                               specs.contains("RESKEY:availability_zones"),
                               encryption_in(call({block_storage, "/types/" + percent_encode(id) +
                                                                      "/encryption"})),
                               as_texts(specs)};
    }
    throw Error(code::unknown_type, fmt::format("Cinder has no volume type '{}'", type),
                "Its types are: " + join(known) + ".");
}

Server Cloud::server(const std::string& id) {
    const auto found = part(call({compute, "/servers/" + percent_encode(id)}), "server");
    return {text(found, "id"), text(found, "status"), text(found, "OS-EXT-SRV-ATTR:host")};
}

std::map<std::string, bool> Cloud::compute_hosts() {
    std::map<std::string, bool> all;
    for (const auto& one : part(call({compute, "/os-services?binary=nova-compute"}), "services"))
        all[text(one, "host")] = text(one, "state") == "up";
    return all;
}

void Cloud::retype(const std::string& volume, const std::string& type) {
    call({block_storage, fmt::format("/volumes/{}/action", percent_encode(volume)),
          json{{"os-retype", {{"new_type", type}, {"migration_policy", "on-demand"}}}}.dump()});
}

}  // namespace poolshift::cli::openstack
