#include "watchdog.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

constexpr int TICK_NANOSECONDS = 3 * 1000 * 1000;

/* watchdog_stop leaves the timer armed; the next tick then does not rearm it. */
static thread_local struct {
    timer_t timer;
    bool has_timer;
    atomic_bool is_armed;
    WatchdogCallback *_Atomic on_timeout;
    void *context;
    unsigned tick_count;
} watchdog;

static pthread_key_t timer_key;

static void arm_timer(void)
{
    watchdog.is_armed = true;
    timer_settime(watchdog.timer, 0, &(struct itimerspec){.it_value.tv_nsec = TICK_NANOSECONDS},
                  nullptr);
}

static void on_tick(int signal_number)
{
    (void)signal_number;
    watchdog.is_armed = false;
    if (!watchdog.on_timeout)
        return;
    arm_timer();
    watchdog.on_timeout(watchdog.context, ++watchdog.tick_count);
}

static void delete_timer(void *timer)
{
    timer_delete(*(timer_t *)timer);
}

static void install_handler(void)
{
    /* SA_NODEFER, since a jump out of the handler would leave the signal blocked. */
    const struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_NODEFER};
    sigaction(SIGVTALRM, &action, nullptr);
    pthread_key_create(&timer_key, delete_timer);
}

static void create_timer(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handler);
    sigset_t tick;
    sigemptyset(&tick);
    sigaddset(&tick, SIGVTALRM);
    pthread_sigmask(SIG_UNBLOCK, &tick, nullptr);

    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event._sigev_un._tid = gettid(); /* sigev_notify_thread_id, which glibc 2.36 lacks */
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &watchdog.timer) != 0)
        return;
    pthread_setspecific(timer_key, &watchdog.timer);
    watchdog.has_timer = true;
}

void watchdog_start(WatchdogCallback *on_timeout, void *context)
{
    if (!watchdog.has_timer)
        create_timer();
    watchdog.context = context;
    watchdog.tick_count = 0;
    watchdog.on_timeout = on_timeout;
    if (watchdog.has_timer && !watchdog.is_armed)
        arm_timer();
}

void watchdog_stop(void)
{
    watchdog.on_timeout = nullptr;
}
