package event

import "slices"

// Role says what the records of a schema mean. Readers go by it, and never by a
// provider's name, so whatever a host declares is read as the built-in providers are.
type Role string

// The roles. Their names are stored in files. A plain event or activity has none.
const (
	RoleRequest  Role = "request"  // work that the process serves; see [Record.Work]
	RoleCall     Role = "call"     // a wait for something outside the process; see [Record.Work]
	RoleLog      Role = "log"      // a log line
	RoleCounters Role = "counters" // one reading of several numbers
	RoleSample   Role = "sample"   // a stack and a weight; see [Schema.Measure]
)

// Roles lists every role.
var Roles = []Role{RoleRequest, RoleCall, RoleLog, RoleCounters, RoleSample}

// Measure says what the weight of a sample measures. The weight is the first field.
type Measure struct {
	Name string // as the mode parameter names it
	Unit string // as pprof names it
}

// The measures of the built-in samplers.
var (
	MeasureCPU   = Measure{"cpu", "nanoseconds"}
	MeasureWall  = Measure{"wall", "nanoseconds"}
	MeasureAlloc = Measure{"alloc", "bytes"}
	MeasureLive  = Measure{"live", "bytes"}

	MeasureGoroutines = Measure{"goroutines", "count"}
)

// IsLevel reports whether a sample replaces the last one that has the same value in
// its field "site". Samples of every other measure add up.
func (m Measure) IsLevel() bool { return m == MeasureLive || m == MeasureGoroutines }

// IsSample reports whether records of this schema have a [Record.Weight].
func (s *Schema) IsSample() bool {
	return s.Role == RoleSample && len(s.Fields) > 0 && (s.Fields[0].Kind == KindDuration || s.Fields[0].Kind == KindInt64)
}

// Weight returns what a sample stands for, in the unit of its schema's measure.
func (r *Record) Weight() int64 {
	d := NewDecoder(r.Payload)
	return d.Int(KindInt64)
}

// Taken is a provider that a recording listened to, whether or not it wrote anything.
type Taken struct {
	Provider string `json:"provider"`
	Roles    []Role `json:"roles,omitempty"` // of its events that the recording listened to
	// Measures names those of its samples.
	Measures []string `json:"measures,omitempty"`
}

// Takes reports whether the recording listened to a provider.
func (i *Info) Takes(provider string) bool {
	return slices.ContainsFunc(i.Taken, func(t Taken) bool { return t.Provider == provider })
}

// TakesRole reports whether the recording listened to any event of a role.
func (i *Info) TakesRole(role Role) bool {
	return slices.ContainsFunc(i.Taken, func(t Taken) bool { return slices.Contains(t.Roles, role) })
}

// AddTaken returns taken with provider in it, and with role among its roles unless that is "".
func AddTaken(taken []Taken, provider string, role Role) []Taken {
	i := slices.IndexFunc(taken, func(t Taken) bool { return t.Provider == provider })
	if i < 0 {
		i, taken = len(taken), append(taken, Taken{Provider: provider})
	}
	if role != "" && !slices.Contains(taken[i].Roles, role) {
		taken[i].Roles = append(taken[i].Roles, role)
	}
	return taken
}

// TakesMeasure reports whether the recording listened to samples of the measure with this name.
func (i *Info) TakesMeasure(name string) bool {
	return slices.ContainsFunc(i.Taken, func(t Taken) bool { return slices.Contains(t.Measures, name) })
}

// AddTakenSchema is [AddTaken] for one event type, and also keeps its measure.
func AddTakenSchema(taken []Taken, s *Schema) []Taken {
	taken = AddTaken(taken, s.Provider, s.Role)
	t := &taken[slices.IndexFunc(taken, func(t Taken) bool { return t.Provider == s.Provider })]
	if s.Role == RoleSample && !slices.Contains(t.Measures, s.Measure.Name) {
		t.Measures = append(t.Measures, s.Measure.Name)
	}
	return taken
}
