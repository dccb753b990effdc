#include "coordinator/server/service.hpp"
#include "tests/failpoints/failpoints.hpp"

int main(int argc, char** argv) {
    poolshift::testing::Failpoints failpoints;
    return poolshift::coordinator::run(argc, argv, failpoints);
}
