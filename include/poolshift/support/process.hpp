#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace poolshift {

/// In a process group of its own, with none of our descriptors or blocked signals. No shell sees
/// the words. Throws std::system_error.
pid_t spawn(std::vector<std::string> words);
/// Waits for its end. Empty if it succeeded.
std::string failure_of(pid_t process);

}  // namespace poolshift
