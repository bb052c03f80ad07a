// Package gopprof reads the profiles that runtime/pprof writes.
package gopprof

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"io"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Parse reads a profile as the runtime writes it. profile.Parse would too, but it
// links parsers for several old formats into the host.
func Parse(packed []byte) (*profile.Profile, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(unpacker)
	if err != nil {
		return nil, err
	}
	return profile.ParseUncompressed(data)
}

// Labels returns a sample's labels, sorted by key.
func Labels(s *profile.Sample) []event.Label {
	var labels []event.Label
	for key, values := range s.Label {
		labels = append(labels, event.Label{Key: key, Value: values[0]})
	}
	slices.SortFunc(labels, func(a, b event.Label) int { return cmp.Compare(a.Key, b.Key) })
	return labels
}
