//go:build linux && cgo

#include <pthread.h>

#include "_cgo_export.h"

// Optimised C may keep anything in the frame pointer's register, so this puts an
// address there that cannot be read.
void call_back(void) {
	for (volatile int i = 0; i < 200000; i++) {
	}
#ifdef __x86_64__
	register long junk __asm__("rbp") = 0xdead0;
	__asm__ volatile("" : "+r"(junk));
	writeFromC();
	__asm__ volatile("" : "+r"(junk));
#else
	writeFromC();
#endif
}

static void *thread_main(void *arg) {
	call_back();
	return arg;
}

void call_back_from_new_thread(void) {
	pthread_t thread;
	if (pthread_create(&thread, NULL, thread_main, NULL) == 0) {
		pthread_join(thread, NULL);
	}
}
