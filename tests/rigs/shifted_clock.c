// Preloaded, it sets the wall clock of one program and leaves its other clocks alone. SHIFTED_CLOCK names a symbolic
// link whose text is the seconds to add, so that a test can change them at any moment. After "=", they are the time
// at which the clock stands still.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
    if (syscall(SYS_clock_gettime, clock, time) != 0) return -1;
    const char* link = clock == CLOCK_REALTIME ? getenv("SHIFTED_CLOCK") : NULL;
    const int saved_errno = errno;
    char seconds[32] = "";
    if (link && readlink(link, seconds, sizeof seconds - 1) > 0) time->tv_sec += strtol(seconds, NULL, 10);
    if (seconds[0] == '=') *time = (struct timespec){.tv_sec = strtol(seconds + 1, NULL, 10)};
    errno = saved_errno;
    return 0;
}
