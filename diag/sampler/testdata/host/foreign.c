#include <pthread.h>
#include <time.h>

#include "_cgo_export.h"

static long long cpuMillis(void) {
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec * 1000LL + t.tv_nsec / 1000000;
}

// inC uses 150 ms of CPU time, and then calls back into Go.
void inC(void) {
	for (long long end = cpuMillis() + 150; cpuMillis() < end;) {
		for (volatile int i = 0; i < 100000; i++) {
		}
	}
	calledFromC();
}

static void *threadMain(void *unused) {
	inC();
	return unused;
}

void onThreadOfC(void) {
	pthread_t thread;
	if (pthread_create(&thread, 0, threadMain, 0) == 0) {
		pthread_join(thread, 0);
	}
}
