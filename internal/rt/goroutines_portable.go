//go:build !(linux && (amd64 || arm64) && !go1.28 && !diag_portable)

package rt

import (
	"bytes"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

type goroutineBuffers struct{ text bytes.Buffer }

// takeFactor is what take allocates for each byte of its copies of the stacks.
const takeFactor = formattingFactor

// take also returns for how many goroutines it made new records.
func (p *goroutineBuffers) take(yield func([]uintptr, []event.Label, int)) (records int64, err error) {
	// Of the public forms, only this one has labels and the raw addresses of whole stacks.
	p.text.Reset()
	if err := pprof.Lookup("goroutine").WriteTo(&p.text, 1); err != nil {
		return 0, err
	}
	return int64(runtime.NumGoroutine()), parseGoroutines(p.text.String(), yield)
}

// parseGoroutines reads a title line, and then paragraphs such as this.
//
//	3 @ 0x43e2ce 0x40a83d
//	# labels: {"route":"/cart"}
//	#	0x40a83c	main.wait+0x1c	/src/main.go:12
func parseGoroutines(text string, yield func([]uintptr, []event.Label, int)) error {
	_, text, _ = strings.Cut(text, "\n")
	var stack []uintptr
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		head, rest, _ := strings.Cut(paragraph, "\n")
		number, addresses, _ := strings.Cut(head, " @")
		count, err := strconv.Atoi(number)
		if err != nil || count < 1 {
			return fmt.Errorf("this Go's goroutine profile has the unknown line %q", head)
		}
		stack = stack[:0]
		for address := range strings.FieldsSeq(addresses) {
			pc, err := strconv.ParseUint(address, 0, 64)
			if err != nil {
				return fmt.Errorf("this Go's goroutine profile has the unknown address %q", address)
			}
			stack = append(stack, uintptr(pc))
		}
		yield(stack, parseLabels(rest), count)
	}
	return nil
}

func parseLabels(text string) (labels []event.Label) {
	text, found := strings.CutPrefix(text, "# labels: {")
	if !found {
		return nil
	}
	next := func(separator string) (string, bool) {
		quoted, _ := strconv.QuotedPrefix(text)
		text = strings.TrimPrefix(text[len(quoted):], separator)
		s, err := strconv.Unquote(quoted)
		return strings.Clone(s), err == nil // a part of text would keep it all alive
	}
	for {
		key, hasKey := next(":")
		value, hasValue := next(", ")
		if !hasKey || !hasValue {
			slices.SortFunc(labels, func(a, b event.Label) int { return strings.Compare(a.Key, b.Key) })
			return labels
		}
		labels = append(labels, event.Label{Key: key, Value: value})
	}
}
