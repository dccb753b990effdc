/* The lab guest's work on two ext4 filesystems, as a database with its log on a second disk.
 *
 * Step n makes the file "n" on the first disk durable, then appends its number and its CRC-32 to
 * the file "log" on the second, and reports "ACK n" once that is durable too. So the log never
 * names a file that is missing, and no file is more than one step ahead of the log. After a boot
 * it reports "BOOT n" with the log's last number, and "ERR n" for each file that breaks those
 * rules.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { LONGEST = 6000 };

struct Entry {
    uint32_t number, checksum;
};

static unsigned char content[LONGEST];

static int open_disk(const char* device, const char* folder) {
    mkdir(folder, 0755);
    while (access(device, F_OK) != 0) usleep(100000);
    if (mount(device, folder, "ext4", 0, "errors=remount-ro") != 0) puts("\nERR 0");
    return open(folder, O_RDONLY | O_DIRECTORY);
}

static const char* name_of(uint32_t number) {
    static char name[16];
    snprintf(name, sizeof name, "%u", number);
    return name;
}

static int matches(int folder, struct Entry entry) {
    int file = openat(folder, name_of(entry.number), O_RDONLY);
    ssize_t length = read(file, content, sizeof content);
    close(file);
    return length > 0 && crc32(0, content, length) == entry.checksum;
}

static uint32_t check(int folder, int log) {
    uint32_t last = 0;
    for (struct Entry entry; read(log, &entry, sizeof entry) == sizeof entry;)
        if (entry.number != ++last || !matches(folder, entry)) printf("\nERR %u\n", last);
    if (faccessat(folder, name_of(last + 2), F_OK, 0) == 0) printf("\nERR %u\n", last + 2);
    return last;
}

static int step(int folder, int log, uint32_t number) {
    ssize_t length = 1 + random() % LONGEST;
    for (ssize_t i = 0; i < length; i++) content[i] = random();
    struct Entry entry = {number, crc32(0, content, length)};
    int file = openat(folder, "draft", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    int written = write(file, content, length) == length && fsync(file) == 0;
    close(file);
    return written && renameat(folder, "draft", folder, name_of(number)) == 0 &&
           fsync(folder) == 0 && write(log, &entry, sizeof entry) == sizeof entry &&
           fsync(log) == 0;
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    int folder = open_disk("/dev/vda", "/data");
    int log = openat(open_disk("/dev/vdb", "/log"), "log", O_RDWR | O_CREAT | O_APPEND, 0644);
    uint32_t number = check(folder, log);
    printf("\nBOOT %u\n", number);
    for (srandom(number);; usleep(100000)) {
        number++;
        printf("%s %u\n", step(folder, log, number) ? "ACK" : "ERR", number);
    }
}
