#include "coordinator/cli/commands.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"

int main(int argc, char** argv) {
    using namespace poolshift;
    using namespace poolshift::cli;
    log::set_level(log::Level::warning);
    Session session;
    session.find_format({argv, argv + argc});
    const auto print_error = [&](const Problem& problem) {
        if (session.format() == Format::json) session.print(encode(ErrorReply{problem}), "");
    };
    try {
        auto root = Command::program(
            "poolshift",
            "Moves Ceph RBD volumes between pools under running libvirt guests, and proves each "
            "move.",
            "Exit status: 0 done, 1 failed or refused, 2 usage, 3 coordinator unreachable, 4 wait "
            "timed out,\n78 wrong level. verify: 0 OK, 1 warning, 2 critical, 3 "
            "unknown.\nsafe-to-delete: 0 safe, 1 needed, 3 unknown.");
        session.add_common(root, names<Format>());
        for (const auto add :
             {add_move_commands, add_plan_commands, add_history_commands, add_job_commands,
              add_event_commands, add_audit_commands, add_retiring_commands, add_fleet_commands,
              add_init_command, add_trust_commands, add_upgrade_commands, add_state_commands})
            add(root, session);
        const auto status = root.parse(argc, argv, [&](const std::string& why) {
            print_error({code::bad_request, printable(why), "See `poolshift help`."});
        });
        return status ? *status : session.run();
    } catch (const std::exception& exception) {
        const auto error = as_error(exception);
        print_error(error.problem());
        complain(error.problem());
        return exit_status_of(error);
    }
}
