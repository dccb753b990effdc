#pragma once

#include <functional>
#include <string>

#include "poolshift/config/config.hpp"

namespace poolshift {

/// Returns on SIGTERM or SIGINT.
void wait_for_stop_signal();

/// Ends the process with success at once. The daemons recover from being killed at any moment,
/// so threads that are blocked in Ceph or libvirt need not be waited for.
[[noreturn]] void exit_now();

/// A daemon's `main`: parses the options, loads the configuration and runs `serve`. Returns 2
/// for bad usage, 78 for a bad configuration or format level, and 1 for any other failure.
int run_daemon(int argc, char** argv, const std::string& program, const std::string& description,
               const std::function<void(const Config&)>& serve);

}  // namespace poolshift
