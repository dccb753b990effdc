// The routes by which a workflow takes part in its moves.

#include "coordinator/api/call.hpp"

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
    call.leader.journal.moves.answer(call.id, call.body<Answer>(), call.order("refuse"));
    call.leader.schedule();
    return ok(Nothing{});
}

http::Response close_hand_over(const Call& call) {
    call.leader.journal.moves.close_hand_over(call.id);
    return ok(Nothing{});
}

http::Response note_workflow(const Call& call) {
    call.leader.workflows.note(call.body<Workflow>(), call.now);
    return ok(Nothing{});
}

constexpr Endpoint endpoints[]{
    {"GET /v1/hand-overs", Access::read_only, list_hand_overs},
    {"POST /v1/hand-overs/*", Access::workflow, answer_hand_over},
    {"DELETE /v1/hand-overs/*", Access::workflow, close_hand_over},
    {"GET /v1/workflows", Access::read_only,
     [](const Call& call) { return ok(call.leader.workflows.list(call.now)); }},
    {"POST /v1/workflows", Access::workflow, note_workflow},
};

}  // namespace

std::span<const Endpoint> hand_over_endpoints() { return endpoints; }

}  // namespace poolshift::api
