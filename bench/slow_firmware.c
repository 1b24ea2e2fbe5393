// slow_firmware FOLDER MICROSECONDS: mounts itself over FOLDER, whose files are named DEVICE-NUMBER, and answers each
// read from the start of one after that long. As in the driver, a device answers one read at a time, and different
// devices answer side by side. Reading the file `count` gives the number of reads since it was last read. It prints
// "ready", and ends when its input does.
#define _GNU_SOURCE
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { most_files = 1024, most_devices = 64, most_held = 4096, count_inode = 2, first_file_inode = 3 };
static const long second = 1000000000;

static struct File {
    char name[256], content[4096];
    size_t size;
    int device;
} files[most_files];

static struct Read {
    fuse_req_t request;
    const struct File* file;
    size_t size;
    long due;
} held[most_held];

static int file_count, held_count, read_count;
static long delay, busy_until[most_devices];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * second + time.tv_nsec;
}

static struct stat status_of(fuse_ino_t inode) {
    const mode_t mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0555 : S_IFREG | 0444;
    return (struct stat){.st_ino = inode, .st_mode = mode, .st_nlink = 1, .st_size = 4096};
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
    (void)parent;
    fuse_ino_t inode = strcmp(name, "count") == 0 ? count_inode : 0; // 0 says that there is no such file
    for (int at = 0; at < file_count; ++at)
        if (strcmp(name, files[at].name) == 0) inode = first_file_inode + at;
    const struct fuse_entry_param entry = {
        .ino = inode, .attr = status_of(inode), .attr_timeout = 3600, .entry_timeout = 3600};
    fuse_reply_entry(request, &entry);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
    (void)file;
    const struct stat status = status_of(inode);
    fuse_reply_attr(request, &status, 3600);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
    (void)inode;
    file->direct_io = 1;
    fuse_reply_open(request, file);
}

static void answer(fuse_req_t request, const struct File* file, size_t size, size_t offset) {
    const size_t start = offset < file->size ? offset : file->size;
    fuse_reply_buf(request, file->content + start, size < file->size - start ? size : file->size - start);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info* opened) {
    static struct File count;
    (void)opened;
    const struct File* file = inode == count_inode ? &count : &files[inode - first_file_inode];
    if (file == &count && offset == 0) {
        count.size = sprintf(count.content, "%d\n", read_count);
        read_count = 0;
    }
    // sysfs asks the driver only for the first read, and serves the rest from its buffer.
    if (file == &count || offset > 0) {
        answer(request, file, size, offset);
    } else if (held_count == most_held) {
        fuse_reply_err(request, EBUSY);
    } else {
        const long time = now();
        long* due = &busy_until[file->device];
        *due = (*due > time ? *due : time) + delay;
        held[held_count++] = (struct Read){request, file, size, *due};
        ++read_count;
    }
}

// Returns the nanoseconds until the next read is due.
static long answer_due_reads(void) {
    long next = now() + 60 * second;
    for (int at = held_count - 1; at >= 0; --at) {
        if (held[at].due <= now()) {
            answer(held[at].request, held[at].file, held[at].size, 0);
            held[at] = held[--held_count];
        } else if (held[at].due < next) {
            next = held[at].due;
        }
    }
    const long left = next - now();
    return left > 0 ? left : 0;
}

static void serve(struct fuse_session* session) {
    struct fuse_buf buffer = {0};
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {fuse_session_fd(session), POLLIN, 0}};
    // A request can be withdrawn between the poll and the read.
    fcntl(inputs[1].fd, F_SETFL, O_NONBLOCK);
    while (!fuse_session_exited(session)) {
        const long left = answer_due_reads();
        const struct timespec timeout = {left / second, left % second};
        if (ppoll(inputs, 2, &timeout, NULL) < 0 || inputs[0].revents) return;
        if (inputs[1].revents && fuse_session_receive_buf(session, &buffer) > 0)
            fuse_session_process_buf(session, &buffer);
    }
}

static int load(const char* path) {
    DIR* folder = opendir(path);
    for (const struct dirent* entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        if (file_count == most_files) return 0;
        struct File* file = &files[file_count++];
        strcpy(file->name, entry->d_name);
        file->device = atoi(file->name);
        const int fd = openat(dirfd(folder), file->name, O_RDONLY);
        const ssize_t size = read(fd, file->content, sizeof file->content);
        close(fd);
        if (size < 0 || file->device < 0 || file->device >= most_devices) return 0;
        file->size = size;
    }
    return folder && closedir(folder) == 0;
}

int main(int argc, char** argv) {
    if (argc != 3 || !load(argv[1])) return 2;
    delay = atol(argv[2]) * 1000;
    // The kernel would otherwise let each wait run 50 microseconds over.
    prctl(PR_SET_TIMERSLACK, 1);

    const struct fuse_lowlevel_ops operations = {
        .lookup = on_lookup, .getattr = on_getattr, .open = on_open, .read = on_read};
    char* options[] = {argv[0], "-oro,allow_other"};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, options);
    struct fuse_session* session = fuse_session_new(&arguments, &operations, sizeof operations, NULL);
    if (!session || fuse_session_mount(session, argv[1]) != 0) return 1;
    puts("ready");
    fflush(stdout);
    serve(session);
    return 0;
}
