// This program runs one of GoBench's kernels, waits until that has hung, and only then asks diagpipe.
// It writes what is true and what diagpipe said, as JSON. The test lays the kernels into this folder.
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

var kernels = map[string]func(){}

// yieldCount is how often a kernel yields before it returns.
const yieldCount = 10

// register is what each kernel calls.
func register(name string, run func()) { kernels[name] = run }

type place struct {
	Func string
	Line int
}

func main() {
	if len(os.Args) == 1 {
		for name := range kernels {
			fmt.Println(name)
		}
		return
	}
	out := json.NewEncoder(os.Stdout)
	os.Stdout, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0) // the kernels print profiles
	recordOwners()
	kernels[os.Args[1]]()

	blocked := settle()
	report := map[string]any{"hung": len(blocked) > 0}
	if len(blocked) > 0 {
		fmt.Fprintln(os.Stderr, "hung")
		report["findings"] = findings()
		if holders := trueHolders(blocked); holders != nil {
			var dump strings.Builder
			_ = pprof.Lookup("goroutine").WriteTo(&dump, 2)
			// The kernels take the goroutineleak profile, which leaves a mark that other programs' dumps lack.
			report["holders"], report["dump"] = holders, strings.ReplaceAll(dump.String(), " (leaked)", "")
		}
		leaks := pprof.Lookup("goroutineleak")
		_ = leaks.WriteTo(io.Discard, 0)
		report["leaked"] = leaks.Count()
	}
	if err := out.Encode(report); err != nil {
		log.Fatal(err)
	}
}

var blockedHeader = regexp.MustCompile(`^goroutine (\d+) \[(chan|select|sync\.)`)

// settle returns the ids of the kernel's goroutines that are blocked, once those have stayed the same for a while.
func settle() (blocked []string) {
	dump := make([]byte, 32<<20)
	for same, tries := 0, 0; same < 3 && tries < 60; tries++ {
		time.Sleep(50 * time.Millisecond)
		var now []string
		active := false
		for _, g := range bytes.Split(dump[:runtime.Stack(dump, true)], []byte("\n\n"))[1:] {
			if m := blockedHeader.FindSubmatch(g); m != nil {
				now = append(now, string(m[1]))
			} else {
				active = active || strings.Contains(string(g), "\nmain.")
			}
		}
		if same++; !slices.Equal(now, blocked) || active && tries < 30 {
			same = 0
		}
		if blocked = now; tries == 59 {
			return nil
		}
	}
	return blocked
}
