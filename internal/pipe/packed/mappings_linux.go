package packed

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// rereadAfter spaces the readings of the process's map. An address that is in no mapping
// may be in a library that was loaded since, but more often it is garbage from a walk.
const rereadAfter = time.Second

var mappings struct {
	sync.Mutex
	list []*event.Mapping
	read time.Time
}

// mappingOf returns the executable mapping that holds pc, or nil.
func mappingOf(pc uintptr) *event.Mapping {
	mappings.Lock()
	defer mappings.Unlock()
	if m := findMapping(mappings.list, pc); m != nil || time.Since(mappings.read) < rereadAfter {
		return m
	}
	mappings.read = time.Now()
	file, err := os.Open("/proc/self/maps")
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	list := parseMappings(file)
	if m := findMapping(list, reflect.ValueOf(runtime.GC).Pointer()); m != nil {
		m.Main = true
	}
	for i, m := range list {
		if old := findMapping(mappings.list, uintptr(m.Start)); old != nil && old.Start == m.Start && old.Limit == m.Limit {
			list[i] = old
		} else if name, replaced := strings.CutSuffix(m.File, " (deleted)"); replaced {
			m.File = name // whatever is there now has another build id
		} else if strings.HasPrefix(name, "/") {
			m.BuildID = buildID(name)
		}
	}
	mappings.list = list
	return findMapping(list, pc)
}

func findMapping(list []*event.Mapping, pc uintptr) *event.Mapping {
	if i := slices.IndexFunc(list, func(m *event.Mapping) bool { return m.Start <= uint64(pc) && uint64(pc) < m.Limit }); i >= 0 {
		return list[i]
	}
	return nil
}

// parseMappings returns the lines of a maps file that are executable and have a name.
// A line is "start-limit permissions offset device inode name".
func parseMappings(maps io.Reader) (list []*event.Mapping) {
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		if !bytes.Contains(lines.Bytes(), []byte("xp ")) {
			continue
		}
		var m event.Mapping
		fields := strings.SplitN(lines.Text(), " ", 6)
		if len(fields) < 6 || !strings.Contains(fields[1], "x") {
			continue
		}
		_, err := fmt.Sscanf(fields[0]+" "+fields[2], "%x-%x %x", &m.Start, &m.Limit, &m.Offset)
		if m.File = strings.TrimLeft(fields[5], " "); err == nil && m.File != "" {
			list = append(list, &m)
		}
	}
	return list
}

// buildID returns the GNU build id of an ELF file, by which pprof finds its symbols, or "".
// Linkers put that note just after the headers.
func buildID(name string) string {
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, 8<<10)
	n, _ := io.ReadFull(file, head)
	return findBuildID(head[:n])
}

// findBuildID looks for a note: the sizes of its name and its value, its type, and those two.
func findBuildID(head []byte) string {
	const buildIDType = 3
	before, value, _ := bytes.Cut(head, append(binary.NativeEndian.AppendUint32(nil, buildIDType), "GNU\x00"...))
	if len(before) < 4 {
		return ""
	}
	if size := binary.NativeEndian.Uint32(before[len(before)-4:]); uint64(size) <= uint64(len(value)) {
		return hex.EncodeToString(value[:size])
	}
	return ""
}
