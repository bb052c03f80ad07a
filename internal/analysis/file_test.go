package analysis_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

func fileSource(data []byte) *model.Source {
	return &model.Source{Source: event.SourceFunc(func(context.Context, event.ReadOptions) (event.Reader, func(), error) {
		reader, err := nettrace.NewReader(bytes.NewReader(data))
		return reader, func() {}, err
	})}
}

func goldenCapture(t testing.TB) []byte {
	data, err := os.ReadFile("../../testdata/1-capture.nettrace")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// A file that another process wrote gives its answer, and the same one each time.
func TestOldCapture(t *testing.T) {
	var answers [2]strings.Builder
	for i := range answers {
		report, err := analysis.Explain(t.Context(), fileSource(goldenCapture(t)), model.Query{})
		if err != nil || report.WriteText(&answers[i]) != nil {
			t.Fatal(err)
		}
	}
	if text := answers[0].String(); text != answers[1].String() || !strings.Contains(text, "refreshRates") {
		t.Errorf("%s\nand then\n%s", text, &answers[1])
	}
}

func TestParsedTraceIsCharged(t *testing.T) {
	for _, room := range []bool{true, false} {
		src := fileSource(goldenCapture(t))
		if src.Memory = memory.NewAccount(nil, 0); !room {
			src.Memory.Close()
		}
		report, err := analysis.Explain(t.Context(), src, model.Query{})
		if err != nil {
			t.Fatal(err)
		}
		if notes := strings.Join(report.Notes, " "); strings.Contains(notes, "had no room") == room || report.Total == 0 {
			t.Errorf("with room %v: %d requests, and the notes %q", room, report.Total, notes)
		}
	}
}

// FuzzDamagedCapture overwrites part of a real file, which reaches further than random bytes would.
func FuzzDamagedCapture(f *testing.F) {
	golden := goldenCapture(f)
	for i := range 20 {
		f.Add(uint32(len(golden)*i/20), []byte{byte(i * 13)})
	}
	f.Fuzz(func(t *testing.T, at uint32, damage []byte) {
		data := bytes.Clone(golden)
		copy(data[at%uint32(len(data)):], damage)
		report, err := analysis.Explain(t.Context(), fileSource(data), model.Query{Activities: true})
		if err != nil {
			return
		}
		if _, err := json.Marshal(report); err != nil || report.WriteText(io.Discard) != nil {
			t.Errorf("the report cannot be written: %v", err)
		}
	})
}
