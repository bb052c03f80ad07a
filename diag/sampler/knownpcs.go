package sampler

// knownPCs remembers the latest answers to one question about addresses in the code. Its size is
// fixed, at 64 KiB or less, since a session with no end would in time meet every address of the program.
type knownPCs[T any] struct {
	// An address has a pair of places, so that two hot ones do not keep evicting each other.
	pairs *[1 << knownPCBits][2]knownPC[T]
}

const knownPCBits = 10

type knownPC[T any] struct {
	pc     uintptr
	answer T
	known  bool
}

func (k *knownPCs[T]) ask(pc uintptr, question func(uintptr) T) T {
	if k.pairs == nil {
		k.pairs = new([1 << knownPCBits][2]knownPC[T])
	}
	const goldenRatio = 0x9e3779b97f4a7c15 // spreads neighbours over the table
	pair := &k.pairs[uint64(pc)*goldenRatio>>(64-knownPCBits)]
	if first := pair[0]; !first.known || first.pc != pc {
		if !pair[1].known || pair[1].pc != pc {
			pair[1] = knownPC[T]{pc, question(pc), true}
		}
		pair[0], pair[1] = pair[1], first
	}
	return pair[0].answer
}
