package planted_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"html/template"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/rt"
)

func awaitExit(setUp, running chan error) {
	for {
		select {
		case <-setUp:
		case <-running:
			return
		}
	}
}

func awaitCancel(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		default: //nolint:staticcheck // the fault
		}
	}
}

func awaitFlag(ready *atomic.Bool) {
	for !ready.Load() {
		runtime.Gosched()
	}
}

type mailbox struct {
	sync.Mutex
	letters []string
}

func (m *mailbox) isEmpty() bool {
	m.Lock()
	defer m.Unlock()
	return len(m.letters) == 0
}

func awaitLetter(m *mailbox) {
	for m.isEmpty() {
	}
}

func checkAddresses(http.ResponseWriter, *http.Request) {
	for range 400 {
		regexp.MustCompile(`^[a-z0-9._%+-]+@[a-z0-9.-]+\.[a-z]{2,8}$`).MatchString("a@example.com")
	}
}

func renderPage(http.ResponseWriter, *http.Request) {
	_ = template.Must(template.New("").Parse(`<p>{{.}}</p>{{define "others"}}`+strings.Repeat("<p>{{.}}</p>", 3600)+"{{end}}")).Execute(io.Discard, 1)
}

func compressForever() {
	text := bytes.Repeat([]byte("a line of a log, much like the others\n"), 1<<14)
	for w := gzip.NewWriter(io.Discard); ; {
		_, _ = w.Write(text)
	}
}

func addUp(numbers chan int, stop chan struct{}) (sum int) {
	for {
		select {
		case n := <-numbers:
			sum += n
		case <-stop:
			return sum
		}
	}
}

func init() {
	plants["a closed channel"] = func(app) {
		setUp := make(chan error)
		close(setUp)
		go awaitExit(setUp, make(chan error))
	}
	plants["a default"] = func(app) {
		go func() {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			awaitCancel(ctx)
		}()
	}
	plants["yielding"] = func(app) { go awaitFlag(new(atomic.Bool)) }
	plants["polling"] = func(app) { go awaitLetter(new(mailbox)) }
	plants["a regexp"] = func(a app) { a.serve("/check", 1, time.Millisecond, checkAddresses) }
	plants["a template"] = func(a app) { a.serve("/page", 1, time.Millisecond, renderPage) }
	plants["compression"] = func(app) { go compressForever() }
	plants["a pipeline"] = func(app) {
		numbers := make(chan int, 100)
		go addUp(numbers, make(chan struct{}))
		go func() {
			for {
				numbers <- 1
			}
		}()
	}
}

// These run one after another, since each takes a CPU.
func TestHotCode(t *testing.T) {
	if rt.Race {
		t.Skip("most samples are of the race detector's own code, which has no Go stack")
	}
	for plant, phrases := range map[string][]string{
		"a closed channel": {"awaitExit (hotcode_test.go:", "spins", "polls a channel"},
		"a default":        {"awaitCancel (hotcode_test.go:", "spins", "polls a channel"},
		"yielding":         {"awaitFlag (hotcode_test.go:", "spins", "yields"},
		"polling":          {"(hotcode_test.go:", "spins", "polls a shared variable"},
		"a regexp":         {"checkAddresses (hotcode_test.go:", "compiles a regular expression", "/check"},
		"a template":       {"renderPage (hotcode_test.go:", "parses a template", "/page"},
		"compression":      {"compressForever (hotcode_test.go:", "gzip.(*Writer).Write"},
		"a pipeline":       nil,
	} {
		t.Run(plant, func(t *testing.T) {
			h := startHost(t, nil, plant)
			r := h.diagnose("/diagnose?seconds=1&format=json")
			isHot := func(f *render.Finding) bool { return f.Kind == "hot-code" && strings.Contains(f.Summary, phrases[1]) }
			if phrases != nil && !slices.ContainsFunc(r.Findings, isHot) { // a crowded machine gives few samples in a second
				r = h.diagnose("/diagnose?seconds=4&format=json")
			}
			if plant == "compression" || phrases == nil {
				wantSilence(t, r)
			}
			if phrases != nil {
				wantFinding(t, r, "hot-code", phrases...)
			}
		})
	}
}
