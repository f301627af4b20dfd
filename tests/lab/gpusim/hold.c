/* Holds memory on a simulated GPU for as long as this process lives.
   hold MIB [--graphics | --mps | --spill] [--device CUDA0,CUDA1 | --device all] [-- PROGRAM...]
   With --spill it takes less, if that is the only way to leave 1024 MiB free.
   Without --device it takes the first card that its environment selects. With a PROGRAM it becomes that program. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int usage(void) {
    fputs("usage: hold MIB [--graphics | --mps | --spill] [--device NAMES] [-- PROGRAM...]\n", stderr);
    return 2;
}

/* The nodes stay open, as a real client's do. A card whose nodes cannot be opened does not exist for this process. */
static void open_nodes(const char *pattern, FILE *request) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found)) return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (open(found.gl_pathv[i], O_RDWR) >= 0) fprintf(request, " %s", found.gl_pathv[i]);
}

int main(int argc, char **argv) {
    const char *kind = "compute", *devices = "first";
    char **program = NULL, text[2048] = "", reply[512] = "";
    if (argc < 2 || !*argv[1] || argv[1][strspn(argv[1], "0123456789")]) return usage();
    for (int i = 2; i < argc && !program; i++) {
        if (!strcmp(argv[i], "--graphics") || !strcmp(argv[i], "--mps") || !strcmp(argv[i], "--spill"))
            kind = argv[i] + 2;
        else if (!strcmp(argv[i], "--device") && i + 1 < argc) devices = argv[++i];
        else if (!strcmp(argv[i], "--") && i + 1 < argc) program = argv + i + 1;
        else return usage();
    }
    FILE *request = fmemopen(text, sizeof text, "w");
    fprintf(request, "hold %s %s %s", argv[1], kind, devices);
    open_nodes("/dev/nvidia*", request);
    open_nodes("/dev/kfd", request);
    open_nodes("/dev/dri/renderD*", request);
    fclose(request);

    struct sockaddr_un address = {AF_UNIX, "/run/gpu-sim/socket"};
    int driver = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (connect(driver, (struct sockaddr *)&address, sizeof address) || send(driver, text, strlen(text), 0) < 0 ||
        recv(driver, reply, sizeof reply - 1, 0) <= 0)
        snprintf(reply, sizeof reply, strcmp(devices, "all") ? "invalid device: %s" : "ok", devices);
    close(driver);
    if (strcmp(reply, "ok")) {
        fprintf(stderr, "error: %s\n", reply);
        return 1;
    }
    if (program) {
        execvp(program[0], program);
        perror(program[0]);
        return 127;
    }
    for (;;) pause();
}
