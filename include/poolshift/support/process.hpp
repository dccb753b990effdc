#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// Starts a program in a process group of its own, with none of our descriptors or blocked signals.
/// No shell sees the words. Throws std::system_error.
pid_t spawn(std::vector<std::string> words);
/// Waits for the process to end. Returns how it failed, or an empty string if it succeeded.
std::string failure_of(pid_t process);
/// Waits as `failure_of` does, but kills the process group after `longest`.
std::string failure_within(pid_t process, Millis longest);

}  // namespace poolshift
