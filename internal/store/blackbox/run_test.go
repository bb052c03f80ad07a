package blackbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
)

const golden = "../../../testdata/1-blackbox"

// copyGolden returns a folder with one run, which died of a panic and has not been judged.
func copyGolden(t *testing.T) (folder, dir string) {
	folder = t.TempDir()
	check(t, os.CopyFS(folder, os.DirFS(golden+"/found")))
	return folder, filepath.Join(folder, must(runIDs(folder))[0])
}

func onlyRun(t *testing.T, folder string) *Run {
	t.Helper()
	runs := must(Runs(folder, nil))
	if len(runs) != 1 || runs[0].Death == nil {
		t.Fatalf("got %+v", runs)
	}
	return runs[0]
}

// TestGoldenRuns demands what the release that wrote the runs read from them.
func TestGoldenRuns(t *testing.T) {
	for _, name := range []string{"found", "judged"} {
		run := onlyRun(t, filepath.Join(golden, name))
		defer run.Close()
		d := run.Death
		got := map[string]any{
			"kind": d.Kind, "message": d.Message, "at": d.At, "time": d.Time, "request": d.Request, "inFlight": d.InFlight,
			"textBytes": len(d.Text), "host": run.Process.Host,
		}
		counts := map[string]int{}
		must(event.Scan(t.Context(), run, event.ReadOptions{Bulk: true}, func(r *event.Record) { counts[r.Schema.Provider+"/"+r.Schema.Name]++ }))
		got["records"] = counts
		text := string(must(json.MarshalIndent(got, "", "  "))) + "\n"
		if want, _ := os.ReadFile(filepath.Join(golden, name+".json")); text != string(want) {
			t.Errorf("%s reads as\n%s", name, text)
		}
	}
}

// smallFile returns the requests and logs of a run as a file of several writes.
func smallFile(t *testing.T, folder string) []byte {
	run := onlyRun(t, folder)
	defer run.Close()
	next, stop := iter.Pull(func(yield func(*event.Record) bool) {
		must(event.Scan(t.Context(), run, event.ReadOptions{}, func(r *event.Record) {
			if role := r.Schema.Role; role == event.RoleRequest || role == event.RoleLog {
				_ = yield(r) && yield(nil)
			}
		}))
	})
	defer stop()
	var file bytes.Buffer
	check(t, nettrace.Write(&file, fileReader{next, func() event.Info { return run.info }}))
	return file.Bytes()
}

// TestRingCutAtAnyByte cuts the newest of two files.
func TestRingCutAtAnyByte(t *testing.T) {
	folder, dir := copyGolden(t)
	whole := smallFile(t, folder)
	name := func(n int) string { return filepath.Join(dir, fmt.Sprintf("%06d.nettrace", n)) }
	check(t, os.WriteFile(name(1), whole, 0o600))
	check(t, os.WriteFile(name(2), whole, 0o600))
	run := onlyRun(t, folder)
	defer func() { run.Close() }()
	count := func() (events int) {
		var last event.Record
		must(event.Scan(t.Context(), run, event.ReadOptions{Bulk: true}, func(r *event.Record) {
			if r.Time < last.Time || !r.Schema.Bulk && r.Seq <= last.Seq {
				t.Fatalf("%+v follows %+v", r, last)
			}
			if last.Time = r.Time; !r.Schema.Bulk {
				last.Seq, last.Schema, events = r.Seq, r.Schema, events+1
			}
		}))
		if last.Schema != event.EndSchema || run.Death.Kind != "panic" {
			t.Fatalf("it ends with %+v, and died of %+v", last, run.Death)
		}
		return events
	}
	all := count()
	t.Logf("%d events in two files of %d bytes", all, len(whole))
	previous := all
	for size := len(whole); size >= 0; size-- {
		// Examining a run takes far longer than reading one, so most cuts only shorten the open file.
		if run.segments[1].size = int64(size); size%101 == 0 {
			check(t, os.Truncate(name(2), int64(size)))
			run.Close()
			run = onlyRun(t, folder)
		}
		events := count()
		if events > previous || events < all/2 {
			t.Fatalf("%d bytes give %d events, after %d of %d", size, events, previous, all)
		}
		previous = events
	}
	if previous == all {
		t.Error("cutting lost nothing")
	}
}

func TestDamageCostsOneFile(t *testing.T) {
	folder, dir := copyGolden(t)
	whole := must(os.ReadFile(filepath.Join(dir, "000001.nettrace")))
	check(t, os.WriteFile(filepath.Join(dir, "000002.nettrace"), whole, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "000000.nettrace"), make([]byte, 100), 0o600))
	whole[len(whole)/2]++
	check(t, os.WriteFile(filepath.Join(dir, "000001.nettrace"), whole, 0o600))
	run := onlyRun(t, folder)
	defer run.Close()
	var logs int
	must(event.Scan(t.Context(), run, event.ReadOptions{}, func(r *event.Record) {
		if r.Schema.Role == event.RoleLog {
			logs++
		}
	}))
	if logs == 0 || len(run.Death.InFlight) == 0 {
		t.Errorf("%d logs, and %+v", logs, run.Death)
	}
}
