#include "agents/host/daemon/service.hpp"

int main(int argc, char** argv) {
    poolshift::Effects effects;
    return poolshift::agent::run(argc, argv, effects);
}
