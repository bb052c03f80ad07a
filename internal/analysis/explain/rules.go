package explain

// A rule recognizes one kind of cause. It looks at a finding, and if it applies, fills in
// the finding's [verdict] or the deed of one of its steps. A finding that no rule knows is
// still described, by its kind and its chain.
//
// To add a rule, write it in a file of its own and list it here.
type rule func(*study, *finding)

// rules run in this order, and each sees what those before it did.
var rules = []rule{
	repeatedCalls,
	poolHolders,
	leakedTransactions,
	openTransaction,
	deadlock,
	unfinishedChild,
	longPoll,
	busyWorker,
	unansweredPoll,
}
