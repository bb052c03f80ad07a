package render

import (
	"fmt"

	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

var useWords = map[frames.CPUUse]struct{ does, advice string }{
	frames.PollsChannel: {
		"polls a channel that is closed, or in a select with a default",
		"Leave the loop when a channel is closed or a context has ended, or set that channel to nil. Take out a default that has nothing to do.",
	},
	frames.Idles:         {"goes round a loop that changes nothing", "Wait for a change on a channel or a sync.Cond, or for ever with select {}."},
	frames.PollsVariable: {"polls a shared variable", "Wait for the change on a channel or a sync.Cond."},
	frames.PollsClock:    {"polls the clock", "Wait with time.Sleep or a timer."},
	frames.PollsInput: {
		"reads again and again, and does nothing with the result",
		"Leave the loop, or pause, when the read gives an error or io.EOF.",
	},
	frames.Yields: {"yields or sleeps for no time, and tries again", "Wait on a channel or a sync.Cond, or at least sleep for some milliseconds."},

	frames.CompilesRegexp: {"compiles a regular expression", "Compile it once, into a package-level variable, or cache it by its pattern. regexp.MatchString compiles each time too."},
	frames.ParsesTemplate: {"parses a template", "Parse it once at the start, and keep it: a template may be executed by many goroutines at once."},
	frames.LoadsTimeZone:  {"loads a time zone", "Call time.LoadLocation once for each zone, and keep the result."},
	frames.LoadsKeys:      {"parses keys or certificates", "Load them once, and again only when they change."},
	frames.BuildsReplacer: {"builds a strings.Replacer", "Make it once, in a package-level variable."},
	frames.SeedsRandom:    {"seeds a random number generator", "Use the functions of math/rand/v2, which need no seed, or keep the generator."},
}

// sayCost ends the summary of a finding about CPU time.
func (d *draft) sayCost(subject string, cost rules.CPUCost) {
	route := cost.Heaviest.Route
	d.say("%s takes %.2f of a CPU, %s of the program's CPU time%s.", subject, cost.Cores, words.Percent(min(cost.Share, 1)), when(route != "", ", in requests to "+route))
	d.Evidence, d.ask = Evidence{"cpu": cost.Cores, "share": min(cost.Share, 1)}, askCPU
	if route != "" {
		d.Evidence["route"] = route
	}
	if use := cost.Heaviest.Use; d.found.IsFault() {
		d.Advice, d.Evidence["use"] = useWords[use].advice, use
	}
}

func (d *draft) spinning(fault rules.Spinning) {
	path := fault.Heaviest
	d.sayCulprit(fmt.Sprintf("spins: without ever waiting, it %s%s", useWords[path.Use].does, when(path.Frames[0].Func != d.found.At.Func, ", in "+path.Frames[0].String())))
	d.sayCost("The loop", fault.CPUCost)
}

func (d *draft) wasteful(fault rules.Wasteful) {
	path := fault.Heaviest
	d.sayCulprit(useWords[path.Use].does + " again and again" + when(path.Library != "", ", inside "+path.Library))
	d.sayCost("That", fault.CPUCost)
}

func (d *draft) hot(fault rules.Hot) {
	d.sayCost(d.found.At.String(), fault.CPUCost)
	switch path := fault.Heaviest; {
	case path.Frames[0].Func != d.found.At.Func:
		d.say("The largest part is in %s.", path.Frames[0])
	case path.Called != "":
		d.say("The largest part is in its call of %s.", frames.Short(path.Called))
	}
	d.Advice = "This may be just the work that the service is for. If it should use less CPU, begin here."
}
