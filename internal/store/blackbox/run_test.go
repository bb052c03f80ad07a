package blackbox

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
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
