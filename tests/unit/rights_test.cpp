#include "coordinator/fleet/rights.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

struct Rights : ::testing::Test {
    Rights() { write_at(3); }
    Caller caller(const std::string& name) const {
        return {{name, Role::workflow}, [this] { return hosts; }};
    }

    static bool passes(const std::function<void()>& check) try {
        check();
        return true;
    } catch (const Error& error) {
        EXPECT_EQ(error.code(), code::forbidden);
        return false;
    }

    bool may_steer(const std::string& name) const {
        return passes([&] { require_part(caller(name), job); });
    }

    bool may_give(const std::string& name, const Answer& answer) const {
        return passes([&] { require_may_answer(caller(name), job, answer); });
    }

    bool may_agree(const std::string& name, const std::string& party) const {
        return may_give(name, {.parties = {{party, Stance::agreed}}});
    }

    Job job{.id = "01",
            .orders = {{"move", "portal"}},
            .hand_over = HandOver{"cinder"},
            .agreement = Agreement{.parties = {{"cinder", Stance::asked},
                                               {"billing", Stance::asked},
                                               {"server:web", Stance::asked}}}};
    std::vector<HostReport> hosts{{.host = "a", .domains = {{"web", "web", DomainState::running}}},
                                  {.host = "b"}};
};

TEST_F(Rights, AWorkflowSteersOnlyWhatItAskedForOrHasAPartIn) {
    for (const char* name : {"portal", "cinder", "cinder@1", "billing", "nova@a"})
        EXPECT_TRUE(may_steer(name)) << name;
    for (const char* name : {"other", "portal@1", "cinder-2", "nova@b", "nova"})
        EXPECT_FALSE(may_steer(name)) << name;
    job.hand_over.reset();
    for (const char* name : {"cinder", "billing", "nova@a"}) EXPECT_FALSE(may_steer(name)) << name;
}

TEST_F(Rights, APartyAnswersOnlyInItsOwnName) {
    EXPECT_TRUE(may_agree("billing@1", "billing"));
    EXPECT_TRUE(may_agree("nova@a", "server:web"));
    EXPECT_TRUE(may_agree("cinder@1", "server:another"));
    EXPECT_FALSE(may_agree("billing", "cinder"));
    EXPECT_FALSE(may_agree("other", "other"));
    EXPECT_FALSE(may_agree("nova@a", "cinder"));
    EXPECT_FALSE(may_agree("nova@a", "server:another"));
    EXPECT_FALSE(may_agree("nova@b", "server:web"));
    EXPECT_FALSE(may_give("nova@a", {.details = {{"to", "elsewhere"}}}));
    EXPECT_FALSE(may_give("nova@b", {.refusal = Problem{}}));
}

TEST_F(Rights, AnyComputeHostSpeaksForAServerWhoseHostIsDown) {
    job.agreement.reset();
    hosts[0] = {
        .host = "a", .failure = Problem{}, .last_seen = Sighting{.disks = {{.uuid = "web"}}}};
    EXPECT_TRUE(may_give("nova@b", {.refusal = Problem{}}));
    hosts[0].last_seen.reset();
    EXPECT_FALSE(may_give("nova@b", {.refusal = Problem{}}));
}

TEST_F(Rights, AComputeHostStartsNothingAndOwnsNoHandOverOfNovas) {
    const auto host = caller("nova@b").peer;
    EXPECT_EQ(problem_of([&] { require_may_start(host); }).code, code::forbidden);
    EXPECT_EQ(problem_of([&] { require_owner(host, "01", {}, HandOver{"nova"}); }).code,
              code::forbidden);
    EXPECT_EQ(problem_of([&] { require_may_announce(caller("other").peer, {"nova:b"}, {}); }).code,
              code::forbidden);
    EXPECT_FALSE(passes([&] { require_may_announce(host, {"nova:b"}, {{"a"}}); }));
    EXPECT_TRUE(passes([&] { require_may_announce(host, {"nova:b"}, {{"b"}}); }));
}

TEST_F(Rights, AnotherHostCanCallOffTheMoveOfAStoppedServerButNotAgreeToIt) {
    hosts[0].domains[0].state = DomainState::stopped;
    EXPECT_TRUE(may_steer("nova@b") && may_give("nova@b", {.refusal = Problem{}}));
    EXPECT_FALSE(may_agree("nova@b", "server:web"));
}

TEST_F(Rights, TheNamesOfVersion02ServeUntilTheFleetIsFinalized) {
    EXPECT_FALSE(may_agree("nova-compute-1", "server:web"));
    write_at(2);
    EXPECT_TRUE(may_agree("nova-compute-1", "server:web"));
    EXPECT_FALSE(may_agree("nova@b", "server:web"));
}

}  // namespace
}  // namespace poolshift::testing
