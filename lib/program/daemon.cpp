#include "poolshift/program/daemon.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "poolshift/http/tls.hpp"
#include "poolshift/model/levels.hpp"
#include "poolshift/program/command.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr auto stamp_file = "deployed.version";

sigset_t awaited_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
    return signals;
}

constexpr int clock_was_set = 0;

/// `real_clock` follows no step of the time of day, so that deadlines hold. Certificates, windows
/// and deferments need the right time, and only a new process has it.
int await_signal(const sigset_t& signals) {
    constexpr std::chrono::seconds largest_step{5};
    for (const timespec second{1, 0};;) {
        if (const int received = sigtimedwait(&signals, nullptr, &second); received > 0)
            return received;
        // The process may stall between two readings, so the time of day is read between two
        // others.
        const auto earliest = real_clock().now() - largest_step;
        const auto time_of_day = std::chrono::system_clock::now();
        if (time_of_day < earliest || time_of_day > real_clock().now() + largest_step)
            return clock_was_set;
    }
}

/// JOURNAL_STREAM is inherited, so it counts only if it describes this process's standard error.
bool logs_to_journal() {
    const char* stream = secure_getenv("JOURNAL_STREAM");
    struct stat own{};
    return stream != nullptr && fstat(STDERR_FILENO, &own) == 0 &&
           stream == fmt::format("{}:{}", own.st_dev, own.st_ino);
}

void send_to_journal(log::Level level, const log::Entry& entry) {
    const int priority = std::array{LOG_DEBUG, LOG_INFO, LOG_WARNING}.at(std::size_t(level));
    sd_journal_send("MESSAGE=%s: %s", entry.subject.c_str(), entry.message.c_str(), "PRIORITY=%d",
                    priority, entry.about_job ? "POOLSHIFT_JOB=%s" : "POOLSHIFT_PART=%s",
                    entry.subject.c_str(), nullptr);
}

const DaemonConfig& section_of(const Config& config, Role role) {
    if (role == Role::agent && config.agent) return *config.agent;
    if (role == Role::coordinator && config.coordinator) return *config.coordinator;
    throw Error(code::bad_config,
                fmt::format("the configuration has no [{}] section", name_of(role)),
                "Add one; poolshift.toml(5) has an example.");
}

void check_identity(const DaemonConfig& own, Role role) {
    const auto self = http::Tls(own.identity).self();
    if (self.role == role && std::chrono::system_clock::now() < self.expires) return;
    throw Error(code::bad_config,
                fmt::format("the certificate in {} {}", own.identity.string(),
                            self.role == role ? "expired at " + to_string(self.expires)
                                              : fmt::format("has the role {}", name_of(self.role))),
                fmt::format("Run `poolshift join` with a token of the role {}.", name_of(role)));
}

Config checked_config(const std::string& option, Role role) {
    auto config = load_config(option);
    section_of(config, role);
    if (role == Role::agent && config.coordinators.empty()) {
        throw Error(code::bad_config, "the configuration names no coordinator",
                    R"(Add coordinators = ["https://HOST:7470"] at its top.)");
    }
    return config;
}

/// Nothing starts a daemon again that has exited for its configuration or its certificate.
std::string obstacle_to_restart(const std::string& config_option, Role role) try {
    check_identity(section_of(checked_config(config_option, role), role), role);
    return {};
} catch (const Error& error) {
    return error.what();
}

}  // namespace

Daemon::Daemon(Program program, std::string config_option, char** arguments)
    : program_(std::move(program)),
      config_option_(std::move(config_option)),
      arguments_(arguments) {
    load();
    own_ = section_of(*config_, program_.role);
}

void Daemon::load() {
    auto loaded = std::make_shared<const Config>(checked_config(config_option_, program_.role));
    const std::scoped_lock lock(mutex_);
    config_ = std::move(loaded);
}

std::shared_ptr<const Config> Daemon::config() const {
    const std::scoped_lock lock(mutex_);
    return config_;
}

std::string Daemon::deployed_by() const {
    return std::string(trim(read_file(own_.state_dir / stamp_file, kib).value_or("")));
}

void Daemon::deploy() const {
    make_private_folder(own_.state_dir);
    program_.deploy(*config());
    write_file(own_.state_dir / stamp_file, fmt::format("{}\n", version()));
    log::info("daemon", fmt::format("deployed by {}", version()));
}

void Daemon::try_to_deploy() const {
    try {
        deploy();
    } catch (const std::exception& error) {
        log::warning("daemon", fmt::format("cannot deploy: {}", error.what()));
    }
}

void Daemon::run_until_stopped() {
    const auto signals = awaited_signals();
    for (std::string told;;) {
        sd_notify(0, "READY=1");
        const int received = await_signal(signals);
        if (received == clock_was_set) {
            const auto why = obstacle_to_restart(config_option_, program_.role);
            starts_again_ = why.empty();
            if (std::exchange(told, why) != why || starts_again_) {
                log::warning("daemon",
                             "this host's clock has been set, and the daemon " +
                                 (starts_again_ ? "starts again" : "cannot start again: " + why));
            }
            if (starts_again_) return;
            continue;
        }
        if (received != SIGHUP) break;
        sd_notify(0, "RELOADING=1");
        try {
            load();
            log::info("daemon", "reloaded the configuration");
        } catch (const Error& error) {
            log::warning("daemon", fmt::format("keeping the old configuration: {}", error.what()));
        }
    }
    sd_notify(0, "STOPPING=1");
}

void Daemon::pulse() { sd_notify(0, "WATCHDOG=1"); }

void Daemon::exit_now() const {
    if (!starts_again_) std::_Exit(EXIT_SUCCESS);
    close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
    // An agent finds its guard beside its own path. That path is gone if an upgrade is under way.
    std::error_code ignored;
    execv(std::filesystem::read_symlink("/proc/self/exe", ignored).c_str(), arguments_);
    std::_Exit(EXIT_FAILURE);
}

void Daemon::fail(const Error& error) {
    fmt::print(stderr, "{}: {}\n{}\n", program_invocation_short_name, printable(error.what()),
               printable(error.problem().remedy));
    std::_Exit(needs_operator(error) ? EX_CONFIG : EXIT_FAILURE);
}

int run_daemon(int argc, char** argv, const Daemon::Program& program) {
    std::string config;
    bool verbose = false;
    bool only_check = false;
    bool only_deploy = false;
    auto command =
        Command::program(fmt::format("poolshift-{}", name_of(program.role)), program.description);
    command
        .text("--config", "FILE", "Else POOLSHIFT_CONF, else /etc/poolshift/poolshift.toml", config)
        .flag("--verbose", "Log each effect", verbose)
        .flag("--check-config", "Try the configuration and the identity, and exit", only_check)
        .flag("--deploy", "Write the generated files again, and exit", only_deploy);
    if (const auto status = command.parse(argc, argv)) return *status;
    log::set_level(verbose ? log::Level::debug : log::Level::info);
    if (logs_to_journal()) log::set_sink(send_to_journal);
    // The signals are blocked before any thread starts, so only run_until_stopped sees them.
    auto signals = awaited_signals();
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    try {
        Daemon daemon(program, config, argv);
        if (only_deploy) {
            daemon.deploy();
            return EXIT_SUCCESS;
        }
        // An agent whose certificate is unfit must still settle its cutovers.
        if (only_check || program.role != Role::agent) check_identity(daemon.own(), program.role);
        if (only_check) {
            fmt::print("The configuration is good.\n");
        } else {
            program.serve(daemon);
        }
        return EXIT_SUCCESS;
    } catch (const std::exception& exception) {
        Daemon::fail(as_error(exception));
    }
}

}  // namespace poolshift
