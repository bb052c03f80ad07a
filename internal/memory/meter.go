package memory

// Step is how much a table or cache may take without asking, and how much it asks
// for at a time after that.
const Step = 256 << 10

// Meter counts the bytes of one table or cache, and has them granted as it grows.
// What was granted is kept for use again, until the account is closed.
type Meter struct {
	Account *Account
	Used    int
	// Refused says that Take has said no at least once.
	Refused bool
	granted int
	dropped int // given back, and not yet counted as garbage
}

// Take counts bytes that are about to be allocated, if they are within the budget and what
// the server can spare. It reports whether they are.
func (m *Meter) Take(bytes, budget int) bool {
	if m.Used += bytes; m.Within(budget) {
		return true
	}
	m.Used -= bytes
	m.Refused = true
	return false
}

// GiveBack lets the table use bytes again. They stay resident until a collection, and so count as [Garbage].
func (m *Meter) GiveBack(bytes int) {
	m.Used -= bytes
	if m.dropped += bytes; m.dropped >= Step && m.Account.Limit() != nil {
		leaveTables(int64(m.dropped))
		m.dropped = 0
	}
}

// Within reports whether the bytes used fit both the budget and what the server can spare.
func (m *Meter) Within(budget int) bool {
	if m.Used > budget {
		return false
	}
	for m.Account != nil && m.Used > m.granted+Step {
		if !m.Account.Reserve(Step) {
			return false
		}
		m.granted += Step
	}
	return true
}

// Trim gives back to the account what was granted and is no longer used.
func (m *Meter) Trim() {
	spare := max(m.granted-m.Used, 0) / Step * Step
	m.granted -= spare
	m.Account.Release(int64(spare))
}

// WithinSpare is Within, with a little room beyond it for what stands in for
// the entries that did not fit.
func (m *Meter) WithinSpare(budget int) bool {
	return m.Within(budget+8*Step) || m.Used <= min(budget, m.granted+2*Step)
}
