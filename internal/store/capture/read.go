package capture

import (
	"context"

	"github.com/diagpipe/diagpipe/internal/analysis/query"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/nettrace"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// Read returns a capture's records, as a stopped session's cursor would give them.
// Call done afterwards.
func (s *Store) Read(ctx context.Context, id string, o event.ReadOptions) (r event.Reader, done func(), err error) {
	f, err := s.Open(id)
	if err != nil {
		return nil, nil, err
	}
	tables := memory.NewAccount(s.budget, 0)
	done = func() {
		_ = f.Close() // it was only read
		tables.Close()
	}
	file, err := nettrace.NewReader(f)
	if err != nil {
		done()
		return nil, nil, err
	}
	file.Charge(tables)
	return query.Filter(&resumed{Reader: file, ctx: ctx, after: o.After, bulk: o.Bulk}, o.Range, nil), done, nil
}

// resumed leaves out the records that a reader has had already, or has no use for.
type resumed struct {
	*nettrace.Reader
	ctx   context.Context
	after uint64
	bulk  bool
}

func (r *resumed) Next() (*event.Record, error) {
	for r.ctx.Err() == nil {
		rec, err := r.Reader.Next()
		switch {
		case err != nil:
			return nil, err
		case rec.Schema.Bulk:
			if r.bulk {
				return rec, nil
			}
		case rec.Schema == event.EndSchema:
			return rec, nil
		case rec.Seq > r.after:
			if count, cause := rec.Lost(); count > rec.Seq-r.after {
				return new(event.NewLost(rec.Seq, rec.Time, rec.Seq-r.after, cause)), nil
			}
			return rec, nil
		}
	}
	return nil, context.Cause(r.ctx)
}
