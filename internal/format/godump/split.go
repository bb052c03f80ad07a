package godump

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/rt"
)

// splitter sorts lines into sources, each known by the shape of its prefix, and their goroutines into dumps.
type splitter struct {
	sources []*source // longest shape first; the last has none
	// unsettled has the headers whose prefix is new. The next line tells if a log puts that before each line or only the first.
	unsettled []header
	// other has the latest lines that were no part of a stack. A crash's first lines come before its prefix is known.
	other []string
	lines int // how many have been put there

	dumps  []*Dump
	single *Dump // the latest that is only one goroutine

	stacks                              stackTable
	goroutines, sound, damaged, crashes int
	// sawFrame and sawHeader are of lines that were taken for no part of a stack.
	sawFrame, sawHeader, sawResult bool
	clipped                        bool // a line that may hold stacks was too long
	err                            error
}

const (
	maxSources   = 256
	maxUnsettled = 16
	maxOther     = 4096
	maxOtherLine = 2 << 10
	maxCrashText = 300 // lines
)

// source is one writer of lines.
type source struct {
	shape   shape
	dump    *Dump
	open    *reading
	seen    int  // the splitter's count of other lines at its latest header
	orphans bool // frames have come with no header
	// parted says that other output came between the open goroutine and the one before, and chatter that some has since.
	parted, chatter bool
}

type header struct {
	shape shape
	text  string
}

const (
	profileHeader = "goroutine profile: total "
	systemHeader  = "runtime stack:"
)

func newSplitter() *splitter {
	return &splitter{sources: []*source{{}}, stacks: stackTable{byKey: map[[sha256.Size]byte]*stack{}, names: map[string]string{}}}
}

// findHeader returns where in a line a stack or a profile begins, or -1.
func findHeader(line string) int {
	if line == "" || line[len(line)-1] != ':' && !isDigit(line[len(line)-1]) {
		return -1
	}
	if strings.HasSuffix(line, systemHeader) {
		return len(line) - len(systemHeader)
	}
	if isDigit(line[len(line)-1]) {
		if before := strings.TrimRight(line, "0123456789"); strings.HasSuffix(before, profileHeader) {
			return len(before) - len(profileHeader)
		}
		return -1
	}
	// Labels follow the status, and may hold any words.
	before, _, _ := strings.Cut(line, " labels:{")
	if i := strings.LastIndex(before, "goroutine "); i >= 0 {
		if _, ok := rt.ParseGoroutineHeader(line[i:]); ok {
			return i
		}
	}
	return -1
}

func (s *splitter) add(line string) error {
	if i := findHeader(line); i >= 0 {
		h := header{shapeOf(trimSpace(line[:i])), line[i:]}
		if at := s.find(h.shape); at != nil {
			s.begin(at, h.text)
		} else {
			s.unsettled = append(s.unsettled[max(len(s.unsettled)-maxUnsettled+1, 0):], h)
		}
		return s.err
	}
	if len(s.unsettled) > 0 {
		s.settle(line)
	}
	for _, at := range s.sources {
		rest, ok := at.shape.cut(line)
		if !ok {
			continue
		}
		if rest = trimSpace(rest); rest != "" && !s.addToStack(at, rest) {
			s.addOther(at, line, rest)
		}
		break
	}
	return s.err
}

func (s *splitter) find(shape shape) *source {
	if i := slices.IndexFunc(s.sources, func(at *source) bool { return at.shape == shape }); i >= 0 {
		return s.sources[i]
	}
	return nil
}

var firstOfStack = regexp.MustCompile(`([^\s(]+(\(\*?[^\s()]+\)\.[^\s(]+)?\([0-9a-fx{}?_., ]*\)|\d+ @( 0x[0-9a-f]+)+|goroutine running on other thread.*)$`)

// settle finds the source of a new header, if this line is the first of its stack.
func (s *splitter) settle(line string) {
	if len(line) > maxPrefix+maxOtherLine || !strings.HasSuffix(line, ")") && !strings.Contains(line, " @ 0x") && !strings.HasSuffix(line, "unavailable") {
		return
	}
	found := firstOfStack.FindStringIndex(line)
	if found == nil {
		return
	}
	own := shapeOf(line[:found[0]])
	i := slices.IndexFunc(s.unsettled, func(h header) bool { _, ok := h.shape.cut(line); return ok })
	if i >= 0 {
		own = s.unsettled[i].shape
	} else if i = len(s.unsettled) - 1; !strings.HasPrefix(string(s.unsettled[i].shape), string(own)) {
		return
	}
	at := s.find(own)
	if at == nil {
		if len(s.sources) == maxSources {
			s.finishDump(s.sources[0])
			s.sources = s.sources[1:]
		}
		at = &source{shape: own}
		s.sources = append(s.sources, at)
		slices.SortStableFunc(s.sources, func(a, b *source) int { return len(b.shape) - len(a.shape) })
	}
	text := s.unsettled[i].text
	s.unsettled = slices.Delete(s.unsettled, i, i+1)
	s.begin(at, text)
}

// begin takes a header.
func (s *splitter) begin(at *source, text string) {
	s.finishGoroutine(at)
	preamble, isRepeat := s.preambleOf(at)
	at.seen, at.parted, at.chatter = s.lines, at.chatter, false
	if total, ok := strings.CutPrefix(text, profileHeader); ok {
		s.beginDump(at)
		at.dump.total, _ = strconv.Atoi(total)
		at.dump.total = max(at.dump.total, 1)
		return
	}
	switch {
	case isRepeat && at.dump != nil:
		at.dump.repeats = true
	case preamble != nil:
		s.beginDump(at)
		at.dump.preamble, s.crashes = preamble, s.crashes+1
	}
	g, _ := rt.ParseGoroutineHeader(text)
	at.open = s.stacks.begin(g, 1)
	if d := at.dump; d != nil && d.preamble != nil && len(d.goroutines) == 0 && len(d.crashStacks) < maxCrashText {
		d.crashStacks, at.open.text = append(d.crashStacks, "", clip(text, maxOtherLine)), &d.crashStacks
	}
}

var profileEntry = regexp.MustCompile(`^(\d{1,9}) @((?: 0x[0-9a-f]+)*)$`)

// addToStack reports whether a line is part of a stack.
func (s *splitter) addToStack(at *source, line string) bool {
	if at.dump != nil && at.dump.total > 0 && isDigit(line[0]) {
		if m := profileEntry.FindStringSubmatch(line); m != nil {
			s.finishGoroutine(at)
			count, _ := strconv.Atoi(m[1])
			at.open = s.stacks.begin(rt.Traceback{}, count)
			at.open.addresses = max(strings.Count(m[2], " "), 1)
			return true
		}
	}
	return at.open != nil && at.open.add(line)
}

var (
	testResult = regexp.MustCompile(`^(FAIL|ok)\s+(\S+)\s+(\d+(\.\d+)?s|\(cached\))`)
	anyHeader  = regexp.MustCompile(`goroutine \d+ [^[]*\[[^]]+\]:|` + profileHeader)
)

func (s *splitter) addOther(at *source, line, rest string) {
	at.chatter = true
	if isPlace(rest) {
		s.sawFrame, at.orphans = true, at.dump == nil && at.open == nil
	}
	s.sawHeader = s.sawHeader || strings.Contains(rest, "goroutine ") && anyHeader.MatchString(rest)
	if strings.HasPrefix(rest, "FAIL") || strings.HasPrefix(rest, "ok") {
		if m := testResult.FindStringSubmatch(rest); m != nil {
			if s.finishGoroutine(at); at.dump != nil && m[1] == "FAIL" {
				at.dump.Package = clip(m[2], maxName)
			}
			s.finishDump(at)
			s.sawResult, at.seen = true, s.lines
		}
	}
	if len(s.other) == 2*maxOther {
		s.other = append(s.other[:0], s.other[maxOther:]...)
	}
	if len(line) > maxOtherLine {
		line = clip(line, maxOtherLine)
	}
	s.other, s.lines = append(s.other, line), s.lines+1
}

var (
	crashStart = regexp.MustCompile(`^(panic: |fatal error: |SIG[A-Z]+: |Exception 0x)|panic: test timed out|SIGQUIT: quit`)
	// gluedCrash is a crash's start after output that had no line end.
	gluedCrash = regexp.MustCompile(`[^\s"'=_(\[<](panic: |fatal error: )`)
	crashLine  = regexp.MustCompile(`^(\[signal |PC=|signal arrived|running tests:|fatal error: |runtime: )`)
)

// preambleOf returns the lines with which a crash began, if a source has written those since its last header. What else
// was written among them is left out. isRepeat says that they are those of a further thread.
func (s *splitter) preambleOf(at *source) (preamble []string, isRepeat bool) {
	const maxGap = 100 // lines of other output between them and the stacks
	var lines []string // latest first
	start, gap := -1, 0
	for i := len(s.other) - 1; i >= max(len(s.other)-(s.lines-at.seen), 0) && gap < maxGap; i-- {
		line, ok := at.shape.cut(s.other[i])
		if !ok {
			continue
		}
		text := trimSpace(line)
		if start >= 0 && start == len(lines)-1 && text == "-----" {
			isRepeat = true
		}
		if glued := gluedCrash.FindStringSubmatchIndex(text); glued != nil && gap <= 1 && start < 0 && !crashStart.MatchString(text) {
			line, text = text[glued[2]:], text[glued[2]:]
		}
		// A panic in a deferred call follows the first at once.
		if found := crashStart.FindStringIndex(text); found != nil && (start < 0 || start == len(lines)-1 || lines[start][0] == '\t') {
			if start = len(lines); line != text && text[found[0]:] == text && strings.HasPrefix(text, "panic: ") {
				line = "\t" + text
			} else {
				line = text[found[0]:]
			}
		} else if runningTest.MatchString(text) || line != text && !crashLine.MatchString(text) {
			line = "\t" + text
		} else if line, gap = text, gap+1; !crashLine.MatchString(text) {
			line = ""
		}
		lines = append(lines, line)
	}
	for i := start; i >= 0; i-- {
		switch line := lines[i]; {
		case i == start:
			preamble = append(preamble, trimSpace(line))
		case strings.HasPrefix(line, "panic: "):
			preamble = append(preamble, "\t"+line)
		case line != "":
			preamble = append(preamble, line)
		}
	}
	return preamble, isRepeat
}

// finishGoroutine gives the open goroutine to a dump. The first of a dump is the one that runs.
func (s *splitter) finishGoroutine(at *source) {
	r := at.open
	if at.open = nil; r == nil {
		return
	}
	defer s.stacks.recycle(r)
	if r.ID == 0 && r.addresses == 0 { // a thread's own stack
		return
	}
	g, d := s.stacks.finish(r), at.dump
	isFirst := d == nil || d.total > 0 && g.id != 0
	if !isFirst && g.id != 0 && len(d.goroutines) > 0 {
		_, isAgain := d.byID[g.id]
		if isAgain && d.repeats {
			return
		}
		isFirst = isAgain || !d.repeats && g.stack.status == "running" && len(r.Stack) > 0 && (at.parted || g.stack.takesDump())
	}
	if isFirst {
		orphans := at.orphans
		s.beginDump(at)
		d = at.dump
		d.cut = orphans && g.stack.status != "running"
	} else if len(d.goroutines) == 0 && g.stack.takesDump() { // what looked like a crash was only logged
		d.preamble, d.crashStacks = nil, nil
	}
	if g.id != 0 {
		d.byID[g.id] = len(d.goroutines)
	}
	if r.damaged {
		s.damaged++
	} else if g.stack.whole && len(r.Stack) > 0 {
		s.sound++
	}
	if g.count > 1 { // one of them may hold what the others want
		rest := g
		g.count, rest.count = 1, g.count-1
		d.goroutines = append(d.goroutines, rest)
	}
	if d.goroutines, d.damaged = append(d.goroutines, g), d.damaged || r.damaged; s.goroutines == maxGoroutines {
		s.err = errGoroutines
	} else if s.goroutines++; s.stacks.frames > maxFrames {
		s.err = errFrames
	}
}

func (s *splitter) beginDump(at *source) {
	s.closeDump(at)
	at.dump, at.orphans = &Dump{byID: map[uint64]int{}}, false
	if len(s.dumps) == maxDumps {
		s.dumps[0].skipped++
		s.dumps = slices.Delete(s.dumps, 1, 2)
	}
	s.dumps = append(s.dumps, at.dump)
}

// finish takes the end of the text.
func (s *splitter) finish() {
	for _, at := range s.sources {
		s.finishDump(at)
	}
}

func (s *splitter) finishDump(at *source) {
	s.finishGoroutine(at)
	s.closeDump(at)
}

func (s *splitter) closeDump(at *source) {
	d := at.dump
	if at.dump = nil; d == nil {
		return
	}
	if d.total > 0 {
		d.cut = d.count() < d.total
	}
	if n := len(d.goroutines); n > 0 && (!d.goroutines[n-1].stack.whole || d.preamble == nil && d.goroutines[0].stack.has(alarmFunc)) {
		d.cut = true
	}
	if len(d.goroutines) == 1 && d.preamble == nil && d.total == 0 && !d.goroutines[0].stack.has("runtime/pprof.writeGoroutineStacks") {
		s.single, s.dumps = d, slices.DeleteFunc(s.dumps, func(other *Dump) bool { return other == d })
	}
}

// whyNone says what a text with no dump seems to be.
func (s *splitter) whyNone() error {
	preamble, _ := s.preambleOf(&source{})
	switch {
	case s.clipped:
		return fmt.Errorf("%w in the first %d MiB of a line, which is the limit: %s", ErrNone, maxLine>>20, asPlainLog)
	case s.sawHeader:
		return fmt.Errorf("%w that can be read, since its lines are among other fields, in a form that is not known: %s", ErrNone, asPlainLog)
	case s.sawFrame:
		return fmt.Errorf(`%w: it has frames, but no line such as "goroutine 1 [running]:" before them`, ErrNone)
	case preamble != nil:
		return fmt.Errorf("%w: it has the start of a crash, but is cut before the stacks, or GOTRACEBACK was none", ErrNone)
	case s.sawResult:
		return fmt.Errorf("%w: it is the output of go test, in which no test timed out or crashed", ErrNone)
	}
	return ErrNone
}
