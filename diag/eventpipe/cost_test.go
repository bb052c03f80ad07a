package eventpipe_test

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// needsGoTool skips a test that builds its own program, where running it again
// would show nothing new.
func needsGoTool(t *testing.T) {
	t.Helper()
	if testing.Short() || rt.Race || !rt.Fast && runtime.GOOS == "linux" {
		t.Skip("builds its own program, the same in every mode")
	}
}

func TestWritingAllocatesNothing(t *testing.T) {
	if rt.Race {
		t.Skip("under the race detector, scratch room is not pooled")
	}
	type rich struct {
		Text  string
		Err   error
		Lines []line
	}
	small, _ := tapped[numbered](t, eventpipe.Options{})
	p := eventpipe.NewProvider(t.Name())
	large := eventpipe.NewEvent[rich](p, "Large", eventpipe.Options{Stack: true})
	off := eventpipe.NewEvent[rich](eventpipe.NewProvider("Off"), "Off", eventpipe.Options{})
	v := rich{strings.Repeat("x", 1000), errors.New("boom"), []line{{"a", []uint16{1}}}}
	for name, write := range map[string]func(){
		"off":     func() { off.Write(v) },
		"small":   func() { small.Write(numbered{1, 2}) },
		"context": func() { small.WriteContext(context.Background(), numbered{1, 2}) },
		"large":   func() { large.Write(v) },
	} {
		if n := testing.AllocsPerRun(1000, write); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestWriteIsInlined(t *testing.T) {
	needsGoTool(t)
	out, err := exec.Command("go", "build", "-gcflags=-m", "-o", t.TempDir(), "./testdata/racy").CombinedOutput()
	if err != nil || !regexp.MustCompile(`main\.go:\d+:\d+: inlining call to eventpipe\.\(\*Event\[go\.shape.*\]\)\.Write\n`).Match(out) {
		t.Errorf("the compiler does not inline Write (%v):\n%s", err, out)
	}
}

func TestWritingHidesNoRaceOfTheHostAndAddsNone(t *testing.T) {
	if !rt.Race {
		t.Skip("needs the race detector")
	}
	t.Setenv("GORACE", "history_size=7") // or the detector forgets the first access
	for _, tags := range []string{"", "diag_portable"} {
		out, _ := exec.Command("go", "run", "-race", "-tags", tags, "./testdata/racy").CombinedOutput()
		if n := strings.Count(string(out), "WARNING: DATA RACE"); n != 1 || !strings.Contains(string(out), "main.unguarded") {
			t.Errorf("tags %q: want the program's one race, got %d:\n%s", tags, n, out)
		}
	}
}

func TestImportsOnlyTheStandardLibrary(t *testing.T) {
	needsGoTool(t)
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for path := range strings.FieldsSeq(string(out)) {
		root, _, _ := strings.Cut(path, "/")
		if root == "net" || strings.Contains(root, ".") && !strings.HasPrefix(path, "github.com/diagpipe/diagpipe/") {
			t.Errorf("eventpipe depends on %s", path)
		}
	}
}
