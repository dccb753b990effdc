#pragma once

// This header has what the routes share.

#include <span>

#include "coordinator/fleet/rights.hpp"
#include "coordinator/server/leader.hpp"
#include "poolshift/http/http.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::api {

inline constexpr unsigned accepted = 202;

struct Call {
    Leader& leader;
    const http::Request& request;
    /// This is the part of the path that matched the route's `*`.
    std::string id;
    Time now = real_clock().now();
    /// The route has asked for these parameters so far.
    mutable std::vector<http::Parameter> parameters{};
    /// A route that changes something may add to this record of the request.
    mutable LoggedEvent event{};

    template <class Value>
    Value body() const {
        return decode<Value>(trim(request.body).empty() ? "{}" : request.body, Reading::request);
    }

    std::optional<std::string> text(const char* name) const {
        parameters.push_back({name});
        return request.query(name);
    }

    bool flag(const char* name) const {
        parameters.push_back({name, true});
        return request.flag(name);
    }

    std::size_t number(const char* name, std::size_t fallback, std::size_t least,
                       std::size_t most) const {
        const auto text = this->text(name);
        return text ? parse_count(name, *text, least, most) : fallback;
    }

    Job job() const { return leader.dispatcher.describe(leader.journal.moves.get(id)); }

    Caller caller(const Job& about) const {
        return {request.peer,
                [this, paths = InventoryRequest{{about.source.path(), about.destination.path()}}] {
                    return leader.members.inventory(paths);
                }};
    }

    Order order(const std::string& what) const {
        event.what = what;
        return {what, request.peer.name, now,
                event.note.empty() ? std::nullopt : std::optional(event.note)};
    }
};

template <class Value>
http::Response ok(const Value& value) {
    return {200, encode(value)};
}

/// Says who may call a route. Each of the first four values includes those before it.
enum class Access { admin, operator_, workflow, read_only, member, coordinator, token, enrolled };

struct Endpoint {
    const char* route;
    Access access;
    http::Response (*serve)(const Call&);
    /// Names the event of a route that changes something.
    const char* event = nullptr;
    /// Returns whether this request to such a route changes nothing.
    bool (*only_looks)(const Call&) = nullptr;
};

std::span<const Endpoint> job_endpoints();
std::span<const Endpoint> hand_over_endpoints();
std::span<const Endpoint> fleet_endpoints();
std::span<const Endpoint> trust_endpoints();
std::span<const Endpoint> journal_endpoints();

}  // namespace poolshift::api
