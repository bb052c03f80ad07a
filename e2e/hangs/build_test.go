//go:build linux

package hangs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// patch makes one of Go's own files report who takes each lock. The fast paths stay where they are
// and are never taken, so that the code around each Lock is what any program has.
type patch struct {
	file     string
	replace  []string // pairs
	appended string
}

var patches = []patch{
	{"internal/sync/mutex.go", []string{
		"if atomic.CompareAndSwapInt32(&m.state, 0, mutexLocked) {", "if atomic.CompareAndSwapInt32(&m.state, -1, mutexLocked) {",
		"func (m *Mutex) lockSlow() {", "func (m *Mutex) acquire() {",
	}, `
var Hook func(lock uintptr, what string)

func Report(lock unsafe.Pointer, what string) {
	if Hook != nil {
		Hook(uintptr(lock), what)
	}
}

//go:noinline
func (m *Mutex) lockSlow() {
	Report(unsafe.Pointer(m), "wants")
	m.acquire()
	Report(unsafe.Pointer(m), "locked")
}`},
	{"sync/rwmutex.go", []string{
		`"internal/race"`, `"internal/race"; isync "internal/sync"`,
		"if rw.readerCount.Add(1) < 0 {", "if r := rw.readerCount.Add(1); r != 0x7fffffff {",
		"runtime_SemacquireRWMutexR(&rw.readerSem, false, 0)", "runtime_SemacquireRWMutexR(&rw.readerSem, r)",
		"if r := rw.readerCount.Add(-1); r < 0 {", "if r := rw.readerCount.Add(-1); r != 0x7fffffff {",
		"func (rw *RWMutex) rUnlockSlow(r int32) {", `func (rw *RWMutex) rUnlockSlow(r int32) { isync.Report(unsafe.Pointer(rw), "has read"); if r >= 0 { return }`,
		"runtime_SemacquireRWMutex(&rw.writerSem, false, 0)",
		`isync.Report(unsafe.Pointer(rw), "wants"); runtime_SemacquireRWMutex(&rw.writerSem, false, 0); isync.Report(unsafe.Pointer(rw), "locked")`,
	}, `
func Report(hook func(lock uintptr, what string)) { isync.Hook = hook }

//go:noinline
func runtime_SemacquireRWMutexR(semaphore *uint32, readers int32) {
	rw := unsafe.Add(unsafe.Pointer(semaphore), -int(unsafe.Offsetof(RWMutex{}.readerSem)))
	if readers < 0 {
		isync.Report(rw, "wants")
		parkReader(semaphore, false, 0)
	}
	isync.Report(rw, "reads")
}`},
	{"sync/runtime.go", []string{"func runtime_SemacquireRWMutexR(", "func parkReader("}, ""},
	{"runtime/sema.go", []string{" sync.runtime_SemacquireRWMutexR\n", " sync.parkReader\n"}, ""},
}

func goSource(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(root)), "src")
}

func kernelFiles(t *testing.T) []string {
	source := goSource(t)
	kernels, _ := filepath.Glob(filepath.Join(source, "runtime/testdata/testgoroutineleakprofile/goker/*[0-9].go"))
	if len(kernels) == 0 {
		t.Fatalf("%s has no kernels; this test needs a Go that was installed with its test data", source)
	}
	return kernels
}

// buildHost builds testdata/host with the kernels that Go's installation has, and with the patches.
func buildHost(t *testing.T) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	source, dir := goSource(t), t.TempDir()
	host, err := filepath.Abs("testdata/host")
	must(err)

	overlay := map[string]string{}
	for _, kernel := range kernelFiles(t) {
		overlay[filepath.Join(host, filepath.Base(kernel))] = kernel
	}
	for _, p := range patches {
		original, patched := filepath.Join(source, p.file), filepath.Join(dir, strings.ReplaceAll(p.file, "/", "-"))
		text, err := os.ReadFile(original)
		must(err)
		for i := 0; i < len(p.replace); i += 2 {
			if strings.Count(string(text), p.replace[i]) != 1 {
				t.Fatalf("%s does not have %q once", original, p.replace[i])
			}
		}
		must(os.WriteFile(patched, []byte(strings.NewReplacer(p.replace...).Replace(string(text))+p.appended), 0o600))
		overlay[original] = patched
	}
	list, err := json.Marshal(map[string]any{"Replace": overlay})
	must(err)
	must(os.WriteFile(filepath.Join(dir, "overlay.json"), list, 0o600))

	program := filepath.Join(dir, "host")
	build := exec.CommandContext(t.Context(), "go", "build", "-overlay", filepath.Join(dir, "overlay.json"), "-o", program, "./testdata/host")
	build.Env = append(os.Environ(), "GOEXPERIMENT=goroutineleakprofile")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %v\n%s", build.Args, err, out)
	}
	return program
}
