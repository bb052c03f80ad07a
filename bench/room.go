//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// These cases measure how much resident memory each question adds to a crowded host. The host
// has a large heap and allocates nothing, so it never collects our garbage by itself.
//
// Its container is made up: files in a mount namespace of its own say how much is left. They do
// not change as memory is taken, so diagpipe has to go by its own count.
var _ = registerRoom()

func registerRoom() bool {
	for size, goroutines := range map[string]int{"3k": 3_000, "30k": 30_000, "300k": 300_000} {
		for shape, depth := range map[string]int{"shallow": 0, "deep": 100} {
			register("room/"+size+"-"+shape, func() error {
				return inOwnMounts(func() error { return measureRoom(goroutines, depth) })
			})
		}
	}
	return true
}

const (
	mebibyte     = 1 << 20
	defaultLimit = 256 * mebibyte
	// In the first container the limit binds, and in the second what is left.
	muchLeft, littleLeft = 4096 * mebibyte, 70 * mebibyte
)

// inOwnMounts runs the case again in a mount namespace of its own, where it calls measure.
func inOwnMounts(measure func() error) error {
	const inside = "BENCH_OWN_MOUNTS"
	if os.Getenv(inside) != "" {
		if err := syscall.Mount("made-up", "/sys/fs/cgroup", "tmpfs", 0, ""); err != nil {
			return err
		}
		if err := os.Mkdir("/sys/fs/cgroup/memory", 0o700); err != nil {
			return err
		}
		return measure()
	}
	child := exec.Command("/proc/self/exe", os.Args[1:]...)
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), inside+"=1"), os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		child.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return child.Run()
}

// leaveInContainer writes the files of both versions of cgroups.
func leaveInContainer(left int64) (err error) {
	const size = 8192 * mebibyte
	for name, n := range map[string]int64{
		"memory.max": size, "memory.current": size - left, "memory/memory.limit_in_bytes": size, "memory/memory.usage_in_bytes": size - left,
	} {
		err = errors.Join(err, os.WriteFile("/sys/fs/cgroup/"+name, fmt.Appendln(nil, n), 0o600))
	}
	return err
}

// roomUse is a way of looking at the host.
type roomUse struct {
	name     string
	blackBox bool
	look     func(*watchedHost)
}

func roomUses() []roomUse {
	asking := func(paths ...string) func(*watchedHost) {
		return func(h *watchedHost) {
			for _, path := range paths {
				h.call(http.MethodGet, "/debug/diag"+path, io.Discard)
			}
		}
	}
	uses := []roomUse{
		{name: "the black box and a trigger", blackBox: true, look: func(*watchedHost) { time.Sleep(scaled(3 * time.Second)) }},
		{name: "the dashboard", look: func(h *watchedHost) { h.openDashboard(); time.Sleep(scaled(3 * time.Second)) }},
		{name: "/pprof/goroutine, also as text", look: asking("/pprof/goroutine", "/pprof/goroutine?debug=1", "/pprof/heap")},
	}
	for _, path := range []string{"/diagnose?", "/explain?", "/goroutines?", "/sample?mode=wall&", "/pprof/trace?"} {
		path += fmt.Sprint("seconds=", scaled(2*time.Second))
		uses = append(uses, roomUse{name: path, look: asking(path)})
	}
	for _, path := range []string{"/pprof/goroutine?debug=2", "/heap"} {
		uses = append(uses, roomUse{name: path, look: asking(path)})
	}
	return append(uses, roomUse{name: "/sample of cpu, alloc and live", look: asking("/sample?seconds=0.3", "/sample?mode=alloc&seconds=0.3", "/sample?mode=live&seconds=0.3")})
}

func measureRoom(goroutines, depth int) error {
	wanted, err := regexp.Compile(*partFlag)
	if err != nil {
		return err
	}
	data := make([]byte, 1024*mebibyte)
	defer runtime.KeepAlive(data)
	var parked sync.WaitGroup
	parked.Add(goroutines)
	for range goroutines {
		go parkAtDepth(depth, &parked, nil)
	}
	parked.Wait()
	for _, left := range []int64{muchLeft, littleLeft} {
		if err := leaveInContainer(left); err != nil {
			return err
		}
		for _, use := range roomUses() {
			name := fmt.Sprintf("%d MiB left: %s", left/mebibyte, use.name)
			if !wanted.MatchString(name) {
				continue
			}
			added, refused, err := residentAddedBy(use)
			if err != nil {
				return err
			}
			if refused {
				name += " (refused)"
			}
			report(name, exactly(added*1e6/mebibyte), "MiB", atMost(float64(min(defaultLimit, left/2)/mebibyte)))
		}
	}
	return nil
}

// residentAddedBy mounts a new server, and returns by how many MB a use of it raised the peak.
func residentAddedBy(use roomUse) (added float64, refused bool, err error) {
	options := []diag.Option{letIn}
	if use.blackBox {
		dir, err := os.MkdirTemp("", "box")
		if err != nil {
			return 0, false, err
		}
		defer os.RemoveAll(dir)
		options = append(options, diag.WithBlackBox(dir), diag.WithTrigger(diag.Trigger{When: "@request duration > 1h"}))
	}
	ctx, cancel := context.WithCancel(context.Background())
	h := &watchedHost{ctx: ctx, mayBeRefused: true}
	debug.FreeOSMemory()
	if err := resetPeakResident(); err != nil {
		cancel()
		return 0, false, err
	}
	before := h.peakResidentMB()

	stop := h.serve(options...)
	h.every(0, "/slow")
	use.look(h)
	added = h.peakResidentMB() - before
	cancel()
	stop()
	return added, h.refused, h.failure
}
