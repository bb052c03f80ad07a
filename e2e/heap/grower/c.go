//go:build linux && cgo

package main

/*
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void fill(void *block, size_t size) { memset(block, 1, size); }

// render keeps its result, where Go cannot see that it allocates.
static void *render(size_t size) { return memset(malloc(size), 1, size); }

static pthread_barrier_t filled;

static void *useStack(void *unused) {
	volatile char frame[4 << 20];
	for (size_t i = 0; i < sizeof frame; i += 1024) frame[i] = 1;
	pthread_barrier_wait(&filled);
	for (;;) pause();
}

static void startThreads(int count) {
	pthread_attr_t options;
	pthread_attr_init(&options);
	pthread_attr_setstacksize(&options, 8 << 20);
	pthread_barrier_init(&filled, NULL, count + 1);
	for (pthread_t thread; count--;) pthread_create(&thread, &options, useStack, NULL);
	pthread_barrier_wait(&filled);
}
*/
import "C"

import "unsafe"

// encode never frees its block.
func encode(size int) { C.fill(C.malloc(C.size_t(size)), C.size_t(size)) }

// decode leaks inside C.
func decode(size int) { C.render(C.size_t(size)) }

// validate calls C more often than either, and keeps nothing.
func validate() {
	for range 5 {
		text := C.CString("a name to check")
		defer C.free(unsafe.Pointer(text))
	}
}

// startThreads returns when each of them has used 4 MiB of its stack.
func startThreads(count int) { C.startThreads(C.int(count)) }
