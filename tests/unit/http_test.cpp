#include "poolshift/http/http.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <semaphore>

#include "poolshift/http/tls.hpp"
#include "poolshift/support/handle.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::seconds;

std::string free_address() {
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    auto address = std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}});
    socklen_t length = sizeof address;
    EXPECT_EQ(bind(probe, &address, length) | getsockname(probe, &address, &length), 0);
    close(probe);
    return fmt::format("127.0.0.1:{}", ntohs(std::bit_cast<sockaddr_in>(address).sin_port));
}

struct KeptConnections : ::testing::Test {
    KeptConnections() { start(); }

    trust::Identity identity(Role role, Millis lifetime = trust::default_lifetime) const {
        const auto key = trust::new_key();
        return {authority.certificate,
                trust::issue(authority, {"member", role, {}, lifetime}, trust::public_part(key),
                             real_clock().now()),
                key};
    }

    void start() {
        server.reset();
        server.emplace(address, &servers_side, [this](const http::Request& request) {
            ++arrivals;
            if (request.target == "/slow") release.acquire();
            return http::Response{200, request.body};
        });
    }

    void ask(http::Client& client, bool repeatable, const std::string& target = "/",
             Millis timeout = seconds(20)) {
        const auto body = std::to_string(arrivals);
        const http::Request request{
            .method = method, .target = target, .body = body, .repeatable = repeatable};
        const auto check = [this](const Peer& peer) { require_unrevoked(peer, revoked); };
        EXPECT_EQ(client.send({"https://" + address, check}, request, timeout).body, body + "\n");
    }

    /// For three requests of one client.
    long handshakes(const trust::Identity& who, bool repeatable) {
        http::Tls tls(who);
        http::Client client(tls);
        const Handle<SSL_CTX*, SSL_CTX_free> context(servers_side.new_reference());
        const auto before = SSL_CTX_sess_accept_good(context.get());
        for (int count = 0; count < 3; ++count) ask(client, repeatable);
        return SSL_CTX_sess_accept_good(context.get()) - before;
    }

    trust::Authority authority = trust::new_authority(real_clock().now());
    std::string address = free_address();
    http::Tls servers_side{identity(Role::agent)};
    http::Tls clients_side{identity(Role::coordinator)};
    http::Client member{clients_side};
    std::string method = "POST";
    std::vector<Revocation> revoked;
    std::atomic<int> arrivals = 0;
    std::binary_semaphore release{0};
    std::optional<http::Server> server;
};

TEST_F(KeptConnections, ServeOnlyGetsAndRepeatableRequestsOfMembersWhileTheCertificatesLast) {
    EXPECT_EQ(handshakes(identity(Role::coordinator), true), 1);
    EXPECT_EQ(handshakes(identity(Role::coordinator), false), 3);
    EXPECT_EQ(handshakes(identity(Role::admin), true), 3);
    EXPECT_EQ(handshakes(identity(Role::coordinator, http::transfer_time), true), 3);
    method = "GET";
    EXPECT_EQ(handshakes(identity(Role::admin), false), 1);
}

TEST_F(KeptConnections, AreReplacedUnnoticedAfterARestart) {
    ask(member, true);
    start();
    ask(member, true);
    EXPECT_EQ(arrivals, 2);
}

TEST_F(KeptConnections, CarryNothingToAPeerThatHasBeenRemoved) {
    ask(member, true);
    revoked.push_back({"member", real_clock().now() + seconds(1)});
    EXPECT_EQ(problem_of([&] { ask(member, true); }).code, code::forbidden);
    EXPECT_EQ(arrivals, 1);
}

TEST_F(KeptConnections, AreMadeOnlyBetweenThoseWhoTrustEachOther) {
    const auto own = identity(Role::coordinator);
    authority = trust::new_authority(real_clock().now());
    const auto foreign = identity(Role::coordinator);
    const auto failure = [&](const trust::Identity& who) {
        http::Tls tls(who);
        http::Client client(tls);
        return problem_of([&] { ask(client, true); });
    };
    const auto distrusting = failure({foreign.authority, own.certificate, own.key});
    EXPECT_EQ(distrusting.code, code::untrusted);
    EXPECT_TRUE(mentions(distrusting.message, "is refused"));
    const auto distrusted = failure({own.authority, foreign.certificate, foreign.key});
    EXPECT_EQ(distrusted.code, code::untrusted) << distrusted.message;
    EXPECT_EQ(arrivals, 0);
}

TEST_F(KeptConnections, NeverGiveALateAnswerToTheNextRequest) {
    ask(member, true);
    EXPECT_EQ(problem_of([&] { ask(member, true, "/slow", Millis(200)); }).code, code::unreachable);
    release.release();
    ask(member, true);
}

}  // namespace
}  // namespace poolshift::testing
