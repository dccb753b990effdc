#include "agents/host/daemon/service.hpp"
#include "tests/failpoints/failpoints.hpp"

int main(int argc, char** argv) {
    poolshift::testing::Failpoints failpoints;
    return poolshift::agent::run(argc, argv, failpoints);
}

#ifdef __SANITIZE_THREAD__
// GCC 12's ThreadSanitizer does not know this call of std::timed_mutex, and would report every use
// of one as a race.
extern "C" int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock,
                                       const timespec* deadline) noexcept {
    for (timespec now{}; pthread_mutex_trylock(mutex) != 0; usleep(1000)) {
        clock_gettime(clock, &now);
        if (now.tv_sec > deadline->tv_sec) return ETIMEDOUT;
    }
    return 0;
}
#endif
