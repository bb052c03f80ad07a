package foreign

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/pprof/profile"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/format/gopprof"
	"github.com/diagpipe/diagpipe/internal/secret"
)

// maxProfile is the size of the largest profile that is read, with gzip undone.
const maxProfile = 64 << 20

// maxFrames is the most that the runtime can be told to keep.
const maxFrames = 1024

// unnamed stands for a function whose name is not known.
const unnamed = "[not Go code]"

// textProfile is how the profiles begin that debug=1 gives, but for that of goroutines.
var textProfile = regexp.MustCompile(`^(heap profile: |--- (mutex|contention):|threadcreate profile: )`)

// IsProfile reports whether a file that begins with head is a pprof profile, with gzip undone.
// The format has no mark. But it is a protocol buffer, which soon names a type of its values.
func IsProfile(head []byte) bool {
	const sampleType, periodType, lastField, varint, sized = 1, 11, 15, 0, 2
	for rest := head; len(rest) > 1; {
		field, wire := rest[0]>>3, rest[0]&7
		value, n := binary.Uvarint(rest[1:])
		if field == 0 || field > lastField || n <= 0 || wire != varint && (wire != sized || value > uint64(len(rest)-1-n)) {
			break
		}
		if rest = rest[1+n:]; wire == sized {
			if (field == sampleType || field == periodType) && value >= 4 && value <= 8 && rest[0] == 1<<3 && slices.Contains(rest[2:value], 2<<3) {
				return true
			}
			rest = rest[value:]
		}
	}
	return textProfile.Match(head)
}

// Profile is a pprof profile.
type Profile struct {
	*profile.Profile
	// At is when it was taken, or when it began if it has a duration.
	At time.Time

	mappings map[*profile.Mapping]*event.Mapping
}

// ReadProfile reads a profile whose gzip has been undone. At is zero unless the profile has a date.
func ReadProfile(r io.Reader) (*Profile, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxProfile+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxProfile:
		return nil, fmt.Errorf("the profile is larger than %d MiB unpacked, which is the limit", maxProfile>>20)
	case textProfile.Match(data):
		first, _, _ := bytes.Cut(data, []byte(":"))
		return nil, fmt.Errorf("it is a profile as text (%q), which is for people to read: fetch it again without debug=1", first)
	}
	parsed, err := profile.ParseUncompressed(data)
	if err == nil {
		err = parsed.CheckValid()
	}
	if err == nil && len(parsed.SampleType) == 0 {
		err = errors.New("it has no type of sample")
	}
	if err != nil {
		return nil, fmt.Errorf("the profile is cut short or damaged, and its names come last, so none of it can be read: %.200w", err)
	}
	p := &Profile{Profile: parsed, mappings: map[*profile.Mapping]*event.Mapping{}}
	for i, m := range p.Mapping {
		p.mappings[m] = &event.Mapping{Start: m.Start, Limit: m.Limit, Offset: m.Offset, File: m.File, BuildID: m.BuildID, Main: i == 0}
	}
	if p.TimeNanos > 0 {
		p.At = time.Unix(0, p.TimeNanos)
	}
	return p, nil
}

// Program returns the name of the executable, or "".
func (p *Profile) Program() string {
	if len(p.Mapping) == 0 || p.Mapping[0].File == "" {
		return ""
	}
	return path.Base(strings.ReplaceAll(p.Mapping[0].File, `\`, "/"))
}

// Total adds up the last value of each sample: the number of goroutines, or the live bytes of a heap.
func (p *Profile) Total() (total int64) {
	for _, s := range p.Sample {
		total += s.Value[len(s.Value)-1]
	}
	return total
}

// Frames adds up the depths of all goroutines' stacks.
func (p *Profile) Frames() (total int64) {
	for _, s := range p.Sample {
		total += s.Value[0] * int64(len(s.Location))
	}
	return total
}

// Stacks yields the stack of each sample.
func (p *Profile) Stacks(yield func([]event.Frame) bool) {
	for _, s := range p.Sample {
		if !yield(p.stack(s).Frames) {
			return
		}
	}
}

// column returns the place of a type of value in each sample, or -1.
func (p *Profile) column(name string) int {
	return slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == name })
}

// value returns 0 for a column of -1. A profile that is a difference may have values below 0, which count as 0 too.
func value(s *profile.Sample, column int) int64 {
	if column < 0 {
		return 0
	}
	return max(s.Value[column], 0)
}

// stack names frames as the runtime does, so that they match those of a trace.
func (p *Profile) stack(s *profile.Sample) *event.Stack {
	stack := new(event.Stack)
	add := func(f event.Frame, code event.Code) {
		if f.Func != "runtime.goexit" && len(stack.Frames) < maxFrames {
			stack.Frames, stack.Code = append(stack.Frames, f), append(stack.Code, code)
		}
	}
	for _, l := range s.Location[:min(len(s.Location), maxFrames)] {
		code := event.Code{Address: l.Address, Mapping: p.mappings[l.Mapping]}
		if len(l.Line) == 0 {
			add(event.Frame{Func: unnamed}, code)
		}
		for i, line := range l.Line[:min(len(l.Line), maxFrames-len(stack.Frames))] {
			name := cmp.Or(line.Function.Name, unnamed)
			code.StartLine, code.Symbol = int(line.Function.StartLine), ""
			if open, end := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']'); open > 0 && end > open {
				name, code.Symbol = name[:open]+"[...]"+name[end+1:], name
			}
			add(event.Frame{Func: name, File: line.Function.Filename, Line: int(line.Line), Inlined: i < len(l.Line)-1}, code)
		}
	}
	return stack
}

func labelsOf(s *profile.Sample) []event.Label {
	labels := gopprof.Labels(s)
	for i, l := range labels {
		if labels[i].Value = secret.Label(l.Value); secret.Name(l.Key) {
			labels[i].Value = secret.Mask
		}
	}
	return labels
}
