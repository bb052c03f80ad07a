package pinned

import (
	"context"
	"reflect"
	"testing"

	"github.com/diagpipe/diagpipe/internal/analysis"
	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/event"
)

// frugal leaves out all that its options allow, as the index of a large file nearly does.
type frugal struct {
	event.Reader
	options event.ReadOptions
	leftOut *int
}

func (f frugal) Next() (*event.Record, error) {
	for o := f.options; ; *f.leftOut++ {
		r, err := f.Reader.Next()
		switch {
		case err != nil:
			return nil, err
		case r.Schema.Bulk && o.NeedsBulk != nil && !o.NeedsBulk(r.Schema):
		case r.Schema.IsEvent() && (r.Time < o.Focus.From || o.Focus.To != 0 && r.When() >= o.Focus.To):
		default:
			return r, nil
		}
	}
}

func TestWhatASourceMayLeaveOutChangesNoList(t *testing.T) {
	for _, name := range []string{"app-lock", "bookshop-row-lock"} {
		whole, leftOut := open(t, "../../../testdata/incidents/"+name+extension), 0
		least := event.SourceFunc(func(ctx context.Context, o event.ReadOptions) (event.Reader, func(), error) {
			r, done, err := whole.Read(ctx, o)
			return frugal{r, o, &leftOut}, done, err
		})
		info, err := event.Scan(t.Context(), whole, event.ReadOptions{}, func(*event.Record) {})
		check(t, err)
		third := (info.End - info.Start) / 3
		for _, span := range []event.Range{{From: info.Start + third, To: info.End - third}, {From: info.End - third}} {
			list := func(src event.Source) map[string]any {
				listing, err := analysis.List(t.Context(), &model.Source{Source: src}, model.Query{Range: span})
				check(t, err)
				return asJSON(t, listing)
			}
			if got, want := list(least), list(whole); !reflect.DeepEqual(got, want) || leftOut == 0 {
				t.Errorf("%s %v: with %d records left out, got\n%v\nwant\n%v", name, span, leftOut, got, want)
			}
		}
	}
}
