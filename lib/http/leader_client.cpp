#include "poolshift/http/leader_client.hpp"

#include <algorithm>
#include <utility>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::http {
namespace {

/// A stalled coordinator still accepts connections, so only a short limit gets past it.
constexpr Millis probe_timeout{1500};

}  // namespace

bool Renewals::begin(const Peer& own, bool asked, Time now) {
    const Millis rest = asked ? std::chrono::seconds(2) : (own.expires - last_) / 10;
    if ((!asked && !own.due_for_renewal(now)) || now - last_ < rest) return false;
    last_ = now;
    return true;
}

LeaderClient::LeaderClient(Tls& tls, std::vector<std::string> coordinators)
    : tls_(tls), client_(tls) {
    use(std::move(coordinators));
}

void LeaderClient::use(std::vector<std::string> coordinators) {
    if (coordinators.empty()) {
        throw Error(code::bad_config, "the configuration names no coordinator",
                    R"(Add coordinators = ["https://HOST:7470"] at its top.)");
    }
    coordinators_ = std::move(coordinators);
}

Callee LeaderClient::callee(const std::string& url) const {
    return {url, [this](const Peer& peer) {
                require_role(peer, {Role::coordinator});
                require_unrevoked(peer, revoked_);
            }};
}

void LeaderClient::locate() {
    if (!leader_.empty()) return;
    auto candidates = coordinators_;
    std::vector<std::string> failures;
    std::optional<Problem> refusal;
    std::optional<Problem> trouble;
    for (std::size_t index = 0; index < candidates.size(); ++index) {
        try {
            const auto answer = decode<Leadership>(body_of(
                client_.send(callee(candidates[index]), {"GET", "/v1/leader"}, probe_timeout)));
            if (answer.leading) {
                adopt_level(answer.levels);
                leader_ = candidates[index];
                authorities_ = answer.authorities;
                return;
            }
            if (answer.trouble) trouble = answer.trouble;
            if (!answer.url.empty() && std::ranges::count(candidates, answer.url) == 0)
                candidates.push_back(answer.url);
        } catch (const Error& error) {
            if (error.code() == code::unsupported_level) throw;
            if (error.code() != code::unreachable) refusal = error.problem();
            failures.emplace_back(error.what());
        }
    }
    // A standby does not know who has been removed, so it answers a client that the leader refuses.
    if (refusal && (failures.size() == candidates.size() || refusal->code == code::forbidden))
        throw Error(*refusal);
    if (failures.size() == candidates.size())
        throw Error(code::no_coordinator, "no coordinator answers: " + join(failures, "; "));
    if (trouble)
        throw Error(code::not_leader, "no coordinator can lead: " + trouble->message,
                    trouble->remedy);
    throw Error(
        code::not_leader, "no coordinator leads just now",
        "A standby takes over within 15 s. If none does, see their logs and `ceph status`.");
}

std::string LeaderClient::call(const Request& request, Millis timeout) {
    locate();
    const auto url = std::exchange(leader_, {});
    Response response;
    try {
        response = client_.send(callee(url), request, timeout);
    } catch (const Error& error) {
        throw Error(code::not_leader, std::string("the leader did not answer: ") + error.what(),
                    error.problem().remedy, error.outcome());
    }
    auto body = body_of(std::move(response));
    leader_ = url;
    return body;
}

bool LeaderClient::trusts_differently() {
    return authorities_ && *authorities_ != tls_.identity().authority;
}

void LeaderClient::renew(const std::vector<std::string>& hosts) {
    auto identity = tls_.identity();
    const CertificateRequest request{trust::public_part(identity.key), hosts};
    const auto issued =
        decode<Certificate>(call({"POST", "/v1/renew", encode(request)}, std::chrono::seconds(5)));
    identity.certificate = issued.certificate;
    trust::save_identity(tls_.folder(), identity);
    // ca.pem is saved last, since an up-to-date ca.pem is taken to mean that cert.pem is too.
    identity.authority = issued.authorities.value_or(identity.authority);
    trust::save_identity(tls_.folder(), identity);
}

}  // namespace poolshift::http
