package capture

import "math"

// Budget is the server's memory limit.
type Budget interface {
	Reserve(bytes int64) bool
	Release(bytes int64)
}

// writerTables bounds the tables of a file that the server writes for itself. Larger
// ones would only make the file a little smaller, and each reader needs as much again.
const writerTables = 4 << 20

// loan is the memory that the tables of one file's writer or reader have taken.
type loan struct {
	budget      Budget
	most, taken int64
}

func writerLoan(budget Budget) *loan { return &loan{budget: budget, most: writerTables} }

func readerLoan(budget Budget) *loan { return &loan{budget: budget, most: math.MaxInt64} }

func (l *loan) reserve(bytes int64) bool {
	if l.taken+bytes > l.most || !l.budget.Reserve(bytes) {
		return false
	}
	l.taken += bytes
	return true
}

func (l *loan) repay() {
	l.budget.Release(l.taken)
	l.taken = 0
}
