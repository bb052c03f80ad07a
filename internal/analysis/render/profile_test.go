package render

import (
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis/profile"
	"github.com/diagpipe/diagpipe/internal/event"
)

func TestProfileSaysWhatItLeavesOut(t *testing.T) {
	for want, omitted := range map[string]profile.Omissions{
		"(func grows) keeps 300B of 380B": {FilteredOut: 80, Options: profile.Options{Func: "grows"}},
		"too many distinct stacks":        {FoldedStacks: 1},
		"too many distinct labels":        {FoldedLabels: 1},
	} {
		got := ProfileNotes(&profile.Profile{Measure: event.MeasureLive, Total: 300, Omitted: omitted})
		if len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}
