//go:build linux && cgo

package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
void call_back(void);
void call_back_from_new_thread(void);
*/
import "C"

// callC calls C, which calls writeFromC on this thread or on one that Go has never seen.
func callC(newThread bool) {
	if newThread {
		C.call_back_from_new_thread()
	} else {
		C.call_back()
	}
}

// golang/go#59830: a frame-pointer walk crashed in a call from C to Go.
//
//export writeFromC
func writeFromC() { write(withStack, 10, 8) }
