/* A CPU-time watchdog for library code that has no timeout of its own. */
#pragma once

/* Runs in a signal handler on the monitored thread, and may exit through siglongjmp. */
typedef void WatchdogCallback(void *context, unsigned tick_count);

/*
 * Calls `on_timeout` every few milliseconds of this thread's CPU time, until watchdog_stop. The
 * first tick may come immediately. No system call is made while the timer is still armed. If
 * timer_create fails, there are no ticks.
 */
void watchdog_start(WatchdogCallback *on_timeout, void *context);
void watchdog_stop(void);
