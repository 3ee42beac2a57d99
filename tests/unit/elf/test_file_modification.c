/* A file that is modified while it is mapped. The test executable is the input. */
#include "../testing.h"
#include "elf/image.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int FILE_SIZE = (64 << 20) + 100;

typedef struct {
    off_t size; /* of the file after it was opened */
    int signal; /* raised in the reader afterwards, or 0 */
} Modification;

static void open_modify_and_read(const char *path, Modification modification)
{
    /* Reset mtime, so that the modification changes it even within one clock tick. */
    const struct timespec epoch[2] = {};
    utimensat(AT_FDCWD, path, epoch, 0);
    char *error = nullptr;
    Image *image = image_open(path, &error);
    if (!image || (modification.size != FILE_SIZE && truncate(path, modification.size) != 0))
        _exit(9);
    const volatile uint8_t *code = image_find_section(image, ".text")->bytes.data;
    (void)*code;
    if (modification.signal)
        raise(modification.signal);
    image_close(image);
    _exit(0);
}

/* Runs a child whose input is modified. Returns its exit status (128 + signal if killed), and its
 * stderr in `message`. */
static int run_reader_process(Modification modification, char *message, size_t capacity)
{
    AUTO_FREE char *path = mem_printf("%s/cut\033-XXXXXX", P_tmpdir);
    const int copy = mkstemp(path);
    const int self = open("/proc/self/exe", O_RDONLY);
    int pipe_descriptors[2];
    if (copy < 0 || self < 0 || pipe(pipe_descriptors) != 0)
        abort();
    assert_true(sendfile(copy, self, nullptr, FILE_SIZE) > 0);
    assert_int_equal(ftruncate(copy, FILE_SIZE), 0);
    if (fork() == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){});
        dup2(pipe_descriptors[1], STDERR_FILENO);
        open_modify_and_read(path, modification);
    }
    close(pipe_descriptors[1]);
    assert_true(read(pipe_descriptors[0], message, capacity - 1) >= 0);
    int status = 0;
    wait(&status);
    close(pipe_descriptors[0]);
    close(copy);
    close(self);
    unlink(path);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void expect_modification_error(Modification modification, const char *expected_text)
{
    char message[256] = {};
    assert_int_equal(run_reader_process(modification, message, sizeof message), 2);
    assert_non_null(strstr(message, "cut?-"));
    assert_non_null(strstr(message, expected_text));
}

static void truncation_to_zero_exits_with_2(void **state)
{
    (void)state;
    expect_modification_error((Modification){.size = 0}, "shrank");
}

static void truncation_by_one_byte_exits_with_2(void **state)
{
    (void)state;
    expect_modification_error((Modification){.size = FILE_SIZE - 1}, "shrank");
}

static void growth_exits_with_2(void **state)
{
    (void)state;
    expect_modification_error((Modification){.size = FILE_SIZE + 1}, "changed");
}

static void crash_after_modification_exits_with_2(void **state)
{
    (void)state;
    expect_modification_error((Modification){FILE_SIZE + 1, SIGSEGV}, "changed");
}

static void unmodified_file_is_not_reported(void **state)
{
    (void)state;
    char message[256] = {};
    assert_int_equal(run_reader_process((Modification){.size = FILE_SIZE}, message, sizeof message),
                     0);
    assert_int_equal(
        run_reader_process((Modification){FILE_SIZE, SIGABRT}, message, sizeof message),
        128 + SIGABRT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(truncation_to_zero_exits_with_2),
        cmocka_unit_test(truncation_by_one_byte_exits_with_2),
        cmocka_unit_test(growth_exits_with_2),
        cmocka_unit_test(crash_after_modification_exits_with_2),
        cmocka_unit_test(unmodified_file_is_not_reported),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
