package godump

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// This file gets a log's entries, in the order in which they were written.

const (
	// maxLine is the most that is kept of a line. One line of JSON may hold a whole dump.
	maxLine = 16 << 20
	// maxExport is the size of the largest text that is kept, to be read again as CSV or from its end.
	maxExport = 32 << 20
	// overhead is about what keeping a line takes besides its text.
	overhead = 32
)

// entry is a line of a log, an element of its JSON or a cell of its table.
type entry struct{ source, text string }

// log is a text that is being read.
type log struct {
	entries []entry // all of them, or none once it is too large
	size    int     // of those
	clipped bool    // a line that tells of goroutines was too long
}

// split reads a text in each way that it may have been saved, and returns the reading that gave the most sound stacks and crashes.
func split(r io.Reader) (*splitter, error) {
	var l log
	best := newSplitter()
	if err := alongside(func(visit func(string) error) error { return l.read(r, visit) }, best.add); err != nil {
		return nil, err
	}
	if best.finish(); l.size > maxExport && best.damaged > best.sound {
		return nil, errDisordered
	}
	inOrder := func(entries []entry, s *splitter) *splitter {
		if s.sawFrame { // as one that is newest first does before any header
			if other := splitEntries(slices.Backward(entries)); other.sound > s.sound {
				return other
			}
		}
		return s
	}
	best = inOrder(l.entries, best)
	if column := csvColumn(l.entries); column != nil {
		if s := inOrder(column, splitEntries(slices.All(column))); s.sound+s.crashes > best.sound+best.crashes {
			best = s
		}
	}
	best.clipped = l.clipped
	return best, best.err
}

func splitEntries(entries iter.Seq2[int, entry]) *splitter {
	s := newSplitter()
	for _, e := range entries {
		if unwrap(e.text, e.source, 0, s.add) != nil {
			break
		}
	}
	s.finish()
	return s
}

// alongside has the lines taken on another goroutine, since getting them out of a log is half the work.
func alongside(give func(visit func(string) error) error, take func(string) error) error {
	const batchSize = 256 << 10
	batches, failed := make(chan []string, 2), make(chan error, 1)
	go func() {
		defer close(failed)
		for batch := range batches {
			for _, line := range batch {
				if err := take(line); err != nil {
					failed <- err
					return
				}
			}
		}
	}()
	var batch []string
	size := 0
	send := func() error {
		select {
		case batches <- batch:
			batch, size = make([]string, 0, len(batch)), 0
			return nil
		case err := <-failed:
			return err
		}
	}
	err := give(func(line string) error {
		if batch, size = append(batch, line), size+len(line)+overhead; size < batchSize {
			return nil
		}
		return send()
	})
	if err == nil {
		err = send()
	}
	close(batches)
	return cmp.Or(err, <-failed)
}

func (l *log) read(r io.Reader, visit func(string) error) error {
	text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), 64<<10)
	var line []byte
	for total := 0; ; {
		part, err := text.ReadSlice('\n')
		if total += len(part); total > MaxSize {
			return ErrTooLarge
		}
		if line = append(line, part[:min(len(part), maxLine-len(line))]...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if failed := l.addLine(string(line), visit); failed != nil || err != nil {
			return failed
		}
		line = line[:0]
	}
}

func (l *log) addLine(line string, visit func(string) error) error {
	l.clipped = l.clipped || len(line) == maxLine && (hasArray(line) || strings.Contains(line, "goroutine "))
	texts := listedEntries(line)
	if texts == nil {
		texts = []string{line}
	}
	for _, text := range texts {
		if l.size += len(text) + overhead; l.size <= maxExport {
			l.entries = append(l.entries, entry{text: text})
		} else {
			l.entries = nil
		}
		if err := unwrap(text, "", 0, visit); err != nil {
			return err
		}
	}
	return nil
}

// csvColumn returns the column of a table in which a stack begins, or nil if the lines are no such table.
func csvColumn(lines []entry) []entry {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.ReplaceAll(line.text, "\r", "\n"))
	}
	for _, separator := range ",;\t" {
		rows := func(yield func([]string, error) bool) {
			r := csv.NewReader(strings.NewReader(text.String()))
			r.Comma, r.FieldsPerRecord = separator, -1
			for {
				if row, err := r.Read(); errors.Is(err, io.EOF) || !yield(row, err) {
					return
				}
			}
		}
		for row, err := range rows {
			at := slices.IndexFunc(row, hasHeader)
			if err != nil || at == 0 && len(row) == 1 && !strings.Contains(row[0], "\n") {
				break
			} else if at >= 0 {
				return columnOf(rows, at, len(row))
			}
		}
	}
	return nil
}

func hasHeader(cell string) (found bool) {
	if strings.Contains(cell, "goroutine ") {
		_ = unwrap(cell, "", 0, func(line string) error { // which fails only if this does
			found = found || findHeader(line) >= 0
			return nil
		})
	}
	return found
}

// columnOf takes the first row of a width for the names of the columns.
func columnOf(rows iter.Seq2[[]string, error], at, width int) (column []entry) {
	var names []string
	for row, err := range rows {
		if err != nil || len(row) != width {
			continue
		}
		if names == nil {
			names = row
		}
		var source uint64
		for i, name := range names {
			if indexOfKey(sourceKeys, name) >= 0 {
				source = withSource(source, row[i])
			}
		}
		column = append(column, entry{sourceMark(source), row[at]})
	}
	return column
}
