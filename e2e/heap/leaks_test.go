//go:build linux

package heap

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// leak says what the first holder must be called. A stripped binary has no names of
// globals, so there the root must name a function that uses the variable.
type leak struct {
	kind, root, usedBy string
	phrases            []string
}

var leaks = []leak{
	{"map", "main.sessions", "main.addSessions", []string{"-> map[string]*main.Session -> .buf []byte", "main.newSession (leaks.go:"}},
	{"handler", "the stack of ", "", []string{"*main.Thumbnails -> .byName map[string][]byte", "main.serveThumbnails"}},
	{"main", "the stack of main.main", "", []string{"map[int]*main.Page", ".body []byte", "main.(*PageCache).fill"}},
	{"slice", "main.audit", "main.appendAudit", []string{"[]main.Audit", "allocated in main.appendAudit"}},
	{"substrings", "main.tokens", "main.keepTokens", []string{"[]string", "strings.Clone", "allocated in main.keepTokens"}},
	{"goroutines", "the stack of main.worker", "", []string{" goroutines", "allocated in main.worker"}},
	{"frames", "the stack of main.parser", "", []string{" goroutines", "on the stack"}},
	{"inlined", "the stack of main.waiter", "", []string{" goroutines", "on the stack"}},
	{"list", "main.chain", "main.growChain", []string{"*main.Link (linked)", "allocated in main.growChain"}},
	{"container", "main.queue", "main.fillQueue", []string{"*main.Job -> .payload []byte"}},
	{"channel", "main.jobs", "main.queueJobs", []string{"chan *main.Job", ".payload []byte"}},
	{"syncmap", "main.registry", "main.register", []string{"sync.Map", "*main.Page -> .body []byte"}},
	{"shared", "main.by", "main.shareBlobs", []string{"map[int]*main.Blob", "also held by"}},
	{"timers", "timers", "", []string{"main.setTimers.func1"}},
	{"finalizers", "finalizers that are waiting to run", "", []string{"*main.Job -> .payload []byte"}},
	{"cleanups", "cleanups that are waiting to run", "", []string{"allocated in main.blockCleanups"}},
	{"literal", "main.library", "main.fillLiteral", []string{"map[int]*main.Page"}},
}

// findsEachLeak plants each leak in a process of its own.
func findsEachLeak(t *testing.T, stripped bool, command ...string) {
	for _, l := range leaks {
		t.Run(l.kind, func(t *testing.T) {
			h := start(t, nil, command...)
			planted := h.tell(l.kind, 24<<20)
			r, first := h.first("")
			named := strings.HasPrefix(first.Root, l.root)
			if stripped && l.usedBy != "" {
				named = strings.Contains(first.Root, l.usedBy)
			}
			missing := slices.ContainsFunc(l.phrases, func(p string) bool { return !strings.Contains(first.Summary, p) })
			if !named || missing || !within10Percent(float64(first.Bytes), float64(planted)) {
				t.Errorf("planted %d bytes as %q; got %d: %s", planted, l, first.Bytes, first.Summary)
			}
			if r.FoundBytes < r.LiveBytes/100*95 && r.LiveBytes > planted/2 { // a leak of frames has hardly any heap
				t.Errorf("found %d of %d live bytes", r.FoundBytes, r.LiveBytes)
			}
		})
	}
}

func TestPlantedLeaks(t *testing.T) {
	const strip, go127 = "-ldflags=-s -w", "GOTOOLCHAIN=go1.27.3"
	type variant struct {
		name       string
		env, flags []string
	}
	variants := []variant{
		{"plain", nil, nil},
		{"stripped", nil, []string{strip}},
		{"race", nil, []string{"-race"}},
		{"cgo", nil, []string{"-ldflags=-linkmode=external"}},
		{"arm64 stripped", []string{"GOARCH=arm64", "CGO_ENABLED=0"}, []string{strip}},
		{"Go 1.27", []string{go127}, nil},
		{"Go 1.27 stripped", []string{go127}, []string{strip}},
		{"arm64", []string{"GOARCH=arm64", "CGO_ENABLED=0"}, nil},
		{"pie and trimpath, stripped", nil, []string{"-buildmode=pie", "-trimpath", strip}},
	}
	if !testing.Short() { // no other test has compiled the standard library this way
		variants = append(variants, variant{"nogreenteagc", []string{"GOEXPERIMENT=nogreenteagc"}, nil})
	}
	for _, v := range variants {
		t.Run(v.name, func(t *testing.T) {
			var command []string
			if slices.Contains(v.env, "GOARCH=arm64") {
				command = []string{"qemu-aarch64"}
				if _, err := exec.LookPath(command[0]); err != nil && os.Getenv("CI") == "" {
					t.Skip(err)
				}
			}
			findsEachLeak(t, slices.Contains(v.flags, strip), append(command, build(t, "./planted", v.env, v.flags...))...)
		})
	}
}

func TestGrowthComesBeforeSize(t *testing.T) {
	h := start(t, nil, build(t, "./planted", nil))
	h.tell("map", 64<<20)
	h.tell("drip", 16<<10)
	_, first := h.first("seconds=3")
	if want := 100.0 * (16 << 10); first.Root != "main.dripped" || first.BytesPerSecond < want/2 || first.BytesPerSecond > want*2 {
		t.Errorf("planted %.0f bytes a second: %+v", want, first)
	}
}

func TestSmallContainerGetsAWalk(t *testing.T) {
	h := start(t, []string{"GOMEMLIMIT=48MiB"}, build(t, "./planted", nil))
	planted := h.tell("list", 32<<20)
	if _, first := h.first(""); first.Root != "main.chain" || !within10Percent(float64(first.Bytes), float64(planted)) {
		t.Errorf("planted %d bytes: %+v", planted, first)
	}
}

func answersFromTheProfile(t *testing.T, h *host, reason string) {
	t.Helper()
	planted := h.tell("map", 128<<20)
	r := h.heap("")
	if r.Method != "profile" || !strings.Contains(r.Reason, reason) || len(r.Holders) == 0 {
		t.Fatalf("%+v", r)
	}
	// 256 samples are off by 6% on average.
	if first := r.Holders[0]; first.AllocatedAt.Func != "main.newSession" || first.Bytes < planted/3*2 || first.Bytes > planted/2*3 {
		t.Errorf("planted %d bytes: %+v", planted, first)
	}
}

func TestPortableBuildSaysWhy(t *testing.T) {
	answersFromTheProfile(t, start(t, nil, build(t, "./planted", nil, "-tags=diag_portable")), "portable build")
}

func TestPluginIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles the standard library again")
	}
	h := start(t, nil, build(t, "./planted", nil, "-tags=plugins"))
	h.tell("list", 8<<20)
	if _, first := h.first(""); first.Root != "main.chain" {
		t.Errorf("before the plugin: %+v", first)
	}
	h.tell("plugin", build(t, "./plugin", nil, "-buildmode=plugin"))
	answersFromTheProfile(t, h, "plugin")
}
