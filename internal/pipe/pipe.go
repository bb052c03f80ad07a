// Package pipe holds the types that diagpipe's own packages pass to
// diag/eventpipe and its siblings. An outside program cannot name them, so it
// cannot call, or come to depend on, the functions that take them.
package pipe

import (
	"strings"
	"time"

	"github.com/diagpipe/diagpipe/internal/event"
)

// Key is the argument of an exported function that is for this module alone and
// has no other internal type to take.
type Key struct{ _ struct{} }

// Slots is the size of the session table, and the width of the allow-write mask.
const Slots = 64

// Filter is one entry of a session's providers.
type Filter struct {
	Name      string      // any letter case; * matches any run of characters, and @role every event of a role
	Keywords  uint64      // 0 means all
	Level     event.Level // 0 means verbose
	Arguments map[string]string
}

// Role returns the role that the filter selects, or "" if it selects by name alone.
func (f Filter) Role() event.Role {
	for _, role := range event.Roles {
		if name, ok := strings.CutPrefix(f.Name, "@"); ok && strings.EqualFold(name, string(role)) {
			return role
		}
	}
	return ""
}

// ByRole returns the filter that selects every event of a role.
func ByRole(role event.Role) Filter { return Filter{Name: "@" + string(role)} }

// Meaning is the role of a built-in provider's event.
type Meaning struct {
	Role    event.Role
	Measure event.Measure
}

// Extra is what a built-in provider may put on an event beside its fields.
// Nothing in it is kept after the call.
type Extra struct {
	// Slots, unless 0, keeps the event to these sessions: an OR of [Listener.Bit].
	Slots uint64
	// Start, unless 0, is when this began or happened, by rt.Now.
	Start int64

	// These are as in [event.Record].
	Activity uint64
	Ends     bool
	Parent   uint64
	Duration time.Duration
	Failure  string
	Labels   []event.Label // sorted by key

	// Stack holds return addresses, leaf first, as runtime.Callers or a
	// frame-pointer walk gives them; an interrupted leaf's address goes in plus
	// one. [NamedPC] makes a frame that is not code. At most [MaxFrames] are
	// kept, and a longer stack is marked as cut.
	Stack []uintptr
}

// MaxFrames is the most return addresses that an event keeps.
const MaxFrames = 128

// ProviderInfo describes a declared provider.
type ProviderInfo struct {
	Name      string
	Builtin   bool
	Summary   string
	Arguments []Argument
	Events    []EventInfo
	Notes     []string // what was wrong with its declarations
}

// EventInfo describes a declared event.
type EventInfo struct {
	Schema   *event.Schema
	Stack    bool
	Activity bool
	Omitted  []Omission
}

// Omission is a field that an event leaves out.
type Omission struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
}
