/* Programs for the tests of `allocrig record`, chosen by the first argument. They use sizes that
 * libc itself does not, so the tests can pick them out of a trace. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, SHARED_BLOCKS = 64, SHARED_BYTES = 701, FORKS = 20 };

static void require(int condition) {
    if (!condition)
        abort();
}

static void every_call(void) {
    void *block = malloc(1001);
    block = realloc(block, 200003);
    require(!realloc(block, (size_t)1 << 47) && errno == ENOMEM);
    volatile size_t too_many = SIZE_MAX / 2;
    require(!reallocarray(block, too_many, 4) && !calloc(too_many, 4));
    block = reallocarray(block, 7, 1001);
    require(!realloc(block, 0)); /* NOLINT(*UnixAPI): glibc frees the block. */
    free(NULL);
    free(calloc(3, 1001));
    require(posix_memalign(&block, 3, 1002) == EINVAL && posix_memalign(&block, 64, 1003) == 0);
    free(block);
    free(aligned_alloc(256, 1280));
    free(memalign(128, 1005));
    free(valloc(1006));
    free(pvalloc(1007));
    require(realloc(NULL, 1008) != NULL);
}

/* Also checks that errno is left alone, and that a log can grow with no descriptor open. */
static void churn(long rounds) {
    closefrom(3);
    errno = EDOM;
    for (long i = 0; i < rounds; i++)
        free(malloc(1001));
    require(errno == EDOM);
}

static _Atomic(void *) shared[SHARED_BLOCKS];

/* Each thread frees and resizes the blocks of the others, so addresses pass between them. */
static void *swap_blocks(void *rounds) {
    for (long i = 0; i < (long)rounds; i++) {
        void *block = atomic_exchange(&shared[i % SHARED_BLOCKS], malloc(SHARED_BYTES));
        free(realloc(block, 3 * SHARED_BYTES));
    }
    return NULL;
}

static void wait_for(pid_t child) {
    int status = 0;
    require(waitpid(child, &status, 0) == child && status == 0);
}

static void threads(long rounds, int forks) {
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&workers[i], NULL, swap_blocks, (void *)rounds) == 0);
    for (int i = 0; i < forks; i++) {
        pid_t child = fork();
        if (child == 0) {
            churn(10);
            _exit(0);
        }
        wait_for(child);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i], NULL);
    for (int i = 0; i < SHARED_BLOCKS; i++)
        free(shared[i]);
}

/* Four programs, with 401, 300, 200 and 100 allocations. */
static void family(const char *self) {
    void *inherited = malloc(1002);
    churn(150);
    pid_t child = fork();
    if (child == 0) {
        free(inherited);
        churn(300);
        execl(self, self, "churn", "200", NULL);
        abort();
    }
    wait_for(child);
    child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); /* No fork handler runs. */
    if (child == 0) {
        churn(100);
        _exit(0);
    }
    wait_for(child);
    churn(250);
    free(inherited);
}

int main(int argc, char **argv) {
    require(argc > 1);
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (strcmp(argv[1], "every-call") == 0) {
        every_call();
    } else if (strcmp(argv[1], "threads") == 0) {
        threads(count, 0);
    } else if (strcmp(argv[1], "forks") == 0) {
        threads(count, FORKS);
    } else if (strcmp(argv[1], "family") == 0) {
        family(argv[0]);
    } else if (strcmp(argv[1], "killed") == 0) {
        ualarm((useconds_t)count, 0);
        threads(INT32_MAX, 0);
    } else {
        churn(count);
        if (strcmp(argv[1], "wait") == 0 && write(STDOUT_FILENO, "ready\n", 6) > 0)
            pause();
    }
    return 0;
}
