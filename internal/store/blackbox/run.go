package blackbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/death"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

// Run is the recording of one process, as it stood when it was opened. It implements
// [event.Source], and stays readable until Close even if its files are removed. Its Death is
// nil while the process lives; otherwise that is also its last event.
type Run struct {
	capture.Capture
	dir       string
	budget    memory.Budget
	info      event.Info
	segments  []segment // oldest first
	verdict   verdict
	judged    bool   // the verdict was read from death.json
	crashText string // what is to be kept of it, if the run was not judged
}

// segment is one file of the ring.
type segment struct {
	file *os.File
	size int64
}

// verdict is the content of death.json. A living run has one with no Death.
type verdict struct {
	Death *death.Death `json:"death"`
	// InFlight has more of the requests than Death, and more of each.
	InFlight []flight `json:"inFlight,omitempty"`
	Total    int      `json:"inFlightTotal"`
	// LastLines has what was logged after the ring's last write.
	LastLines []lastLine `json:"lastLines,omitempty"`
}

type flight struct {
	ID          uint64 `json:"id"`
	Start       int64  `json:"start"`
	Method      string `json:"method,omitempty"`
	Route       string `json:"route,omitempty"`
	Path        string `json:"path,omitempty"`
	System      string `json:"system,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
	Stream      bool   `json:"stream,omitempty"`
}

// Runs opens the runs in a black box's folder, living and dead, newest first. It changes
// nothing. Each must be closed. Readings charge their tables to budget, which may be nil.
func Runs(folder string, budget memory.Budget) ([]*Run, error) {
	return openRuns(folder, budget, true)
}

func openRuns(folder string, budget memory.Budget, living bool) (runs []*Run, err error) {
	ids, err := runIDs(folder)
	if err != nil {
		return nil, err
	}
	var refused error
	for _, id := range ids {
		run, err := openRun(filepath.Join(folder, id), budget, living)
		if err == nil {
			runs = append(runs, run)
		} else if errors.Is(err, fs.ErrPermission) {
			refused = fmt.Errorf("%w; a black box's files are private to the user that wrote them", err)
		}
	}
	if len(runs) == 0 {
		return nil, refused
	}
	slices.SortStableFunc(runs, func(a, b *Run) int { return b.Time.Compare(a.Time) })
	return runs, nil
}

// errNoDeath is for a run that is over, though its process did not die: it was closed beside a
// panic that did not end it, or it replaced its program.
var errNoDeath = errors.New("the run ended without a death")

// openRun fails with fs.ErrNotExist for a directory that is no run, and for a run whose process
// lives unless living is set.
func openRun(dir string, budget memory.Budget, living bool) (*Run, error) {
	r := &Run{dir: dir, budget: budget}
	r.judged = readJSON(filepath.Join(dir, deathFile), &r.verdict) && r.verdict.Death != nil
	// The lock comes before run.json, which a Close removes while it still has the lock.
	alive := !r.judged && isLocked(filepath.Join(dir, lockFile))
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var m manifest
	if alive && !living || !readJSON(filepath.Join(dir, manifestFile), &m) {
		return nil, fs.ErrNotExist
	}
	r.openSegments(entries)
	r.readHeaders(&m)
	last := m.Started
	if r.judged {
		r.verdict.Death.MaskSecrets()
	} else if r.verdict, last = r.examine(&m, alive); !alive && r.verdict.Death == nil {
		r.Close()
		return nil, errNoDeath
	}
	r.describe(last)
	return r, nil
}

func (r *Run) openSegments(entries []fs.DirEntry) {
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), segmentExt) })
	slices.SortStableFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(len(a.Name()), len(b.Name())) })
	for _, e := range entries {
		// One that has gone meanwhile reads as a loss.
		if f, info, err := openRegular(filepath.Join(r.dir, e.Name())); err == nil {
			r.segments, r.Bytes = append(r.segments, segment{f, info.Size()}), r.Bytes+info.Size()
		}
	}
}

func (s segment) read(ctx context.Context, tables *memory.Account) (*file.Reader, error) {
	return file.NewReader(ctx, s.file.Name(), io.NewSectionReader(s.file, 0, s.size), file.Options{Salvage: true, Memory: tables})
}

// readHeaders describes the recording by the oldest file that has a header.
func (r *Run) readHeaders(m *manifest) {
	r.info = event.Info{Name: sessionName, Start: m.Started.UnixNano()}
	for _, s := range r.segments {
		if reader, err := s.read(context.Background(), nil); err == nil && reader.Info().Start != 0 {
			r.info = reader.Info()
			break
		}
	}
	r.info.Process = m.Process
}

func (r *Run) describe(last time.Time) {
	r.Name = "running"
	if r.Death = r.verdict.Death; r.Death != nil {
		r.Name, last = "death", r.Death.Time
	}
	r.info.End = max(last.UnixNano()+1, r.info.Start)
	r.ID, r.Time, r.Storage, r.File = filepath.Base(r.dir), last.UTC(), "disk", filepath.Base(r.dir)
	r.From, r.To = time.Unix(0, r.info.Start).UTC(), time.Unix(0, r.info.End).UTC()
	r.Providers, r.Process, r.Notes = r.info.Providers, r.info.Process, event.Texts(r.info.Notes)
}

// Close releases the run's files. Readings that are under way may then fail.
func (r *Run) Close() {
	for _, s := range r.segments {
		_ = s.file.Close() // it was only read
	}
}
