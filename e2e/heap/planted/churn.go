package main

import (
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"
)

// churned is written with no lock, each row by one goroutine, while the walk reads it.
var churned [2][]any

// churn keeps replacing objects of every sort that the walk treats differently, and has
// their memory collected and given back as often as can be.
func churn() {
	const kept = 300
	for row := range churned {
		go func() {
			for i := 0; ; i++ {
				if i%5000 == 0 {
					churned[row] = make([]any, kept)
				}
				churned[row][rand.N(kept)] = makers[rand.N(len(makers))]()
				if i%32 == 0 {
					runtime.Gosched()
				}
			}
		}()
	}
	go func() {
		for {
			runtime.GC()
			debug.FreeOSMemory()
			time.Sleep(time.Duration(rand.N(5)) * time.Millisecond)
		}
	}()
}

var makers = []func() any{
	func() any { return newSession(0) },
	func() any { return make([]byte, rand.N(300_000)) },
	func() any { return filled(rand.N(10_000), &Page{}) },
	func() any { return filled[io.Reader](rand.N(200), io.LimitReader(os.Stdin, 1)) },
	func() any { return reflect.New(reflect.ArrayOf(1+rand.N(300), reflect.TypeFor[*Page]())).Interface() },
	func() any { return time.AfterFunc(time.Duration(rand.N(50))*time.Millisecond, func() {}) },
	func() any {
		m := map[string]any{}
		for i := range rand.N(2000) >> rand.N(10) {
			m[strconv.Itoa(i)] = &Job{}
		}
		return m
	},
	func() any {
		c := make(chan any, 1+rand.N(100))
		c <- Page{}
		return c
	},
	func() any {
		finalized, cleaned := &Page{}, &Link{}
		runtime.SetFinalizer(finalized, func(*Page) {})
		runtime.AddCleanup(cleaned, func([]byte) {}, make([]byte, 64))
		return func() any { return [2]any{finalized, cleaned} }
	},
	func() any { // numbers for a stale pointer to find, some of which look like addresses
		near := reflect.ValueOf(new(Link)).Pointer()
		numbers := make([]uintptr, rand.N(400))
		for i := range numbers {
			numbers[i] = near*uintptr(i&1) ^ uintptr(rand.Uint64()>>rand.N(64))
		}
		return numbers
	},
	func() any { // a stack that grows, moves and ends
		go recurse(rand.N(400), &Page{})
		return nil
	},
}

func filled[T any](n int, value T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = value
	}
	return s
}

//go:noinline
func recurse(depth int, p *Page) *Page {
	var pages [16]*Page
	if pages[depth%16] = p; depth == 0 {
		runtime.Gosched()
		return p
	}
	return recurse(depth-1, pages[depth%16])
}
