// Package fileset opens the recordings that a user names on the command line: files, folders
// of them, and black boxes. It only ever reads, so the folder of a running service is safe to open.
package fileset

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/store/capture"
	"github.com/diagpipe/diagpipe/internal/store/file"
)

const extension = ".nettrace"

// Recording is one recording of a set, described as a capture is.
type Recording struct {
	capture.Capture
	// Source is nil if Error says why the recording cannot be read.
	Source event.Source
	// Stored, if set, returns the one NetTrace file that the recording is.
	Stored func() io.Reader
}

// rank puts a folder's deaths first, since a process that has restarted since has little to say.
func (r *Recording) rank() int {
	if r.Death != nil {
		return 0
	}
	return 1
}

// Set is a list of open recordings. Its zero value is empty. Once it has been filled it
// is safe for concurrent use.
type Set struct {
	// Budget, if set, is charged for the tables of each reading.
	Budget memory.Budget
	// Indexed, if set before any file is added, suits a set whose ranges are read many times.
	Indexed bool
	// Recordings are in the order in which they were added, and a folder's deaths and then its newest first.
	Recordings []Recording

	closers []func()
}

// Add adds a file, or all the recordings in a folder.
func (s *Set) Add(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return s.addFolder(path)
	}
	r, err := s.open(path)
	if err == nil {
		s.add(r)
	}
	return err
}

// AddStream adds what can be read only once, by keeping a copy.
func (s *Set) AddStream(name string, stream io.Reader) error {
	src, err := file.Load(name, stream)
	if err != nil {
		return err
	}
	r, err := s.describe(name, src)
	if err == nil {
		s.add(r)
	}
	return err
}

// addFolder lists a file that cannot be read along with the rest, as a server would.
func (s *Set) addFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	found, err := s.openRuns(dir)
	if err != nil {
		return err
	}
	if len(found) > 0 && found[0].File == dir {
		entries = nil // dir is one run, and its files are that run's parts
	}
	for _, e := range entries {
		// A partial file is a capture that is being written, or whose process was killed.
		partial := strings.HasPrefix(e.Name(), ".") && strings.HasSuffix(e.Name(), ".partial")
		if !e.Type().IsRegular() || !partial && !strings.HasSuffix(e.Name(), extension) {
			continue
		}
		path := filepath.Join(dir, e.Name())
		r, err := s.open(path)
		if err != nil {
			r.Capture = capture.Capture{ID: idFor(path), Storage: "disk", File: path, Error: err.Error()}
		}
		found = append(found, r)
	}
	slices.SortStableFunc(found, func(a, b Recording) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), b.Time.Compare(a.Time))
	})
	if len(found) == 0 {
		return fault.NotFound.Errorf("%s holds no recording: no file named *%s, and no run of a black box, where a process that closed cleanly leaves none", dir, extension)
	}
	if found[0].Source == nil {
		return errors.New(found[0].Error)
	}
	for _, r := range found {
		s.add(r)
	}
	return nil
}

func (s *Set) open(path string) (Recording, error) {
	src, err := file.Open(path, s.Budget)
	if err != nil {
		return Recording{}, err
	}
	return s.describe(path, src)
}

// describe also takes on the closing of src.
func (s *Set) describe(path string, src *file.Source) (Recording, error) {
	if s.Indexed {
		s.closers = append(s.closers, src.Index())
	}
	s.closers = append(s.closers, src.Close)
	info, size, err := src.Skim()
	if err != nil {
		return Recording{}, err
	}
	header, err := nettrace.NewReader(src.Bytes())
	if err != nil {
		return Recording{}, fmt.Errorf("%s: %w", path, err)
	}
	c := capture.Describe(header)
	c.ID, c.Bytes, c.Storage, c.File = idFor(path), size, "disk", path
	c.From, c.To = time.Unix(0, info.Start).UTC(), time.Unix(0, max(info.Start, info.End)).UTC()
	c.Name, c.Notes = cmp.Or(c.Name, filepath.Base(path)), event.Texts(info.Notes)
	if c.Time.IsZero() {
		c.Time = c.From
	}
	return Recording{Capture: c, Source: src, Stored: src.Bytes}, nil
}

var notForIDs = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// idFor makes a file's name safe for a URL and a header. A capture keeps its id.
func idFor(path string) string {
	name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), extension), ".partial")
	return cmp.Or(strings.Trim(notForIDs.ReplaceAllString(name, "-"), "-"), "recording")
}

// add numbers a recording whose id is taken.
func (s *Set) add(r Recording) {
	for n, id := 2, r.ID; s.Find(r.ID) != nil; n++ {
		r.ID = fmt.Sprintf("%s-%d", id, n)
	}
	s.Recordings = append(s.Recordings, r)
}

// Find returns the recording with an id, or nil.
func (s *Set) Find(id string) *Recording {
	if i := slices.IndexFunc(s.Recordings, func(r Recording) bool { return r.ID == id }); i >= 0 {
		return &s.Recordings[i]
	}
	return nil
}

// Listing describes the set as a server does its captures.
func (s *Set) Listing() capture.Listing {
	list := capture.Listing{Storage: "disk"}
	for _, r := range s.Recordings {
		list.Captures = append(list.Captures, r.Capture)
		list.UsedBytes += r.Bytes
	}
	return list
}

// Close releases the files.
func (s *Set) Close() {
	for _, release := range s.closers {
		release()
	}
}
