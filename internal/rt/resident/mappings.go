package resident

import (
	"bufio"
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"time"
	"unique"
	"unsafe"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/secret"
)

const (
	// arenaSize is the size and the alignment of the heaps that glibc makes for threads.
	arenaSize = 64 << 20
	// A thread's stack lies directly above a guard that cannot be touched.
	maxGuard, maxStack = 64 << 10, 64 << 20

	// firstGap is how far into a mapping the first of malloc's is looked for, and maxGap how far past one
	// the next is. The runtime's tables, of 256 KiB at a time, and the program's own mappings come between them.
	firstGap, maxGap = 1280 << 10, 8 << 20
	// maxProbes bounds the headers that one reading looks for. Past it, they count as anonymous.
	maxProbes = 50_000
	// maxShared is the largest shared mapping whose pages are counted.
	maxShared = 64 << 30
	maxPaths  = 1000

	// maxStretch is how long reads may follow each other with no pause.
	maxStretch = 500 * time.Microsecond
)

// space is one reading of the address space.
type space struct {
	pagemap, mem *os.File // nil if they cannot be opened
	pageSize     uint64
	ours         map[uintptr]int
	entries      [32 << 10]byte
	paused       time.Time

	found  event.Resident
	goHeap int64

	hasLibc    bool
	probesLeft int
	paths      map[string]int64 // how often each file is mapped
	// run is the adjoining anonymous mappings up to the last one read.
	run []mapping
}

type mapping struct {
	from, to uint64
	access   string // as in "rw-p"
	name     string
}

func (m mapping) size() uint64 { return m.to - m.from }

func (s *space) close() {
	_ = s.pagemap.Close()
	_ = s.mem.Close()
}

// readAt reads pagemap or mem, which take the lock on the address space. Each hold is brief, but the kernel lets
// a reader take the lock again while the host's mmap is still waking, and that can go on for over 10 ms.
func (s *space) readAt(f *os.File, b []byte, offset uint64) (int, error) {
	if time.Since(s.paused) > maxStretch {
		pause()
		s.paused = time.Now()
	}
	return f.ReadAt(b, int64(offset))
}

// heapObject is on Go's heap, since it is made at run time and a global points to it.
var heapObject = make(chan struct{})

func (s *space) survey(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	lines := bufio.NewScanner(f)
	for lines.Scan() {
		// There may be 65,000 lines, so only the texts that are kept are copied.
		s.add(parseMapping(unsafe.String(unsafe.SliceData(lines.Bytes()), len(lines.Bytes()))))
	}
	s.endRun()
	s.found.MostMapped = secret.Path(s.found.MostMapped)
	return lines.Err()
}

func parseMapping(line string) mapping {
	var fields [5]string // the range, access, offset, device and inode
	for i := range fields {
		fields[i], line, _ = strings.Cut(line, " ")
	}
	from, to, _ := strings.Cut(fields[0], "-")
	m := mapping{access: fields[1], name: strings.TrimLeft(line, " ")}
	m.from, _ = strconv.ParseUint(from, 16, 64)
	m.to, _ = strconv.ParseUint(to, 16, 64)
	return m
}

func (s *space) add(m mapping) {
	switch {
	case m.name == "", strings.HasPrefix(m.name, "[anon:"):
		if n := len(s.run); n > 0 && s.run[n-1].to != m.from {
			s.endRun()
		}
		m.access, m.name = unique.Make(m.access).Value(), unique.Make(m.name).Value()
		s.run = append(s.run, m)
	case m.name == "[heap]":
		s.hasLibc = true
		s.found.CHeap += s.resident(m.from, m.to)
	case m.name == "[stack]":
		s.found.ThreadStacks += s.resident(m.from, m.to)
	case strings.HasPrefix(m.name, "/dev/zero"), strings.HasPrefix(m.name, "/memfd:"), strings.HasPrefix(m.name, "/SYSV"), strings.HasPrefix(m.name, "[anon_shmem:"):
		if strings.HasSuffix(m.access, "s") && m.size() <= maxShared {
			s.found.SharedUnnamed += s.resident(m.from, m.to)
		}
	case m.name[0] == '/':
		if s.found.FileMappings++; len(s.paths) < maxPaths || s.paths[m.name] > 0 {
			m.name = unique.Make(m.name).Value()
			if s.paths[m.name]++; s.paths[m.name] > s.paths[s.found.MostMapped] {
				s.found.MostMapped = m.name
			}
		}
	}
}

// endRun sorts out a run. Go's heap is a run to itself, far from all others, with what it has reserved.
func (s *space) endRun() {
	run := s.run
	if s.run = s.run[:0]; len(run) == 0 {
		return
	}
	object := uint64(*(*uintptr)(unsafe.Pointer(&heapObject)))
	isGo := run[0].from <= object && object < run[len(run)-1].to
	for i, m := range run {
		switch guarded := i > 0 && run[i-1].access == "---p" && run[i-1].size() <= maxGuard; {
		case !strings.HasPrefix(m.access, "rw"):
		case isGo, m.name == "[anon: Go: heap]":
			s.goHeap += s.resident(m.from, m.to)
		case strings.HasPrefix(m.name, "[anon: Go:"):
		case guarded && m.size() <= maxStack && s.mallocSize(m.from, m.to) == 0:
			s.found.ThreadStacks += s.resident(m.from, m.to)
		default:
			s.findMallocs(m)
		}
	}
}

// findMallocs counts the parts of a mapping that are malloc's. The kernel lists adjoining mappings as one.
func (s *space) findMallocs(m mapping) {
	// Each stretch of adjoining ones is counted in one go.
	from, to := m.from, m.from
	for at, gap := m.from, uint64(maxGap-firstGap); at < m.to && gap <= maxGap && s.hasLibc && s.probesLeft > 0; {
		if size := uint64(s.ours[uintptr(at)]); size > 0 {
			at += (size + s.pageSize - 1) / s.pageSize * s.pageSize
		} else if size = s.mallocSize(at, m.to); size > 0 {
			if at != to {
				s.found.CHeap += s.resident(from, to)
				from = at
			}
			at, to, gap = at+size, at+size, 0
		} else {
			at, gap = at+s.pageSize, gap+s.pageSize
		}
	}
	s.found.CHeap += s.resident(from, to)
}

// mallocSize returns the size of the mapping that glibc's malloc made at an address, or 0 if it made none
// that fits before an end. It reads through the kernel, so the mapping may have gone meanwhile.
func (s *space) mallocSize(at, end uint64) uint64 {
	const isMapped = 2 // a flag in a block's size
	header := s.entries[:32]
	if s.probesLeft--; !s.hasLibc || s.probesLeft < 0 {
		return 0
	}
	if _, err := s.readAt(s.mem, header, at); err != nil {
		return 0
	}
	word := func(i int) uint64 { return binary.NativeEndian.Uint64(header[8*i:]) }
	// A large block has a mapping to itself, and begins with 0 and its size.
	if word(0) == 0 && word(1)%s.pageSize == isMapped && word(1)-isMapped <= end-at {
		return word(1) - isMapped
	}
	// A thread's heap begins with its arena, the heap before it, its size in use, and its size that can be written.
	if used, writable := word(2), word(3); at%arenaSize == 0 && word(0) != 0 && word(1)%arenaSize == 0 &&
		0 < used && used <= writable && writable <= arenaSize && writable%s.pageSize == 0 {
		return min(writable, end-at) // it may have grown since its mapping was listed
	}
	return 0
}

// resident returns the bytes of a range that are in memory.
func (s *space) resident(from, to uint64) (bytes int64) {
	const entrySize, presentBit = 8, 63
	for page, end := from/s.pageSize, (to+s.pageSize-1)/s.pageSize; page < end; {
		n, _ := s.readAt(s.pagemap, s.entries[:min((end-page)*entrySize, uint64(len(s.entries)))], page*entrySize)
		if n < entrySize {
			break
		}
		for i := 0; i+entrySize <= n; i += entrySize {
			bytes += int64(binary.NativeEndian.Uint64(s.entries[i:]) >> presentBit * s.pageSize)
		}
		page += uint64(n / entrySize)
	}
	return bytes
}
