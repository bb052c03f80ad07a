package capture

import (
	"bytes"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// memoryShelf is the shelf of a server with no capture folder.
type memoryShelf struct {
	budget memory.Budget

	mu    sync.Mutex
	files map[string]*memoryFile
}

// memoryFile is a capture in the pieces that it was written in, so that it takes
// what it is charged and no more. It never changes once it is on the shelf.
type memoryFile struct {
	item
	pieces [][]byte
	budget memory.Budget
}

func (f *memoryFile) Write(b []byte) (int, error) {
	if !f.budget.Reserve(int64(len(b))) {
		return 0, fault.Limit.Errorf("the capture does not fit in the server's memory limit; set a capture folder (DIAG_CAPTURE_DIR), or delete sessions and captures")
	}
	f.pieces = append(f.pieces, bytes.Clone(b))
	f.size += int64(len(b))
	return len(b), nil
}

func (m *memoryShelf) put(id string, write func(io.Writer) error) error {
	f := &memoryFile{item: item{id: id}, budget: m.budget}
	if err := write(f); err != nil {
		m.budget.Release(f.size)
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files == nil {
		m.files = map[string]*memoryFile{}
	}
	f.saved, m.files[id] = time.Now().UnixNano(), f
	return nil
}

func (m *memoryShelf) list() (items []item, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range m.files {
		items = append(items, f.item)
	}
	return items, nil
}

func (m *memoryShelf) open(id string) (io.ReadCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[id]
	if f == nil {
		return nil, fs.ErrNotExist
	}
	readers := make([]io.Reader, len(f.pieces))
	for i, piece := range f.pieces {
		readers[i] = bytes.NewReader(piece)
	}
	return io.NopCloser(io.MultiReader(readers...)), nil
}

func (m *memoryShelf) remove(id string) error {
	m.mu.Lock()
	f := m.files[id]
	delete(m.files, id)
	m.mu.Unlock()
	if f == nil {
		return fs.ErrNotExist
	}
	m.budget.Release(f.size)
	return nil
}
