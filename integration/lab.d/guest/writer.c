/* The lab guest's usual program.
 *
 * Write number n fills one 4 KiB block in the first 64 MiB of every disk with n, and is
 * reported on the console as "ACK n milliseconds" once it is durable, or as "ERR n". After a
 * boot the numbers go on from the highest one on the first disk, reported as "BOOT n": a guest
 * that starts on stale data shows it there.
 *
 * Kernel arguments:
 *   heavy=N  N more processes write at random, without a rest, beyond the first 64 MiB
 *   span=N   they cover that many MiB (192)
 *   kib=N    in writes of that size (4; at most 1024)
 *   lazy=N   flush only after every N writes, and report those together
 *   rest=N   milliseconds between two numbered writes; 10 by default
 *   disks=N  wait until that many disks have appeared
 *   skip=N   leave the first N MiB of each disk alone, since it boots from them
 *   used=N   first fill that many MiB of memory, which a live migration must then send
 *   reader=1 read instead of writing, and report "READ n checksum"
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK = 4096, BLOCKS = 16384, STRIDE = 7919, MAX_DISKS = 16, SCAN_BLOCKS = 256 };
enum { WORDS = BLOCK / 8 };

static _Alignas(BLOCK) uint64_t buffer[SCAN_BLOCKS * WORDS];

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static off_t skipped;
char* used_memory;

static off_t offset_of(uint64_t number) { return skipped + number * STRIDE % BLOCKS * BLOCK; }

static void fill(uint64_t number) {
    for (int i = 0; i < WORDS; i++) buffer[i] = number;
}

static int open_disks(int* disks, int mode) {
    int count = 0;
    for (const char* bus = "vs"; *bus; bus++) {
        for (char letter = 'a'; letter <= 'h'; letter++) {
            char path[] = {'/', 'd', 'e', 'v', '/', *bus, 'd', letter, 0};
            if ((disks[count] = open(path, mode | O_DIRECT)) >= 0) count++;
        }
    }
    return count;
}

static uint64_t highest_number(int disk) {
    uint64_t highest = 0;
    for (off_t first = 0; first < BLOCKS; first += SCAN_BLOCKS) {
        if (pread(disk, buffer, sizeof buffer, skipped + first * BLOCK) != sizeof buffer) break;
        for (int i = 0; i < SCAN_BLOCKS; i++) {
            uint64_t number = buffer[i * WORDS];
            if (number > highest && number == buffer[i * WORDS + 1] &&
                offset_of(number) == skipped + (first + i) * BLOCK)
                highest = number;
        }
    }
    return highest;
}

static int argument(const char* name, int fallback) {
    return getenv(name) ? atoi(getenv(name)) : fallback;
}

static void write_at_random(int disk, unsigned seed) {
    ssize_t length = argument("kib", 4) << 10;
    off_t places = ((off_t)argument("span", 192) << 20) / length;
    srandom(seed);
    for (size_t i = 0; i < sizeof buffer / 8; i++) buffer[i] = random();
    for (;;) {
        fill(random());
        off_t offset = BLOCKS * BLOCK + random() % places * length;
        if (pwrite(disk, buffer, length, offset) != length) puts("ERR 0");
    }
}

static void read_for_ever(int disk) {
    for (uint64_t number = 1;; number++) {
        int whole = pread(disk, buffer, BLOCK, 0) == BLOCK;
        printf("%s %lu %lx\n", whole ? "READ" : "ERR", number, buffer[0]);
        usleep(20000);
    }
}

int main(void) {
    int disks[MAX_DISKS + 1], count;
    setvbuf(stdout, NULL, _IOLBF, 0);
    skipped = (off_t)argument("skip", 0) << 20;
    int together = argument("lazy", 1);
    int mode = argument("reader", 0) ? O_RDONLY : O_RDWR | (together > 1 ? 0 : O_DSYNC);
    while ((count = open_disks(disks, mode)) < argument("disks", 1)) {
        while (count > 0) close(disks[--count]);
        usleep(100000);
    }
    size_t used = (size_t)argument("used", 0) << 20;
    if (used > 0) used_memory = memset(malloc(used), 1, used);
    if (mode == O_RDONLY) read_for_ever(disks[0]);

    uint64_t number = highest_number(disks[0]);
    printf("\nBOOT %lu\n", number);
    for (int i = argument("heavy", 0); i > 0; i--)
        if (fork() == 0) write_at_random(disks[0], i);

    for (;;) {
        double start = now_ms();
        int failed = 0;
        for (int made = 0; made < together; made++) {
            fill(++number);
            for (int i = 0; i < count; i++)
                failed |= pwrite(disks[i], buffer, BLOCK, offset_of(number)) != BLOCK;
            if (together > 1) usleep(10000);
        }
        for (int i = 0; together > 1 && i < count; i++) failed |= fdatasync(disks[i]);
        for (uint64_t one = number - together + 1; one <= number; one++)
            printf("%s %lu %.1f\n", failed ? "ERR" : "ACK", one, now_ms() - start);
        usleep(argument("rest", 10) * 1000);
    }
}
