#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// In a process group of its own, with none of our descriptors or blocked signals. No shell sees
/// the words. Throws std::system_error.
pid_t spawn(std::vector<std::string> words);
/// Waits for its end. Empty if it succeeded.
std::string failure_of(pid_t process);
/// The same, but kills its group when the time is up.
std::string failure_within(pid_t process, Millis longest);

}  // namespace poolshift
