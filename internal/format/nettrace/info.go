package nettrace

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// A recording is described by pairs of strings: first in the trace block, and
// again, whole, in an Info row whenever that changes.
type pair struct{ key, value string }

const (
	// notePrefix, with a number from 0, is the key of each note.
	notePrefix = "diagpipe.note."
	// topicPrefix, with the same number, is the key of that note's topic.
	topicPrefix = "diagpipe.topic."
	// takenKey holds Info.Taken as JSON.
	takenKey = "diagpipe.taken"
	// tagPrefix begins the key of each tag. Only the trace block has those.
	tagPrefix = "diagpipe.tag."
)

// infoKeys ties each key to its place in an Info. The two without our prefix are
// defined by NetTrace.
func infoKeys(info *event.Info) []infoKey {
	p := &info.Process
	return []infoKey{
		{"ProcessId", &p.PID}, {"HardwareThreadCount", &p.CPUs},
		{"diagpipe.process", &p.Name}, {"diagpipe.host", &p.Host},
		{"diagpipe.go", &p.GoVersion}, {"diagpipe.os", &p.OS}, {"diagpipe.arch", &p.Arch},
		{"diagpipe.module", &p.Module}, {"diagpipe.version", &p.Version}, {"diagpipe.revision", &p.Revision},
		{"diagpipe.userPackages", &p.UserPackages},
		{"diagpipe.name", &info.Name}, {"diagpipe.providers", &info.Providers},
		{"diagpipe.start", &info.Start}, {"diagpipe.end", &info.End},
	}
}

type infoKey struct {
	key   string
	place any // *string, *[]string (of words), *int or *int64
}

func infoPairs(info event.Info) (pairs []pair) {
	for _, k := range infoKeys(&info) {
		var value string
		switch place := k.place.(type) {
		case *string:
			value = *place
		case *[]string:
			value = strings.Join(*place, " ")
		case *int:
			value = strconv.Itoa(*place)
		case *int64:
			value = strconv.FormatInt(*place, 10)
		}
		pairs = append(pairs, pair{k.key, value})
	}
	for i, note := range info.Notes {
		pairs = append(pairs, pair{notePrefix + strconv.Itoa(i), note.Text}, pair{topicPrefix + strconv.Itoa(i), note.Topic})
	}
	taken, _ := json.Marshal(info.Taken) // it holds only strings
	return append(pairs, pair{takenKey, string(taken)})
}

// maxPairs bounds a description. It is the most that an array in a row can hold.
const maxPairs = 1<<16 - 1

// parsePairs reads count pairs of strings.
func parsePairs(s *scanner, count uint64) map[string]string {
	if count > maxPairs {
		s.fail()
	}
	pairs := map[string]string{}
	for ; count > 0 && !s.bad; count-- {
		key := s.string()
		pairs[key] = s.string()
	}
	return pairs
}

// parseInfo is the reverse of infoPairs. A number that is missing is 0.
func parseInfo(pairs map[string]string) (info event.Info) {
	for _, k := range infoKeys(&info) {
		switch place := k.place.(type) {
		case *string:
			*place = pairs[k.key]
		case *[]string:
			*place = slices.Collect(strings.FieldsSeq(pairs[k.key]))
		case *int:
			*place, _ = strconv.Atoi(pairs[k.key])
		case *int64:
			*place, _ = strconv.ParseInt(pairs[k.key], 10, 64)
		}
	}
	if json.Unmarshal([]byte(pairs[takenKey]), &info.Taken) != nil {
		info.Taken = takenByName(info.Providers)
	}
	for {
		number := strconv.Itoa(len(info.Notes))
		text, ok := pairs[notePrefix+number]
		if !ok {
			return info
		}
		topic, ok := pairs[topicPrefix+number]
		if !ok {
			topic = topicByText(text)
		}
		info.Notes = append(info.Notes, event.Note{Topic: topic, Text: text})
	}
}

// The rows that are about the file rather than the program.
var (
	infoSchema = &event.Schema{Provider: event.DiagProvider, Name: "Info", Fields: []event.Field{
		{Name: "last", Type: event.Type{Kind: event.KindBool}}, // no record follows
		{Name: "pairs", Type: event.Type{Kind: event.KindSlice, Elem: &event.Type{Kind: event.KindStruct, Fields: []event.Field{
			{Name: "key", Type: event.Type{Kind: event.KindString}},
			{Name: "value", Type: event.Type{Kind: event.KindString}},
		}}}},
	}}
	frameSchema = &event.Schema{Provider: event.DiagProvider, Name: "Frame", Fields: []event.Field{
		{Name: "address", Type: event.Type{Kind: event.KindUint64}},
		{Name: "line", Type: event.Type{Kind: event.KindInt64}},
		{Name: "inlined", Type: event.Type{Kind: event.KindBool}},
		{Name: "func", Type: event.Type{Kind: event.KindString}},
		{Name: "file", Type: event.Type{Kind: event.KindString}},
	}}
	// checksumSchema ends every event block. Its value covers all of the file
	// since the value before it, so no record is believed before it is checked.
	checksumSchema = &event.Schema{Provider: event.DiagProvider, Name: "Checksum", Fields: []event.Field{
		{Name: "crc32c", Type: event.Type{Kind: event.KindUint32}},
	}}
)

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// fileSchemas are the rows about the file that a reader acts on.
var fileSchemas = []*event.Schema{infoSchema, frameSchema, codeSchema, mappingSchema}
