package rt

import (
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Crash is what the runtime wrote to the crash output as the process died.
type Crash struct {
	Kind CrashKind
	// Message is the first panic's value, the signal's name, or the fatal error as its frames tell it.
	Message string
	// Goroutine is the one that was running. Its ID is 0 if the text has none.
	Goroutine Traceback
	// Origin is the stack on which the trouble began, and then the frame that started its goroutine.
	// It differs from Goroutine's if a panic was thrown again, or carried there from another.
	Origin []event.Frame
	// Creator is the stack of the goroutine that started it, if the text has all goroutines.
	Creator []event.Frame
	// Allocating is the size of the object that was being allocated, or 0.
	Allocating int64
}

// Traceback is one goroutine in the text of a crash or a dump.
type Traceback struct {
	ID uint64
	// Status is what its header has in brackets, as in "chan receive, 5 minutes".
	Status string
	Stack  []event.Frame // leaf first
	// Route is its route label, which tracebacks have only under GODEBUG=tracebacklabels=1.
	Route     string
	CreatedBy event.Frame
	CreatorID uint64
}

// ParseCrash reads a crash's text, which may be cut short. It reports false if that is no such text.
func ParseCrash(text string) (Crash, bool) {
	var (
		c        Crash
		preamble []string  // the lines before any stack
		system   Traceback // the thread's own stack, on which the runtime may have failed
		other    Traceback
		current  *Traceback
		frame    *event.Frame // whose file comes next
	)
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		g, isHeader := ParseGoroutineHeader(line)
		switch {
		case line == "runtime stack:", isHeader && g.ID == 0:
			current, frame = &system, nil
		case isHeader && c.Goroutine.ID == 0:
			c.Goroutine, current, frame = g, &c.Goroutine, nil
		case isHeader:
			other, current, frame = g, &other, nil
		case current == nil:
			preamble = append(preamble, line)
		case current == &other && other.ID != c.Goroutine.CreatorID:
		case strings.HasPrefix(line, "\t"):
			if frame != nil {
				frame.File, frame.Line = ParseFileLine(line[1:])
			}
			frame = nil
		default:
			var arguments string
			frame, arguments = current.AddCall(line)
			if current == &other {
				c.Creator = other.Stack
			} else if frame != nil && c.Allocating == 0 {
				c.Allocating = allocationSize(frame.Func, arguments)
			}
		}
	}
	c.Kind, c.Message = classifyCrash(preamble, append(system.Stack, c.Goroutine.Stack...))
	if c.Kind == CrashPanic {
		c.Message, c.Origin = firstPanic(c.Message)
	}
	if c.Origin == nil {
		stack := c.Goroutine.Stack
		if c.Kind == CrashPanic {
			stack = PanicOrigin(stack)
		}
		c.Origin = append(slices.Clone(stack), c.Goroutine.CreatedBy)
	}
	return c, c.Kind != ""
}

// ParseGoroutineHeader reads a line such as `goroutine 7 gp=0xc0 m=0 [running]:`.
func ParseGoroutineHeader(line string) (g Traceback, ok bool) {
	rest, ok := strings.CutPrefix(line, "goroutine ")
	number, rest, _ := strings.Cut(rest, " ")
	id, err := strconv.ParseUint(number, 10, 64)
	_, status, hasStatus := strings.Cut(rest, "[")
	if !ok || err != nil || !hasStatus {
		return g, false
	}
	status, _, _ = strings.Cut(status, "]")
	status, _, _ = strings.Cut(status, " labels:")
	return Traceback{ID: id, Status: status, Route: RouteLabel(rest)}, true
}

// RouteLabel finds the route in `labels:{"route": "GET /"}`, as Go 1.26 writes it, or in
// `{route: "GET /"}`, as Go 1.27 does, which quotes only where it must.
func RouteLabel(header string) string {
	_, rest, _ := strings.Cut(header, "{")
	for rest != "" {
		var key, value string
		key, rest = cutLabelWord(rest)
		if value, rest = cutLabelWord(rest); key == event.RouteLabel {
			return value
		}
	}
	return ""
}

func cutLabelWord(text string) (word, rest string) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		word, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
		rest = text[len(quoted):]
	} else if end := strings.IndexAny(text, ":,}"); end >= 0 {
		word, rest = text[:end], text[end:]
	}
	return word, strings.TrimLeft(rest, ":,} ")
}

// AddCall takes a line that names a function, and returns its frame; or nil for any other line.
func (g *Traceback) AddCall(line string) (frame *event.Frame, arguments string) {
	if creator, ok := strings.CutPrefix(line, "created by "); ok {
		function, id, _ := strings.Cut(creator, " in goroutine ")
		g.CreatedBy = event.Frame{Func: function}
		g.CreatorID, _ = strconv.ParseUint(id, 10, 64) // 0 if the runtime started it
		return &g.CreatedBy, ""
	}
	open := strings.LastIndexByte(line, '(')
	if open <= 0 || !strings.HasSuffix(line, ")") {
		return nil, ""
	}
	function := line[:open]
	if function == "panic" {
		function = panicFunc
	}
	g.Stack = append(g.Stack, event.Frame{Func: function})
	return &g.Stack[len(g.Stack)-1], line[open+1 : len(line)-1]
}

// ParseFileLine reads "/src/main.go:12 +0x1d fp=0xc0 sp=0xc0 pc=0x40".
func ParseFileLine(text string) (file string, line int) {
	colon := strings.LastIndexByte(text, ':')
	if colon < 0 {
		return "", 0
	}
	number, _, _ := strings.Cut(text[colon+1:], " ")
	line, _ = strconv.Atoi(number)
	return text[:colon], line
}

// allocationSize reads the first argument of the allocator. One that ends in a question
// mark may be stale, and is passed over.
func allocationSize(function, arguments string) int64 {
	if function != "runtime.mallocgc" && function != "runtime.mallocgcLarge" {
		return 0
	}
	first, _, _ := strings.Cut(arguments, ",")
	size, err := strconv.ParseInt(first, 0, 64)
	if err != nil {
		return 0
	}
	return max(size, 0)
}
