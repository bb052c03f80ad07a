package event

import (
	"io"
	"iter"
)

// ReadSeq returns a Reader of records that are made in memory, so that a result which
// was never recorded can be written in any format. done ends the reading.
func ReadSeq(info Info, records iter.Seq[*Record]) (r Reader, done func()) {
	next, stop := iter.Pull(records)
	return &seqReader{info, next}, stop
}

type seqReader struct {
	info Info
	next func() (*Record, bool)
}

func (s *seqReader) Info() Info { return s.info }

func (s *seqReader) Next() (*Record, error) {
	if r, ok := s.next(); ok {
		return r, nil
	}
	return nil, io.EOF
}
