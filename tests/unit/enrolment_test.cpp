#include "coordinator/fleet/enrolment.hpp"

#include "coordinator/journal/backup.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/journal/stored.hpp"
#include "poolshift/support/text.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using std::chrono::hours;

struct Enrolment : ::testing::Test {
    Enrolment() {
        write_at(3);
        issuer.change([&] { return trust::new_authority(world.now()); });
    }

    ~Enrolment() override { std::filesystem::remove_all(folder); }

    Peer invite(const std::string& name = "host") {
        return trust::describe(
            parse_token(" " + make_token(issuer, {name}, world.now()).token + "\r\n").certificate);
    }

    Peer join(const Peer& token, const std::string& key = trust::new_key()) {
        return trust::describe(redeem_token(issuer, token, token.name, {trust::public_part(key)},
                                            hours(24), world.now())
                                   .certificate);
    }

    void admit(const Peer& peer) { require_unrevoked(peer, journal.fleet.revoked()); }

    World world;
    FakeStore store{world};
    Journal journal{store, {"leader"}};
    const std::filesystem::path folder = ::testing::TempDir() + "keys-" + std::to_string(getpid());
    Issuer issuer{journal.fleet, folder / "leader"};
};

TEST_F(Enrolment, ATokenServesOneKeyWhichMayAskAgain) {
    const auto token = invite();
    const auto key = trust::new_key();
    const auto peer = join(token, key);
    EXPECT_EQ(std::pair(peer.name, peer.role), std::pair(std::string("host"), Role::agent));
    EXPECT_EQ(join(token, key).key, peer.key);
    EXPECT_TRUE(mentions(problem_of([&] { join(token); }).message, "has been used"));
}

TEST_F(Enrolment, ATokenForSeveralNamesServesEachOnceAndNoOther) {
    const auto made = make_token(
        issuer, {.name = "a", .more_names = std::vector<std::string>{"b", "c"}}, world.now());
    const auto token = trust::describe(parse_token(made.token).certificate);
    const auto join_as = [&](const std::string& name) {
        const CertificateRequest request{trust::public_part(trust::new_key())};
        return trust::describe(
                   redeem_token(issuer, token, name, request, hours(24), world.now()).certificate)
            .name;
    };
    EXPECT_EQ(join_as("b"), "b");
    EXPECT_EQ(join_as("a"), "a");
    EXPECT_TRUE(mentions(problem_of([&] { join_as("b"); }).message, "has been used"));
    EXPECT_TRUE(mentions(problem_of([&] { join_as("d"); }).message, "is not for d"));
    journal.fleet.put_member({.name = "b", .role = Role::agent, .min_level = 3, .max_level = 3},
                             [] {});
    revoke(journal.fleet, "b", world.now());
    EXPECT_EQ(problem_of([&] { join_as("c"); }).code, code::forbidden);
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
                  renew_certificate(issuer, peer, {trust::public_part(trust::new_key())}, hours(1),
                                    world.now());
              }).code,
              code::bad_request);
    EXPECT_EQ(problem_of([&] {
                  renew_certificate(issuer, peer, {"no key"}, hours(1), world.now());
              }).code,
              code::bad_request);
}

TEST_F(Enrolment, ARenewalLeadsToTheNextAuthorityAndNeverBackToAnEarlierOne) {
    const auto key = trust::new_key();
    const auto renew = [&](const Peer& peer) {
        return renew_certificate(issuer, peer, {trust::public_part(key)}, hours(1), world.now());
    };
    const auto first = issuer.with_key();
    const auto peer = join(invite(), key);
    EXPECT_FALSE(renew(peer).authorities);
    const auto next = trust::successor_of(first, world.now());
    issuer.change([&] { return trust::Authority(next); });
    const auto renewed = renew(peer);
    EXPECT_EQ(renewed.authorities, next.certificate + first.certificate);
    EXPECT_EQ(trust::describe(renewed.certificate).issuer, trust::key_id(next));
    issuer.change([&] { return trust::Authority(first); });
    EXPECT_EQ(problem_of([&] { renew(trust::describe(renewed.certificate)); }).code,
              code::untrusted);
}

TEST_F(Enrolment, ANameIsPlainAndADamagedTokenIsNotQuoted) {
    for (const char* name : {"", "-o", "a b", "a;b", "a,OU=admin"})
        EXPECT_EQ(problem_of([&] { invite(name); }).code, code::bad_request) << name;
    const auto token = make_token(issuer, {"host"}, world.now()).token;
    EXPECT_EQ(problem_of([&] { parse_token(token.substr(0, 816)); }).message,
              "the token is damaged or cut short");
}

TEST_F(Enrolment, TheKeyIsInTheJournalOnlyAtLevel2) {
    const auto key = issuer.with_key().key;
    EXPECT_EQ(stored_authority(store).value().key, "");
    for (const int level : {2, 3}) {
        write_at(level);
        EXPECT_FALSE(key_follows_level(journal.fleet));
        issuer.follow_level();
        EXPECT_EQ(stored_authority(store).value().key, level == 2 ? key : "");
    }
}

TEST_F(Enrolment, ALeaderWithoutTheKeyIssuesNothingUntilAStandbyGivesItTheRightOne) {
    const auto key = issuer.with_key().key;
    issuer.folder = folder / "next";
    EXPECT_EQ(problem_of([&] { invite(); }).code, code::no_authority_key);
    EXPECT_EQ(problem_of([&] { issuer.exchange({}); }).code, code::no_authority_key);
    EXPECT_EQ(problem_of([&] { issuer.exchange({trust::new_key()}); }).code, code::untrusted);
    EXPECT_EQ(issuer.exchange({key}).key, key);
    EXPECT_EQ(join(invite()).name, "host");
}

TEST_F(Enrolment, ABackupHasTheKeyAndARestorePutsItOnTheCoordinatorAlone) {
    EXPECT_EQ(problem_of([&] { make_backup(store, folder / "other", world.now()); }).code,
              code::no_authority_key);
    FakeStore empty(world);
    restore_backup(empty, make_backup(store, issuer.folder, world.now()), folder / "new",
                   world.now());
    const auto restored = stored_authority(empty).value();
    EXPECT_EQ(restored.key, "");
    EXPECT_EQ(trust::require_key(restored, folder / "new").key, issuer.with_key().key);
}

}  // namespace
}  // namespace poolshift::testing
