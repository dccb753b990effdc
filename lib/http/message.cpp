#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "poolshift/http/http.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::http {
namespace {

std::vector<std::string> pairs_in(const std::string& target) {
    const auto mark = target.find('?');
    auto pairs = split(mark == std::string::npos ? "" : target.substr(mark + 1), "&");
    std::erase(pairs, "");
    return pairs;
}

}  // namespace

std::string Request::path() const { return target.substr(0, target.find('?')); }

std::optional<std::string> Request::query(std::string_view name) const {
    for (const auto& pair : pairs_in(target)) {
        if (pair.starts_with(std::string(name) + "="))
            return percent_decode(pair.substr(name.size() + 1));
    }
    return std::nullopt;
}

std::vector<std::string> Request::ignored_parameters(const std::vector<Parameter>& known) const {
    std::vector<std::string> warnings;
    std::set<std::string> seen;
    for (const auto& pair : pairs_in(target)) {
        const auto name = pair.substr(0, pair.find('='));
        const auto parameter = std::ranges::find(known, name, &Parameter::name);
        const auto warn = [&](const char* why) {
            warnings.push_back(
                fmt::format("the query parameter '{:.100}' is ignored: {}", name, why));
        };
        if (parameter == known.end()) {
            warn("this route has none of that name");
        } else if (name == pair) {
            warn("it has no value");
        } else if (!seen.insert(name).second) {
            warn("it is given again, and only the first counts");
        } else if (parameter->flag && !flag(name) && query(name) != "false") {
            warn("it takes true or false");
        }
    }
    return warnings;
}

std::string Request::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

std::optional<std::string> Request::match(std::string_view route) const {
    const auto line = method + " " + path();
    const auto star = route.find('*');
    if (star == std::string_view::npos)
        return line == route ? std::optional<std::string>("") : std::nullopt;
    if (line.size() < route.size() || !line.starts_with(route.substr(0, star)) ||
        !line.ends_with(route.substr(star + 1))) {
        return std::nullopt;
    }
    const auto segment = line.substr(star, line.size() - route.size() + 1);
    if (segment.find('/') != std::string::npos) return std::nullopt;
    return percent_decode(segment);
}

Response error_response(const Problem& problem) {
    static const std::map<std::string_view, unsigned> statuses{{code::bad_request.name, 400},
                                                               {code::bad_record.name, 400},
                                                               {code::unsupported_level.name, 400},
                                                               {code::forbidden.name, 403},
                                                               {code::untrusted.name, 403},
                                                               {code::not_found.name, 404},
                                                               {code::conflict.name, 409},
                                                               {code::stale_epoch.name, 409},
                                                               {code::too_large.name, 413},
                                                               {code::internal.name, 500},
                                                               {code::busy.name, 503},
                                                               {code::unreachable.name, 503},
                                                               {code::not_leader.name, 503}};
    constexpr unsigned refused = 422;
    const auto known = statuses.find(problem.code);
    return {known == statuses.end() ? refused : known->second, encode(ErrorReply{problem})};
}

void throw_no_route(const Request& request) {
    throw Error(code::not_found, fmt::format("there is no {} {}", request.method, request.path()));
}

std::string body_of(Response response) {
    if (response.status / 100 == 2) return std::move(response.body);
    Problem problem;
    try {
        problem = decode<ErrorReply>(response.body).error;
    } catch (const Error& error) {
        if (error.code() == code::unsupported_level) throw;
        throw Error(code::unreachable,
                    fmt::format("the answer, with status {}, is not poolshift's", response.status),
                    "Check the addresses in poolshift.toml.", Outcome::unknown);
    }
    throw Error(problem);
}

}  // namespace poolshift::http
