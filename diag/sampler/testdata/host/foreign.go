package main

// void inC(void);
// void onThreadOfC(void);
import "C"

func init() {
	foreign = func() {
		C.inC()
		C.onThreadOfC()
	}
}

//export calledFromC
func calledFromC() { crunch() }
