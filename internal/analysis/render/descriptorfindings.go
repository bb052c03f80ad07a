package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/words"
)

// leakWords says what a line does wrong, and what to do about it.
var leakWords = map[model.Way]struct{ does, advice string }{
	model.OpensFile:    {"opens files that are not closed", "Close each on every path, those that return an error too: defer f.Close()."},
	model.DialsTCP:     {"makes connections that are not closed", "Make one client and share it, or close each on every path."},
	model.DialsOther:   {"makes connections that are not closed", "Make one client and share it, or close each on every path."},
	model.TakesClient:  {"takes clients' connections that are not closed", "Close each connection when its client has gone, on every path."},
	model.GetsResponse: {"gets HTTP responses whose body is not closed", "Close the body of every response, on every path, whatever its status: defer resp.Body.Close()."},
	model.DialsHTTP: {
		"uses a new http.Transport for each call, each of which keeps its idle connection",
		"Make one http.Transport, or one client, and share it. Where that cannot be, call CloseIdleConnections when done.",
	},
	model.Queries:     {"leaves rows or a transaction open, so that the pool must connect anew", adviceOnRows},
	model.HoldsPooled: {"leaves rows or a transaction open, and so keeps a connection of its pool", adviceOnRows},
}

const adviceOnRows = "Close rows on every path, with defer rows.Close(), and end each transaction, with defer tx.Rollback()."

// descriptorsOf writes a count of descriptors with their target, as in "3 connections to 10.0.0.7:443".
func descriptorsOf(n int64, t event.DescriptorTarget) string {
	noun, link := "connection", " to "
	switch t.Kind {
	case event.DescriptorFile:
		noun, link = "descriptor", " of "
	case event.DescriptorPipe:
		noun = "pipe"
	case event.DescriptorUDP:
		noun = "UDP socket"
	case event.DescriptorUnix:
		noun = "Unix socket"
	case event.DescriptorOther:
		noun, link = "descriptor", " of the kind "
	}
	if t.Inbound {
		link = " from clients on "
	}
	if t.Name == event.ManyNames {
		return words.Count(n, noun) + link + cmp.Or(when(t.Kind == event.DescriptorFile, "various files"), "various addresses")
	}
	return words.Count(n, noun) + when(t.Name != "", link+words.Clip(t.Name))
}

func (d *draft) descriptorLeak(l *rules.DescriptorLeak) {
	all := &d.result.Descriptors
	d.Advice = "Close each file, connection and response body, on every path." +
		when(d.result.Census.Watched.Length() == 0, " A recording with the execution trace of go.sched names the line that opens them.")
	if l.Sites != nil {
		text := leakWords[l.Sites[0].Way]
		if l.Target.Kind == event.DescriptorPipe {
			text.does = "makes pipes that are not closed"
			text.advice = "Close both ends of each pipe, and call Wait on each command that was started."
		}
		d.sayCulprit(text.does + calledBy(l.Sites[0]))
		d.Advice = text.advice
	}
	var unread, abandoned int64
	var examples []string
	for _, g := range l.Groups {
		if unread += g.Now.Unread; g.State == event.StateCloseWait {
			abandoned += g.Now.Open
		}
		if l.Target.Name == event.ManyNames && g.Target.Name != event.ManyNames && g.Sizes.Change() > 0 && len(examples) < 2 {
			examples = append(examples, words.Clip(g.Target.Name))
		}
	}
	if l.Finalized > 0 {
		d.say("The program drops them, and the garbage collector closed %s in %s. Between collections they pile up%s.",
			words.Number(l.Finalized), words.Duration(d.result.Census.Watched.Length()),
			when(l.Target.Name != event.ManyNames, ": the process now has "+descriptorsOf(l.Sizes.Last(), l.Target)))
	} else {
		d.say("The process has %s%s. They grew by %s in %s, %.1f a second.", descriptorsOf(l.Sizes.Last(), l.Target),
			when(examples != nil, ", such as "+words.List(examples, 2)), words.Number(l.Sizes.Change()), words.Duration(l.Sizes.Span()), l.Sizes.PerSecond())
	}
	d.say("%s", when(abandoned > 0, fmt.Sprintf("The peer has closed %s of them.", words.Number(abandoned))))
	d.say("%s", when(unread > 0 && abandoned == 0, fmt.Sprintf("There is unread data on %s of them.", words.Number(unread))))
	d.sayOtherLines(l.Sites)
	d.say("%s of the %s that it may have are open.", words.Number(all.Open.Last()), words.Count(all.Limit, "descriptor"))
	d.say("%s", when(l.Left > 0, fmt.Sprintf("At that pace they run out in %s.", l.Left)))
	d.Evidence, d.ask = Evidence{
		"descriptors": all.Open.Last(), "limit": all.Limit, "kind": l.Target.Kind, "name": l.Target.Name,
		"count": l.Sizes.Last(), "growth": l.Sizes.Change(), "finalized": l.Finalized,
	}, askDescriptors
}

func calledBy(s *model.OpenSite) string {
	if len(s.Stack.Callers) == 0 {
		return ""
	}
	return fmt.Sprintf(", when %s calls it", s.Stack.Callers[0])
}

func (d *draft) sayOtherLines(sites []*model.OpenSite) {
	var others []model.Frame
	for _, s := range sites {
		if line := s.Stack.Place; line != sites[0].Stack.Place && !slices.Contains(others, line) {
			others = append(others, line)
		}
	}
	d.say("%s", when(others != nil, "Look also at "+words.List(frameNames(others), mostListed)+"."))
}

func (d *draft) manyDescriptors(fault rules.ManyDescriptors) {
	d.say("The process has %s open, of the %s that it may.", words.Count(fault.Open, "file descriptor"), words.Number(fault.Limit))
	if fault.Rise != nil {
		d.say("They grew by %s in %s.", words.Number(fault.Rise.Change()), words.Duration(fault.Rise.Span()))
		d.say("%s", when(fault.Left > 0, fmt.Sprintf("At that pace they run out in %s.", fault.Left)))
	}
	d.Advice, d.ask = "Close each file, connection and response body, or raise the limit if they are all needed.", askDescriptors
	if groups := d.result.Descriptors.Groups; len(groups) == 0 {
		d.Advice += " A recording with go.descriptors and go.sched says what they are, and who opens them."
	} else {
		d.say("The largest group is %s.", descriptorsOf(groups[0].Now.Open, groups[0].Target))
		if groups[0].IsClients() {
			d.Advice = "Raise the limit, or let idle clients go sooner, as http.Server's IdleTimeout does."
		}
	}
	d.Evidence = Evidence{"descriptors": fault.Open, "limit": fault.Limit, "growth": fault.Rise.Change()}
}

func (d *draft) churn(c rules.Churn) {
	watched, first := d.result.Census.Watched.Length(), c.Sites[0]
	peer := when(c.Peer != "", " to "+c.Peer)
	d.sayCulprit("connects" + peer + " again and again" + calledBy(first))
	d.say("%s%s were made in %s, %.0f a second%s.", words.Count(c.Made, "connection"), peer, words.Duration(watched), float64(c.Made)/watched.Seconds(),
		when(c.Calls > 0, ", for "+words.Count(max(c.Calls, c.Made), "HTTP call")))
	d.say("%s", when(c.Peer == "", "None was open at a moment when the process was looked at, so their peer is not known."))
	d.sayOtherLines(c.Sites)
	switch {
	case first.Stack.Has(frames.HTTPCall):
		d.Advice = "Share one http.Transport, with keep-alives on and MaxIdleConnsPerHost as high as the calls at once: it is 2 by default. " +
			"Read each body to its end, and close it on every path."
	case first.Stack.Has(frames.TakesSQLConnection):
		d.Advice = "Share one sql.DB, and raise SetMaxIdleConns to the statements at once: it is 2 by default. See that SetConnMaxLifetime is not too short."
	default:
		d.Advice = "Keep the connection, or the client that has it, and use it again."
	}
	d.Evidence, d.ask = Evidence{"peer": c.Peer, "connections": c.Made, "perSecond": float64(c.Made) / watched.Seconds()}, askDescriptors
}

// sayPeers ends the summary of any finding about calls that get no answer.
func (d *draft) sayPeers() {
	peers := d.found.Peers
	switch {
	case peers.Names == nil:
		return
	case peers.Seen:
		d.say("That line connects to %s.", peers.Names[0])
	case peers.Connecting:
		d.say("Those calls probably go to %s, which does not answer attempts to connect.", peers.Names[0])
	default:
		d.say("Those calls probably go to %s, whose connections have fallen silent.", strings.Join(peers.Names, ", or else to "))
	}
	d.Evidence["peer"] = peers.Names[0]
}
