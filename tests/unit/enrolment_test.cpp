#include "coordinator/fleet/enrolment.hpp"

#include "coordinator/journal/journal.hpp"
#include "poolshift/support/text.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::hours;

struct Enrolment : ::testing::Test {
    Enrolment() {
        journal.fleet.put_authority([&] { return trust::new_authority(world.now()); });
    }

    Peer invite(const std::string& name = "host") {
        return trust::describe(
            parse_token(" " + make_token(journal.fleet, {name}, world.now()).token + "\r\n")
                .certificate);
    }

    Peer join(const Peer& token, const std::string& key = trust::new_key()) {
        return trust::describe(
            redeem_token(journal.fleet, token, {trust::public_part(key)}, hours(24), world.now())
                .certificate);
    }

    void admit(const Peer& peer) { require_unrevoked(peer, journal.fleet.revoked()); }

    World world;
    FakeStore store{world};
    Journal journal{store, {"leader"}};
};

TEST_F(Enrolment, ATokenServesOneKeyWhichMayAskAgain) {
    const auto token = invite();
    const auto key = trust::new_key();
    const auto peer = join(token, key);
    EXPECT_EQ(std::pair(peer.name, peer.role), std::pair(std::string("host"), Role::agent));
    EXPECT_EQ(join(token, key).key, peer.key);
    EXPECT_TRUE(mentions(problem_of([&] { join(token); }).message, "has been used"));
}

TEST_F(Enrolment, ATokenExpiresAndARemovalTakesItBack) {
    const auto removed = invite("other");
    const auto late = invite();
    revoke(journal.fleet, "other", world.now());
    EXPECT_EQ(problem_of([&] { join(removed); }).code, code::forbidden);
    world.sleep(hours(2));
    EXPECT_EQ(problem_of([&] { join(late); }).code, code::forbidden);
}

TEST_F(Enrolment, ARemovedCertificateStaysRefusedAfterItsNameHasJoinedAgain) {
    const auto old = join(invite());
    revoke(journal.fleet, "host", world.now());
    admit(join(invite()));
    EXPECT_EQ(problem_of([&] { admit(old); }).code, code::forbidden);
}

TEST_F(Enrolment, ARenewalKeepsItsKey) {
    const auto peer = join(invite());
    EXPECT_EQ(problem_of([&] {
                  renew_certificate(journal.fleet, peer, {trust::public_part(trust::new_key())},
                                    hours(1), world.now());
              }).code,
              code::bad_request);
    EXPECT_EQ(problem_of([&] {
                  renew_certificate(journal.fleet, peer, {"no key"}, hours(1), world.now());
              }).code,
              code::bad_request);
}

TEST_F(Enrolment, ARenewalLeadsToTheNextAuthorityAndNeverBackToAnEarlierOne) {
    const auto key = trust::new_key();
    const auto renew = [&](const Peer& peer) {
        return renew_certificate(journal.fleet, peer, {trust::public_part(key)}, hours(1),
                                 world.now());
    };
    const auto first = authority_of(journal.fleet);
    const auto peer = join(invite(), key);
    EXPECT_FALSE(renew(peer).authorities);
    const auto next = trust::successor_of(first, world.now());
    journal.fleet.put_authority([&] { return trust::Authority(next); });
    const auto renewed = renew(peer);
    EXPECT_EQ(renewed.authorities, next.certificate + first.certificate);
    EXPECT_EQ(trust::describe(renewed.certificate).issuer, trust::key_id(next));
    journal.fleet.put_authority([&] { return trust::Authority(first); });
    EXPECT_EQ(problem_of([&] { renew(trust::describe(renewed.certificate)); }).code,
              code::untrusted);
}

TEST_F(Enrolment, ANameIsPlainAndADamagedTokenIsNotQuoted) {
    for (const char* name : {"", "-o", "a b", "a;b", "a,OU=admin"})
        EXPECT_EQ(problem_of([&] { invite(name); }).code, code::bad_request) << name;
    const auto token = make_token(journal.fleet, {"host"}, world.now()).token;
    EXPECT_EQ(problem_of([&] { parse_token(token.substr(0, 816)); }).message,
              "the token is damaged or cut short");
}

}  // namespace
}  // namespace poolshift::testing
