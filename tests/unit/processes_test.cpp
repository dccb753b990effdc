#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "agents/host/qemu_process.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/process.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

/// It stops itself, so that its command line is in place by then.
pid_t stand_in(const std::string& first, const std::string& second) {
    const auto pid = spawn({"sh", "-c", "kill -STOP $$", first, second});
    waitpid(pid, nullptr, WUNTRACED);
    return pid;
}

void end(pid_t pid) {
    if (waitpid(pid, nullptr, WNOHANG) != 0) return;
    kill(pid, SIGKILL);
    failure_of(pid);
}

struct GuestProcess : ::testing::Test {
    GuestProcess() {
        std::filesystem::create_directories(folder);
        write_file(pid_file, std::to_string(pid));
    }

    ~GuestProcess() override {
        end(pid);
        std::filesystem::remove_all(folder);
    }

    const Domain domain{"6f1c0e52", "web"};
    const pid_t pid = stand_in("-uuid", domain.uuid);
    const std::filesystem::path folder = ::testing::TempDir() + "qemu-" + std::to_string(pid);
    const std::filesystem::path pid_file = folder / "web.pid";
};

TEST_F(GuestProcess, IsFoundUntilItEndsWhateverLibvirtLists) {
    EXPECT_EQ(agent::find_qemu(folder, domain).value().pid, pid);
    end(pid);
    EXPECT_FALSE(agent::find_qemu(folder, domain));
}

TEST_F(GuestProcess, IsNotAnotherProcessWithItsNumber) {
    EXPECT_FALSE(agent::find_qemu(folder, {"another", "web"}));
    write_file(pid_file, std::to_string(getpid()));
    EXPECT_FALSE(agent::find_qemu(folder, domain));
}

TEST_F(GuestProcess, IsFoundByTheLockOnItsPidFileWhereItsProcessCannotBeSeen) {
    end(pid);
    const int held = open(pid_file.c_str(), O_WRONLY | O_CLOEXEC);
    // A lock of the process would go as soon as this same process had read the file.
    struct flock lock{};
    lock.l_type = F_WRLCK;
    ASSERT_EQ(fcntl(held, F_OFD_SETLK, &lock), 0);
    EXPECT_TRUE(agent::find_qemu(folder, domain));
    close(held);
    EXPECT_FALSE(agent::find_qemu(folder, domain));
}

TEST(Command, IsKilledWhenItsTimeIsUp) {
    EXPECT_TRUE(mentions(failure_within(spawn({"sleep", "600"}), Millis(10)), "did not end"));
    EXPECT_EQ(failure_within(spawn({"false"}), std::chrono::minutes(10)), "exited with 1");
}

}  // namespace
}  // namespace poolshift::testing
