//go:build linux

package hangs

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/render"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/godump"
)

// hostSource returns a folder with the host's files and the kernels, which only the build has laid together.
func hostSource(t *testing.T) string {
	dir := t.TempDir()
	own, _ := filepath.Glob("testdata/host/*.go")
	for _, path := range append(own, kernelFiles(t)...) {
		text, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(path)), text, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func diagnoseDump(ctx context.Context, text io.Reader, source string) (*render.Diagnosis, error) {
	dumps, err := godump.Read(text)
	if err != nil {
		return nil, err
	}
	read := func(context.Context, event.ReadOptions) (event.Reader, func(), error) {
		return dumps[0].Events(time.Unix(1, 0), source), func() {}, nil
	}
	return analysis.Diagnose(ctx, &model.Source{Source: event.SourceFunc(read)}, event.Range{}, render.Target{})
}

// scoreDumps judges by the text dumps of the same hung processes, and the same truth.
func scoreDumps(t *testing.T, names []string, runs []run) {
	source := hostSource(t)
	var onLock, named, proven int
	for i, r := range runs {
		if len(r.Holders) == 0 {
			continue
		}
		d, err := diagnoseDump(t.Context(), strings.NewReader(r.Dump), source)
		if err != nil {
			t.Fatalf("%s: %v", names[i], err)
		}
		var isNamed, isProven bool
		for _, f := range d.Findings {
			for n, c := range f.Culprits {
				holds := r.holds(place{c.Func, c.Line})
				if isNamed, isProven = isNamed || n == 0 && holds, isProven || !c.Guess; !c.Guess && !holds {
					t.Errorf("%s: its dump gives %v as a fact, and the holders are %v", names[i], c, r.Holders)
				}
			}
			t.Logf("%s's dump: [%s] %s: %s", names[i], f.Severity, f.Kind, f.Summary)
		}
		if onLock++; isNamed {
			named++
		} else {
			t.Logf("MISSED in the dump of %s: %v %v", names[i], r.Holders, d.Notes)
		}
		if isProven {
			proven++
		}
	}
	t.Logf("From the dumps of the %d that hung on a lock, the first culprit was a true holder in %d, and one was a fact in %d.", onLock, named, proven)
	if named*100 < onLock*75 {
		t.Error("want a true holder in 75% of the dumps")
	}
}
