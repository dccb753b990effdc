#include "coordinator/cli/openstack/cloud.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "poolshift/http/web.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli::openstack {
namespace {

using nlohmann::json;

constexpr Millis timeout = std::chrono::minutes(2);
constexpr unsigned unauthorized = 401;
constexpr auto cinder = "volumev3";

std::string variable(const std::string& name, const std::string& fallback = {}) {
    const char* value = secure_getenv(("OS_" + name).c_str());
    return value == nullptr || *value == '\0' ? fallback : value;
}

json named(const std::string& what) {
    if (const auto id = variable(what + "_ID"); !id.empty()) return {{"id", id}};
    const auto domain = variable(what + "_DOMAIN_ID");
    return {{"name", variable(what == "USER" ? "USERNAME" : what + "_NAME")},
            {"domain", domain.empty() ? json{{"name", variable(what + "_DOMAIN_NAME", "Default")}}
                                      : json{{"id", domain}}}};
}

json credentials() {
    if (const auto id = variable("APPLICATION_CREDENTIAL_ID"); !id.empty()) {
        return {{"identity",
                 {{"methods", {"application_credential"}},
                  {"application_credential",
                   {{"id", id}, {"secret", variable("APPLICATION_CREDENTIAL_SECRET")}}}}}};
    }
    auto user = named("USER");
    user["password"] = variable("PASSWORD");
    return {{"identity", {{"methods", {"password"}}, {"password", {{"user", user}}}}},
            {"scope", {{"project", named("PROJECT")}}}};
}

std::string text(const json& object, const char* key) {
    const auto found = object.find(key);
    return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

json part(const std::string& body, const char* key) {
    auto document = json::parse(body, nullptr, false);
    if (document.contains(key)) return std::move(document[key]);
    throw Error(code::openstack, fmt::format("OpenStack's answer has no '{}'", key),
                "Check OS_AUTH_URL and the catalog.");
}

http::WebResponse fetch(const std::string& service, const http::Request& request) {
    try {
        return http::fetch(request, timeout, variable("CACERT"));
    } catch (const Error& error) {
        throw Error(code::openstack,
                    fmt::format("OpenStack's {} cannot be asked: {}", service, error.what()),
                    "Check the OS_* variables.", Outcome::unknown);
    }
}

void require_success(const std::string& service, const http::WebResponse& response) {
    if (response.status / 100 == 2) return;
    const auto document = json::parse(response.body, nullptr, false);
    const auto why =
        document.is_object() && !document.empty() ? text(document.front(), "message") : "";
    throw Error(code::openstack,
                fmt::format("OpenStack's {} answers {}: {:.300}", service, response.status, why),
                response.status == 401 || response.status == 403
                    ? "The OS_* variables must name an admin."
                    : "",
                response.status / 100 == 5 ? Outcome::unknown : Outcome::known);
}

Volume volume_in(const json& one) {
    Volume volume{text(one, "id"),
                  text(one, "os-vol-mig-status-attr:name_id"),
                  text(one, "status"),
                  text(one, "migration_status"),
                  text(one, "volume_type"),
                  text(one, "os-vol-host-attr:host"),
                  one.value("encrypted", false)};
    if (volume.name_id.empty()) volume.name_id = volume.id;
    for (const auto& attachment : one.value("attachments", json::array()))
        volume.attachments.push_back(
            {text(attachment, "server_id"), "", text(attachment, "attachment_id")});
    return volume;
}

}  // namespace

bool Cloud::configured() { return !variable("AUTH_URL").empty(); }

Cloud::Cloud() {
    if (!configured())
        throw Error(code::bad_config, "OS_AUTH_URL is not set",
                    "Source an admin's openrc, or name images as POOL/IMAGE.");
    authenticate();
}

void Cloud::authenticate() {
    auto url = variable("AUTH_URL");
    while (url.ends_with('/')) url.pop_back();
    if (!url.ends_with("/v3")) url += "/v3";
    const auto body =
        json{{"auth", credentials()}}.dump(-1, ' ', false, json::error_handler_t::replace);
    auto response = fetch("identity", {"POST", url + "/auth/tokens", body});
    require_success("identity", response);
    const std::scoped_lock lock(mutex_);
    token_ = response.headers["x-subject-token"];
    const auto region = variable("REGION_NAME");
    for (const auto& service : part(response.body, "token").value("catalog", json::array())) {
        const auto type = text(service, "type");
        for (const auto& endpoint : service.value("endpoints", json::array())) {
            if (variable("INTERFACE", "public").starts_with(text(endpoint, "interface")) &&
                (region.empty() || region == text(endpoint, "region_id")))
                endpoints_[type == "block-storage" ? cinder : type] = text(endpoint, "url");
        }
    }
}

std::string Cloud::call(const std::string& service, const std::string& route,
                        const std::string& body) {
    for (bool fresh = false;; fresh = true) {
        std::unique_lock lock(mutex_);
        if (!endpoints_.contains(service))
            throw Error(code::openstack, "OpenStack's catalog has no " + service,
                        "Check OS_REGION_NAME and OS_INTERFACE.");
        const http::Request request{
            body.empty() ? "GET" : "POST",
            endpoints_[service] + route,
            body,
            {{"X-Auth-Token", token_}, {"OpenStack-API-Version", "volume 3.27"}}};
        lock.unlock();
        auto response = fetch(service, request);
        if (response.status != unauthorized || fresh) {
            require_success(service, response);
            return std::move(response.body);
        }
        authenticate();
    }
}

std::vector<Volume> Cloud::volumes() {
    std::vector<Volume> all;
    for (;;) {
        const auto marker = all.empty() ? "" : "&marker=" + percent_encode(all.back().id);
        const auto page = part(call(cinder, "/volumes/detail?all_tenants=1" + marker), "volumes");
        if (page.empty()) return all;
        for (const auto& one : page) all.push_back(volume_in(one));
    }
}

Volume Cloud::volume(const std::string& id) {
    return volume_in(part(call(cinder, "/volumes/" + percent_encode(id)), "volume"));
}

void Cloud::add_paths(std::vector<Volume>& volumes) {
    constexpr std::size_t at_once = 8;
    for_each_index(volumes.size(), at_once, [&](std::size_t index) {
        for (auto& attachment : volumes[index].attachments) {
            try {
                const auto found = part(
                    call(cinder, "/attachments/" + percent_encode(attachment.id)), "attachment");
                attachment.path = text(found.value("connection_info", json::object()), "name");
            } catch (const Error& error) {
                // Otherwise it has been detached since.
                if (error.outcome() == Outcome::unknown) throw;
            }
        }
    });
}

std::map<std::string, Backend> Cloud::backends() {
    std::map<std::string, Backend> all;
    for (const auto& one : part(call(cinder, "/scheduler-stats/get_pools?detail=True"), "pools")) {
        const auto traits = one.value("capabilities", json::object());
        const auto cluster = text(traits, "poolshift_cluster");
        auto& backend = all[text(one, "name")];
        backend.has_poolshift = !cluster.empty();
        // CLUSTER:CONF:FSID:USER:POOL
        const auto location = text(traits, "location_info");
        if (lower_case(text(traits, "storage_protocol")) == "ceph")
            backend.pool = {cluster.empty() ? std::string(default_cluster) : cluster,
                            location.substr(location.rfind(':') + 1)};
    }
    return all;
}

std::string Cloud::type_name(const std::string& type) {
    std::vector<std::string> known;
    for (const auto& one : part(call(cinder, "/types?is_public=None"), "volume_types")) {
        known.push_back(text(one, "name"));
        if (type == known.back() || type == text(one, "id")) return known.back();
    }
    throw Error(code::unknown_type, fmt::format("Cinder has no volume type '{}'", type),
                "Its types are: " + join(known) + ".");
}

std::string Cloud::server_status(const std::string& id) {
    return text(part(call("compute", "/servers/" + percent_encode(id)), "server"), "status");
}

void Cloud::retype(const std::string& volume, const std::string& type) {
    call(cinder, fmt::format("/volumes/{}/action", percent_encode(volume)),
         json{{"os-retype", {{"new_type", type}, {"migration_policy", "on-demand"}}}}.dump());
}

}  // namespace poolshift::cli::openstack
