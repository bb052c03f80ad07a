//go:build linux

// Bench measures diagpipe beside its peers and prints each figure with its target.
//
//	go run -C bench . [-run REGEXP] [-scale 0.2] [-rounds 20] [-beside CHECKOUT] [-list]
//
// Every comparison is a ratio within one run. Each case gets a process of its
// own, so that none inherits another's heap, threads or profiler. Run nothing
// else on the machine meanwhile.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

var (
	runFlag    = flag.String("run", "", "run only the cases whose names match this `regexp`")
	listFlag   = flag.Bool("list", false, "list the cases")
	scaleFlag  = flag.Float64("scale", 1, "multiply every duration by this; figures that count need 1")
	mostFlag   = flag.Int("rounds", math.MaxInt, "take at most this many rounds of a comparison, which widens its intervals")
	cpuFlag    = flag.String("cpuprofile", "", "with -case, write a CPU profile to this `file`")
	memFlag    = flag.String("memprofile", "", "with -case, write an allocation profile to this `file`")
	partFlag   = flag.String("part", "", "of the cases room/…, take only the figures whose names match this `regexp`")
	besideFlag = flag.String("beside", "", "measure the checkout at this absolute `path` too, in the cases middleware/recording, middleware/staying-on and blackbox/5k")
	caseFlag   = flag.String("case", "", "run the case of this `name` in this process")
)

var cases = map[string]func() error{}

// register adds a case: var _ = register("area/name", run).
func register(name string, run func() error) bool {
	cases[name] = run
	return true
}

// scaled returns d times -scale.
func scaled(d time.Duration) time.Duration { return time.Duration(float64(d) * *scaleFlag) }

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if *caseFlag != "" {
		if cases[*caseFlag] == nil {
			return fmt.Errorf("no case is named %q; -list shows them", *caseFlag)
		}
		return profiled(cases[*caseFlag])
	}
	wanted, err := regexp.Compile(*runFlag)
	if err != nil {
		return err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(cases)), func(name string) bool { return !wanted.MatchString(name) })
	if len(names) == 0 {
		return fmt.Errorf("no case matches %q; -list shows them", *runFlag)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if !*listFlag {
		fmt.Printf("%s %s/%s, %d CPUs; brackets hold 95%% confidence intervals\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	}
	var failed []string
	for _, name := range names {
		fmt.Println(name)
		if *listFlag {
			continue
		}
		child := exec.Command(self, "-case", name, "-scale", fmt.Sprint(*scaleFlag), "-rounds", fmt.Sprint(*mostFlag), "-part", *partFlag, "-beside", *besideFlag)
		if !succeeds(child) {
			failed = append(failed, name)
		}
		if *besideFlag != "" && name == "middleware/recording" { // the other two measure it themselves
			fmt.Println(name, "in the other checkout")
			if !succeeds(exec.Command("go", "run", "-C", filepath.Join(*besideFlag, "bench"), ".", "-case", name, "-scale", fmt.Sprint(*scaleFlag))) {
				failed = append(failed, name+" in "+*besideFlag)
			}
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("could not measure %v", failed)
	}
	return nil
}

func succeeds(child *exec.Cmd) bool {
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	return child.Run() == nil
}

func profiled(run func() error) (err error) {
	if *memFlag != "" {
		defer func() {
			var profile bytes.Buffer
			runtime.GC()
			err = errors.Join(err, pprof.Lookup("allocs").WriteTo(&profile, 0), os.WriteFile(*memFlag, profile.Bytes(), 0o600))
		}()
	}
	if *cpuFlag == "" {
		return run()
	}
	f, err := os.Create(*cpuFlag)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := pprof.StartCPUProfile(f); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return run()
}
