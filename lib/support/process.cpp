#include "poolshift/support/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <system_error>

#include "poolshift/support/units.hpp"

namespace poolshift {

pid_t spawn(std::vector<std::string> words) {
    std::vector<char*> arguments;
    for (auto& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawnattr_t settings;
    posix_spawnattr_init(&settings);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    pid_t process = 0;
    const int error = words.empty() ? ENOENT
                                    : posix_spawnp(&process, arguments[0], &files, &settings,
                                                   arguments.data(), environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw std::system_error(error, std::generic_category());
    return process;
}

std::string failure_of(pid_t process) {
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(process, &status, 0)) < 0) return "could not be waited for";
    if (status == 0) return {};
    return WIFEXITED(status) ? fmt::format("exited with {}", WEXITSTATUS(status)) : "was killed";
}

std::string failure_within(pid_t process, Millis longest) {
    auto failure = std::async(std::launch::async, failure_of, process);
    if (failure.wait_for(longest) == std::future_status::ready) return failure.get();
    kill(-process, SIGKILL);
    return "did not end within " + format_duration(longest);
}

}  // namespace poolshift
