//go:build linux && (amd64 || arm64) && !go1.28 && !diag_portable

package heapwalk

import "github.com/diagpipe/diagpipe/internal/memory"

// budget charges many small tables to an account, in steps.
type budget struct {
	account *memory.Account
	spare   int // granted and not yet used; below 0 once force has overdrawn it
}

const (
	budgetStep = 32 << 10
	// maxOverdraft is how far force may go past the account before the walk ends.
	maxOverdraft = 512 << 10
)

// take reports whether there is room for bytes that the walk can do without.
func (b *budget) take(bytes int) bool {
	if short := bytes - b.spare; short > 0 {
		step := max(short, budgetStep)
		if !b.account.Reserve(int64(step)) {
			return false
		}
		b.spare += step
	}
	b.spare -= bytes
	return true
}

// force counts a few bytes that cannot be refused where they are needed. While it is
// overdrawn, take refuses everything.
func (b *budget) force(bytes int) {
	if !b.take(bytes) {
		b.spare -= bytes
	}
}

func (b *budget) exhausted() bool { return b.spare < -maxOverdraft }
