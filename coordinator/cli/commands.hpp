#pragma once

// Each of these functions adds its commands to the command line.

#include "coordinator/cli/session.hpp"

namespace poolshift::cli {

void add_move_commands(Command& root, Session& session);
void add_plan_commands(Command& root, Session& session);
void add_history_commands(Command& root, Session& session);
void add_job_commands(Command& root, Session& session);
void add_event_commands(Command& root, Session& session);
void add_audit_commands(Command& root, Session& session);
void add_retiring_commands(Command& root, Session& session);
void add_fleet_commands(Command& root, Session& session);
void add_init_command(Command& root, Session& session);
void add_trust_commands(Command& root, Session& session);
void add_upgrade_commands(Command& root, Session& session);
void add_state_commands(Command& root, Session& session);

}  // namespace poolshift::cli
