package packed

import (
	"math"
	"sync"

	"github.com/diagpipe/diagpipe/internal/event"
)

// SchemaID stands for a schema in a packed record.
type SchemaID uint16

// MaxSchemas is how many event types a process can declare.
const MaxSchemas = math.MaxUint16

var registry struct {
	sync.Mutex
	schemas []*event.Schema // schemas[id-1]; only ever appended to
}

// Register gives a schema its number, or reports that none is left.
func Register(s *event.Schema) (SchemaID, bool) {
	registry.Lock()
	defer registry.Unlock()
	if len(registry.schemas) == MaxSchemas {
		return 0, false
	}
	registry.schemas = append(registry.schemas, s)
	return SchemaID(len(registry.schemas)), true
}

func registered() []*event.Schema {
	registry.Lock()
	defer registry.Unlock()
	return registry.schemas
}
