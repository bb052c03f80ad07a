// Package godump reads goroutine dumps: what a Go program prints on SIGQUIT, a panic, a fatal error or a test's
// timeout, and the goroutine profile with debug=1 or 2. Each becomes the events that go.goroutines, go.waits
// and the black box would have written, so nothing that reads a recording needs to know of the text.
//
//	log.go      gets a log's entries in their order, from lines, arrays or a table
//	lines.go    takes off what a log has put round each line
//	fields.go   reads an entry in JSON or logfmt
//	split.go    sorts the lines by their source, and finds where a dump begins and ends
//	stack.go    reads one goroutine, with the parser of crashes in package rt
//	look.go     says what each waits for
//	holders.go  says who holds that, from the source and the addresses among the arguments
//	events.go   writes the events
//
// Only the command imports it, so that no host links the parser of Go source.
package godump

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/diagpipe/diagpipe/internal/words"
)

// The limits of one text.
const (
	MaxSize       = 1 << 30
	maxGoroutines = 1_000_000
	maxFrames     = 500_000 // in stacks that differ
	maxDumps      = 32      // past that, the first and the latest are kept
)

// The reasons why a text is refused.
var (
	ErrNone     = errors.New("it has no goroutine dump")
	ErrTooLarge = fmt.Errorf("it is over %d GiB, which is the limit for a log: cut the dump out of it", MaxSize>>30)

	errDisordered = fmt.Errorf("most of its stacks have lines that are missing or out of order: %s", asPlainLog)
	errGoroutines = fmt.Errorf("it has more than %s goroutines, which is the limit: take the dump with debug=1", words.Number(maxGoroutines))
	errFrames     = fmt.Errorf("its different stacks have more than %s frames, which is the limit", words.Number(maxFrames))
)

var asPlainLog = fmt.Sprintf("export the log as text or JSON lines, oldest first; only one of up to %d MiB may be CSV or newest first", maxExport>>20)

// Dump is the goroutines of one process at one moment.
type Dump struct {
	// Package is that of its tests, if go test said so.
	Package string

	goroutines []goroutine
	byID       map[uint64]int // the index of each
	total      int            // what a profile says that it has; 0 for a dump with ids

	// preamble is what the runtime printed before the stacks, and crashStacks those of the thread that failed.
	preamble, crashStacks []string
	repeats               bool // GOTRACEBACK=crash prints some goroutines again for each thread

	cut, damaged bool
	skipped      int // dumps after this one that were not kept
}

// Read returns the dumps in a text, earliest first.
// The stack of one goroutine, as of a recovered panic, counts only if there is nothing else.
func Read(r io.Reader) ([]*Dump, error) {
	s, err := split(r)
	if err != nil {
		return nil, err
	}
	all := slices.DeleteFunc(s.dumps, func(d *Dump) bool { return len(d.goroutines) == 0 })
	if len(all) == 0 && s.single != nil {
		all = []*Dump{s.single}
	}
	if len(all) == 0 {
		return nil, s.whyNone()
	}
	if s.clipped {
		all[len(all)-1].MarkCut()
	}
	return all, nil
}

// MarkCut says that the text ended early, as the gzip round it may know.
func (d *Dump) MarkCut() { d.cut = true }

func (d *Dump) count() (n int) {
	for i := range d.goroutines {
		n += d.goroutines[i].count
	}
	return n
}
