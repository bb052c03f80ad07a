package analysis_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
)

// The files in testdata are what the first release answered for the golden
// recordings. Never rewrite them: programs read those keys and values.
func TestReleasedAnswersHold(t *testing.T) {
	for _, name := range []string{"1-capture", "1-events", "1-lost", "1-wall"} {
		recording, err := os.ReadFile("../../testdata/" + name + ".nettrace")
		if err != nil {
			t.Fatal(err)
		}
		released, err := os.ReadFile("testdata/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		report, err := analysis.Explain(t.Context(), fileSource(recording), model.Query{})
		if err != nil {
			t.Fatal(err)
		}
		current, err := json.Marshal(report)
		if err != nil {
			t.Fatal(err)
		}
		var want, got any
		if json.Unmarshal(released, &want) != nil || json.Unmarshal(current, &got) != nil {
			t.Fatalf("%s is not JSON", name)
		}
		wantSuperset(t, name, want, got)
	}
}

// wantSuperset checks that got has every key and value of want. Sentences may be reworded.
func wantSuperset(t *testing.T, path string, want, got any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		object, _ := got.(map[string]any)
		for key, value := range want {
			if _, ok := object[key]; !ok {
				t.Errorf("%s lacks %s", path, key)
			} else if key != "summary" && key != "notes" {
				wantSuperset(t, path+"."+key, value, object[key])
			}
		}
	case []any:
		list, ok := got.([]any)
		if !ok || len(list) != len(want) {
			t.Errorf("%s has %d items, and had %d", path, len(list), len(want))
			return
		}
		for i := range want {
			wantSuperset(t, fmt.Sprintf("%s[%d]", path, i), want[i], list[i])
		}
	default:
		if want != got {
			t.Errorf("%s is %v, and was %v", path, got, want)
		}
	}
}
