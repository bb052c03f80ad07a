//go:build linux

package hosts

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// buildApp builds the example shop where any user can run it.
func buildApp(t *testing.T, env []string, flags ...string) string {
	dir := t.TempDir()
	if os.Chmod(dir, 0o755) != nil || os.Chmod(filepath.Dir(dir), 0o755) != nil {
		t.Fatal("cannot open up", dir)
	}
	app := filepath.Join(dir, "app")
	run(t, "../..", env, "go", append(append([]string{"build", "-o", app}, flags...), "./examples/app")...)
	return app
}

// usualTraffic is the requests a second that the shop sends itself, unless its build is too slow for that.
const usualTraffic = 100

// runApp does the main job on the shop that cmd starts, which must then end well.
func runApp(t *testing.T, traffic int, cmd *exec.Cmd) samplerStatus {
	addr := freeAddress(t)
	cmd.Args = append(cmd.Args, "-addr", addr, "-traffic", fmt.Sprint(traffic))
	cmd.Env = append(cmd.Environ(), "DIAG_TOKEN=s3cret", "GOCOVERDIR="+t.TempDir())
	stop := startProcess(t, cmd, addr)
	status := mainJob(t, target{url: "http://" + addr + "/debug/diag", token: "s3cret", host: "main."})
	stderr, err := stop()
	for line := range strings.Lines(stderr) {
		if !strings.Contains(line, "level=ERROR") { // the shop's own log
			t.Errorf("the shop wrote to standard error: %s", line)
		}
	}
	if err != nil {
		t.Errorf("the shop ended with %v", err)
	}
	return status
}

func TestBuilds(t *testing.T) {
	type build struct {
		name       string
		env, flags []string
		engine     string
		traffic    int
	}
	builds := []build{
		{"race", nil, []string{"-race"}, "signal", usualTraffic},
		{"portable", nil, []string{"-tags=diag_portable"}, "pprof", usualTraffic},
		// grafana/pyroscope-go#117: a new Go broke the build. The tag is what that release will set.
		{"untested Go", nil, []string{"-tags=go1.28"}, "pprof", usualTraffic},
		{"debugging", nil, []string{"-gcflags=all=-N -l"}, "signal", usualTraffic},
		{"stripped", nil, []string{"-ldflags=-s -w"}, "signal", usualTraffic},
		{"pie and trimpath", nil, []string{"-buildmode=pie", "-trimpath"}, "signal", usualTraffic},
		{"Go 1.27", []string{"GOTOOLCHAIN=go1.27.3"}, nil, "signal", usualTraffic},
	}
	if !testing.Short() { // no other test has compiled the library in these ways
		builds = append(builds,
			build{"no cgo", []string{"CGO_ENABLED=0"}, nil, "signal", usualTraffic},
			// With its loops counted under the race detector, the shop takes 40 ms a request.
			build{"race and cover", nil, []string{"-race", "-cover"}, "signal", 15})
	}
	for _, b := range builds {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			if got := runApp(t, b.traffic, exec.Command(buildApp(t, b.env, b.flags...))); got.Engine != b.engine {
				t.Errorf("sampled with %+v, want the %s engine", got, b.engine)
			}
		})
	}
	t.Run("arm64", func(t *testing.T) {
		t.Parallel()
		qemu := tool(t, "qemu-aarch64")
		if got := runApp(t, 30, exec.Command(qemu, buildApp(t, []string{"GOARCH=arm64", "CGO_ENABLED=0"}))); got.Engine != "signal" {
			t.Errorf("sampled with %+v", got)
		}
	})
}

func TestConfinement(t *testing.T) {
	app := buildApp(t, nil)
	t.Run("unprivileged", func(t *testing.T) {
		cmd := exec.Command(tool(t, "prlimit"), "--rtprio=0", app)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		if got := runApp(t, usualTraffic, cmd); got.Engine != "signal" || got.Policy == "fifo" || got.PolicyReason == "" {
			t.Errorf("sampled with %+v", got)
		}
	})
	t.Run("one CPU", func(t *testing.T) {
		var allowed unix.CPUSet
		if err := unix.SchedGetaffinity(0, &allowed); err != nil {
			t.Fatal(err)
		}
		cpu := 0
		for !allowed.IsSet(cpu) {
			cpu++
		}
		if got := runApp(t, usualTraffic, exec.Command(tool(t, "taskset"), "-c", fmt.Sprint(cpu), app)); got.Engine != "signal" {
			t.Errorf("sampled with %+v", got)
		}
	})
	t.Run("seccomp", func(t *testing.T) {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), confinedVariable+"="+app)
		if got := runApp(t, usualTraffic, cmd); got.Engine != "signal" || got.Policy == "fifo" || got.PolicyReason == "" {
			t.Errorf("sampled with %+v", got)
		}
	})
}

// confinedVariable makes the test binary become the program that it names, under a filter.
const confinedVariable = "DIAG_TEST_CONFINED"

func TestMain(m *testing.M) {
	if program := os.Getenv(confinedVariable); program != "" {
		fmt.Fprintln(os.Stderr, execConfined(program))
		os.Exit(1)
	}
	if address := os.Getenv(bareHostVariable); address != "" {
		log.Fatal(serveBareHost(address))
	}
	m.Run()
}

// execConfined refuses perf_event_open and sched_setattr, as container runtimes may.
func execConfined(program string) error {
	runtime.LockOSThread() // the filter is the thread's, and exec keeps it
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PERF_EVENT_OPEN, Jt: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SCHED_SETATTR, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&prog))); errno != 0 {
		return errno
	}
	return syscall.Exec(program, append([]string{program}, os.Args[1:]...), os.Environ())
}
