package capture

import (
	"bytes"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/diagpipe/diagpipe/internal/store/file"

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
	pieces  [][]byte
	ends    []int64 // the offset after each piece
	account *memory.Account
	users   atomic.Int32 // the shelf, and each open that has not been closed
}

func (f *memoryFile) Write(b []byte) (int, error) {
	if !f.account.Reserve(int64(len(b))) {
		return 0, fault.Limit.Errorf("the capture does not fit in the server's memory limit; set a capture folder (DIAG_CAPTURE_DIR), or delete sessions and captures")
	}
	f.size += int64(len(b))
	f.pieces, f.ends = append(f.pieces, bytes.Clone(b)), append(f.ends, f.size)
	return len(b), nil
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (n int, err error) {
	for i, _ := slices.BinarySearch(f.ends, offset+1); n < len(p); i++ {
		if i == len(f.pieces) {
			return n, io.EOF
		}
		left := int(f.ends[i]-offset) - n
		n += copy(p[n:], f.pieces[i][len(f.pieces[i])-left:])
	}
	return n, nil
}

// Close ends one use of the file. The last gives its memory back.
func (f *memoryFile) Close() error {
	if f.users.Add(-1) == 0 {
		f.account.Close()
	}
	return nil
}

func (m *memoryShelf) put(id string, write func(io.Writer) error) error {
	f := &memoryFile{item: item{id: id}, account: memory.NewAccount(m.budget, 0)}
	f.users.Store(1)
	if err := write(f); err != nil {
		f.account.Close()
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

func (m *memoryShelf) open(id string) (file.Data, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[id]
	if f == nil {
		return nil, fs.ErrNotExist
	}
	f.users.Add(1)
	return f, nil
}

func (m *memoryShelf) remove(id string) error {
	m.mu.Lock()
	f := m.files[id]
	delete(m.files, id)
	m.mu.Unlock()
	if f == nil {
		return fs.ErrNotExist
	}
	return f.Close()
}
