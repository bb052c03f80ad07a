package resident

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/memory/offheap"
)

const mib = 1 << 20

func touch(b []byte) []byte {
	for i := 0; i < len(b); i += os.Getpagesize() {
		b[i] = 1
	}
	return b
}

func mapped(t testing.TB, fd, size, flags int) []byte {
	t.Helper()
	b, err := syscall.Mmap(fd, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, flags)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Munmap(b) })
	return b
}

func mustRead(t testing.TB) event.Resident {
	t.Helper()
	r, err := Read()
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// C's heap and threads' stacks need cgo, and are tested in e2e/heap.
func TestEachPartCountsItsOwnTouchedPages(t *testing.T) {
	if !Meaningful() {
		t.Skip("a sanitizer's shadow grows with every part")
	}
	const size, anonymous = 32 * mib, syscall.MAP_ANON | syscall.MAP_PRIVATE
	touch(mapped(t, -1, size, anonymous)) // so that the runtime's untouched tables hide nothing
	var kept []byte
	for _, c := range []struct {
		name                     string
		take                     func(*testing.T)
		anonymous, shared, files int64
	}{
		{"anonymous", func(t *testing.T) { touch(mapped(t, -1, 8*size, anonymous)[:size]) }, size, 0, 0},
		{"shared", func(t *testing.T) { touch(mapped(t, -1, size, syscall.MAP_ANON|syscall.MAP_SHARED)) }, 0, size, 0},
		{"a file", func(t *testing.T) {
			f, err := os.Create(filepath.Join(t.TempDir(), "data"))
			if err != nil || f.Truncate(size) != nil {
				t.Fatal(err)
			}
			defer f.Close()
			touch(mapped(t, int(f.Fd()), size, syscall.MAP_SHARED))
		}, 0, 0, size},
		{"Go's heap, untouched", func(*testing.T) { kept = make([]byte, size) }, 0, 0, 0},
		{"Go's heap, touched later", func(*testing.T) { touch(kept) }, 0, 0, 0},
		{"diagpipe's own", func(t *testing.T) {
			block := offheap.Alloc(2 * size)
			t.Cleanup(block.Free)
			touch(block.Bytes[:size])
		}, 0, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := mustRead(t)
			c.take(t)
			after := mustRead(t)
			named := func(r event.Resident) int64 { return r.MappedFiles + r.Shared - r.SharedUnnamed } // the folder may be in memory
			for _, off := range []int64{
				after.Anonymous - before.Anonymous - c.anonymous, after.SharedUnnamed - before.SharedUnnamed - c.shared,
				named(after) - named(before) - c.files, after.CHeap - before.CHeap, after.ThreadStacks - before.ThreadStacks,
			} {
				if max(off, -off) > 4*mib {
					t.Fatalf("from %+v\nto %+v", before, after)
				}
			}
		})
	}
	runtime.KeepAlive(kept)
}

func TestAnArenaThatGrowsDuringAReadingIsStillCs(t *testing.T) {
	room := mapped(t, -1, 2*arenaSize, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	start := uint64(uintptr(unsafe.Pointer(&room[0])))
	skip := -start % arenaSize
	arena := touch(room[skip:][:8*mib])
	for i, word := range []uint64{start + skip + 48, 0, 9 * mib, 9 * mib} {
		binary.NativeEndian.PutUint64(arena[8*i:], word)
	}
	s := openSpace("/proc/self/")
	defer s.close()
	if s.hasLibc = true; s.pagemap == nil || s.mem == nil {
		t.Skip("this process may not read its own pages")
	}
	if s.findMallocs(mapping{from: start + skip, to: start + skip + 8*mib}); s.found.CHeap != 8*mib {
		t.Errorf("C's heap has %d bytes", s.found.CHeap)
	}
}

func TestMallocsAreFoundPastOtherMappingsBetweenThem(t *testing.T) {
	room := touch(mapped(t, -1, 12*mib, syscall.MAP_ANON|syscall.MAP_PRIVATE))
	for _, at := range []int{768 << 10, 3 * mib, 10 * mib} {
		binary.NativeEndian.PutUint64(room[at:], 0)
		binary.NativeEndian.PutUint64(room[at+8:], mib|2)
	}
	s := openSpace("/proc/self/")
	defer s.close()
	if s.hasLibc = true; s.pagemap == nil || s.mem == nil {
		t.Skip("this process may not read its own pages")
	}
	start := uint64(uintptr(unsafe.Pointer(&room[0])))
	if s.findMallocs(mapping{from: start, to: start + 12*mib}); s.found.CHeap != 3*mib {
		t.Errorf("C's heap has %d bytes", s.found.CHeap)
	}
}

func TestWithoutPagemapItEstimates(t *testing.T) {
	proc := t.TempDir() + "/"
	if _, err := read(proc); err == nil {
		t.Error("there is a reading with no status")
	}
	for _, name := range []string{"status", "maps"} {
		if err := os.Symlink("/proc/self/"+name, proc+name); err != nil {
			t.Fatal(err)
		}
	}
	if r, err := read(proc); err != nil || !r.Estimated || r.MappedFiles == 0 {
		t.Errorf("%+v, %v", r, err)
	}
}

// BenchmarkStall gives the longest that the host's mmap and munmap took while 3 GB were read, and while a CPU was merely busy.
// The memory is on Go's heap, where every page is counted.
func BenchmarkStall(b *testing.B) {
	var heap [][]byte
	for range 3 << 10 {
		heap = append(heap, touch(make([]byte, mib)))
	}
	runtime.GC()
	busy := func() {
		for began := time.Now(); time.Since(began) < 50*time.Millisecond; {
		}
	}
	for name, work := range map[string]func(){"reading": func() { mustRead(b) }, "busy": busy} {
		b.Run(name, func(b *testing.B) {
			var done atomic.Bool
			var host sync.WaitGroup
			var longest time.Duration
			host.Go(func() {
				for ; !done.Load(); time.Sleep(100 * time.Microsecond) {
					began := time.Now()
					offheap.Alloc(64 << 10).Free()
					longest = max(longest, time.Since(began))
				}
			})
			for b.Loop() {
				work()
			}
			done.Store(true)
			host.Wait()
			b.ReportMetric(longest.Seconds()*1000, "max-mmap-ms")
		})
	}
	runtime.KeepAlive(heap)
}
