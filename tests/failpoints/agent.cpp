#include "agents/host/service.hpp"
#include "tests/failpoints/failpoints.hpp"

int main(int argc, char** argv) {
    poolshift::testing::Failpoints failpoints;
    return poolshift::agent::run(argc, argv, failpoints);
}
