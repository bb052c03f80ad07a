package blackbox

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/store/capture"
)

const (
	// The ring reaches ringTime back, unless that takes more than ringBytes.
	ringTime  = time.Minute
	ringBytes = 38_000_000

	fileTime      = 10 * time.Second
	mostFileBytes = 3 << 20
	// After a failure files are smaller, so that a nearly full disk still holds a few.
	leastFileBytes = 64 << 10
	// The writer's tables are held for good, so they leave most of the caches' room to others.
	mostTableBytes = 2 << 20
	tableShare     = 16 // of the memory limit
)

// ring writes a run's rolling files. One goroutine uses it.
type ring struct {
	dir       string
	limit     *memory.Limit
	made      int
	files     []ringFile // the finished ones, oldest first
	fileBytes int64      // the size at which a file is finished
}

type ringFile struct {
	path  string
	size  int64
	ended time.Time
}

// sparing is what the ring writes through. Tests replace it, to make a disk full or slow.
var sparing = capture.Sparing

// countingWriter counts what is written, and charges it to a feed.
type countingWriter struct {
	w       io.Writer
	feed    *feed
	written int64
}

func (c *countingWriter) Write(b []byte) (int, error) {
	n, err := c.w.Write(b)
	c.written += int64(n)
	c.feed.allowance.spend(int64(n))
	return n, err
}

// writeFile writes the next file, a batch at a time. It calls pause between batches, and
// ends the file if that returns false.
func (g *ring) writeFile(f *feed, pause func() bool) error {
	g.made++
	path := filepath.Join(g.dir, fmt.Sprintf("%06d%s", g.made, segmentExt))
	file, err := create(path)
	if err != nil {
		return err
	}
	out := &countingWriter{w: sparing(file), feed: f}
	began, start := time.Now(), f.time
	f.described = nil // each file can be read by itself
	next, stop := iter.Pull(func(yield func(*event.Record) bool) {
		for f.batch(yield) && yield(nil) && !f.over {
			if !pause() || out.written >= g.fileBytes || time.Since(began) >= fileTime {
				return
			}
		}
	})
	defer stop()
	tables := memory.NewAccount(g.limit.Caches(), min(g.limit.Bytes()/tableShare, mostTableBytes))
	defer tables.Close()
	err = nettrace.WriteWith(out, fileReader{next, func() event.Info { return f.info(start) }}, nettrace.Options{Memory: tables})
	if err = errors.Join(err, file.Close()); out.written == 0 {
		_ = os.Remove(path) // an empty file does no harm
	} else {
		g.files = append(g.files, ringFile{path, out.written, time.Now()})
	}
	g.trim(err != nil)
	return err
}

// trim removes the files that are too old or too many, and leaves room for the next one.
func (g *ring) trim(failed bool) {
	if g.fileBytes = min(g.fileBytes+g.fileBytes/8, mostFileBytes); failed {
		g.fileBytes = max(g.fileBytes/4, leastFileBytes)
		// The newest events matter most, so old ones make room. The last few stay, in case that is in vain.
		if len(g.files) > 2 || len(g.files) > 0 && g.files[0].size > 4*g.fileBytes {
			g.removeOldest()
		}
	}
	total := int64(mostFileBytes)
	for _, f := range g.files {
		total += f.size
	}
	for len(g.files) > 1 && (total > ringBytes || time.Since(g.files[0].ended) > ringTime) {
		total -= g.files[0].size
		g.removeOldest()
	}
}

func (g *ring) removeOldest() {
	_ = os.Remove(g.files[0].path) // it may have vanished
	g.files = g.files[1:]
}
