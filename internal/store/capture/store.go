package capture

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/store/file"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/parse"
)

// DefaultQuota is what the captures in a folder may take together.
const DefaultQuota = 1 << 30

// maxCaptures bounds the list, which a quota alone would not for tiny captures.
const maxCaptures = 1000

// writerTables bounds the tables of a file that the server writes for itself. Larger
// ones would only make the file a little smaller, and each reader needs as much again.
const writerTables = 4 << 20

// Store holds one server's captures. It is safe for concurrent use.
type Store struct {
	// OnSave, if set before the first Save, is told of each new capture. It must not block.
	OnSave func(id string)

	shelf shelf
	// The tables of a file that is being written, and of one that is being read.
	writing, reading memory.Budget
	storage          string
	dir              string
	quota            int64

	trimming sync.Mutex

	mu        sync.Mutex
	described map[item]Capture // headers already read
}

// shelf is where the bytes lie. A missing item is fs.ErrNotExist.
type shelf interface {
	// put makes an item of what write writes: all of it, or on any error nothing.
	put(id string, write func(io.Writer) error) error
	list() ([]item, error)
	open(id string) (file.Data, error)
	remove(id string) error
}

type item struct {
	id    string
	size  int64
	saved int64 // Unix nanoseconds
}

// InFolder returns a store that keeps captures in dir, which it makes when it
// first needs it. A quota of 0 is the default. The tables that writing and reading
// take are charged to limit.
func InFolder(limit *memory.Limit, dir string, quota int64) *Store {
	f := newFolder(dir)
	return &Store{shelf: f, writing: limit.Caches(), reading: limit.Reads(), storage: "disk", dir: f.dir, quota: cmp.Or(quota, DefaultQuota)}
}

// InMemory returns a store that keeps captures in memory, charged to budget.
// The tables that writing and reading take are charged to limit.
func InMemory(limit *memory.Limit, budget memory.Budget, quota int64) *Store {
	return &Store{shelf: &memoryShelf{budget: budget}, writing: limit.Caches(), reading: limit.Reads(), storage: "memory", quota: quota}
}

// Save stores all of src as a new capture, and returns its id. Unless written is nil,
// it is kept at the size of the file so far, so that src can end within [Store.Quota].
func (s *Store) Save(cause Cause, src event.Reader, written *int64) (id string, err error) {
	id = NewID(cause.Time)
	tables := memory.NewAccount(s.writing, writerTables)
	defer tables.Close()
	err = s.shelf.put(id, func(w io.Writer) error {
		return nettrace.WriteWith(&quotaWriter{w: w, quota: s.quota, written: cmp.Or(written, new(int64))}, src, nettrace.Options{Tags: cause.tags(), Memory: tables})
	})
	if err != nil {
		return "", err
	}
	if s.trim(id); s.OnSave != nil {
		s.OnSave(id)
	}
	return id, nil
}

// Quota returns what the captures may take together, and so the most that one may.
func (s *Store) Quota() int64 { return s.quota }

// IsInMemory reports whether captures are charged to the memory limit.
func (s *Store) IsInMemory() bool { return s.dir == "" }

// quotaWriter refuses a capture that could not fit even alone.
type quotaWriter struct {
	w       io.Writer
	quota   int64
	written *int64
}

func (q *quotaWriter) Write(b []byte) (int, error) {
	if *q.written += int64(len(b)); *q.written > q.quota {
		return 0, fault.TooLarge.Errorf("the capture is larger than the quota of %s for all captures; "+
			"shorten before and after, record fewer providers, or raise the quota", parse.FormatSize(q.quota))
	}
	return q.w.Write(b)
}

// trim removes the oldest captures, but never keep, until the rest fit.
func (s *Store) trim(keep string) {
	s.trimming.Lock()
	defer s.trimming.Unlock()
	items, _ := s.shelf.list() // List reports a folder that cannot be read
	slices.SortFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(a.saved, b.saved), cmp.Compare(a.id, b.id)) })
	var used int64
	for _, it := range items {
		used += it.size
	}
	count := len(items)
	for _, it := range items {
		if used <= s.quota && count <= maxCaptures {
			return
		}
		if it.id == keep {
			continue
		}
		// Another process may have been quicker, which frees the room just as well.
		if err := s.shelf.remove(it.id); err == nil || errors.Is(err, fs.ErrNotExist) {
			used, count = used-it.size, count-1
		}
	}
}

// Listing is the answer to GET /captures.
type Listing struct {
	Captures   []Capture `json:"captures"` // newest first
	Storage    string    `json:"storage"`  // "disk" or "memory"
	Dir        string    `json:"dir,omitempty"`
	UsedBytes  int64     `json:"usedBytes"`
	QuotaBytes int64     `json:"quotaBytes"`
	DeathBytes int64     `json:"deathBytes,omitempty"` // in the black box's folder, outside the quota
	Error      string    `json:"error,omitempty"`      // why the folder cannot be read
}

// List describes every capture, including those of earlier processes.
func (s *Store) List() Listing {
	list := Listing{Captures: []Capture{}, Storage: s.storage, Dir: s.dir, QuotaBytes: s.quota}
	items, err := s.shelf.list()
	if err != nil {
		list.Error = err.Error()
	}
	s.mu.Lock()
	known := s.described
	s.mu.Unlock()

	described := make(map[item]Capture, len(items))
	for _, it := range items {
		c, ok := known[it]
		if !ok || c.Error != "" {
			c = s.describe(it)
		}
		described[it] = c
		list.Captures = append(list.Captures, c)
		list.UsedBytes += it.size
	}
	s.mu.Lock()
	s.described = described
	s.mu.Unlock()
	slices.SortFunc(list.Captures, func(a, b Capture) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	return list
}

// describe reads a capture's header. One that cannot be read is still listed,
// since it takes room and can be deleted.
func (s *Store) describe(it item) Capture {
	c := Capture{ID: it.id, Bytes: it.size, Storage: s.storage}
	c.Time, _ = parseID(it.id)
	if s.dir != "" {
		c.File = it.id + extension
	}
	f, err := s.shelf.open(it.id)
	if err != nil {
		c.Error = err.Error()
		return c
	}
	defer f.Close()
	r, err := nettrace.NewReader(io.NewSectionReader(f, 0, it.size))
	if err != nil {
		c.Error = err.Error()
		return c
	}
	c.describe(r)
	// The header has the end that was planned. A capture may have had to stop sooner.
	if it.saved < c.To.UnixNano() {
		c.To = time.Unix(0, max(it.saved, c.Time.UnixNano()+1)).UTC()
	}
	return c
}

// Get describes one capture.
func (s *Store) Get(id string) (Capture, error) {
	list := s.List()
	if i := slices.IndexFunc(list.Captures, func(c Capture) bool { return c.ID == id }); i >= 0 {
		return list.Captures[i], nil
	}
	if list.Error != "" {
		return Capture{}, errors.New(list.Error)
	}
	return Capture{}, notFound(id)
}

// Open returns a capture, which must be closed. Until then it can be read, even if it is
// deleted or makes room for a newer one.
func (s *Store) Open(id string) (*file.Source, error) {
	if !IsID(id) {
		return nil, notFound(id)
	}
	f, err := s.shelf.open(id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(id)
	}
	if err != nil {
		return nil, err
	}
	return file.New("capture "+id, f, s.reading), nil
}

// Delete removes a capture.
func (s *Store) Delete(id string) error {
	if !IsID(id) {
		return notFound(id)
	}
	err := s.shelf.remove(id)
	if errors.Is(err, fs.ErrNotExist) {
		return notFound(id)
	}
	return err
}

// Close frees the captures that are in memory. Those in a folder stay.
func (s *Store) Close() {
	if m, ok := s.shelf.(*memoryShelf); ok {
		items, _ := m.list()
		for _, it := range items {
			_ = m.remove(it.id) // if it is gone already, so much the better
		}
	}
}

func notFound(id string) error {
	return fault.NotFound.Errorf("there is no capture %s; it may have been deleted, or have made room for newer ones. GET /captures lists them", parse.Quote(id))
}
