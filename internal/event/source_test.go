package event

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
)

// script is a Reader that returns its errors in turn, and a record for each nil.
type script struct {
	steps []error
	seq   uint64
}

func (s *script) Info() Info { return Info{End: int64(s.seq)} }

func (s *script) Next() (*Record, error) {
	if len(s.steps) == 0 {
		return nil, io.EOF
	}
	err := s.steps[0]
	if s.steps = s.steps[1:]; err != nil {
		return nil, err
	}
	s.seq++
	return &Record{Seq: s.seq}, nil
}

func TestFollow(t *testing.T) {
	broken := errors.New("broken")
	for want, c := range map[string]struct {
		steps   []error
		idleErr error
	}{
		"1 idle 2 ":      {steps: []error{nil, ErrIdle, nil}},
		"1 broken ":      {steps: []error{nil, broken, nil}},
		"1 idle broken ": {steps: []error{nil, ErrIdle, nil}, idleErr: broken},
	} {
		got := ""
		for r, err := range Follow(&script{steps: c.steps}, func() error { got += "idle "; return c.idleErr }) {
			if err != nil {
				got += fmt.Sprint(err, " ")
			} else {
				got += fmt.Sprint(r.Seq, " ")
			}
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRecordsReadsNoFurtherThanItIsAsked(t *testing.T) {
	s := &script{steps: []error{ErrIdle, nil, nil}}
	for range Records(s) {
		break
	}
	if s.seq != 1 {
		t.Errorf("%d records were read", s.seq)
	}
}

func TestScanEndsItsReadingAndGivesTheFinalInfo(t *testing.T) {
	ended, visited := 0, 0
	src := SourceFunc(func(context.Context, ReadOptions) (Reader, func(), error) {
		return &script{steps: []error{nil, ErrIdle, nil}}, func() { ended++ }, nil
	})
	info, err := Scan(t.Context(), src, ReadOptions{}, func(*Record) { visited++ })
	if err != nil || info.End != 2 || visited != 2 || ended != 1 {
		t.Errorf("got %+v and %v, after %d records and %d ends", info, err, visited, ended)
	}
}
