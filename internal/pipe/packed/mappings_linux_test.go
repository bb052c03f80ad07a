package packed

import (
	"bytes"
	"strings"
	"testing"

	"github.com/diagpipe/diagpipe/internal/event"
)

const someMaps = `00400000-00800000 r-xp 00001000 fe:01 77      /srv/my shop
00800000-00900000 rw-p 00400000 fe:01 77      /srv/my shop
7f0000000000-7f0000001000 rwxp 00000000 00:00 0 
`

func TestOnlyNamedCodeIsAMapping(t *testing.T) {
	list := parseMappings(strings.NewReader(someMaps))
	if len(list) != 1 || *list[0] != (event.Mapping{Start: 0x400000, Limit: 0x800000, Offset: 0x1000, File: "/srv/my shop"}) {
		t.Errorf("got %+v", list)
	}
}

func FuzzMappings(f *testing.F) {
	f.Add([]byte(someMaps))
	f.Add([]byte("\x04\x00\x00\x00\x02\x00\x00\x00\x03\x00\x00\x00GNU\x00ab"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range parseMappings(bytes.NewReader(data)) {
			if m.File == "" {
				t.Error("a mapping has no name")
			}
		}
		if id := findBuildID(data); len(id) > 2*len(data) {
			t.Errorf("the build id is %s", id)
		}
	})
}
