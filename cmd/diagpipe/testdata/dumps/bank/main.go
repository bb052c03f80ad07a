// This program hangs or crashes in the way that its first argument names. The second says how it then dumps its goroutines.
// The dumps beside its folder are of "go run . NAME FORM" and "go test -timeout 2s ./...", with its path changed to /build/bank.
package main

import (
	"os"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"

	"example.com/bank/ledger"
)

func main() {
	a, b := ledger.Open("a"), ledger.Open("b")
	switch os.Args[1] {
	case "cycle":
		go ledger.Transfer(a, b)
		go ledger.Transfer(b, a)
		time.Sleep(100 * time.Millisecond)
		for range 3 {
			go a.Balance()
		}
	case "healthy": // the same code, in one order
		for range 5 {
			go func() {
				for {
					ledger.Transfer(a, b)
				}
			}()
		}
	case "asleep":
		var workers sync.WaitGroup
		results := make(chan int)
		workers.Add(1)
		go func() {
			defer workers.Done()
			results <- 1
		}()
		workers.Wait()
	case "panic":
		panic("cannot reach postgres://app:hunter2@db/bank \x1b]0;title\a <img src=x>")
	case "map":
		m := map[int]int{}
		for range 4 {
			go func() {
				for i := 0; ; i++ {
					m[i%1000]++
				}
			}()
		}
		select {}
	case "leak":
		for round := range 2 {
			for range 10 + 20*round {
				go ask(make(chan int))
			}
			dump()
		}
		return
	}
	dump()
}

func ask(answer chan int) { answer <- 1 }

func dump() {
	time.Sleep(300 * time.Millisecond)
	switch os.Args[2] {
	case "debug1":
		_ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 1)
	case "debug2":
		_ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 2)
	case "sigquit":
		_ = syscall.Kill(os.Getpid(), syscall.SIGQUIT)
		time.Sleep(time.Minute)
	}
}
