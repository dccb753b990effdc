// These routes let a workflow take part in its moves.

#include "coordinator/server/api/call.hpp"

namespace poolshift::api {
namespace {

http::Response list_hand_overs(const Call& call) {
    const auto& moves = call.leader.journal.moves;
    const auto& dispatcher = call.leader.dispatcher;
    const bool due = call.flag("due");
    JobList open;
    if (const auto image = call.text("image")) {
        const auto source = ImageSpec::parse(*image);
        for (const auto& move : moves.unfinished([&](const MoveRecord& one) {
                 return one.request.hand_over && one.request.source == source;
             }))
            open.moves.push_back(dispatcher.describe(move));
        return ok(open);
    }
    for (const auto& id : due ? dispatcher.due_hand_overs() : moves.open_hand_overs())
        open.moves.push_back(dispatcher.describe(moves.get(id)));
    return ok(open);
}

http::Response answer_hand_over(const Call& call) {
    const auto job = call.job();
    const auto answer = call.body<Answer>();
    require_may_answer(call.caller(job), job, answer);
    call.leader.journal.moves.answer(call.id, answer,
                                     call.order(answer.refusal ? "refuse" : "answer"));
    call.leader.schedule();
    return ok(Nothing{});
}

http::Response close_hand_over(const Call& call) {
    const auto job = call.job();
    require_owner(call.request.peer, job.id, job.orders, job.hand_over);
    call.leader.journal.moves.close_hand_over(call.id);
    return ok(Nothing{});
}

http::Response note_workflow(const Call& call) {
    const auto workflow = call.body<Workflow>();
    require_may_announce(call.request.peer, workflow, call.leader.journal.fleet.members());
    call.leader.workflows.note(workflow, call.now);
    return ok(Nothing{});
}

constexpr Endpoint hand_over_routes[]{
    {"GET /v1/hand-overs", Access::read_only, list_hand_overs},
    {"POST /v1/hand-overs/*", Access::workflow, answer_hand_over, "answer"},
    {"DELETE /v1/hand-overs/*", Access::workflow, close_hand_over, "close hand-over"},
    {"GET /v1/workflows", Access::read_only,
     [](const Call& call) { return ok(call.leader.workflows.list(call.now)); }},
    {"POST /v1/workflows", Access::workflow, note_workflow},
};

}  // namespace

std::span<const Endpoint> hand_over_endpoints() { return hand_over_routes; }

}  // namespace poolshift::api
