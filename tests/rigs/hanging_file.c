// hanging_file FILE: mounts itself over FILE, and answers no read until a byte arrives on standard input.
// A reader that is killed meanwhile stays in state D, like one stuck in a driver. After that byte, reads give FILE's
// own content. It prints "ready", then "read THREAD" for each read that it holds, and ends when its input does.
#define FUSE_USE_VERSION 31
#include <fuse_lowlevel.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { most_held = 4096 };

static char content[65536];
static size_t content_size;
static fuse_req_t held[most_held];
static int held_count, released;

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
    (void)file;
    const struct stat status = {.st_ino = inode, .st_mode = S_IFREG | 0444, .st_nlink = 1, .st_size = 4096};
    fuse_reply_attr(request, &status, 3600);
}

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info* file) {
    (void)inode;
    file->direct_io = 1;
    fuse_reply_open(request, file);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset, struct fuse_file_info* file) {
    (void)inode, (void)file;
    if (released || offset > 0) {
        const size_t start = (size_t)offset < content_size ? (size_t)offset : content_size;
        fuse_reply_buf(request, content + start, size < content_size - start ? size : content_size - start);
    } else if (held_count < most_held) {
        held[held_count++] = request;
        printf("read %d\n", (int)fuse_req_ctx(request)->pid);
    }
}

static void serve(struct fuse_session* session) {
    struct fuse_buf buffer = {0};
    struct pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {fuse_session_fd(session), POLLIN, 0}};
    while (poll(inputs, 2, -1) > 0) {
        if (inputs[0].revents) {
            char byte;
            if (read(STDIN_FILENO, &byte, 1) != 1) return;
            released = 1;
            while (held_count > 0) fuse_reply_buf(held[--held_count], content, content_size);
        } else if (fuse_session_receive_buf(session, &buffer) > 0) {
            fuse_session_process_buf(session, &buffer);
        } else if (fuse_session_exited(session)) {
            return;
        }
    }
}

int main(int argc, char** argv) {
    FILE* original = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!original) return 2;
    content_size = fread(content, 1, sizeof content, original);
    fclose(original);

    const struct fuse_lowlevel_ops operations = {.getattr = on_getattr, .open = on_open, .read = on_read};
    char* options[] = {argv[0], "-oallow_other"};
    struct fuse_args arguments = FUSE_ARGS_INIT(2, options);
    struct fuse_session* session = fuse_session_new(&arguments, &operations, sizeof operations, NULL);
    if (!session || fuse_session_mount(session, argv[1]) != 0) return 1;
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    serve(session);
    return 0;
}
