// Package words writes the figures and places that answers are made of, so that
// every answer writes them alike.
package words

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/terminal"
)

// Frame is a call as answers give it in JSON.
type Frame struct {
	Func string `json:"func"`
	File string `json:"file"`
	Line int    `json:"line"`
	// User is set in stacks, on the frames of the user's own code.
	User bool `json:"user,omitempty"`
}

// FrameOf converts a frame.
func FrameOf(f event.Frame) Frame { return Frame{Func: f.Func, File: f.File, Line: f.Line} }

// StackOf converts a stack, and marks the user's frames.
func StackOf(p frames.Program, stack []event.Frame) []Frame {
	var converted []Frame
	p = p.In(stack)
	for _, f := range stack {
		converted = append(converted, Frame{f.Func, f.File, f.Line, p.Owner(f) == frames.User})
	}
	return converted
}

// String returns the frame as in "store.(*Store).Items (store.go:44)".
func (f Frame) String() string {
	if f.File == "" {
		return frames.Short(f.Func)
	}
	return fmt.Sprintf("%s (%s:%d)", frames.Short(f.Func), path.Base(f.File), f.Line)
}

// Number writes n with commas between its thousands.
func Number[N int | int64 | uint64](n N) string {
	text := fmt.Sprint(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Count writes a number and a noun whose plural ends in s.
func Count[N int | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return Number(n) + " " + noun + "s"
}

// Percent writes a share of 1 as a whole percentage.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// Duration writes d to about three digits, in one unit.
func Duration(d time.Duration) string { return scaled(int64(d), 1000, "ns", "µs", "ms", "s") }

// Size writes bytes to about three digits, in one unit.
func Size(bytes int64) string { return scaled(bytes, 1024, "B", "KiB", "MiB", "GiB", "TiB") }

// List joins items as a sentence does, and past most says how many are left.
func List(items []string, most int) string {
	if len(items) > most {
		items = append(items[:most:most], Number(len(items)-most)+" more")
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

// Clip keeps a user's text to the length of a line.
func Clip(s string) string {
	const limit = 160
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// scaled writes n to about three digits. Each unit is step times the one before.
func scaled(n int64, step float64, units ...string) string {
	if n == 0 {
		return "0"
	}
	value, unit := float64(n), 0
	for ; unit < len(units)-1 && math.Abs(value) >= step-0.5; unit++ {
		value /= step
	}
	switch size := math.Abs(value); {
	case unit == 0 || size >= 99.95:
		return fmt.Sprintf("%.0f%s", value, units[unit])
	case size >= 9.995:
		return fmt.Sprintf("%.1f%s", value, units[unit])
	}
	return fmt.Sprintf("%.2f%s", value, units[unit])
}

// Printable returns s as one line that is safe to show on a terminal: control
// characters and bytes that are not UTF-8 are written as Go would escape them.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, terminal.IsControl) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if terminal.IsControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Process names a process, as in "shop (pid 41 on web-3)".
func Process(p event.Process) string {
	switch name := cmp.Or(p.Name, "a Go program"); {
	case p.PID != 0:
		return fmt.Sprintf("%s (pid %d on %s)", name, p.PID, p.Host)
	case p.Host != "":
		return name + " at " + p.Host
	default:
		return name
	}
}
