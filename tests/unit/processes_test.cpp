#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agents/host/qemu_process.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/process.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// A shell stands in for QEMU. It stops itself, so that its command line is in place by then.
struct GuestProcess : ::testing::Test {
    GuestProcess() {
        std::filesystem::create_directories(folder);
        waitpid(pid, nullptr, WUNTRACED);
        write_file(pid_file, std::to_string(pid));
    }

    ~GuestProcess() override {
        if (waitpid(pid, nullptr, WNOHANG) == 0) end();
        std::filesystem::remove_all(folder);
    }

    void end() const {
        kill(pid, SIGKILL);
        failure_of(pid);
    }

    const Domain domain{"6f1c0e52", "web"};
    const pid_t pid = spawn({"sh", "-c", "kill -STOP $$", "-uuid", domain.uuid});
    const std::filesystem::path folder = ::testing::TempDir() + "qemu-" + std::to_string(pid);
    const std::filesystem::path pid_file = folder / "web.pid";
};

TEST_F(GuestProcess, HasNotEndedWhileItIsStalledAndLibvirtHasLostIt) {
    const auto qemu = agent::find_qemu(folder, domain).value();
    std::filesystem::remove(pid_file);
    EXPECT_FALSE(agent::has_ended(folder, qemu));
    end();
    EXPECT_TRUE(agent::has_ended(folder, qemu));
}

TEST_F(GuestProcess, HasNotEndedWhileLibvirtListsIt) {
    const auto qemu = agent::find_qemu(folder, domain).value();
    end();
    EXPECT_FALSE(agent::has_ended(folder, qemu));
    write_file(pid_file, std::to_string(getpid()));
    EXPECT_TRUE(agent::has_ended(folder, qemu));
}

TEST_F(GuestProcess, IsNotAnotherProcessWithItsNumber) {
    EXPECT_FALSE(agent::find_qemu(folder, {"another", "web"}));
    write_file(pid_file, std::to_string(getpid()));
    EXPECT_FALSE(agent::find_qemu(folder, domain));
}

TEST(Command, IsKilledWhenItsTimeIsUp) {
    EXPECT_TRUE(mentions(failure_within(spawn({"sleep", "600"}), Millis(10)), "did not end"));
    EXPECT_EQ(failure_within(spawn({"false"}), std::chrono::minutes(10)), "exited with 1");
}

}  // namespace
}  // namespace poolshift::testing
