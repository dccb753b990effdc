#include "coordinator/server/service.hpp"

int main(int argc, char** argv) {
    poolshift::Effects effects;
    return poolshift::coordinator::run(argc, argv, effects);
}
