#include "coordinator/move/plan/request.hpp"

#include <fmt/core.h>

#include "coordinator/move/plan/owners.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr Millis longest_max_pause = std::chrono::hours(1);
constexpr std::uint64_t least_bandwidth = 64 * kib;
/// The request is journalled again at each checkpoint, so it must be small.
constexpr std::size_t max_request_bytes = 16 * kib;

/// Returns the named volume type, or else the requested pool with the credentials of a type there.
VolumeType type_of(const MoveRequest& request, const VolumeTypes& types) {
    if (request.to) {
        VolumeType type{*request.to};
        for (const auto& [name, known] : types) {
            if (known.pool == type.pool && !type.credentials) type.credentials = known.credentials;
        }
        return type;
    }
    if (const auto found = types.find(request.type); found != types.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& [name, type] : types) names.push_back(name);
    throw Error(code::unknown_type, fmt::format("there is no volume type '{}'", request.type),
                names.empty() ? "Add [types.NAME] to the coordinators' configuration."
                              : "The types are: " + join(names) + ".");
}

bool is_plain_reconnect(const MoveRequest& request) {
    return request == MoveRequest{.source = request.source,
                                  .max_pause_ms = request.max_pause_ms,
                                  .bandwidth = request.bandwidth,
                                  .credentials = request.credentials,
                                  .monitors = request.monitors,
                                  .hand_over = request.hand_over,
                                  .behind_openstack = request.behind_openstack,
                                  .behind_manager = request.behind_manager,
                                  .reconnect = true};
}

}  // namespace

Error there_already(const ImageSpec& image) {
    return {code::same_place, to_string(image) + " is there already",
            "Choose another pool, another --data-pool, or another --name."};
}

ResolvedRequest resolve(const MoveRequest& request, const Config& config) {
    const auto require = [](bool holds, const char* what) {
        if (!holds) throw Error(code::bad_request, what);
    };
    require(!request.source.name.empty(), "a move needs a source");
    require(request.reconnects() || (request.to.has_value() == request.type.empty() &&
                                     (!request.to || !request.to->name.empty())),
            "a move needs either `to` or `type`");
    require(
        !request.reconnects() || is_plain_reconnect(request),
        "a reconnect takes only `credentials`, `monitors`, `max_pause_ms` and the `behind` fields");
    require(request.max_pause_ms > Millis(0) && request.max_pause_ms <= longest_max_pause,
            "the longest pause must be from 1ms to 1h");
    check_bandwidth(request.bandwidth);
    require(!request.credentials || (!request.credentials->user.empty() &&
                                     request.credentials->secret_uuid.empty() !=
                                         request.credentials->secret_usage.empty()),
            "credentials need a `user`, and one of `secret_uuid` and `secret_usage`");
    require(!request.undo || (request.data_pool.empty() && !request.flatten && !request.adopt &&
                              !request.vacates()),
            "an undo cannot have a `data_pool`, `flatten`, `adopt` or `vacating`");
    require(encode(request).size() <= max_request_bytes,
            "a move's fields may hold 16 KiB together");
    if (!request.data_pool.empty()) check_name("data pool", request.data_pool);
    const auto type =
        request.reconnects() ? VolumeType{request.source.pool} : type_of(request, config.types);
    ImageSpec destination{type.pool, request.name.empty() ? request.source.name : request.name};
    try {
        check_name("image", request.source.name);
    } catch (const Error& error) {
        throw Error(code::bad_request, error.what(), "Give it another name with `rbd rename`.");
    }
    check_name("image", destination.name);
    require(!MoveNames::move_of(request.source.name) && !MoveNames::move_of(destination.name),
            "that name belongs to a move of poolshift's own");
    ResolvedRequest resolved{request, destination,
                             request.data_pool.empty() ? type.data_pool : request.data_pool};
    if (destination == request.source && resolved.data_pool.empty() && !request.vacates() &&
        !request.undo && !request.reconnects())
        throw there_already(destination);
    if (!keeps_its_address(request, destination))
        resolved.credentials = request.credentials ? request.credentials : type.credentials;
    if (const auto cluster = config.clusters.find(destination.pool.cluster);
        !resolved.credentials && cluster != config.clusters.end() &&
        cluster->first != request.source.pool.cluster)
        resolved.credentials = cluster->second.guests;
    return resolved;
}

std::uint64_t lower_limit(std::uint64_t one, std::uint64_t other) {
    return one == 0 || other == 0 ? one + other : std::min(one, other);
}

void check_bandwidth(std::uint64_t bandwidth) {
    if (bandwidth == 0 || (bandwidth >= least_bandwidth && bandwidth <= tib)) return;
    throw Error(code::bad_request, "the bandwidth must be from 64K to 1T a second, or 0");
}

}  // namespace poolshift
