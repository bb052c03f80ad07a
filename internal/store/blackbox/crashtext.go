package blackbox

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// What is kept of a crash's text. A panic's value comes first and may have any length, so it is
// cut apart from the stacks. Both of its ends are kept, since it may end in a stack that it carries.
const (
	maxCrashLine  = 2 << 10
	maxValueEnd   = 32 << 10
	maxStackBytes = 900 << 10

	leftOut = "\t[left out]\n"
)

// condenseCrashText reads a crash's text from its start, which may be empty, and then from an offset
// of a file. It returns what is kept of it, without its secrets. It is "" if there is none.
func condenseCrashText(start []byte, path string, offset int64) string {
	f, info, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	lines := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(start), io.NewSectionReader(f, offset, info.Size())), 4*maxCrashLine)
	var head, tail, stacks []byte
	var cut bool
	for line := nextCrashLine(lines); line != ""; line = nextCrashLine(lines) {
		if len(stacks)+len(line) > maxStackBytes {
			stacks = append(stacks, leftOut[1:]...)
			break
		}
		switch {
		case stacks != nil, strings.HasPrefix(line, "goroutine "), line == "runtime stack:\n":
			stacks = append(stacks, line...)
		case len(head) < maxValueEnd:
			head = append(head, line...)
		default:
			for tail = append(tail, line...); len(tail) > maxValueEnd; cut = true {
				tail = tail[slices.Index(tail, '\n')+1:]
			}
		}
	}
	if cut {
		head = append(head, leftOut...)
	}
	// Apart, so that nothing in a value, such as an open quote, can mask the stacks.
	value := string(head) + string(tail)
	body := strings.TrimRight(value, "\n")
	return secret.Text(body) + value[len(body):] + secret.Text(string(stacks))
}

// nextCrashLine returns a line as text of a bounded length, or "" after the last.
func nextCrashLine(lines *bufio.Reader) string {
	start, err := lines.ReadSlice('\n')
	line, end := strings.TrimSuffix(string(start), "\n"), "\n"
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = lines.ReadSlice('\n')
	}
	if err != nil { // the rest of the room that was written ahead
		line, end = strings.TrimRight(line, "\x00"), ""
	}
	if line = strings.ReplaceAll(line, "\x00", `\x00`); len(line) > maxCrashLine {
		line = secret.Text(line) // first, since half of a secret is not known for one
		line = line[:min(len(line), maxCrashLine-len("…"))] + "…"
	}
	return strings.ToValidUTF8(line, "") + end
}

// replaceCrashText overwrites what the dying process wrote, which needs no room on the disk.
func replaceCrashText(dir, text string) {
	_ = os.Remove(filepath.Join(dir, padFile)) // first, since the seal fits only the old text
	path := filepath.Join(dir, crashFile)
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return // the run is another user's
	}
	defer f.Close()
	written, _ := f.WriteString(text) // what follows is cut off either way
	_ = f.Truncate(int64(written))
}

// readCrashText takes the text from the table, which may be nil, and crash.txt; or else from the host's own crash output.
func readCrashText(dir string, t *table, e *death.Evidence) {
	var sealed []byte
	var rest int64
	if t != nil {
		sealed, rest = t.layout.crash.Open(readFrom(filepath.Join(dir, padFile), 0))
	}
	note := filepath.Join(dir, outputFile)
	var other otherOutput
	if e.CrashText = condenseCrashText(sealed, filepath.Join(dir, crashFile), rest); e.CrashText != "" || !readJSON(note, &other) {
		return
	}
	e.WhyNoText = other.Why
	info, err := os.Lstat(other.Path)
	if err != nil {
		return
	}
	// The host's file may have been reused since, or be a log too. Only a text that begins
	// as a crash does, and was written as the process died, is taken.
	start := string(readFrom(other.Path, other.Offset))
	starts := []string{"panic: ", "\ngoroutine ", "\nruntime stack:", "[signal ", "SIG"}
	if info.ModTime().Sub(time.Unix(0, e.Last)).Abs() <= stale && slices.ContainsFunc(starts, func(s string) bool { return strings.HasPrefix(start, s) }) {
		if text := condenseCrashText(nil, other.Path, other.Offset); strings.Contains(text, "\ngoroutine ") {
			e.CrashText = text
		}
	}
	if noted, err := os.Lstat(note); err == nil && start == "" && info.Size() == other.Offset && !info.ModTime().After(noted.ModTime()) {
		e.WhyNoText = "" // nothing has been written to it, so there was no crash
	}
}
