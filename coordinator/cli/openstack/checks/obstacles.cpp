#include "coordinator/cli/openstack/checks/obstacles.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift::cli::openstack {
namespace {

bool meets(const std::string& capability, const std::string& spec) {
    const auto words = split(spec, " ");
    if (words.size() < 2 || words[0].find_first_of("<>=") == std::string::npos)
        return capability == spec;
    if (words[0] == "<is>") return lower_case(capability) == lower_case(words[1]);
    if (words[0] == "<or>") return std::ranges::count(words, capability) > 0;
    if (words[0] == "<in>") return capability.find(words[1]) != std::string::npos;
    if (words[0] == "s==" || words[0] == "s!=")
        return (capability == words[1]) == (words[0] == "s==");
    return true;
}

}  // namespace

bool may_have(const Backend& backend, const CinderType& type) {
    return std::ranges::all_of(type.extra_specs, [&](const auto& spec) {
        auto scopes = split(spec.first, ":");
        if (scopes.size() == 2 && scopes[0] == "capabilities") scopes.erase(scopes.begin());
        if (scopes.size() != 1) return true;
        const auto found = backend.capabilities.find(scopes[0]);
        return found != backend.capabilities.end() && meets(found->second, spec.second);
    });
}

bool is_uuid(std::string_view text) {
    constexpr std::size_t length = 36;
    return text.size() == length &&
           text.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

std::optional<Problem> internal_volume(const Volume& volume) {
    constexpr std::string_view image = "image-";
    if (volume.temporary || volume.migration_status.starts_with("target:"))
        return Problem{code::internal_volume, "it is a temporary volume of Cinder's"};
    if (volume.name.starts_with(image) && is_uuid(volume.name.substr(image.size())))
        return Problem{code::internal_volume,
                       "its name says that it holds an image, for Glance or Cinder's cache"};
    return std::nullopt;
}

std::optional<Problem> obstacle(const Volume& volume,
                                const std::map<std::string, Backend>& backends) {
    if (volume.migrating() || (volume.status != "available" && volume.status != "in-use")) {
        const Problem busy{code::volume_busy,
                           "it is " + volume.status + (volume.migrating() ? " and migrating" : "")};
        if (volume.status != "reserved") return busy;
        return Problem{code::volume_busy,
                       busy.message + ", as for a shelved server that is on no host",
                       "Cinder takes no retype then. Unshelve the server, or detach the volume."};
    }
    if (const auto backend = backends.find(volume.host);
        backend == backends.end() || !backend->second.move) {
        return Problem{code::stock_driver,
                       "its back end does not run poolshift's driver, and Cinder's own may leave a "
                       "guest on the old image"};
    }
    if (volume.replicated)
        return Problem{code::unfit_volume, "it is replicated",
                       "First give it a type without replication, on its own back end."};
    if (volume.grouped)
        return Problem{code::unfit_volume, "it is in a group", "Take it out of the group first."};
    return std::nullopt;
}

std::optional<Problem> obstacle(const Volume& volume, const CinderType& from, const CinderType& to,
                                const std::string& zone) {
    if (from.encryption != to.encryption)
        return Problem{code::key_changes,
                       fmt::format("{} and {} differ in their encryption", from.name, to.name)};
    if (from.multiattach != to.multiattach && !volume.attachments.empty())
        return Problem{code::unfit_volume,
                       fmt::format("it is attached, and only one of {} and {} is multi-attach",
                                   from.name, to.name),
                       "Detach it first."};
    if (volume.zone != zone && !to.has_zones)
        return Problem{
            code::unfit_volume,
            fmt::format("it is in the zone {}, and the back end in {}", volume.zone, zone),
            "Run it again with a --backend in its zone."};
    return std::nullopt;
}

}  // namespace poolshift::cli::openstack
