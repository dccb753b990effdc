#include "poolshift/http/leader_client.hpp"

#include <algorithm>
#include <utility>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift::http {
namespace {

/// A stalled coordinator still accepts connections, so only a short limit gets past it.
constexpr Millis probe_timeout{1500};

}  // namespace

LeaderClient::LeaderClient(std::vector<std::string> coordinators)
    : coordinators_(std::move(coordinators)) {
    if (coordinators_.empty()) {
        throw Error(code::bad_config, "the configuration names no coordinator",
                    R"(Add coordinators = ["http://127.0.0.1:7470"] at its top.)");
    }
}

std::string LeaderClient::find_leader() const {
    auto candidates = coordinators_;
    std::vector<std::string> failures;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        try {
            const auto answer = decode<Leadership>(
                body_of(send(candidates[index], {"GET", "/v1/leader"}, probe_timeout)));
            if (answer.leading) return candidates[index];
            if (!answer.url.empty() && std::ranges::count(candidates, answer.url) == 0)
                candidates.push_back(answer.url);
        } catch (const Error& error) {
            if (error.code() != code::unreachable) throw;
            failures.emplace_back(error.what());
        }
    }
    if (failures.size() == candidates.size()) {
        throw Error(code::no_coordinator, "no coordinator answers: " + join(failures, "; "),
                    "Start poolshift-coordinator, or correct `coordinators` in poolshift.toml.");
    }
    throw Error(
        code::not_leader, "no coordinator leads just now",
        "A standby takes over within 15 s. If none does, see their logs and `ceph status`.");
}

std::string LeaderClient::call(const Request& request, Millis timeout) {
    if (leader_.empty()) leader_ = find_leader();
    const auto url = std::exchange(leader_, {});
    Response response;
    try {
        response = send(url, request, timeout);
    } catch (const Error& error) {
        throw Error(code::not_leader, std::string("the leader did not answer: ") + error.what(),
                    error.problem().remedy, error.outcome());
    }
    auto body = body_of(std::move(response));
    leader_ = url;
    return body;
}

}  // namespace poolshift::http
