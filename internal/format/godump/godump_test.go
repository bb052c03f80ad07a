package godump

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

// The command's tests have real dumps, and judge the answers about them.
const samples = "../../../cmd/diagpipe/testdata/dumps"

func stackText(id int, status string, functions ...string) string {
	text := fmt.Sprintf("goroutine %d [%s]:\n", id, status)
	for _, f := range functions {
		text += f + "(0x1)\n\t/src/a.go:1 +0x1\n"
	}
	return text + "created by main.main in goroutine 1\n\t/src/a.go:2 +0x1\n\n"
}

func TestWhereDumpsBeginAndEnd(t *testing.T) {
	first, idle := stackText(5, "running", "main.dump"), stackText(6, "select", "main.idle")+stackText(7, "select", "main.idle")
	const quit = "SIGQUIT: quit\nPC=0x1 m=0 sigcode=0\n\n"
	for _, c := range []struct{ name, text, want string }{
		{"ids repeat", first + idle + first + idle, "[3 3]"},
		{"another takes the second", first + idle + stackText(9, "running", "runtime/pprof.writeGoroutineStacks") + idle, "[3 3]"},
		{"one stack was logged before", stackText(9, "running", "runtime/debug.Stack") + "later\n" + first + idle, "[3]"},
		{"only single stacks", stackText(9, "running", "main.f") + "later\n" + first, "[1]"},
		{"a crash loop", strings.Repeat("panic: oops\n\n"+first, 100), fmt.Sprint(slices.Repeat([]int{1}, maxDumps))},
		{"GOTRACEBACK=crash", quit + first + idle + "-----\n\n" + quit + stackText(6, "running", "main.idle") + stackText(8, "running", "main.busy"), "[4]"},
		{"another thread", "panic: oops\n\n" + first + "later\ngoroutine 8 [running]:\n\tgoroutine running on other thread; stack unavailable\ncreated by main.main\n\t/a.go:1\n", "[2]"},
		{"labels", first + stackText(6, `select labels:{"route": "GET /goroutine 1 [x"}`, "main.idle") + "goroutine 7 [select] {route: /a}:\nmain.f()\n\t/a.go:1\n", "[3]"},
	} {
		dumps, err := Read(strings.NewReader(c.text))
		var got []int
		for _, d := range dumps {
			got = append(got, d.count())
		}
		if err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%s: got dumps of %v goroutines (%v), want %s", c.name, got, err, c.want)
		}
	}
}

// endless gives the texts that a function makes, for ever.
type endless struct {
	text func(i int) string
	i    int
	rest string
}

func (e *endless) Read(p []byte) (int, error) {
	if e.rest == "" {
		e.i++
		e.rest = e.text(e.i)
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func TestLimits(t *testing.T) {
	deep := strings.Repeat("f()\n\ta.go:1\n", 200)
	for want, text := range map[error]func(int) string{
		errFrames:   func(i int) string { return fmt.Sprintf("goroutine %d [select]:\n%sg()\n\ta.go:%[1]d\n", i, deep) },
		ErrTooLarge: func(int) string { return noLineEnd },
	} {
		if _, err := Read(&endless{text: text}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestALargeLogThatIsNewestFirstIsRefused(t *testing.T) {
	lines := strings.SplitAfter(stackText(1, "select", "main.f")+stackText(2, "select", "main.f")+stackText(3, "select", "main.f"), "\n")
	slices.Reverse(lines)
	if _, err := Read(strings.NewReader(strings.Join(lines, "") + strings.Repeat(noLineEnd+"\n", maxExport>>20))); !errors.Is(err, errDisordered) {
		t.Errorf("got %v", err)
	}
}

var noLineEnd = strings.Repeat("x", 1<<20)

// FuzzRead checks that any text gives an error, or recordings that can be written and whose look is whole.
func FuzzRead(f *testing.F) {
	paths, _ := filepath.Glob(samples + "/*.txt")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(text))
	}
	f.Add(strings.ReplaceAll("\nweb-1 | 12:00 "+stackText(1, "sync.Mutex.Lock, 2 minutes", "sync.(*Mutex).Lock", "sync.(*Once).doSlow", "main.f"), "\n", "\nweb-1 | 12:01 "))
	f.Add(fmt.Sprintf(`{"stack":%q}`, stackText(1, "running", "main.f")))
	f.Add("time,pod,message\n1,a,\"" + stackText(1, "running", "main.f") + "\"\n")
	f.Add(`{"a":[{"pod":"a","log":"\t/a.go:1"},["1","main.main()"],"goroutine 1 [running]:"]}`)
	f.Add("a=1 msg=\"goroutine 1 [running]:\" pod=a\na=1 msg=main.main() pod=a\n")
	f.Fuzz(func(t *testing.T, text string) {
		dumps, _ := Read(strings.NewReader(text))
		for _, d := range dumps {
			events := d.Events(time.Unix(1, 0), samples+"/bank").(*recording)
			var looks event.WaitLooks
			if !slices.ContainsFunc(events.records, func(r event.Record) bool { return looks.Add(&r) != nil }) {
				t.Error("the look is not valid")
			}
			if err := nettrace.Write(io.Discard, events); err != nil {
				t.Error(err)
			}
		}
	})
}
